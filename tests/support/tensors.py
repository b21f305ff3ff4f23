"""Compares tensors with NumPy's results, and traces functions of tensors into graphs."""

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.types import TensorType
from mslite.train import Tensor
from mslite.train.core.tracing import trace


def assert_same(tensors, arrays):
    """In type, shape and elements, but that float32 stands for NumPy's float64."""
    for tensor, array in zip(tensors, map(np.asarray, arrays), strict=True):
        assert isinstance(tensor, Tensor)
        assert tensor.dtype == (np.float32 if array.dtype == np.float64 else array.dtype)
        assert tensor.shape == array.shape
        if array.dtype.kind == "f":
            np.testing.assert_allclose(tensor.numpy(), array, 2e-5, 2e-6)
        else:
            np.testing.assert_array_equal(tensor.numpy(), array)


def traced_graph(function, arrays, dynamic=False):
    """With `dynamic`, each axis of each input is its own unknown."""
    shapes = [tuple(dims.unknown() if dynamic else n for n in x.shape) for x in arrays]
    types = [TensorType(DType.of(x.dtype), shape) for x, shape in zip(arrays, shapes, strict=True)]
    return trace(function, types).graph
