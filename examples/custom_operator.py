"""Converts a model with an operator that mslite does not know, by spelling it out in ONNX's."""

import numpy as np
import onnx.parser

import mslite
from mslite.lite import Interpreter

MODEL = """
<ir_version: 10, opset_import: ["": 18, "com.example": 1]>
vocoder (float[batch, 4] x) => (float[batch, 4] y) {
    y = com.example.Snake <frequency = 2.0> (x)
}
"""


def snake(op, x, frequency=1.0):
    """x + sin(frequency * x) ** 2 / frequency"""
    wave = op.Sin(op.Mul(x, frequency))
    return op.Add(x, op.Div(op.Mul(wave, wave), frequency))


def main() -> None:
    mslite.register_operator("com.example.Snake", snake)
    model = mslite.convert(onnx.parser.parse_model(MODEL))
    print(Interpreter(model).run({"x": np.float32([[-1, 0, 1, 2]])})["y"])


if __name__ == "__main__":
    main()
