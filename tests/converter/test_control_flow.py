"""If and Loop against ONNX Runtime, with one interpreter for all the inputs of a model."""

import numpy as np
import pytest
from converter.checks import assert_same, check_against_onnxruntime
from support.models import normal, onnx_model, run_onnxruntime

from mslite.converter.onnx import import_onnx
from mslite.ir.evaluate import evaluate


def body(carried, results, nodes):
    return (
        f"<body = b (int64 i, bool go{carried}) => (on, {results}) {{ on = Identity(go) {nodes} }}>"
    )


def branches(first, second):
    return f"<then_branch = p () => (u) {{ {first} }}, else_branch = q () => (v) {{ {second} }}>"


V = ", float[?, 3] s"
MODELS = {
    "if_captures": "e = Exp(x) y = If(flag)" + branches("u = Add(e, w)", "v = Mul(x, e)"),
    "if_shapes_differ": "y = If(flag)" + branches("u = Concat<axis = 0>(x, x)", "v = Transpose(x)"),
    "if_passes_through": "y = If(flag)" + branches("u = Identity(x)", "v = Identity(w)"),
    "if_result_is_measured": "a = If(flag)"
    + branches("u = Concat<axis = 0>(x, w)", "v = Abs(x)")
    + "e = Exp(a) d = Shape(e) y = Expand(w, d)",
    "if_decided_at_conversion": "c = Less(zero, one) y = If(c)"
    + branches("u = Abs(x)", "v = Neg(x)"),
    "loop_captures": 'e = Tanh(x) y = Loop(trips, "", x)' + body(V, "t", "t = Mul(s, e)"),
    "loop_never_starts": "y = Loop(trips, flag, x)" + body(V, "t", "t = Add(s, w)"),
    "loop_scans": 'y, z = Loop(trips, "", w)'
    + body(
        ", float[1, 3] s", "t, float[1, 3] r", "f = Cast<to = 1>(i) t = Add(s, f) r = Mul(t, w)"
    ),
    "loop_only_scans": 'y = Loop(trips, "")' + body("", "r", "r = Identity(i)"),
    "loop_grows": 'y = Loop(trips, "", w)' + body(V, "t", "t = Concat<axis = 0>(s, x)"),
    "loop_swaps": 'y, z = Loop(trips, "", x, w)'
    + body(f"{V}, float[?, 3] r", "t, k", "t = Identity(r) k = Identity(s)"),
    "loop_gives_one_value_twice": 'y, z = Loop(trips, "", x, x)'
    + body(f"{V}, float[?, 3] r", "t, k", "t = Add(s, r) k = Identity(t)"),
    "while_loop": """a = Abs(x) y = Loop("", flag, a)
        <body = b (int64 i, bool go, float[?, 3] s) => (on, t) {
            t = Add(s, s) m = ReduceMax<keepdims = 0>(t) on = Less(m, hundred) }>""",
    "nested": 'y = Loop(trips, "", x)'
    + body(
        V,
        "t",
        """t = Loop(i, "", s) <body = c (int64 j, bool more, float[?, 3] r) => (still, k) {
            still = Identity(more) k = If(flag) """
        + branches("u = Add(r, x)", "v = Sub(r, s)")
        + "}>",
    ),
    "loop_then_non_zero": 'a = Loop(trips, "", x)'
    + body(V, "t", "t = Concat<axis = 0>(s, w)")
    + "c = Less(a, zero) y = NonZero(c) f = Cast<to = 1>(y) z = ReduceSum(f)",
    "non_zero_in_a_loop": 'c = Less(x, zero) a = NonZero(c) y = Loop(trips, "", a)'
    + body(
        ", int64[2, ?] s",
        "t",
        "f = Cast<to = 1>(i) l = Less(f, x) n = NonZero(l) t = Concat<axis = 1>(s, n)",
    ),
}
INPUT_SETS = [
    {"x": normal(rows, 3), "trips": np.array(trips, np.int64), "flag": np.array(flag)}
    for rows, trips, flag in [
        (2, 3, True),
        (5, 0, False),
        (1, 1, True),
        (40, 6, False),
        (2, 4, True),
    ]
]


@pytest.mark.parametrize("name", MODELS)
def test_control_flow_matches_onnxruntime(name):
    outputs = "y, z" if "z =" in MODELS[name] else "y"
    numbers = {"zero": np.float32(0), "one": np.float32(1), "hundred": np.float32(100)}
    text = f"(float[n, 3] x, int64 trips, bool flag) => ({outputs}) {{ {MODELS[name]} }}"
    model = onnx_model(text, w=normal(1, 3), **numbers)
    check_against_onnxruntime(model, *INPUT_SETS)
    for inputs in INPUT_SETS:
        expected = run_onnxruntime(model, inputs)
        reference = evaluate(import_onnx(model, None, {}), list(inputs.values()))
        assert_same(dict(zip(expected, reference, strict=True)), expected)
