"""Whole ONNX graphs are differentiable: as imported, and as a .msl file stores them."""

import numpy as np
import pytest
from support.derivatives import backward, check_gradients, check_natively, in_float64, optimized
from support.models import onnx_model

from mslite.converter.sources import import_model
from mslite.ir.evaluate import evaluate

SCAN = """y, z = Scan<num_scan_inputs=1, scan_input_directions=[1],
    body=b (float[?] h, float[?] r) => (float[?] n, float[?] o) {
        s = Mul(h, r)  n = Tanh(s)  o = Add(n, r) }>(x0, x1)"""
WHILE = """t = Constant<value=bool {1}>()
    y, z = Loop<body=b (int64 i, bool c, float[?] h) => (bool d, float[?] n, float[?] o) {
        q = Mul(x1, x1)  e = Exp(q)  n = Mul(h, e)  o = Sin(h)
        m = ReduceL2<keepdims=0>(n)  k = Constant<value=float {40}>()  d = Less(m, k) }>(, t, x0)"""
GROWING = """t = Constant<value=bool {1}>()
    y = Loop<body=b (int64 i, bool c, float[?] h) => (bool d, float[?] n) {
        d = Identity(c)  s = Sin(h)  n = Concat<axis=0>(s, x0) }>(x1, t, x0)"""
PASSING = """t = Constant<value=bool {1}>()
    y, z = Loop<body=b (int64 i, bool c, float[?] h, float[?,?] r) =>
    (bool d, float[?] n, float[?,?] same) {
        d = Identity(c)  same = Identity(r)  g = Gather(r, i)  n = Mul(h, g) }>(x2, t, x0, x1)"""
IF = """y = If<then_branch=a () => (float[?] p) { p = Mul(x0, x0) },
    else_branch=b () => (float[?] q) { q = Concat<axis=0>(x0, x0) }>(x1)"""
RECURRENT = '<hidden_size=2, direction="bidirectional">(x0, x1, x2, x3, x4)'
LENGTHS = np.array([3, 2], np.int32)

# A tuple is the shape of a float input, and anything else is a constant.
MODELS = {
    "LSTM": (f"y, z = LSTM{RECURRENT}", (3, 2, 3), (2, 8, 3), (2, 8, 2), (2, 16), LENGTHS),
    "GRU": (f"y, z = GRU{RECURRENT}", (3, 2, 3), (2, 6, 3), (2, 6, 2), (2, 12), LENGTHS),
    "Scan": (SCAN, (3,), (4, 3)),
    "while": (WHILE, (3,), (3,)),
    "growing": (GROWING, (2,), 3),
    "state passed through": (PASSING, (2,), (4, 2), 3),
    "If": (IF, (3,), False),
    "Resize linear": ('y = Resize<mode="linear">(x0, , , x1)', (1, 2, 3, 4), [1, 2, 5, 3]),
    "Resize cubic": ('y = Resize<mode="cubic">(x0, , , x1)', (1, 2, 3, 4), [1, 2, 6, 8]),
    "Resize nearest": ("y = Resize(x0, , , x1)", (1, 2, 3, 4), [1, 2, 6, 8]),
    "ConvTranspose": (
        "y = ConvTranspose<strides=[2,2]>(x0, x1, x2)",
        (2, 2, 3, 3),
        (2, 3, 3, 3),
        (3,),
    ),
    "GridSample": ("g = Tanh(x1)  y = GridSample(x0, g)", (1, 2, 3, 4), (1, 2, 3, 2)),
    "Einsum": ('y = Einsum<equation="bii,bjk,k->bj">(x0, x1, x2)', (2, 3, 3), (2, 4, 2), (2,)),
    "TopK": ("y, i = TopK<axis=0>(x0, x1)", (5, 3), [2]),
    "ScatterND": ("y = ScatterND(x0, x1, x2)", (3, 4, 2), [[0, 1], [2, -1]], (2, 2)),
    "ScatterElements": (
        'y = ScatterElements<axis=1, reduction="add">(x0, x1, x2)',
        (2, 3),
        [[0, 0], [2, 1]],
        (2, 2),
    ),
    "GatherND": ("y = GatherND(x0, x1)", (3, 4, 2), [[0, 1], [0, 1]]),
    "Compress": ("s = Sin(x0)  m = Less(s, x0)  y = Compress(x0, m)", (7,)),
    "Pad": ('y = Pad<mode="reflect">(x0, x1)', (3, 4), [1, 2, 0, 1]),
    "BatchNorm": ("v = Exp(x1)  y = BatchNormalization(x0, x1, x2, x2, v)", (2, 3, 4), (3,), (3,)),
    "InstanceNorm": ("y = InstanceNormalization(x0, x1, x2)", (2, 3, 4), (3,), (3,)),
    "LRN": ("y = LRN<size=3, alpha=0.5>(x0)", (1, 4, 2, 2)),
    "loss": ("y = SoftmaxCrossEntropyLoss(x0, x1)", (3, 4), [0, 3, 1]),
    "activations": (
        """a = Softplus(x0)  b = Elu(x0)  c = Mish(x0)  d = Selu(x0)
        e = HardSigmoid(x0)  f = PRelu(x0, x1)  g = Asinh(x0)  h = Softsign(x0)
        y = Sum(a, b, c, d, e, f, g, h)""",
        (3, 4),
        (4,),
    ),
    "reductions": (
        "a = ReduceLogSumExp(x0)  b = ReduceL2(x0)  c = ReduceProd(x0)  y = Sum(a, b, c)",
        (2, 3),
    ),
    "Det": ("y = Det(x0)", (2, 3, 3)),
    "DFT": ("y = DFT<axis=1, onesided=1>(x0)", (2, 6, 1)),
    "block": (
        """c = Conv<pads=[1,1,1,1]>(x0, x1, x2)  a = Add(c, x0)  r = Relu(a)
        p = MaxPool<kernel_shape=[2,2]>(r)  f = Flatten(p)  g = Gemm(f, x3)  s = Sigmoid(g)
        m = Mul(g, s)  y = LogSoftmax(m)""",
        *[(2, 2, 3, 3), (2, 2, 3, 3), (2,), (8, 3)],
    ),
}


def imported(name, dynamic=False):
    """The graph and its inputs. With `dynamic`, the first input's first axis is."""
    text, *operands = MODELS[name]
    rng, declared, arrays, constants = np.random.default_rng(1), [], [], {}
    for at, x in enumerate(operands):
        if isinstance(x, tuple):
            sizes = ["n" if dynamic and not at else x[0], *x[1:]]
            declared.append(f"float[{','.join(map(str, sizes))}] x{at}")
            arrays.append(rng.standard_normal(x, np.float32))
        else:
            constants[f"x{at}"] = x
    outputs = "y, z" if "y, z" in text else "y"
    source = f"({', '.join(declared)}) => ({outputs}) {{ {text} }}"
    return import_model(onnx_model(source, 18, **constants), {})[0][0], arrays


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_two_orders_match_finite_differences(name, dynamic):
    graph, arrays = imported(name, dynamic)
    check_gradients(in_float64(graph), [x.astype(np.float64) for x in arrays])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_optimized_model_has_the_same_gradient_natively(name, dynamic):
    graph, arrays = imported(name, dynamic)
    fused, inputs = backward(optimized(graph), arrays)
    expected = evaluate(*backward(graph, arrays))
    for found, dx in zip(evaluate(fused, inputs), expected, strict=True):
        np.testing.assert_allclose(found, dx, 1e-4, 1e-4 * np.abs(dx).max(), equal_nan=False)
    check_natively(fused, inputs)
