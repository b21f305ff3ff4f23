"""The pages of a model's file leave memory once they are packed, and come back when read."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter, Model, _native

WEIGHT, X = normal(2048, 2048), normal(1, 2048, seed=1)


@pytest.fixture(scope="module")
def content():
    source = onnx_model("(float[1, 2048] x) => (y) { y = MatMul(x, w) }", w=WEIGHT)
    return bytes(mslite.convert(source, verify=False))


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="needs Linux")
def test_packed_weights_are_held_once(content, tmp_path):
    (path := tmp_path / "wide.msl").write_bytes(content)
    model = Model(path)
    y = Interpreter(model).run({"x": X})["y"]
    mapping = Path("/proc/self/smaps").read_text().split(str(path))[1]
    assert int(re.search(r"Rss: *(\d+)", mapping)[1]) * 1024 < len(content) / 2
    np.testing.assert_allclose(y, X @ WEIGHT, atol=1e-3)
    assert bytes(model) == content


def test_the_copy_of_an_unaligned_model_survives(content, tmp_path):
    (path := tmp_path / "archive").write_bytes(b"abc" + content)
    library, handle, message = _native.library(), ctypes.c_void_p(), _native.Message()
    with path.open("rb") as file:
        part = file.fileno(), ctypes.c_int64(3), ctypes.c_int64(len(content))
        results = map(ctypes.byref, (handle, message))
        assert not library.msl_model_from_descriptor(*part, *results), str(message)
    library.msl_model_close(handle)
