"""C programs against `mslite.h` and the library that ships."""

import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.models import onnx_model
from support.tools import require_tool

import mslite
from mslite.lite._native import LIBRARY_PATH

EXAMPLES = Path(__file__).parents[2] / "examples"


def build(source, folder):
    library, program = LIBRARY_PATH.parent, folder / source.stem
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-I", library / "core"]
    linking = ["-L", library, "-lmslite", "-lm", f"-Wl,-rpath,{library}"]
    subprocess.run([require_tool("cc"), *flags, source, *linking, "-o", program], check=True)
    return lambda model: subprocess.run([program, model], capture_output=True, text=True)


@pytest.fixture(scope="module")
def classify(tmp_path_factory):
    return build(EXAMPLES / "classify.c", tmp_path_factory.mktemp("classify"))


@pytest.fixture(scope="module")
def feed_back(tmp_path_factory):
    return build(Path(__file__).with_name("feedback.c"), tmp_path_factory.mktemp("feedback"))


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stripes")
    runpy.run_path(str(EXAMPLES / "stripes.py"))["main"](folder)
    model = mslite.convert(folder / "stripes.onnx", labels=folder / "labels.txt")
    model.save(folder / "stripes.msl")
    return folder / "stripes.msl"


def test_the_back_end_example_takes_over_softmax(stripes, tmp_path):
    result = build(EXAMPLES / "backend.c", tmp_path)(stripes)
    assert result.returncode == 0, result.stderr
    *layers, scores = result.stdout.splitlines()
    assert [line for line in layers if "my-npu" in line] == ["Softmax 'softmax' ran on my-npu"]
    assert list(map(float, scores.split()[1:])) == pytest.approx([0, 1, 0, 0], abs=0.01)


def test_the_example_sees_vertical_stripes(classify, stripes):
    result = classify(stripes)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("vertical (class 1): ")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing", "cannot read"),
        (".", "not a regular file"),
        ("empty", "is empty"),
        ("foreign", "not an mslite model"),
        ("two inputs", "the model has 2 inputs, not 1"),
    ],
)
def test_the_example_explains_a_wrong_file(classify, tmp_path, name, message):
    (tmp_path / "empty").touch()
    (tmp_path / "foreign").write_text("This is no model at all.")
    adder = onnx_model("(float a, float b) => (float y) { y = Add(a, b) }")
    mslite.convert(adder).save(tmp_path / "two inputs")
    result = classify(tmp_path / name)
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("nodes", "step"),
    [
        ("c = Add(a, b)  d = Sub(a, b)", lambda a, b: (a + b, a - b)),
        ("c = Add(a, b)  d = Identity(a)", lambda a, b: (a + b, a)),
        ("c = Identity(b)  d = Sub(a, b)", lambda a, b: (b, a - b)),
        ("c = Concat<axis = 0>(b, a)  d = Identity(a)", lambda a, b: (np.append(b, a), a)),
        (
            """two = Constant<value = int64 {2}>()
            c, d = Loop(two, "", b, a) <body = body (int64 i, bool go, float[k] p, float[k] q)
                => (bool on, float[k] r, float[k] s) {
                on = Identity(go)  r = Add(p, q)  s = Identity(p)
            }>""",
            lambda a, b: (a + 2 * b, a + b),
        ),
    ],
    ids=["computed", "delayed", "delayed first", "growing", "loop"],
)
def test_outputs_can_be_the_next_inputs(feed_back, tmp_path, nodes, step):
    text = f"(float[n] a, float[m] b) => (float[x] c, float[y] d) {{ {nodes} }}"
    mslite.convert(onnx_model(text)).save(tmp_path / "model.msl")
    result = feed_back(tmp_path / "model.msl")
    assert result.returncode == 0, result.stderr
    state, expected = (np.array([1, 2, 3]), np.array([10, 20, 30])), []
    for _ in range(6):
        state = step(*state)
        expected += [x.tolist() for x in state]
    assert [list(map(int, line.split())) for line in result.stdout.splitlines()] == expected
