"""Small networks, and ways to run what they are exported to."""

import numpy as np
import onnx
from support.models import run_onnxruntime

import mslite
from mslite.lite import Interpreter
from mslite.train import nn, ops, set_seed


class Cnn(nn.Cell):
    def __init__(self):
        super().__init__()
        set_seed(0)
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.norm = nn.BatchNorm2d(8)
        self.depthwise = nn.Conv2d(8, 8, 3, padding=1, groups=8)
        self.pool = nn.MaxPool2d(2)
        self.drop = nn.Dropout(0.5)
        self.head = nn.Dense(8, 4)
        for x in self.norm.parameters_dict().values():
            if x.dtype.kind == "f":
                x.assign(np.random.default_rng(x.size).uniform(0.5, 1.5, x.shape))

    def construct(self, image):
        x = ops.relu(self.norm(self.stem(image)))
        x = self.pool(x + ops.relu6(self.depthwise(x)))
        return self.head(self.drop(x.mean((2, 3))))


def run_file(path, **inputs):
    """The outputs by name: ours, which for ONNX must also be ONNX Runtime's."""
    ours = Interpreter(mslite.convert(path)).run(inputs)
    if str(path).endswith(".onnx"):
        onnx.checker.check_model(path, full_check=True)
        for name, y in run_onnxruntime(onnx.load(path), inputs).items():
            assert_close(y, ours[name])
    return ours


def assert_close(found, expected):
    np.testing.assert_allclose(np.asarray(found), np.asarray(expected), 1e-4, 1e-5, strict=True)
