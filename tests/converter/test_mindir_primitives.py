"""Each of MindSpore's primitives, as its exporter writes it, against NumPy."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.mindir import Writer
from support.models import normal

import mslite
from mslite.lite import Interpreter

X, ROW, IMAGE = normal(2, 3, 4) * 2, normal(4), normal(1, 4, 5, 6)
FILTERS, SPREAD, CHANNEL = normal(6, 2, 3, 2), normal(4, 2, 3, 3), normal(3)
A, B = np.int32([7, -7, 7, -7, 6]), np.int32([2, 2, -2, -2, -3])
INDICES = np.int32([[0, 2], [1, 0]])
INT32 = 34  # MindSpore's id of the type.


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def normalized(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def windows(pads, kernel, stride, fill=0):
    padded = np.pad(IMAGE, [(0, 0), (0, 0), *pads], constant_values=fill)
    return sliding_window_view(padded, kernel, (2, 3))[:, :, ::stride, ::stride]


def grouped_conv(pads, stride):
    halves = zip(np.split(windows(pads, (3, 2), stride), 2, 1), np.split(FILTERS, 2), strict=True)
    return np.concatenate([np.einsum("ncyxij,fcij->nfyx", *pair) for pair in halves], 1)


def spread(top, left, height, width):
    """The transposed convolution with stride 2, cut to size."""
    y = np.zeros((1, 2, 12, 14), np.float32)
    for i, j in np.ndindex(3, 3):
        y[..., i : i + 10 : 2, j : j + 12 : 2] += np.einsum(
            "ncyx,cf->nfyx", IMAGE, SPREAD[..., i, j]
        )
    return y[..., top : top + height, left : left + width]


def case(op_type, inputs, expected, **attributes):
    """Arrays are run-time inputs, and a list is a tuple of them."""
    return pytest.param(op_type, inputs, attributes, expected, id=op_type)


STRIDE, POOL = (1, 1, 2, 2), {"kernel_size": (1, 1, 3, 3), "strides": (1, 1, 2, 2)}
SAME = [(1, 1), (0, 1)]
CASES = [
    case("GeLU", [X], X * sigmoid(math.sqrt(8 / math.pi) * (X + 0.044715 * X**3))),
    case("GeluExt", [X, 0], X * np.float32(np.vectorize(math.erfc)(-X / math.sqrt(2))) / 2),
    case("FastGeLU", [X], X * sigmoid(1.702 * X)),
    case("HSigmoid", [X], np.clip(X + 3, 0, 6) / 6),
    case("SiLU", [X], X * sigmoid(X)),
    case("Elu", [X, 0.5], np.where(X < 0, np.expm1(X) / 2, X)),
    case(
        "Log1p",
        [np.float32([1e-9, 1e-4, 3, np.inf])],
        np.log1p(np.float32([1e-9, 1e-4, 3, np.inf])),
    ),
    case("Expm1", [np.float32([1e-9, -1e-4, 3])], np.expm1(np.float32([1e-9, -1e-4, 3]))),
    case("Rsqrt", [X * X], 1 / abs(X)),
    case("Trunc", [X], np.trunc(X)),
    case("ClampScalar", [X, None, 1], np.minimum(X, 1)),
    case("Div", [A, B], np.float32(A / B)),
    case("RealDiv", [A, B], np.int32(A / B)),
    case("FloorDiv", [A, B], A // B),
    case("FloorMod", [X, ROW], X % ROW),
    case("Mod", [A, B], np.fmod(A, B)),
    case("Muls", [A, 0.5], np.float32(A / 2)),
    case("Mul", [X, ROW > 0], X * (ROW > 0)),
    case("SubExt", [X, ROW, 2], X - 2 * ROW),
    case("NotEqual", [A, 7], A != 7),
    case("GreaterEqual", [A, B], A >= B),
    case("LogicalOr", [A > 0, B > 0], (A > 0) | (B > 0)),
    case("MaskedFill", [X, ROW > 0, -9.0], np.where(ROW > 0, -9, X)),
    case("Cast", [X, INT32], np.int32(X)),
    case("SumExt", [X > 0, None, False, None], (X > 0).sum()),
    case("ReduceSum", [X, (), False, True], X),
    case("ReduceMax", [X, (0, -1)], X.max((0, 2), keepdims=True), keep_dims=True),
    case("ReduceAll", [X > -1, (1,), False], (X > -1).all(1)),
    case("Argmin", [X, 1, INT32], np.int32(X.argmin(1))),
    case("ArgMaxWithValue", [X, 1, False], (X.argmax(1), X.max(1))),
    case("TopK", [ROW, 2], (np.sort(ROW)[:1:-1], np.int32(ROW.argsort()[:1:-1])), sorted=True),
    case("Sort", [X], (np.sort(X, 1), np.int32(X.argsort(1))), axis=1, descending=False),
    case("Max", [X], X.max()),
    case("Lerp", [X, ROW, 0.25], 0.75 * X + 0.25 * ROW),
    case("BitwiseAnd", [A, B], A & B),
    case("NanToNum", [np.float32([np.nan, np.inf, 1]), None, 7.0, None], np.float32([0, 7, 1])),
    case("CumSum", [X, 1, False, True], X[:, ::-1].cumsum(1)[:, ::-1]),
    case("BatchMatMul", [X, X, True, False], X.swapaxes(1, 2) @ X),
    case("Dense", [X, X[0], CHANNEL], X @ X[0].T + CHANNEL),
    case("PReLU", [X, CHANNEL], np.where(X < 0, X * CHANNEL[:, None], X)),
    case("Softmax", [X, (1,)], np.exp(X) / np.exp(X).sum(1, keepdims=True)),
    case("L2Normalize", [X], X / np.linalg.norm(X, axis=1, keepdims=True), axis=(1,)),
    case("LayerNorm", [X, ROW, ROW, 1, 2, 0.5], (normalized(X, (1, 2), 0.5) * ROW + ROW,)),
    case("RmsNorm", [X, ROW, 0.5], (X / np.sqrt((X * X).mean(2, keepdims=True) + 0.5) * ROW,)),
    case(
        "GroupNorm",
        [IMAGE, 2, ROW, None, 0.5],
        (normalized(IMAGE.reshape(2, -1), 1, 0.5).reshape(IMAGE.shape) * ROW[:, None, None],),
    ),
    case(
        "BatchNorm",
        [X[..., 0], CHANNEL, CHANNEL, CHANNEL, CHANNEL**2, False, 0.5, 0.1, 0],
        ((X[..., 0] - CHANNEL) / np.sqrt(CHANNEL**2 + 0.5) * CHANNEL + CHANNEL,),
    ),
    case("Conv2D", [IMAGE, FILTERS], grouped_conv(SAME, 1), pad_mode="same", group=2),
    case(
        "Conv2D",
        [IMAGE, FILTERS],
        grouped_conv([(1, 0), (2, 3)], 2),
        pad_mode=0,
        pad=(1, 0, 2, 3),
        stride=STRIDE,
        group=2,
    ),
    case(
        "Conv2DTranspose",
        [IMAGE, SPREAD, (1, 2, 10, 12)],
        spread(0, 0, 10, 12),
        pad_mode="SAME",
        stride=STRIDE,
    ),
    case(
        "Conv2DTranspose",
        [IMAGE, SPREAD, (1, 2, 9, 12)],
        spread(1, 2, 9, 12),
        pad_mode="PAD",
        pad=(1, 1, 2, 0),
        stride=STRIDE,
    ),
    case("MaxPool", [IMAGE], windows(SAME, (3, 3), 2, -99).max((4, 5)), pad_mode="SAME", **POOL),
    case("AvgPool", [IMAGE, 3, (2, 2), 1, 0], np.nanmean(windows(SAME, (3, 3), 2, np.nan), (4, 5))),
    case(
        "AdaptiveAvgPool2D",
        [IMAGE],
        sliding_window_view(IMAGE, (3, 2), (2, 3))[:, :, ::2, ::2].mean((4, 5)),
        output_size=(2, 3),
    ),
    case("ResizeNearestNeighbor", [IMAGE, (10, 3), False, False], IMAGE.repeat(2, 2)[..., ::2]),
    case(
        "ResizeBilinearV2",
        [IMAGE, (3, 3), False, True],
        np.einsum(
            "ncyxp,oy->ncox",
            IMAGE.reshape(1, 4, 5, 3, 2),
            np.float32([[2, 1, 0, 0, 0], [0, 0, 3, 0, 0], [0, 0, 0, 1, 2]]) / 6,
        ),
    ),
    case("Transpose", [X, (-1, 0, 1)], X.transpose(2, 0, 1)),
    case("Tile", [X, (2, 1)], np.tile(X, (2, 1))),
    case("BroadcastTo", [X, (2, -1, 3, 4)], np.stack([X, X])),
    case("Stack", [[X, -X]], np.stack([X, -X], -1), axis=-1),
    case("Concat", [[X, -X], 1], np.concatenate([X, -X], 1)),
    case("Unstack", [X], tuple(X.swapaxes(0, 1)), axis=1),
    case("Split", [X, -1, 2], tuple(np.split(X, 2, -1))),
    case("Slice", [X, (0, 1, 1), (1, -1, 2)], X[:1, 1:, 1:3]),
    case("StridedSlice", [X, (0, 1, 0), (0, 0, 0), (1, 1, -2), 5, 7, 0, 0, 0], X[:, 1:, ::-2]),
    case("StridedSlice", [X, (0, -1, 0), (0, 0, 0), (1, 1, 1), 0, 0, 1, 4, 2], X[..., -1, None]),
    case("PadV3", [X, (1, 2, 0, 1), 5.0], np.pad(X, [(0, 0), (0, 1), (1, 2)], constant_values=5)),
    case("PadV3", [X, (1, 2), None], np.pad(X, [(0, 0), (0, 0), (1, 2)], "edge"), mode="edge"),
    case("Pad", [X[0]], np.pad(X[0], [(1, 0), (2, 3)]), paddings=((1, 0), (2, 3))),
    case(
        "MirrorPad",
        [X[0], ((1, 0), (2, 4))],
        np.pad(X[0], [(1, 0), (2, 4)], "symmetric"),
        mode="SYMMETRIC",
    ),
    case("SoftShrink", [X, 1.0], X - np.clip(X, -1, 1)),
    case("Tril", [X], np.tril(X, 1), diagonal=1),
    case("Gather", [X, INDICES, -1, 0], X[..., INDICES]),
    case("Gather", [X, INDICES, 2, 1], np.take_along_axis(X, INDICES[:, None], 2)),
    case("GatherD", [X[0, :2], 1, INDICES], np.take_along_axis(X[0, :2], INDICES, 1)),
    case("GatherNd", [X, INDICES], X[[0, 1], [2, 0]]),
    case("OneHot", [np.int32([2, -1]), 3, 5.0, 1.0, 0], np.float32([[1, 1], [1, 1], [5, 1]])),
    case("ZerosLike", [A], np.zeros_like(A)),
    case("Range", [np.array(1), 8, 3, 1000000], np.arange(1, 8, 3)),
]


@pytest.mark.parametrize(("op_type", "operands", "attributes", "expected"), CASES)
def test_primitive_matches_numpy(op_type, operands, attributes, expected):
    net, inputs = Writer(), {}

    def operand(x):
        if isinstance(x, list):
            return net("MakeTuple", *map(operand, x))
        if not isinstance(x, np.ndarray):
            return x
        name = f"x{len(inputs)}"
        inputs[name] = x
        return net.input(name, x.shape, x.dtype)

    result = net(op_type, *map(operand, operands), declared=expected, **attributes)

    found = Interpreter(mslite.convert(net.returns(result))).run(inputs)

    wanted = expected if isinstance(expected, tuple) else (expected,)
    for y, exact in zip(found.values(), wanted, strict=True):
        # Near-zero functions are there to keep their relative precision.
        atol = 0 if op_type in ("Log1p", "Expm1") else 1e-5
        np.testing.assert_allclose(y, exact, rtol=1e-5, atol=atol, strict=True)


def test_lstm_unpacks_its_weights():
    x, h, c = normal(5, 2, 4), normal(1, 2, 3), normal(1, 2, 3, seed=1)
    weights = normal(12, 4), normal(12, 3), normal(12)
    net = Writer()
    packed = net.weight(np.concatenate([w.ravel() for w in weights]).reshape(-1, 1, 1))
    states = net(
        "LSTM", net.input("x", x.shape), h, c, packed, input_size=4, hidden_size=3, has_bias=True
    )

    found = Interpreter(mslite.convert(net.returns(states))).run({"x": x})

    for row, y in zip(x, found["output_0"], strict=True):
        i, f, g, o = np.split(row @ weights[0].T + h @ weights[1].T + weights[2], 4, -1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        np.testing.assert_allclose(y, h[0], atol=1e-5)
    np.testing.assert_allclose(found["output_2"], c, atol=1e-5)
