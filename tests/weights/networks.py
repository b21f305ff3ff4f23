"""Small networks to compress, and ways to look at the result."""

from itertools import pairwise

import numpy as np
from support.models import normal, onnx_model

from mslite.lite import Interpreter

CNN = onnx_model(
    """(float[n, 3, 13, 11] x) => (float[n, 33, 6, 5] y) {
        a = Conv<pads=[2, 2, 2, 2]>(x, first)
        b = Relu(a)
        c = Conv<group=22, pads=[1, 1, 1, 1]>(b, depthwise)
        d = Conv<group=2, pads=[1, 1, 1, 1]>(c, grouped)
        e = Conv<strides=[2, 2]>(d, full)
        y = Conv(e, pointwise)
    }""",
    first=normal(22, 3, 5, 5) / 9,
    depthwise=normal(22, 1, 3, 3) / 3,
    grouped=normal(26, 11, 3, 3) / 10,
    full=normal(70, 26, 3, 3) / 15,
    pointwise=normal(33, 70, 1, 1) / 8,
)


def mlp(*widths, rows="n", change=lambda weights: weights):
    steps = [f"[layer{i}] y{i} = MatMul(x{i}, w{i}) x{i + 1} = Tanh(y{i})" for i in range(2)]
    weights = {
        f"w{i}": change(normal(*shape, seed=i) / np.float32(shape[0] ** 0.5))
        for i, shape in enumerate(pairwise(widths))
    }
    ports = f"(float[{rows}, {widths[0]}] x) => (float[{rows}, {widths[-1]}] y)"
    return onnx_model(
        f"{ports} {{ x0 = Identity(x) {' '.join(steps)} y = Identity(x2) }}", **weights
    )


def related(count, features):
    """Rows whose features go together, as those of real layers do."""
    return normal(count, 8) @ normal(8, features) / 6 + normal(count, features) / 50


def run(model, x):
    return Interpreter(model, 1).run({"x": x})["y"]


def kernels(model, x):
    interpreter = Interpreter(model, 1, profile=True)
    interpreter.run({"x": x})
    return [layer.kernel for layer in interpreter.layers]


def relative_error(found, expected):
    expected = expected.astype(np.float64)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
