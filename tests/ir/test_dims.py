"""Symbolic sizes stand for the numbers that the same arithmetic gives."""

import math
import operator
import random

import numpy as np
import pytest

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.builder import Builder
from mslite.ir.evaluate import evaluate
from mslite.ir.graph import Port
from mslite.ir.types import TensorType

STEPS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (operator.floordiv, operator.floordiv),
    (dims.minimum, min),
    (dims.maximum, max),
    (dims.broadcast, lambda a, b: np.broadcast_shapes((a,), (b,))[0]),
]


@pytest.mark.parametrize("seed", range(40))
def test_measured_expressions_match_concrete_arithmetic(seed):
    draw = random.Random(seed)
    shape = [draw.randrange(5) for _ in range(3)]
    build = Builder()
    x = build.input("x", TensorType(DType.FLOAT32, tuple(dims.unknown() for _ in shape)))
    pairs = [*zip(x.shape, shape, strict=True), (1, 1), (2, 2), (3, 3)]
    while len(pairs) < 30:
        (symbolic, concrete), (a, m), (b, n) = draw.choice(STEPS), *draw.choices(pairs, k=2)
        try:
            size = concrete(m, n)
        except (ZeroDivisionError, ValueError):
            continue
        if 0 <= size < 1000:
            pairs.append((symbolic(a, b), size))
    expressions, expected = zip(*pairs, strict=True)
    graph = build.finish([Port("sizes", build.sizes(expressions))])
    assert evaluate(graph, [np.zeros(shape, np.float32)])[0].tolist() == list(expected)


def test_equal_polynomials_are_equal_sizes():
    a, b = dims.unknown(), dims.unknown()
    assert (a + b) * (a - b) == a * a - b * b
    assert a + 3 - a == 3
    assert math.prod([a, 6, b]) // (2 * b) == 3 * a
    assert len({(a + 1) // 2, (1 + a) // 2}) == 1
    assert dims.broadcast(dims.broadcast(a, b), a) == dims.broadcast(b, a)


def test_nothing_is_assumed_of_an_unknown():
    a, b = dims.unknown(), dims.unknown()
    assert a not in (b, 1, a // 2 * 2, dims.broadcast(a, b), dims.maximum(a, 1))
    assert not dims.is_nonnegative(a - 1)
    assert dims.may_equal(a, 3)
    assert dims.broadcast(2, 3) is None
