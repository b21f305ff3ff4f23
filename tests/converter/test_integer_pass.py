"""Which placements of Quantize and Dequantize run in integers, and that they keep their results."""

from collections import Counter

import numpy as np
import pytest
from support.derivatives import trace
from support.models import native_model, normal

from mslite.converter.agreement import run_natively
from mslite.converter.pipeline import optimize
from mslite.converter.verify import verify
from mslite.errors import CheckError
from mslite.ir import operators as ops
from mslite.ir.evaluate import evaluate
from mslite.ir.terms import Term, join

WINDOW = {"strides": (1, 1), "dilations": (1, 1), "pads": (1, 1, 1, 1)}
HALVING = {"kernel": (2, 2), "strides": (2, 2), "dilations": (1, 1), "pads": (0, 0, 0, 0)}
STEP = 0.0431
X = normal(2, 6, 6, 8)


def fixed(beside, array):
    return Term(beside.build, beside.build.constant(array))


def pair(x, step=STEP, zero=120):
    grid = fixed(x, np.float32(step)), fixed(x, np.uint8(zero))
    return x.apply(ops.Quantize(low=0, high=255), *grid).apply(ops.Dequantize(), *grid)


def weights(x, *shape, axis=0, least=0.002):
    along = [size if at == axis else 1 for at, size in enumerate(shape)]
    scales = np.float32([least, *np.linspace(0.002, 0.004, shape[axis] - 1)]).reshape(along)
    q = fixed(x, np.rint(normal(*shape) * 40).clip(-127, 127).astype(np.int8))
    return q.apply(ops.Dequantize(), fixed(x, scales), fixed(x, np.int8(0)))


def conv(x, residual=None, least=0.002, **ending):
    filters = weights(x, 8, 3, 3, 8, least=least)
    return x.apply(ops.Conv(**WINDOW, **ending), filters, fixed(x, normal(8)), residual)


def dense(x):
    return x.apply(ops.MatMul(), weights(x, 8, 5, axis=1), fixed(x, normal(5)))


def gated(x):
    return x * pair(x.mean(1, 2), 0.003)


# What is between the first pair and the last, and the operators that it becomes.
PLACEMENTS = {
    "conv": (lambda x: conv(x, low=0, high=2), "QuantizedConv"),
    "dead channel": (lambda x: conv(x, least=1e-9), "QuantizedConv"),
    "residual": (lambda x: conv(x, x, low=0), "QuantizedConv"),
    "residual on a grid": (lambda x: (pair(conv(x), 0.07) + x).at_least(0), "QuantizedConv"),
    "float residual": (lambda x: conv(x, conv(x)), "ScaledConv ScaledConv Quantize"),
    "activation": (lambda x: conv(x, activation=ops.Gelu.opcode), "ScaledConv Quantize"),
    "table": (lambda x: pair(conv(x), 0.05).apply(ops.HardSwish()), "QuantizedConv LookUp"),
    "two tables": (lambda x: x * pair(x.apply(ops.Sigmoid()), 1 / 255, 0), "LookUp"),
    "dense": (dense, "QuantizedMatMul"),
    "one row": (
        lambda x: pair(dense(pair(conv(x)))).slice(1, 5, 6),
        "QuantizedConv Gather QuantizedMatMul",
    ),
    "difference": (lambda x: x - x.slice(1, 2, 3), "Slice QuantizedAdd"),
    "gate": (gated, "IntegerSum Elementwise Elementwise Quantize QuantizedMul"),
    "max pool": (lambda x: conv(x).apply(ops.MaxPool(**HALVING)), "QuantizedConv IntegerMaxPool"),
    "average pool": (lambda x: x.apply(ops.AveragePool(**HALVING)), "QuantizedConv"),
    "concat": (lambda x: join([x, conv(x)], 3), "QuantizedConv Concat"),
    "reshape": (lambda x: x.reshape(2, 36, 8), "Reshape"),
}


def converted(function):
    original = trace(function, [X])
    graph = optimize(original)
    return original, native_model(graph), Counter(node.op.name for node in graph.nodes)


@pytest.mark.parametrize("name", PLACEMENTS)
def test_a_layer_between_pairs_runs_in_integers(name):
    layer, operators = PLACEMENTS[name]
    original, model, found = converted(lambda x: pair(layer(pair(x))))
    assert found == Counter(["Quantize", *operators.split(), "Dequantize"])
    (y,), (expected,) = run_natively(model, original, [X]), evaluate(original, [X])
    steps = np.rint(np.abs(y - expected) / STEP)
    # Only a result that lies at a tie may move, and an average of four often does.
    assert steps.max() <= 2
    assert steps.astype(bool).mean() < (0.25 if name == "average pool" else 0.02)
    assert not verify(original, model).skipped


def test_rows_are_quantized_inside_the_product():
    original, model, found = converted(lambda x: dense(x.apply(ops.RoundRows())).apply(ops.Gelu()))
    assert found == {"ScaledMatMul": 1}
    (y,), (expected,) = run_natively(model, original, [X]), evaluate(original, [X])
    np.testing.assert_allclose(y, expected, atol=1e-5)


def test_what_no_kernel_takes_is_spelled_out():
    def function(x):
        grid = fixed(x, np.linspace(0.01, 0.1, 8, dtype=np.float32)), fixed(x, np.int16(3))
        x = x.apply(ops.Quantize(low=-50, high=50), *grid).apply(ops.Dequantize(), *grid)
        return conv(x.apply(ops.RoundRows()))

    original, model, found = converted(function)
    assert set(found) == {"Elementwise", "Reduce", "Conv"}
    assert verify(original, model).error < 1e-5


def test_the_check_still_finds_a_wrong_grid():
    original, _, _ = converted(lambda x: pair(conv(pair(x))))
    _, wrong, _ = converted(lambda x: pair(conv(pair(x)) * 1.2))
    with pytest.raises(CheckError):
        verify(original, wrong)
