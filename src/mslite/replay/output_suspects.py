"""Mismatches after the network: a label offset, or a softmax on one side only."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mslite._dtypes import is_discrete
from mslite.ir.types import Array
from mslite.replay.cases import Case
from mslite.replay.checking import Result
from mslite.replay.comparison import by_name, magnitude
from mslite.samples.decisions import Roles, score_rows, scores_name
from mslite.samples.sample import Arrays

Pair = tuple[Array, Array]
"""The golden scores and the model's, in rows."""
_TRIED_SAMPLES = 4


class Suspect(NamedTuple):
    """`align` undoes it. `shows` is whether scores betray it even if the inputs differ too."""

    explanation: str
    align: Callable[[Array, Array], Pair]
    shows: Callable[[Array, Array], bool]


def output_suspects(result: Result) -> list[str]:
    if not (worst := list(_pairs(result, result._failing()[:_TRIED_SAMPLES]))):
        return _shifted_classes(result)
    for explanation, align, _ in _suspects(result):
        # The second batch runs the whole set, and only once the worst samples agree.
        batches = worst, _pairs(result, range(len(result._set)))
        if all(_agree(*align(*pair), limit) for batch in batches for pair, limit in batch):
            return [explanation]
    return []


def evident_suspect(result: Result) -> Suspect | None:
    """One that has to be undone before a second mistake, in the inputs, can be found."""
    worst = [pair for pair, _ in _pairs(result, result._failing()[:_TRIED_SAMPLES])]
    return next((x for x in _suspects(result) if worst and all(x.shows(*y) for y in worst)), None)


def score_pair(case: Case, found: Arrays, roles: Roles) -> tuple[str, Pair] | None:
    """The name of the scores and both versions, if the golden answer has them."""
    name, golden = scores_name(found, roles), by_name(case.outputs, found)
    if not name or name not in golden or is_discrete(golden[name]) or golden[name].size < 2:
        return None
    a, b = (score_rows(y[name]).astype(np.float64) for y in (golden, found))
    return name, (a, b)


def _pairs(result: Result, indices: Iterable[int]) -> Iterator[tuple[Pair, float]]:
    for case in map(result._set._case, indices):
        if found := score_pair(case, result._runner.run(case.sample)[1], result._runner.roles):
            yield found[1], result._tolerances[case.tag].error


def _shifted_classes(result: Result) -> list[str]:
    offsets = [
        row.found - row.expected
        for row in result._rows
        if row.found is not None and row.expected is not None
    ]
    if len(offsets) < 2 or set(offsets) not in ({1}, {-1}):
        return []
    return [_offset(offsets[0], result._runner.processing.get("scores", {}))]


def _suspects(result: Result) -> Iterator[Suspect]:
    settings = result._runner.processing.get("scores", {})
    for offset in 1, -1, 2, -2:
        yield Suspect(
            _offset(offset, settings), partial(_overlap, offset), partial(_is_longer, offset)
        )
    for name in _FUNCTIONS:
        yield from _one_sided(name, is_baked=bool(settings.get(name)))
    yield Suspect(
        "Cause: the recorded scores are logarithms of probabilities, and the model's are not. "
        "Record the pipeline without its log-softmax.",
        lambda a, b: (a, _log_softmax(b)),
        lambda a, b: _sum_to_one(_exp(a)) and not _sum_to_one(_exp(b)),
    )


def _one_sided(name: str, is_baked: bool) -> Iterator[Suspect]:
    function = _FUNCTIONS[name]
    shows = _sum_to_one if name == "softmax" else lambda _: False
    yield Suspect(
        f"Cause: the recorded scores have been through a {name}, and the model's have not. "
        f"Set {name} = true under [scores].",
        lambda a, b: (a, function(b)),
        lambda a, b: shows(a) and not shows(b),
    )
    remedy = f"Set {name} = false under [scores]." if is_baked else "Add one to the pipeline."
    yield Suspect(
        f"Cause: the model's scores have been through a {name}, and the recorded have not. "
        + remedy,
        lambda a, b: (function(a), b),
        lambda a, b: shows(b) and not shows(a),
    )


def _offset(offset: int, settings: dict[str, int]) -> str:
    needed = settings.get("label_offset", 0) + offset
    remedy = f"Set label_offset = {needed} under [scores], or count classes as the model does."
    if needed < 0:
        remedy = f"The pipeline counts its classes from {-needed}, and the model from 0."
    return (
        f"Cause: a label offset. The set's class {max(-offset, 0)} is the model's class "
        f"{max(offset, 0)}. {remedy}"
    )


def _overlap(offset: int, golden: Array, found: Array) -> Pair:
    golden, found = golden[..., max(-offset, 0) :], found[..., max(offset, 0) :]
    count = min(golden.shape[-1], found.shape[-1])
    return golden[..., :count], found[..., :count]


def _is_longer(offset: int, golden: Array, found: Array) -> bool:
    return bool(found.shape[-1] - golden.shape[-1] == offset)


def _agree(golden: Array, found: Array, tolerance: float) -> bool:
    if golden.shape != found.shape or golden.size < 2 or np.ptp(golden) == 0:
        return False
    return bool(np.abs(golden - found).max() <= tolerance * magnitude(golden))


def _sum_to_one(x: Array) -> bool:
    return bool((x >= 0).all() and np.allclose(x.sum(-1), 1, atol=1e-2))


def _exp(x: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(x))


def _log_softmax(x: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(x - np.logaddexp.reduce(x, -1, keepdims=True))


_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "softmax": lambda x: _exp(_log_softmax(x)),
    "sigmoid": lambda x: np.asarray(0.5 + np.tanh(x / 2) / 2),
}
