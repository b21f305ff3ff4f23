"""What a Python caller can count on from an interpreter."""

import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.models import native_model, normal, onnx_model, run_onnxruntime

import mslite
from mslite._dtypes import DType
from mslite.converter.pipeline import optimize
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Port
from mslite.ir.types import TensorType
from mslite.lite import Interpreter, Model

CNN = onnx_model(
    """(float[n, 3, h, w] image) => (float[n, 10] scores, float[n, 16, h, w] features) {
        [stem] a = Conv<pads = [1, 1, 1, 1]>(image, first)
        [rectify] b = Relu(a)
        [body] c = Conv<pads = [1, 1, 1, 1]>(b, second)
        [skip] features = Add(b, c)
        [pool] d = GlobalAveragePool(features)
        [flatten] e = Flatten(d)
        [head] scores = Gemm(e, dense)
    }""",
    first=normal(16, 3, 3, 3) / 5,
    second=normal(16, 16, 3, 3) / 12,
    dense=normal(16, 10) / 4,
)


@pytest.fixture(scope="module")
def cnn():
    return mslite.convert(CNN)


def interpreter_of(text, **weights):
    return Interpreter(mslite.convert(onnx_model(text, **weights)), threads=1)


def doubler(dtype="float", shape="[n, 3]"):
    return interpreter_of(f"({dtype}{shape} x) => ({dtype}{shape} y) {{ y = Add(x, x) }}")


def assert_runs_cnn(interpreter, *shape):
    inputs = {"image": normal(*shape)}
    found = interpreter.run(inputs)
    for name, expected in run_onnxruntime(CNN, inputs).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-4, atol=1e-5, strict=True)


def test_shapes_grow_and_shrink_without_reloading(cnn):
    interpreter = Interpreter(cnn, threads=2)
    for n, h, w in (1, 8, 8), (3, 33, 17), (1, 1, 1), (1, 8, 8), (2, 64, 64), (3, 17, 33):
        assert_runs_cnn(interpreter, n, 3, h, w)


def test_an_empty_batch_gives_empty_outputs(cnn):
    outputs = Interpreter(cnn).run({"image": normal(0, 3, 8, 8)})
    assert [y.shape for y in outputs.values()] == [(0, 10), (0, 16, 8, 8)]


def test_a_failed_plan_leaves_the_interpreter_usable():
    interpreter = interpreter_of(
        "(float[n] a, float[m] b) => (float[n] y) { t = Softmax(a) [join] y = Add(t, b) }"
    )
    for size in 4, 4, 64, 2:
        y = interpreter.run({"a": np.zeros(size), "b": np.ones(size)})["y"]
        np.testing.assert_allclose(y, np.full(size, 1 + 1 / size), rtol=1e-6)
        with pytest.raises(mslite.Error, match=r"(?s)'join'.*'a' is float32\[9\].*'b' is.*\[5\]"):
            interpreter.run({"a": np.zeros(9), "b": np.ones(5)})


def test_a_failed_run_leaves_the_interpreter_usable():
    interpreter = interpreter_of(
        "(int64[n] i) => (float[n] y) { [look_up] y = Gather(table, i) }", table=np.float32([5, 6])
    )
    with pytest.raises(mslite.Error, match="'look_up'"):
        interpreter.run({"i": [0, 2]})
    assert interpreter.run({"i": [1, 0]})["y"].tolist() == [6, 5]


def test_shapes_follow_the_values_of_an_input():
    source = onnx_model("(float[6] x, int64[2] s) => (float[a, b] y) { y = Reshape(x, s) }")
    interpreter = Interpreter(mslite.convert(source, verify=False))
    for shape in (2, 3), (3, 2), (6, 1), (2, 3):
        y = interpreter.run({"x": np.arange(6.0), "s": shape})["y"]
        np.testing.assert_array_equal(y, np.arange(6).reshape(shape))
    assert interpreter.memory.can_grow


def test_ports_and_outputs_keep_the_models_order(cnn):
    interpreter = Interpreter(cnn)
    assert interpreter.inputs == (("image", np.float32, ("n", 3, "h", "w")),)
    assert [port.name for port in interpreter.outputs] == ["scores", "features"]
    assert list(interpreter.run({"image": normal(1, 3, 4, 4)})) == ["scores", "features"]


def test_the_caller_owns_the_outputs(cnn):
    with Interpreter(cnn) as interpreter:
        outputs = interpreter.run({"image": normal(1, 3, 8, 8)})
        copies = {name: y.copy() for name, y in outputs.items()}
        interpreter.run({"image": normal(1, 3, 8, 8, seed=1)})
        interpreter.run({"image": normal(4, 3, 64, 64)})
    for name, y in outputs.items():
        assert (y.flags.owndata, y.flags.writeable) == (True, True)
        np.testing.assert_array_equal(y, copies[name])


def test_an_output_can_be_an_input_or_a_constant():
    interpreter = interpreter_of(
        """(float[n] x) => (float[n] x, float[n] same, float[2] fixed) {
            same = Identity(x)
            fixed = Identity(table)
        }""",
        table=np.float32([5, 6]),
    )
    x = np.float32([1, 2, 3])
    for _ in range(2):
        outputs = interpreter.run({"x": x})
        assert [y.tolist() for y in outputs.values()] == [[1, 2, 3], [1, 2, 3], [5, 6]]
        for y in outputs.values():
            y[:] = 0


def test_a_model_needs_no_inputs():
    interpreter = interpreter_of("() => (float[2] y) { y = Neg(c) }", c=np.float32([5, 6]))
    assert interpreter.run({})["y"].tolist() == [-5, -6]


def misaligned(x):
    array = np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, np.uint8), offset=1)
    array[...] = x
    return array


FORMS = {
    "as it is": lambda x: x,
    "wider": lambda x: x.astype(f"{x.dtype.kind}8"),
    "narrower": lambda x: x.astype(f"{x.dtype.kind}2"),
    "column-major": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "misaligned": misaligned,
    "list": lambda x: x.tolist(),
    "list of integers": lambda x: x.astype(int).tolist(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("onnx_type", "dtype"), [("float", np.float32), ("int32", np.int32)])
def test_any_form_of_array_works_and_stays_unchanged(form, onnx_type, dtype):
    given = FORMS[form](np.arange(60, dtype=dtype).reshape(20, 3))
    before = np.array(given, dtype)
    y = doubler(onnx_type).run({"x": given})["y"]
    np.testing.assert_array_equal(y, 2 * before, strict=True)
    np.testing.assert_array_equal(given, before)


@pytest.mark.parametrize("scalar", [3, 3.0, np.float32(3), np.float64(3), np.array(3.0)])
def test_scalars_work(scalar):
    y = doubler(shape="").run({"x": scalar})["y"]
    np.testing.assert_array_equal(y, np.array(6, np.float32), strict=True)


@pytest.mark.parametrize(
    ("dtype", "inputs", "message"),
    [
        ("float", {"z": normal(2, 3)}, "no input 'z', and input 'x' is missing"),
        ("float", {"x": normal(2, 3), "z": 1}, "no input 'z'"),
        ("float", {}, "input 'x' is missing"),
        ("float", normal(2, 3), "must be a dict .* 'x'"),
        ("float", {"x": normal(2, 4)}, r"'x' is float32\[2, 4\], .* expects float32\[n, 3\]"),
        ("float", {"x": normal(3)}, r"'x' is float32\[3\], .* expects float32\[n, 3\]"),
        ("float", {"x": np.ones([1] * 9)}, "'x' has 9 dimensions"),
        ("float", {"x": np.ones((2, 3), np.uint8)}, "'x' has type uint8, .* expects float32"),
        ("float", {"x": np.ones((2, 3), complex)}, "'x' has type complex128"),
        ("float", {"x": np.ones((0, 3), "f4,f4")}, "'x' has type"),
        ("float", {"x": "image.png"}, "'x' has type"),
        ("float", {"x": None}, "'x' has type object"),
        ("float", {"x": [[1.0], [1.0, 2.0]]}, "'x' is not an array"),
        ("int32", {"x": [[0.5, 1, 2]]}, "'x' has type float64, .* expects int32"),
        ("int32", {"x": [[2**31, 1, 2]]}, "'x' has values that do not fit"),
    ],
)
def test_a_wrong_input_is_explained_and_harmless(dtype, inputs, message):
    interpreter = doubler(dtype)
    with pytest.raises(mslite.Error, match=message):
        interpreter.run(inputs)
    assert interpreter.run({"x": [[1, 2, 3]]})["y"].tolist() == [[2, 4, 6]]


@pytest.mark.parametrize(
    "option",
    [
        {"threads": 0},
        {"threads": 1.5},
        {"threads": 2**40},
        {"memory_limit": -1},
        {"memory_limit": "1 GB"},
        {"device": "tpu"},
        {"graph": "other"},
    ],
    ids=str,
)
def test_a_wrong_option_is_named(cnn, option):
    with pytest.raises(mslite.Error, match=next(iter(option))):
        Interpreter(cnn, **option)


def test_the_number_of_threads_changes_no_bit(cnn):
    inputs = {"image": normal(2, 3, 61, 47)}
    one, two, three = (Interpreter(cnn, threads).run(inputs) for threads in (1, 2, 3))
    np.testing.assert_equal(two, one)
    np.testing.assert_equal(three, one)


@pytest.mark.parametrize("shared", ["model", "interpreter"])
def test_python_threads_can_share(cnn, shared):
    common = Interpreter(cnn, threads=2)
    batches = [{"image": normal(1, 3, size, 20)} for size in range(8, 48, 10)]
    expected = [[common.run(inputs)] * 20 for inputs in batches]

    def work(inputs):
        interpreter = common if shared == "interpreter" else Interpreter(cnn, threads=2)
        return [interpreter.run(inputs) for _ in range(20)]

    with ThreadPoolExecutor(len(batches)) as pool:
        np.testing.assert_equal(list(pool.map(work, batches)), expected)


def test_an_interpreter_keeps_its_model_alive(cnn):
    interpreter = Interpreter(pickle.loads(pickle.dumps(cnn)))
    gc.collect()
    assert_runs_cnn(interpreter, 1, 3, 8, 8)


def test_use_after_close_raises(cnn):
    inputs = {"image": normal(1, 3, 8, 8)}
    with Interpreter(cnn, threads=2) as interpreter:
        interpreter.run(inputs)
    interpreter.close()
    for use in (
        lambda: interpreter.run(inputs),
        lambda: interpreter.prepare(inputs),
        lambda: interpreter.memory,
        lambda: interpreter.layers,
    ):
        with pytest.raises(mslite.Error, match="closed"):
            use()


def run_python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


FORK = """
import os, signal, sys
import numpy as np
from mslite.lite import Interpreter

inputs = {"image": np.random.default_rng(0).standard_normal((2, 3, 48, 48))}
inherited = Interpreter(sys.argv[1], threads=3)
expected = inherited.run(inputs)["features"]
if os.fork() == 0:
    signal.alarm(60)  # A child that hangs must not outlive the test.
    for interpreter in inherited, Interpreter(inherited.model, threads=2):
        print((interpreter.run(inputs)["features"] == expected).all(), flush=True)
        interpreter.close()
    os._exit(0)
print(os.wait()[1], (inherited.run(inputs)["features"] == expected).all())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_can_run_and_close(cnn, tmp_path):
    cnn.save(tmp_path / "cnn.msl")
    assert run_python(FORK, tmp_path / "cnn.msl").split() == ["True", "True", "0", "True"]


BUSY_FORK = """
import os, signal, sys, threading
import mslite
from mslite.lite import Interpreter

interpreter, inside, forked = Interpreter(sys.argv[1]), threading.Event(), threading.Event()
interpreter._session.memory = lambda: (inside.set(), forked.wait())
threading.Thread(target=lambda: interpreter.memory).start()
inside.wait()
if os.fork() == 0:
    signal.alarm(60)
    try:
        interpreter.layers
    except mslite.Error as error:
        interpreter.close()
        print(error, flush=True)
    os._exit(0)
forked.set()
print(os.wait()[1], len(interpreter.layers) > 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_an_interpreter_that_was_busy_at_a_fork_raises_in_the_child(cnn, tmp_path):
    cnn.save(tmp_path / "cnn.msl")
    assert run_python(BUSY_FORK, tmp_path / "cnn.msl").endswith("at the fork\n0 True\n")


def test_float16_arithmetic_is_used_or_refused(cnn):
    if cnn.isa in ("dotprod", "i8mm"):
        assert "conv_indirect_float16" in {
            x.kernel for x in Interpreter(cnn, 1, "cpu,float16").layers
        }
    else:
        with pytest.raises(mslite.Error, match=r"needs an Armv8\.2 processor"):
            Interpreter(cnn, device="cpu,float16")


IMPORTS = """
import sys
import numpy
before = set(sys.modules)
from mslite.lite import Interpreter
Interpreter(sys.argv[1]).run({"image": numpy.ones((1, 3, 4, 4))})
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""


def test_running_loads_nothing_heavier_than_numpy(cnn, tmp_path):
    cnn.save(tmp_path / "cnn.msl")
    assert set(run_python(IMPORTS, tmp_path / "cnn.msl").split()) - {"numpy"} == {"mslite"}


def test_graphs_are_chosen_by_name():
    def graph(name, op):
        build = Builder()
        x = build.input("x", TensorType(DType.FLOAT32, (1,)))
        return optimize(build.finish([Port("y", build(op, x, 3))], name))

    model = native_model(graph("add", ops.Add()), graph("scale", ops.Mul()))
    for name, expected in (None, 8), ("add", 8), ("scale", 15):
        assert Interpreter(model, graph=name).run({"x": [5]})["y"].tolist() == [expected]
    with pytest.raises(mslite.Error, match="no graph 'train'; it has: 'add' 'scale'"):
        Interpreter(model, graph="train")


def test_mslite_isa_reaches_every_set_that_it_lists(cnn, monkeypatch):
    monkeypatch.setenv("MSLITE_ISA", "abacus")
    with pytest.raises(mslite.Error, match="MSLITE_ISA is 'abacus'") as caught:
        Model(bytes(cnn))
    names = str(caught.value).partition("runs only:")[2].split()
    for name in names:
        monkeypatch.setenv("MSLITE_ISA", name)
        model = Model(bytes(cnn))
        assert model.isa == name
        assert_runs_cnn(Interpreter(model), 1, 3, 9, 9)
    monkeypatch.delenv("MSLITE_ISA")
    assert Model(bytes(cnn)).isa == names[0]


def test_the_profile_totals_each_source_layer(cnn):
    inputs = {"image": normal(1, 3, 10, 10)}
    plain, profiled = Interpreter(cnn), Interpreter(cnn, profile=True)
    for _ in range(3):
        plain.run(inputs)
        profiled.run(inputs)
    assert not any(layer.seconds for layer in plain.layers)
    stem, body = (layer for layer in profiled.layers if layer.op == "Conv")
    assert (stem.name, body.name) == ("stem", "body")
    assert body.seconds > 0
    assert body.flops == 3 * 2 * (10 * 10 * 16) * (3 * 3 * 16)
