"""The default learning rate of each tensor, for Adam.

Adam moves every element about as far as the rate, and the moves of a layer's inputs add up. So a
rate is in proportion to the tensor's magnitude, which folded normalization leaves at any scale, and
falls with the layer's width and with the number of layers that learn.
"""

import math

import numpy as np

from mslite.ir import operators as ops
from mslite.ir.types import Array
from mslite.learning.layers import Parameter

NEW_HEAD_SCALE = 0.02
"""The size of a new head's first weights, beside the old one's."""
_OF_WEIGHTS, _OF_VECTORS, _OF_ADAPTERS, _OF_NEW_HEAD = 0.5, 0.02, 0.1, 1.5
_SMALLEST_VECTOR = 0.25
_SHALLOW = 12


def magnitude(weights: Array) -> float:
    """The root mean square, or for zeros what a layer of that size would start with."""
    return float(np.sqrt(np.square(weights, dtype="f8").mean())) or weights.size**-0.25


def fan_in(parameter: Parameter, data: Array) -> int:
    op, shape = parameter.node.op, data.shape
    if isinstance(op, ops.MatMul):
        return int(shape[op.transpose_b - 2 if parameter.position else -1 - op.transpose_a])
    return int(math.prod(shape[1:]))


def rate_of(parameter: Parameter, data: Array, layers: int) -> float:
    """`layers` learn in all."""
    if parameter.role in ("bias", "scale"):
        size = max(magnitude(data) if data.any() else 0, _SMALLEST_VECTOR)
        return _OF_VECTORS * size / _crowding(layers)
    # A depthwise layer has few inputs, but in a deep network its changes are amplified as any are.
    width = max(math.sqrt(fan_in(parameter, data)), layers / 2)
    return _OF_WEIGHTS * magnitude(data) / width / _crowding(layers)


def new_head_rate(parameter: Parameter, data: Array) -> float:
    """The sign has its weights share Adam's divisor. With one of its own, a feature that few
    samples have counts as much as any, which costs 4 points with 8 pictures of each class.
    """
    rate = rate_of(parameter, data, 1)
    return -rate * _OF_NEW_HEAD / NEW_HEAD_SCALE if parameter.role == "weight" else rate


def adapter_rates(frozen: Array, width: int, rank: int, layers: int) -> tuple[float, float]:
    """Of the projection down, which keeps a vector's magnitude, and of the one up."""
    up = _OF_ADAPTERS * magnitude(frozen) * math.sqrt(width) / rank
    return _OF_WEIGHTS / width / _crowding(layers), up / _crowding(layers)


def _crowding(layers: int) -> float:
    """A deep network is a trained one, which loses what it knows at a shallow one's rates."""
    return math.sqrt(layers) * max(layers / _SHALLOW, 1)
