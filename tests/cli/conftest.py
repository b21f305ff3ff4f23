"""A folder with a model and its inputs."""

import numpy as np
import onnx
import pytest
from support.models import normal, onnx_model

import mslite


@pytest.fixture(autouse=True)
def outputs(tmp_path, monkeypatch):
    """Fills the working folder, and gives the outputs that its model should find for its inputs."""
    monkeypatch.chdir(tmp_path)
    x, shift, weight = normal(2, 4), normal(3), normal(4, 3)
    model = onnx_model(
        """(float[n, 4] x, float[3] shift) => (float[n, 3] y, int64[n] best) {
            [project] product = MatMul(x, weight)
            [move] y = Sub(shift, product)
            [decide] best = ArgMax<axis = 1, keepdims = 0>(y)
        }""",
        weight=weight,
    )
    onnx.save(model, "net.onnx")
    mslite.convert(model).save("net.msl")
    np.save("x.npy", x)
    np.save("shift.npy", shift)
    np.savez("both.npz", shift=shift, x=x, label=np.array([None]))
    y = shift - x @ weight
    return {"y": y, "best": y.argmax(axis=1)}
