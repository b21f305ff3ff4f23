"""A back end in C, with the core under ASan and UBSan."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.models import normal, onnx_model
from support.tools import require_tool

import mslite
from mslite.lite.builder.library import C_FLAGS, CORE, SYSTEM_LIBRARIES, compile_runtime
from mslite.lite.builder.toolchain import Toolchain
from mslite.replay import record

SANITIZERS = ["-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
OK, UNSUPPORTED, BAD_INPUT, OUT_OF_MEMORY, CHECK_FAILED, BACKEND_ERROR = 0, 2, 3, 4, 6, 8
WHOLE = """[first] a = MatMul(x, m)  b = Add(a, v)  c = Relu(b)  d = Reshape(c, pairs)
    [last] y = Softmax(d)"""
MODELS = {
    "whole": WHOLE,
    "mixed": """a = MatMul(x, m)  b = Softmax(a)  c = Sin(b)  d = Softmax(x)  e = MatMul(c, m)
        f = Concat<axis = 0>(e, d, a)  g = Reshape(f, pairs)  y = Softmax(g)""",
    "cut": """a = Softmax(x)  b = Less(a, x)  i = NonZero(b)  f = Cast<to = 1>(i)
        s = Shape(x)  g = Softmax(f)  h = ReduceMax<keepdims = 0>(g)  e = Expand(h, s)
        p = Add(a, e)  y = MatMul(p, m)""",
    "loop": """y = Loop(three, "", x) <body = body (int64 i, bool go, float[n, 4] a)
        => (bool on, float[n, 4] c) { on = Identity(go)  b = MatMul(a, m)  c = Softmax(b) }>""",
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backend")
    toolchain = Toolchain(Toolchain.host().triple, (require_tool("clang"),))
    source = Path(__file__).with_name("dense_backend.c")
    objects = compile_runtime(toolchain, folder, SANITIZERS)
    flags = [*C_FLAGS, *SANITIZERS, "-I", CORE, "-Wl,--wrap=msl_allocate"]
    toolchain.run(*flags, source, *objects, *SYSTEM_LIBRARIES, "-o", folder / "program")
    return folder / "program"


@pytest.fixture
def use(program, tmp_path):
    def run(mode, nodes):
        weights = {"m": normal(4, 4), "v": normal(4), "pairs": [-1, 2], "three": 3}
        text = f"(float[n, 4] x) => (float[] y) {{ {nodes} }}"
        model = mslite.convert(onnx_model(text, **weights))
        model.save(tmp_path / "model.msl")
        if "replay" in mode:
            np.savez(tmp_path / "samples.npz", x=normal(6, 4))
            record(model, tmp_path / "samples.npz").save(tmp_path / "set.replay")
        command = [program, mode, tmp_path / "model.msl", tmp_path / "set.replay"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        status, message = result.stdout.split(" ", 1)
        return int(status), message

    return run


@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_with_the_processor_and_allocates_nothing_at_unchanged_shapes(use, name):
    assert use("compare", MODELS[name]) == (OK, "")


@pytest.mark.parametrize("name", MODELS)
def test_any_allocation_can_fail(use, name):
    assert use("starve", MODELS[name])[0] == OUT_OF_MEMORY


@pytest.mark.parametrize("name", ["whole", "mixed", "loop"])
@pytest.mark.parametrize("check", ["self-check", "replay"])
def test_checks_run_through_it(use, check, name):
    assert use(check, MODELS[name]) == (OK, "")
    status, message = use(f"wrong {check}", MODELS[name])
    assert status == CHECK_FAILED
    assert check == "replay" or "and the back end 'dense'" in message


@pytest.mark.parametrize(
    ("action", "reason"), [("compile", "the driver is too old"), ("run", "the device is too hot")]
)
def test_its_error_reaches_the_caller_and_the_interpreter_stays_usable(use, action, reason):
    message = f"the back end 'dense' could not {action} MatMul 'first' to Softmax 'last': {reason}"
    assert use(f"fail to {action}", WHOLE) == (BACKEND_ERROR, message)


@pytest.mark.parametrize("mode", ["compare", "self-check", "replay"])
def test_taking_nothing_is_an_error(use, mode):
    status, message = use(mode, "[wave] y = Sin(x)")
    assert status == UNSUPPORTED
    assert "Elementwise 'wave': it is another operator" in message


def test_a_table_needs_its_functions(use):
    message = "a back end needs a name, declines, compile and run"
    assert use("lack a function", WHOLE) == (BAD_INPUT, message)
