"""Keeps the weights of hybrid and float16 models in the bits that their file has them in."""

import numpy as np

from mslite.converter.sparse import PRUNED_SHARE, share_of_zeros
from mslite.converter.tflite.node import TfliteNode
from mslite.ir import operators as ops
from mslite.ir.graph import Value
from mslite.ir.transforms.compressed import MIN_WEIGHTS, Stored

_BITS = {"FLOAT16": 16, "INT8": 8, "UINT8": 8, "INT4": 4, "INT2": 4}


def as_stored(node: TfliteNode, weights: Value) -> Value:
    """Real `weights`, with a channel for each index of the first axis, as a `Widen` if they fit."""
    tensor = node.scope.origins.get(weights)
    if not tensor or not weights.dtype.is_float or tensor.type_name not in _BITS:
        return weights
    stored, bits = tensor.stored, _BITS[tensor.type_name]
    if stored.ndim < 2 or stored.size < MIN_WEIGHTS:
        return weights
    rows = len(stored)
    if bits == 16:
        if share_of_zeros(stored) >= PRUNED_SHARE:  # The sparse form is smaller, and faster.
            return weights
        fields, factors = stored.astype(np.float16), []
    elif tensor.scales.size == 1 or (tensor.axis == 0 and tensor.scales.size == rows):
        middle = 128 if tensor.type_name == "UINT8" else 0
        fields, zeros = (stored - np.int16(middle)).astype(np.int8), tensor.zeros
        zeros = zeros if zeros.any() else np.zeros(1, np.int64)
        factors = [tensor.scales, zeros - middle][: 1 + bool((zeros != middle).any())]
    else:
        return weights
    words = ops.pack_fields(fields.reshape(rows, -1), bits)
    each = (np.full(rows, x, np.float32)[:, None] for x in factors)
    op = ops.Widen(shape=stored.shape, bits=bits)
    return Stored(op, (words, *each)).emit(node.build, tensor.name)
