"""Finding a device, and comparing it with the CPU."""

import os

import numpy as np
import pytest

from mslite.errors import Error
from mslite.lite.devices.opening import open_backend

# The tests need hundreds of kernels, and PoCL compiles them five times as fast like this.
FAST_COMPILATION = {"POCL_EXTRA_BUILD_FLAGS": "-cl-opt-disable", "POCL_WORK_GROUP_METHOD": "loops"}


def require_device(name):
    """CI must have OpenCL, and `make test-gpu` CUDA. Anywhere else, a test skips without them."""
    try:
        open_backend(name).close()
    except Error as error:
        is_required = os.environ.get("MSLITE_REQUIRE_CUDA" if name == "cuda" else "CI")
        (pytest.fail if is_required else pytest.skip)(str(error).partition("\n")[0])
    return name


def assert_close(found, expected, tolerance=1e-4):
    """Outputs by name. Floats may differ by a share of the largest."""
    assert list(found) == list(expected)
    for y, wanted in zip(found.values(), expected.values(), strict=True):
        assert (type(y), y.dtype, y.shape) == (np.ndarray, wanted.dtype, wanted.shape)
        slack = tolerance * np.abs(wanted).max(initial=0) if y.dtype.kind == "f" else 0
        np.testing.assert_allclose(y, wanted, rtol=0, atol=slack, equal_nan=False)
