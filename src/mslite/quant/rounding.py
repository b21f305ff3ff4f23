"""Adaptive rounding: each weight's error is made up for by those that are rounded after it.

With the inputs' second moments H = L D L^T, the error of the product is the sum of the squares of
(W - Q) L, weighted by D. L is triangular, so each column can cancel what the later ones have left.
"""

from collections.abc import Callable

import numpy as np

from mslite.ir.types import Array

# Correlations are kept within blocks of the depth, so the time is linear in the weights' number.
MAX_BLOCK = 768
ROWS_WANTED = 4 * MAX_BLOCK
_DAMPING = 0.01
_COLUMNS_AT_ONCE = 32

Nearest = Callable[[Array, int], Array]
"""The nearest grid points to [groups, filters] numbers, which belong to one column of the depth."""


def round_adaptively(matrix: Array, rows: Array, nearest: Nearest, channels: int = 1) -> Array:
    """`matrix`, [groups, filters, depth], on the grid, with the least error for inputs like `rows`.

    `rows` is [groups, count, depth]. With a window, the depth holds `channels` for each cell.
    """
    depth = matrix.shape[2]
    # One channel's neighbouring cells are the most alike, so they share a block.
    by_channel = np.arange(depth).reshape(-1, channels).T.ravel()
    result = np.empty(matrix.shape, np.float32)
    for columns in np.array_split(by_channel, -(-depth // MAX_BLOCK)):
        moments = _moments(rows.take(columns, 2))
        # The columns that matter most are rounded first, which is from the end.
        order = np.argsort(np.einsum("gii->i", moments), kind="stable")
        factor = np.linalg.cholesky(moments[:, order][:, :, order])
        factor /= np.einsum("gii->gi", factor)[:, None].copy()
        block = np.ascontiguousarray(matrix.take(columns[order], 2).swapaxes(1, 2), np.float32)
        rounded = _round_block(block, factor.astype(np.float32), nearest, columns[order].tolist())
        result[..., columns[order]] = rounded.swapaxes(1, 2)
    return result


def _moments(rows: Array) -> Array:
    """Few rows show correlations that are not there, so the diagonal then counts for more."""
    _, count, width = rows.shape
    largest = np.abs(rows).max((1, 2), keepdims=True, initial=0)
    rows = rows / np.where(largest > 0, largest, np.float32(1))
    moments = np.stack([part.T @ part for part in rows]).astype(np.float64)
    diagonal = np.einsum("gii->gi", moments)
    floor = _DAMPING * diagonal.mean(1, keepdims=True) + 1e-6
    diagonal += diagonal * (width / 4 / max(count, 1)) + floor
    return moments


def _round_block(block: Array, factor: Array, nearest: Nearest, columns: list[int]) -> Array:
    """`block` is [groups, width, filters]."""
    rounded, errors, carry = np.empty_like(block), np.zeros_like(block), factor.swapaxes(1, 2)
    for stop in range(len(columns), 0, -_COLUMNS_AT_ONCE):
        start = max(stop - _COLUMNS_AT_ONCE, 0)
        wanted = block[:, start:stop] + carry[:, start:stop, stop:] @ errors[:, stop:]
        for j in reversed(range(start, stop)):
            recent = carry[:, j : j + 1, j + 1 : stop] @ errors[:, j + 1 : stop]
            rounded[:, j] = nearest(wanted[:, j - start] + recent[:, 0], columns[j])
            errors[:, j] = block[:, j] - rounded[:, j]
    return rounded
