"""Random numbers."""

import math

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.operator import Operator
from mslite.ir.operators.movement import listed_sizes
from mslite.ir.types import Array, TensorType, require

# SplitMix64 (Steele, Lea and Flood, 2014): a step for the counter, and (shift, factor) rounds.
COUNTER_STEP = 0x9E3779B97F4A7C15
MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


class Random(Operator, opcode=27):
    """Uniform numbers in [0, 1), or standard normal ones: new ones each time that it runs.

    Each number is a hash of `seed` and of how many came before it, so a new interpreter repeats
    the sequence. With a seed of 0, each interpreter picks its own. The reference is the first run.

    A `key` is two int64, a seed and a counter. It replaces `seed` and all that came before: the
    result then depends only on the key and the shape, and each key gives an independent stream.
    """

    dtype: DType
    normal: bool = False
    seed: int = 0
    shape_operands = (0,)
    no_gradient = "no input is a float"

    def infer(self, shape: TensorType, key: TensorType | None = None) -> TensorType:
        require(not key or (key.dtype, key.shape) == (DType.INT64, (2,)), "a key is two int64")
        require(self.dtype in (DType.FLOAT32, DType.FLOAT64), "it gives float32 or float64")
        sizes = tuple(dims.unknown() if n is None else n for n in listed_sizes(shape))
        require(all(n >= 0 for n in sizes if isinstance(n, int)), "a size is negative")
        return TensorType(self.dtype, sizes)

    def reference(self, shape: Array, key: Array | None = None) -> Array:
        count = math.prod(shape.tolist())
        start = np.zeros(1, np.uint64)
        for word in np.array([self.seed] if key is None else key, np.int64).view(np.uint64):
            start = _mix(start + word)
        if self.normal:
            radius, turn = _uniform(start, 2 * count, 53).reshape(count, 2).T
            y = np.sqrt(-2 * np.log(1 - radius)) * np.cos(2 * math.pi * turn)
        else:
            y = _uniform(start, count, 24 if self.dtype == DType.FLOAT32 else 53)
        return np.asarray(y, self.dtype.numpy).reshape(shape.tolist())


def _uniform(start: Array, count: int, bits: int) -> Array:
    """With no more bits than the type holds, nothing rounds up to 1."""
    words = _mix(start + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(COUNTER_STEP))
    return np.asarray(words >> np.uint64(64 - bits), np.float64) * 2.0**-bits


def _mix(words: Array) -> Array:
    for shift, factor in MIXING_ROUNDS:
        words = (words ^ words >> np.uint64(shift)) * np.uint64(factor)
    return words
