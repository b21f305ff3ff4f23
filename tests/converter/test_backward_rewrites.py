"""The rewrites of gradients: where they fire, where they must not, and what they then compute."""

import numpy as np
import pytest
from converter.checks import assert_same, summary
from kernels.windows import random_windows, window
from support.models import native_model, normal

from mslite._dtypes import DType
from mslite.converter.pipeline import optimize
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.evaluate import evaluate
from mslite.ir.graph import Port
from mslite.ir.terms import Term
from mslite.ir.transforms.autodiff import pull_back
from mslite.ir.transforms.inlining import record, same_inputs
from mslite.ir.types import TensorType
from mslite.lite import Interpreter


def gradient_of(function, *arrays, argument=0):
    """Checks the optimized gradient against the plain one's reference, and gives its operators."""
    build = Builder()
    types = (TensorType(DType.FLOAT32, x.shape) for x in arrays)
    y = function(*(Term(build, build.input(f"x{i}", of)) for i, of in enumerate(types)))
    forward, build = build.finish([Port("y", y.value)]), Builder()
    inputs = same_inputs(build, forward)
    nodes, (y,) = record(build, forward, inputs)
    seed = {y: build.input("dy", y.type)}
    graph = build.finish([Port("dx", *pull_back(build, nodes, seed, [inputs[argument]]))])
    arrays = [*arrays, normal(*y.shape, seed=5)]
    given = {port.name: x for port, x in zip(graph.inputs, arrays, strict=True)}
    optimized = optimize(graph)
    with Interpreter(native_model(optimized), threads=1) as interpreter:
        assert_same(interpreter.run(given), {"dx": evaluate(graph, arrays)[0]})
    return summary(optimized).split()


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(("depth", "groups"), [(6, 1), (3, 2), (1, 6)])
def test_an_input_gradient_at_stride_one_is_a_convolution(rank, depth, groups):
    for sizes, cells, attributes in random_windows(rank, 8):
        reach = (np.array(cells) - 1) * attributes["dilations"]
        pads = np.minimum(attributes["pads"], np.tile(reach, 2))
        op = ops.Conv(
            **window(rank, 1, attributes["dilations"], tuple(pads.tolist())), groups=groups
        )
        x, weight = normal(2, *(sizes + reach), 6), normal(12 if depth > 1 else 6, *cells, depth)
        assert gradient_of(lambda x, w, op=op: x.apply(op, w), x, weight)[-1] == "Conv"


@pytest.mark.parametrize(
    "changes", [{"strides": 2}, {"pads": 3}, {"padding": ops.Padding.SAME_UPPER}]
)
def test_other_input_gradients_stay(changes):
    op = ops.Conv(**window(1, **changes))
    found = gradient_of(lambda x, w: x.apply(op, w), normal(2, 7, 3), normal(4, 3, 3))
    assert found == ["ConvInputGradient"]


@pytest.mark.parametrize("stride", [1, 2])
def test_a_relu_before_pooling_masks_the_pooled_gradient(stride):
    x, pool = normal(2, 6, 6, 9).round(), ops.MaxPool(kernel=(2, 2), **window(2, stride))
    x[0, 1, 1] = np.nan
    assert gradient_of(lambda x: x.at_least(0).apply(pool), x)[-1] == "MaxPoolGradient"


def test_the_gradient_of_a_clip_reads_only_its_result():
    x = (normal(5, 9) * 5).round()
    x[0, :3] = 0, 6, np.nan
    found = gradient_of(lambda x: x.clip(0, 6).apply(ops.Sqrt()).at_least(1), x)
    assert found[:2] == ["[Max", "Min]"]


def test_weights_that_are_used_transposed_need_no_transpose():
    def dense(x, weight):
        return x.apply(ops.MatMul(), weight.transpose(1, 0))

    assert gradient_of(dense, normal(5, 3), normal(4, 3), argument=1) == ["MatMul"]
