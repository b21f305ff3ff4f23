"""The drop to expect on unseen samples: what a search must keep within the budget.

A hundred decisions cannot show a drop of one point, but their scores can. A decision changes when
the gap between the two best scores moves by more than its size. So the rate of changes is the
density of small gaps times the mean move, and every close call tells of both.
"""

import math
from collections.abc import Sequence

import numpy as np

from mslite.ir.types import Array

_LEAST_CLOSE_CALLS = 10
# One-sided 90%, times the spread that a density and a mean have together.
_CAUTION = 1.28 * 1.3


def gap_and_move(found: Array, expected: Array) -> tuple[float, float]:
    """The float model's gap between its two best scores, and by how much that has changed."""
    second, best = np.argsort(expected, kind="stable")[-2:]
    gap = float(expected[best]) - float(expected[second])
    return gap, float(found[best]) - float(np.delete(found, best).max()) - gap


def changed_points(pairs: Sequence[tuple[float, float]], is_by_label: bool) -> float:
    """Of decisions in a hundred, how many will change, or by label, will go from right to wrong."""
    gaps, moves = np.nan_to_num(np.array(sorted(pairs)), nan=np.inf).T
    close = min(max(_LEAST_CLOSE_CALLS, round(math.sqrt(len(gaps)))), len(gaps))
    # A move has either sign, and the close calls' gaps are spread evenly up to the largest.
    near = np.minimum(np.abs(moves[:close]) / max(gaps[close - 1], 1e-30), 1).sum() / 2
    rate = 100 * float(near + np.sum(moves[close:] < -gaps[close:])) / len(gaps)
    # A close call is right at most half of the time. The changes to the right answer, which are
    # about as many, are not counted, and that is the margin of safety.
    return rate / 2 if is_by_label else rate * (1 + _CAUTION / math.sqrt(close))
