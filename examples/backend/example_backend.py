"""A back end that takes single operators: products and plain convolutions.

pip install ./examples/backend
mslite inspect net.msl --device example
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mslite.lite.devices import Backend, Node


class ExampleBackend(Backend):
    description = "NumPy"

    def declines(self, node: Node) -> str | None:
        op = node.op
        if op.name not in ("MatMul", "Conv") or node.outputs[0].dtype.numpy != np.float32:
            return "it is no float32 product"
        if op.activation:
            return "it has an activation"
        if op.name == "Conv" and (op.groups > 1 or op.padding or op.dilations != (1, 1)):
            return "it is no plain convolution"
        return None

    def run(self, node, x, weights, bias=None, residual=None):
        op = node.op
        if op.name == "Conv":
            padded = np.pad(x, [(0, 0), op.pads[0::2], op.pads[1::2], (0, 0)])
            windows = sliding_window_view(padded, weights.shape[1:3], (1, 2))
            seen = windows[:, :: op.strides[0], :: op.strides[1]]
            y = np.tensordot(seen, weights, [(4, 5, 3), (1, 2, 3)])
        else:
            y = (x.mT if op.transpose_a else x) @ (weights.mT if op.transpose_b else weights)
        for addend in bias, residual:
            y = y if addend is None else y + addend
        return y.clip(op.low, op.high)
