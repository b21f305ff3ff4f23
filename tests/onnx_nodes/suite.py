"""ONNX's backend node tests on plain tensor types, run the way that a user runs a model."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import mslite
from mslite._dtypes import DType
from mslite.lite import Interpreter

_PLAIN_TYPES = {onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy) for dtype in DType}


@cache
def node_tests():
    """By name: the tests of the default domain whose inputs and outputs are all plain tensors."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ONNX computes the expected values here, overflows too.
        tests = load_model_tests(kind="node")
    return {test.name: test for test in tests if _is_in_scope(test.model.graph)}


def _is_in_scope(graph):
    types = {port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)}
    return types <= _PLAIN_TYPES and all(node.domain in ("", "ai.onnx") for node in graph.node)


def failure_of(test):
    """Why a test fails, or None. Anything but a refusal or a wrong result is raised."""
    try:
        _check(test)
    except (mslite.Error, AssertionError) as error:
        return " ".join(str(error).split())[:300]
    return None


def _check(test):
    with warnings.catch_warnings():
        # Made-up axes and shapes fit few of these models, and their own data is the check.
        warnings.filterwarnings("ignore", "the conversion was not checked")
        model = mslite.convert(test.model)
    with Interpreter(model, threads=1) as interpreter:
        for inputs, outputs in test.data_sets:
            names = [port.name for port in interpreter.inputs]
            found = interpreter.run(dict(zip(names, map(_array, inputs), strict=True)))
            for y, expected in zip(found.values(), map(_array, outputs), strict=True):
                assert (y.dtype, y.shape) == (expected.dtype, expected.shape), (y.dtype, y.shape)
                if expected.dtype.kind == "f":
                    np.testing.assert_allclose(y, expected, test.rtol, test.atol)
                else:
                    np.testing.assert_array_equal(y, expected)


def _array(data):
    is_proto = isinstance(data, onnx.TensorProto)
    return onnx.numpy_helper.to_array(data) if is_proto else np.asarray(data)
