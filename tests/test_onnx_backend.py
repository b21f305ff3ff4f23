"""The `onnx.backend` adapter."""

import numpy as np
import pytest
from onnx import helper
from support.models import normal, onnx_model

import mslite
from mslite import onnx_backend

MODEL = onnx_model(
    "(float[3] a, float[3] b) => (float[3] y, float[3] z) {y = Sub(a, b) z = Neg(a)}"
)
A, B = normal(3), normal(3, seed=1)


@pytest.mark.parametrize("inputs", [[A, B], {"b": B, "a": A}])
def test_inputs_and_outputs_go_by_position_or_by_name(inputs):
    outputs = onnx_backend.prepare(MODEL, rtol=1e-3).run(inputs)
    np.testing.assert_array_equal(outputs[0], A - B)
    np.testing.assert_array_equal(outputs["z"], -A)


@pytest.mark.parametrize("dtype", [np.float16, np.int64])
def test_one_node(dtype):
    x = np.array([-2, 3], dtype)
    (y,) = onnx_backend.run_node(helper.make_node("Abs", ["x"], ["y"]), x, opset_version=13)
    np.testing.assert_array_equal(y, abs(x), strict=True)


def test_other_devices_and_missing_inputs_are_refused():
    assert onnx_backend.supports_device("CPU")
    with pytest.raises(mslite.Error, match="'CUDA' is not supported"):
        onnx_backend.prepare(MODEL, "CUDA")
    with pytest.raises(mslite.Error, match="takes 2 inputs, but got 1"):
        onnx_backend.run_model(MODEL, [A])
