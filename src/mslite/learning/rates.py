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


def magnitude(weights: Array) -> float:
    """The root mean square, or for zeros what a layer of that size would start with."""
    return float(np.sqrt(np.square(weights, dtype="f8").mean())) or weights.size**-0.25


def fan_in(parameter: Parameter, data: Array) -> int:
    op, shape = parameter.node.op, data.shape
    if isinstance(op, ops.MatMul):
        return int(shape[op.transpose_b - 2 if parameter.position else -1 - op.transpose_a])
    return int(math.prod(shape[1:]))


def rate_of(parameter: Parameter, data: Array, is_new: bool) -> float:
    """For a layer that learns alone."""
    if parameter.role in ("bias", "scale"):
        return _OF_VECTORS * max(magnitude(data) if data.any() else 0, _SMALLEST_VECTOR)
    size = magnitude(data) * (_OF_NEW_HEAD / NEW_HEAD_SCALE if is_new else 1)
    rate = _OF_WEIGHTS * size / math.sqrt(fan_in(parameter, data))
    # The sign has a new head's elements share Adam's divisor. With its own, a feature that few
    # samples have counts as much as any, which costs 4 points with 8 pictures of each class.
    return -rate if is_new else rate


def adapter_rates(frozen: Array, width: int, rank: int) -> tuple[float, float]:
    """Of the projection down, which keeps a vector's magnitude, and of the one up."""
    return _OF_WEIGHTS / width, _OF_ADAPTERS * magnitude(frozen) * math.sqrt(width) / rank
