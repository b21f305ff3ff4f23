"""The values that a matrix's weights may take in 4, 8 or 16 bits, and the search for the best."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mslite.ir import operators as ops
from mslite.ir.transforms.compressed import Stored
from mslite.ir.types import Array

GROUP = 32
_LOW, _HIGH = -8, 7
# The search starts from a group's range times each of these, and refits by least squares.
_RANGES, _REFITS = (1.0, 0.95, 0.9, 0.85, 1.05), 2
_GROUPS_AT_ONCE = 2048
_HALF = np.finfo(np.float16)
# Below this a float16 has too few digits, for a scale and for a row's largest weight.
_SMALLEST_SCALE, _SMALLEST_ROW = 2.0**-20, 2.0**-13


@dataclass(frozen=True, eq=False)
class Grid:
    """The attributes and factors of `ops.Widen`, for a matrix of [rows, depth]."""

    bits: int
    group: int = 0
    scales: Array | None = None
    zeros: Array | None = None

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        scales = np.ones((1, 1)) if self.scales is None else self.scales
        zeros = np.zeros_like(scales) if self.zeros is None else self.zeros
        return scales.astype(np.float32), zeros.astype(np.float32)

    def fields(self, matrix: Array) -> Array:
        """The nearest ones."""
        groups = np.arange(matrix.shape[1]) // self.group if self.group else [0]
        return self._round(matrix, *(x[:, groups] for x in self._factors))

    def nearest(self, weights: Array, column: int) -> Array:
        """One column's weights, in any shape, moved onto the grid."""
        scales, zeros = (x[:, column // self.group if self.group else 0] for x in self._factors)
        fields = self._round(weights.ravel(), scales, zeros)
        return np.reshape((fields - zeros) * scales, weights.shape)

    def store(self, weights: Array) -> Stored:
        words = ops.pack_fields(self.fields(weights.reshape(len(weights), -1)), self.bits)
        op = ops.Widen(shape=weights.shape, bits=self.bits, group=self.group)
        return Stored(op, (words, self.scales, self.zeros))

    def _round(self, weights: Array, scales: Array, zeros: Array) -> Array:
        if self.bits == 16:
            return np.asarray((weights / scales).clip(_HALF.min, _HALF.max), np.float16)
        limit = 1 << self.bits - 1
        return np.asarray(np.rint(weights / scales + zeros).clip(-limit, limit - 1), np.int8)


def grid_for(matrix: Array, bits: int, importance: Array | None = None) -> Grid:
    """`importance`, shaped as the matrix or as a row, weighs the squared errors of four bits."""
    if bits == 4:
        return _searched(matrix, importance)
    largest = np.abs(matrix).max(1, keepdims=True)
    if bits == 8:
        return Grid(8, scales=np.maximum(largest / 127, np.finfo(np.float32).tiny))
    if ((largest == 0) | ((largest >= _SMALLEST_ROW) & (largest <= _HALF.max))).all():
        return Grid(16)
    exponents = np.maximum(np.frexp(largest)[1] - 15, -126)
    return Grid(16, scales=np.ldexp(np.float32(1), exponents))


def _searched(matrix: Array, importance: Array | None) -> Grid:
    rows, depth = matrix.shape
    padding = (0, 0), (0, -depth % GROUP)
    weighing = np.ones((1, depth), np.float32) if importance is None else np.atleast_2d(importance)
    weighing = np.pad(weighing.astype(np.float32), padding)
    weighing = np.broadcast_to(weighing, (rows, weighing.shape[1]))
    step = -(-_GROUPS_AT_ONCE * GROUP // depth)

    def by_group(part: Array) -> Array:
        return np.ascontiguousarray(part.reshape(-1, GROUP).T)

    found = [
        _search(by_group(np.pad(matrix[i : i + step], padding)), by_group(weighing[i : i + step]))
        for i in range(0, rows, step)
    ]
    scales, zeros = np.concatenate(found, 1).reshape(2, rows, -1)
    is_dead = scales == 0
    if (is_dead | ((scales >= _SMALLEST_SCALE) & (scales <= _HALF.max))).all():
        scales = scales.astype(np.float16)
    scales[is_dead], zeros[is_dead] = _HALF.tiny, 0
    return Grid(4, GROUP, scales, zeros.astype(np.float16))


def _search(weights: Array, weighing: Array) -> Array:
    """The scale and the zero of each column."""
    size = np.abs(weights).max(0)
    w = weights / np.where(size > 0, size, 1)
    weighing = weighing / weighing.sum(0)
    low, high = w.min(0), w.max(0)
    # A wider range costs a group that is nearly constant little, and keeps its zero small.
    span, middle = np.maximum(high - low, 0.05), (high + low) / 2
    mean = np.einsum("ij,ij->j", weighing, w)
    w -= mean
    spread = np.einsum("ij,ij,ij->j", weighing, w, w)
    best, least = np.zeros((2, len(size)), np.float32), np.full(len(size), np.inf, np.float32)
    for share in _RANGES:
        scale = span * (share / (_HIGH - _LOW))
        zero = (mean - middle) / scale + (_LOW + _HIGH) / 2
        for _ in range(_REFITS):
            fields = w / scale
            fields += zero
            np.rint(fields, out=fields).clip(_LOW, _HIGH, out=fields)
            weighted = weighing * fields
            zero, along = weighted.sum(0), np.einsum("ij,ij->j", weighted, w)
            variance = np.einsum("ij,ij->j", weighted, fields) - zero * zero
            is_fitted = (variance > 1e-3) & (along > variance * span / 64)
            scale = np.where(is_fitted, along / np.maximum(variance, 1e-3), scale)
        error = spread - 2 * scale * along + scale * scale * variance
        best = np.where(error < least, [scale, zero - mean / scale], best)
        least = np.minimum(error, least)
    best[0] = np.where(size > 0, np.maximum(best[0] * size, np.finfo(np.float32).tiny), 0)
    return best
