"""Products compute one row where only one is read, and ONNX Runtime agrees with the answers."""

import pytest
from converter.checks import check_against_onnxruntime, inputs_for
from converter.test_rewrites import constants_in
from support.models import onnx_model

from mslite.ir import operators as ops

X = "float[n, h, 4] x"
BLOCK = """a = MatMul(x, w4x4) r = Add(a, x) l = LayerNormalization(r, w4)
    b = MatMul(l, w4x8) g = Tanh(b) c = MatMul(g, w8x4) t = Add(c, l)"""
HEADS = "".join(
    f"{x}0 = Mul(x, {scale}) {x}1 = MatMul({x}0, w4x6) {x}2 = Reshape({x}1, i0_0_2_3) "
    f"{x} = Transpose<perm = [0, 2, {order}]>({x}2) "
    for x, scale, order in [("q", "half", "1, 3"), ("k", "two", "3, 1"), ("v", "three", "1, 3")]
)
ATTENTION = f"""{HEADS} s = MatMul(q, k) u = Add(s, m) p = Softmax(u) o = MatMul(p, v)
    j = Transpose<perm = [0, 2, 1, 3]>(o) f = Reshape(j, i0_0_6) t = MatMul(f, w6x4)"""
FIRST, LAST = "y = Gather<axis = 1>(t, s0)", "y = Gather<axis = 1>(t, im1)"
CASES = {
    "first": (X, f"{BLOCK} {FIRST}", [1, 1, 1]),
    "last": (X, f"{BLOCK} {LAST}", [1, 1, 1]),
    "last by number": ("float[n, 5, 4] x", f"{BLOCK} y = Slice(t, i4, i9, i1)", [1, 1, 1]),
    "middle": ("float[n, 5, 4] x", f"{BLOCK} y = Slice(t, i2, i3, i1)", [5, 5, 5]),
    "two rows": ("float[n, 5, 4] x", f"{BLOCK} y = Slice(t, i0, i2, i1)", [5, 5, 5]),
    "also an output": (X, f"{BLOCK} {FIRST} z = Identity(l)", ["h", 1, 1]),
    "other rows": (X, f"{BLOCK} {FIRST} z = Gather<axis = 1>(l, sm1)", ["h", 1, 1]),
    "a column": (X, f"{BLOCK} y = Gather<axis = 2>(t, s0)", ["h"] * 3),
    "rows that mix": (X, f"a = MatMul(x, w4x4) t = Softmax<axis = 1>(a) {FIRST}", ["h"]),
    "broadcast": (f"{X}, float[n, 1, 4] m", f"a = MatMul(x, w4x4) t = Mul(a, m) {LAST}", [1]),
    "queries": (f"{X}, float[n, 1, h, h] m", f"{ATTENTION} {LAST}", [1, "h", "h", 1]),
    "one mask": (f"{X}, float[n, 1, 1, h] m", f"{ATTENTION} {FIRST}", [1, "h", "h", 1]),
}


@pytest.mark.parametrize(("inputs", "nodes", "rows"), CASES.values(), ids=list(CASES))
def test_rows_of_each_product(inputs, nodes, rows):
    outputs = "y, z" if "z =" in nodes else "y"
    model = onnx_model(f"({inputs}) => ({outputs}) {{ {nodes} }}", **dict(constants_in(nodes)))
    sizes = {"n": 2, "h": 7}, {"n": 1, "h": 1}
    graph = check_against_onnxruntime(model, *(inputs_for(model, **s) for s in sizes))
    found = [x.outputs[0].shape[1] for x in graph.nodes if isinstance(x.op, ops.MatMul)]
    assert [size if isinstance(size, int) else "h" for size in found] == rows
