"""Shares the cut among the groups: always the step that harms least for each multiply-add."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mslite.errors import Error
from mslite.ir.types import Array
from mslite.prune.costs import Costs
from mslite.prune.coupling import Coupling, Group

# A tile of the matrix product is 16 columns wide, or a multiple of that. Narrow layers would have
# no choices left at that, so they keep a multiple of the widest vector that gives them four.
_TILES = 16, 8, 4
_MIN_CHOICES, _SMALLEST_SHARE, _OVERSHOOT = 4, 1 / 8, 0.04


class Ranking(NamedTuple):
    """A group's units, by their places in it, in the order of removal, and the harm of each."""

    order: Array
    harms: Array


def allowed_counts(coupling: Coupling, group: Group, widest: int) -> list[int]:
    """How many units the group may lose, rising from zero."""
    size = len(group.units)
    written = [
        group.widths[y] for node in coupling.layers if (y := node.outputs[0]) in group.widths
    ]
    width = min(written, default=1)
    tile = next((tile for tile in _TILES if tile <= min(widest, size * width / _MIN_CHOICES)), 1)
    # Heads of an odd width would otherwise go 16 at a time.
    step = tile // math.gcd(tile, width) if width < _TILES[-1] else math.ceil(tile / width)
    kept = range(size // step * step, math.ceil(size * _SMALLEST_SHARE) - 1, -step)
    return sorted({0, *(size - count for count in kept)})


def require_reachable(coupling: Coupling, costs: Costs, fraction: float, has_pins: bool) -> None:
    most = np.array([allowed_counts(coupling, group, _TILES[-1])[-1] for group in coupling.groups])
    reachable = 1 - float(costs.after(most)) / costs.total if costs.total else 0
    unpin = "name fewer layers in --keep-whole, or " if has_pins else ""
    if reachable < 0.01 and reachable < fraction:
        raise Error(
            "--prune finds no float layers whose channels can be removed",
            f"{unpin}leave --prune out; docs/pruning.md says what keeps a channel in place",
        )
    if reachable < fraction:
        raise Error(
            f"--prune {fraction:g} is more than can be removed from this model",
            f"{unpin}ask for {math.floor(reachable * 100) / 100:g} at most",
        )


def choose(coupling: Coupling, costs: Costs, rankings: Sequence[Ranking], fraction: float) -> Array:
    """How many units each group loses. Tiles get narrower only if the cut would go much too far."""
    target, best = costs.total * (1 - fraction) * (1 + 1e-9), None
    for tile in _TILES:
        choices = [allowed_counts(coupling, group, tile) for group in coupling.groups]
        if costs.after(np.array([own[-1] for own in choices])) > target:
            continue
        counts = _descend(choices, costs, rankings, target)
        if best is None or costs.after(counts) > costs.after(best):
            best = counts
        if costs.after(best) > target - _OVERSHOOT * costs.total:
            break
    assert best is not None
    return best


def _descend(
    choices: list[list[int]], costs: Costs, rankings: Sequence[Ranking], target: float
) -> Array:
    harms = [np.append(0, np.cumsum(x.harms))[at] for x, at in zip(rankings, choices, strict=True)]
    levels, last = np.zeros(len(choices), int), np.array([len(own) - 1 for own in choices])

    def counts(at: Array) -> Array:
        return np.array([own[n] for own, n in zip(choices, at.clip(0, last), strict=True)])

    def after_moving(by: int) -> Array:
        """The cost if each group in turn were the one to move."""
        return costs.after(counts(levels) + np.diag(counts(levels + by) - counts(levels)))

    while (left := costs.after(counts(levels))) > target:
        saved = np.maximum(left - after_moving(1), 1e-12 * costs.total)
        able = np.flatnonzero(levels < last)
        levels[able[np.argmin([np.diff(harms[g])[levels[g]] / saved[g] for g in able])]] += 1
    # The last step went past the target, which may leave room to take others back.
    while len(able := np.flatnonzero((levels > 0) & (after_moving(-1) <= target))):
        levels[able[np.argmax([np.diff(harms[g])[levels[g] - 1] for g in able])]] -= 1
    return counts(levels)
