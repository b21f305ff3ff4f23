"""Chooses the weights that a layer keeps, and their values, so that its result changes least.

Two copies of the weights are drawn together by ADMM: one solves the least squares, and the other
is its largest entries. The second thins out over the first steps, and then keeps its pattern.
"""

import numpy as np

from mslite.ir.types import Array

_THINNING_STEPS, _SETTLING_STEPS = 10, 6
# In units of each input's mean square.
_PULL, _DAMPING = 1.0, 0.01


def largest(sizes: Array, fraction: float) -> Array:
    """Where all but the smallest `fraction` of them are. At least one is left."""
    is_kept = np.ones(sizes.shape, bool)
    if count := min(round(fraction * sizes.size), sizes.size - 1):
        is_kept.flat[np.argpartition(sizes, count - 1, None)[:count]] = False
    return is_kept


def refitted(matrix: Array, old: Array, new: Array, fraction: float) -> Array:
    """Sparse weights that make of the inputs `new` what `matrix` makes of `old`: [count, depth]."""
    count, depth = new.shape
    strengths = np.einsum("ij,ij->j", new, new, dtype=np.float64)
    strengths += np.einsum("ij,ij->j", old, old, dtype=np.float64)
    units = np.sqrt(strengths / 2 + (1e-4 * strengths.mean() or 1)).astype(np.float32)
    x, start = new / units, matrix * units
    # Few rows show correlations that are not there, so the old weights then count for more.
    damping = np.float32(_DAMPING + depth / 4 / count)
    moments = x.T @ x
    moments[np.diag_indices(depth)] += damping + _PULL
    inverse = np.linalg.inv(moments)
    solved = ((matrix @ old.T) @ x + damping * start) @ inverse
    sparse, debt, is_kept = start, np.zeros_like(start), matrix != 0
    for step in range(1, _THINNING_STEPS + _SETTLING_STEPS + 1):
        wanted = solved + _PULL * (sparse - debt) @ inverse + debt
        if step <= _THINNING_STEPS:
            share = fraction * (1 - (1 - step / _THINNING_STEPS) ** 3)
            is_kept = largest(np.abs(wanted) * (matrix != 0), share) & (matrix != 0)
        sparse = np.where(is_kept, wanted, 0)
        debt = wanted - sparse
    return np.asarray(sparse / units)
