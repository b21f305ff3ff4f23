"""What inference claims of a value holds for the array that the reference computes."""

import numpy as np
import pytest
from converter.random_models import random_model

import mslite
from mslite._dtypes import DType
from mslite.converter.onnx import import_onnx
from mslite.converter.pipeline import optimize
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.evaluate import apply_reference, evaluate
from mslite.ir.types import TensorType


def assert_types_hold(graph, inputs):
    bound = {}

    def observe(node, value, y):
        assert (value.dtype.numpy, value.rank) == (y.dtype, y.ndim), node
        claims = [*zip(value.shape, y.shape, strict=True)]
        claims += zip(value.type.contents or (), y.ravel().tolist(), strict=False)
        for claimed, size in claims:
            if claimed is not None:  # One expression stands for one number throughout.
                assert (
                    claimed if isinstance(claimed, int) else bound.setdefault(claimed, size)
                ) == size
        return y

    for port, x in zip(graph.inputs, inputs, strict=True):
        observe(None, port.value, x)
    evaluate(graph, inputs, observe)


@pytest.mark.parametrize("seed", range(1000, 1030))
def test_inferred_types_match_the_reference(seed):
    model, input_sets = random_model(seed)
    original = import_onnx(model, None, {})
    for graph in (original, optimize(original)):
        for inputs in input_sets:
            assert_types_hold(graph, list(inputs.values()))


def test_a_mismatch_names_the_layer_and_its_inputs():
    build = Builder()
    x = build.input("x", TensorType(DType.FLOAT32, (2, 3)))
    build.source = "dense"
    with pytest.raises(
        mslite.Error, match=r"MatMul 'dense': .*3 features.* expect 2.*float32\[2, 3\]"
    ):
        build(ops.MatMul(), x, x)


def test_the_reference_refuses_to_crop_more_than_there_is():
    with pytest.raises(ValueError, match="crops more"):
        apply_reference(ops.Pad(), [np.ones(1), np.array([-1, -1]), np.zeros(())])
