"""Distillation moves a damaged student back to its teacher."""

import numpy as np
import pytest

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.evaluate import evaluate
from mslite.ir.graph import Port
from mslite.ir.types import TensorType
from mslite.lossy.examples import Example, Examples
from mslite.tuning.distill import distill, with_constants


def network(noise, size):
    weights, damage, build = np.random.default_rng(0), np.random.default_rng(1), Builder()

    def weight(*shape):
        data = weights.normal(0, 0.4, shape) + damage.normal(0, noise, shape)
        return build.constant(data, DType.FLOAT32)

    x = build.input("x", TensorType(DType.FLOAT32, (1, 3, size, size)))
    filters, dense = weight(8, 3, 3, 3), weight(8, 5)
    conv = ops.Conv(strides=(1, 1), dilations=(1, 1), pads=(1, 1, 1, 1), low=0)
    y = build.reduce(
        build(conv, build.transpose(x, (0, 2, 3, 1)), filters), ops.Reduction.MEAN, [1, 2]
    )
    y = build(ops.Softmax(), build(ops.MatMul(), build.reshape(y, (1, 8)), dense))
    return build.finish([Port("y", y)]), [filters, dense]


def images(sides, count=30, seed=2):
    random = np.random.default_rng(seed)
    shapes = ((1, 3, side, side) for side in random.choice(sides, count))
    return Examples.of(Example("", [random.standard_normal(x, np.float32)]) for x in shapes)


@pytest.mark.parametrize("sides", [[8], [6, 7, 8]])
def test_the_student_comes_closer_and_masked_weights_stay_zero(sides):
    size = 8 if len(sides) == 1 else dims.unknown()
    (teacher, exact), (student, weights) = network(0, size), network(0.15, size)
    mask = np.random.default_rng(3).random(weights[0].shape) > 0.2
    teacher = with_constants(teacher, {exact[0]: exact[0].data * mask})  # So it can be matched.
    tuned = distill(student, teacher, images(sides), weights, steps=150, masks={weights[0]: mask})

    def error(graph):
        unseen = [example.inputs for example in images(sides, 10, seed=5)]
        return sum(abs(evaluate(graph, x)[0] - evaluate(teacher, x)[0]).sum() for x in unseen)

    assert tuned.error_after < tuned.error_before / 10
    masked = with_constants(student, {weights[0]: weights[0].data * mask})
    assert error(with_constants(student, tuned.weights)) < error(masked) / 3
    assert not tuned.weights[weights[0]][~mask].any()


def test_tuning_that_does_harm_is_dropped():
    (teacher, _), (student, weights) = network(0, 8), network(0.001, 8)
    tuned = distill(student, teacher, images([8]), weights, steps=4, rate=5)
    assert all(np.array_equal(tuned.weights[x], x.data) for x in weights)
