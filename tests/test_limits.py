"""A tiny file cannot ask for unbounded work."""

import numpy as np
import pytest
from support.models import onnx_model

import mslite
from mslite.lite import Interpreter

FILL = "(float[1] x, int64[2] s) => (float[] y) { c = ConstantOfShape(%s)  y = Add(x, c) }"


def chain(first, step, length, last):
    steps = (step.format(old=f"v{i}", new=f"v{i + 1}") for i in range(length))
    body = " ".join([first, *steps, last.format(f"v{length}")])
    return f"(float[a, b] x) => (float[] y) {{ {body} }}"


def test_a_huge_static_tensor_is_refused():
    with pytest.raises(mslite.Error, match="at most 4294967296 elements"):
        mslite.convert(onnx_model(FILL % "huge", huge=np.array([10**6, 10**6])))
    with pytest.raises(mslite.Error, match="input 'x': a tensor can have at most"):
        mslite.convert(onnx_model("(float[1000000, 1000000] x) => (float[] y) { y = Abs(x) }"))


def test_a_large_fill_is_neither_folded_nor_evaluated():
    with pytest.warns(UserWarning, match="too large to check"):
        model = mslite.convert(onnx_model(FILL % "large", large=np.array([50_000, 50_000])))
    assert len(bytes(model)) < 4096


@pytest.mark.parametrize(("side", "message"), [(10**6, "memory limit"), (10**9, "huge size")])
def test_a_huge_tensor_at_run_time_is_refused(side, message):
    interpreter = Interpreter(mslite.convert(onnx_model(FILL % "s")))
    with pytest.raises(mslite.Error, match=message):
        interpreter.run({"x": [0.0], "s": [side, side]})


def test_doubling_a_constant_again_and_again_is_refused():
    text = chain("v0 = Identity(c)", "{new} = Concat<axis = 0>({old}, {old})", 60, "y = Add(x, {})")
    with pytest.raises(mslite.Error, match="at most 4294967296 elements"):
        mslite.convert(onnx_model(text, c=np.ones(1, np.float32)))


def test_endless_folding_is_refused():
    text = chain("v0 = ConstantOfShape(s)", "{new} = Cos({old})", 2000, "y = Add(x, {})")
    with pytest.raises(mslite.Error, match="more constants than the limit"):
        mslite.convert(onnx_model(text, s=np.array([250_000])))


def test_a_size_that_is_squared_again_and_again_is_refused():
    first = "s = Shape(x)  a = Gather(s, zero)  b = Gather(s, one)  v0 = Add(a, b)"
    text = chain(first, "{new} = Mul({old}, {old})", 60, "y = Cast<to = 1>({})")
    with pytest.raises(mslite.Error, match="formula past the limit"):
        mslite.convert(onnx_model(text, zero=np.array(0), one=np.array(1)))


def nested_loops(depth):
    body = "b0 = Identity(a0)"
    for level in range(1, depth + 1):
        inner = f"(int64 i{level}, bool c{level}, float[1] a{level - 1})"
        results = f"(bool d{level}, float[1] b{level - 1})"
        body = (
            f'b{level} = Loop(trips, "", a{level}) <body = g{level} {inner} => {results} '
            f"{{ d{level} = Identity(c{level})  {body} }}>"
        )
    return onnx_model(
        f"(float[1] a{depth}) => (float[1] b{depth}) {{ {body} }}", trips=np.array(999)
    )


def test_deep_nesting_is_refused():
    with pytest.raises(mslite.Error, match="more than 16 deep"):
        mslite.convert(nested_loops(17))


def test_the_check_gives_up_on_loops_that_outlast_it():
    with pytest.warns(UserWarning, match="did not end"):
        mslite.convert(nested_loops(8))
