"""Least squares that starts from a guess, and goes only as far as held-out rows agree."""

import math
from collections.abc import Callable

import numpy as np

from mslite.ir.types import Array

_MAX_STEPS, _WORTHWHILE_GAIN = 8, 0.02


def regress(
    x: Array,
    y: Array,
    added: Array,
    guess: Array,
    held_out: int,
    low: float = -math.inf,
    high: float = math.inf,
) -> tuple[Array, Array]:
    """Weights and a bias that bring `clip(x @ weights + bias + added)` near `clip(y)`.

    The last `held_out` rows only judge. Each step is a ridge regression on what is still wrong, and
    an error counts for nothing where the clip hides it. `x` is overwritten.
    """
    count = len(x) - held_out
    mean = x[:count].mean(0)
    x -= mean
    weights = guess.astype(np.float32)
    found = x @ weights + added
    bias = (y[:count] - found[:count]).mean(0)
    found += bias
    y = y.clip(low, high)

    def error(rows: Array) -> float:
        return float(np.square(rows.clip(low, high) - y[-len(rows) :], dtype=np.float64).sum())

    solve, judged = _ridge(x[:count]), slice(count if held_out else 0, None)
    for _ in range(_MAX_STEPS):
        wrong = y[:count] - found[:count]
        if low > -math.inf or high < math.inf:
            wrong *= found[:count].clip(low, high) != y[:count]
        change, shift = solve(wrong), wrong.mean(0)
        before, after = error(found[judged]), error(found[judged] + x[judged] @ change + shift)
        if after < before:
            weights, bias = weights + change, bias + shift
        if not after < before * (1 - _WORTHWHILE_GAIN):
            break
        found += x @ change + shift
    return weights, bias - mean @ weights


def _ridge(x: Array) -> Callable[[Array], Array]:
    rows, columns = x.shape
    is_tall = rows >= columns
    gram = x.T @ x if is_tall else x @ x.T
    # The fewer rows there are for each unknown, the more the guess is trusted.
    strength = (1e-3 + columns / rows) * float(np.trace(gram)) / columns
    gram[np.diag_indices(len(gram))] += strength or 1
    inverse = np.linalg.inv(gram)
    return lambda y: inverse @ (x.T @ y) if is_tall else x.T @ (inverse @ y)
