"""How good one sample's outputs are, from 0 to 1. A point is a hundredth of that."""

import itertools
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mslite._dtypes import is_discrete
from mslite._text import choose
from mslite.errors import Error
from mslite.ir.types import Array
from mslite.samples.decisions import Roles, decision, decisions
from mslite.samples.sample import Arrays


class Trial(NamedTuple):
    """A model's outputs for a sample, and the float model's."""

    found: Arrays
    expected: Arrays
    label: int | None
    roles: Roles

    @property
    def pair(self) -> tuple[Array, Array]:
        """The first output that holds numbers, as found and as expected."""
        names = [name for name, y in self.expected.items() if not is_discrete(y)]
        name = next(iter(names or self.expected))
        return np.atleast_1d(self.found[name]), np.atleast_1d(self.expected[name])


def accuracy(trial: Trial) -> float:
    """The decision is the label."""
    return float(decision(trial.found, trial.roles) == trial.label)


def agreement(trial: Trial) -> float:
    """The decision is the float model's. With many rows of scores, the share of those that are."""
    if expected := decisions(trial.expected, trial.roles):
        decided = decisions(trial.found, trial.roles)
        return float(len(decided) == len(expected) and np.mean(np.equal(decided, expected)))
    found, wanted = trial.pair
    if found.shape != wanted.shape or not wanted.size:
        return float(found.shape == wanted.shape)
    if not is_discrete(wanted):
        found, wanted = found.argmax(-1), wanted.argmax(-1)
    return float(np.mean(found == wanted))


def cosine(trial: Trial) -> float:
    """The cosine to the float model's output, as a mean over the outputs."""
    return _mean_over_outputs(trial, lambda a, b: a @ b / (_norm(a) * _norm(b)))


def closeness(trial: Trial) -> float:
    """One minus the length of the error over that of the output, as a mean over the outputs."""
    return _mean_over_outputs(trial, lambda a, b: max(1 - _norm(a - b) / _norm(b), 0))


def characters(trial: Trial) -> float:
    """One minus the edits between two greedy CTC readings, over their length. Class 0 is blank."""
    found, expected = (read_ctc(y) for y in trial.pair)
    return max(1 - edit_distance(found, expected) / max(len(expected), 1), 0)


Metric = Callable[[Trial], float]
METRICS: dict[str, Metric] = {
    x.__name__: x for x in (accuracy, agreement, cosine, closeness, characters)
}


def metric_named(given: Any) -> tuple[str, Metric]:
    """A name, or a user's function of the found and the expected outputs."""
    if not callable(given):
        name = choose(given, METRICS, "metric")
        return name, METRICS[name]

    def call(trial: Trial) -> float:
        score = given(dict(trial.found), dict(trial.expected))
        if not isinstance(score, Real | np.bool_) or not np.isfinite(float(score)):
            raise Error(f"the metric returns {score!r}", "return a number from 0 to 1, 1 the best")
        return float(score)

    return getattr(given, "__name__", "metric").strip("<>"), call


def read_ctc(scores: Array) -> list[int]:
    best = (scores if is_discrete(scores) else scores.argmax(-1)).ravel().tolist()
    return [number for number, _ in itertools.groupby(best) if number]


def edit_distance(a: Sequence[object], b: Sequence[object]) -> int:
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def _norm(x: Array) -> float:
    return max(float(np.linalg.norm(x)), 1e-150)


def _mean_over_outputs(trial: Trial, score: Callable[[Array, Array], Any]) -> float:
    def of(found: Array, expected: Array) -> float:
        if np.array_equal(found, expected, equal_nan=True):
            return 1
        kept = np.isfinite(expected)
        if found.shape != expected.shape or not np.isfinite(found[kept]).all():
            return 0
        return float(score(found[kept].astype(np.float64), expected[kept].astype(np.float64)))

    names = [name for name, y in trial.expected.items() if not is_discrete(y)] or trial.expected
    return float(np.mean([of(trial.found[name], trial.expected[name]) for name in names]))
