"""Mismatches after the network: a label offset, or a softmax on one side only."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from mslite.ir.types import Array
from mslite.replay.comparison import by_name, magnitude
from mslite.samples.decisions import is_discrete, score_rows, scores_name

if TYPE_CHECKING:
    from mslite.replay.checking import Result

Aligned = Callable[[Array, Array], tuple[Array, Array]]
_TRIED_SAMPLES = 4


def output_suspects(result: "Result") -> list[str]:
    runner, pairs = result._runner, []
    for index in result._failing()[:_TRIED_SAMPLES]:
        case = result._set._case(index)
        found = runner.run(case.sample)[1]
        name, golden = scores_name(found, runner.roles), by_name(case.outputs, found)
        if name and name in golden and not is_discrete(golden[name]) and golden[name].size > 1:
            a, b = (score_rows(y[name]).astype(np.float64) for y in (golden, found))
            pairs.append((a, b, result._tolerances[case.tag].error))
    if not pairs:
        return _shifted_classes(result)
    for explanation, align in _suspects(runner.processing.get("scores", {})):
        if all(_agree(*align(golden, found), tolerance) for golden, found, tolerance in pairs):
            return [explanation]
    return []


def _shifted_classes(result: "Result") -> list[str]:
    rows = [row for row in result._rows if row.expected is not None and row.found is not None]
    offsets = {
        row.found - row.expected
        for row in rows
        if row.found is not None and row.expected is not None
    }
    if len(rows) < 2 or offsets not in ({1}, {-1}):
        return []
    return [_offset(offsets.pop(), result._runner.processing.get("scores", {}))]


def _suspects(settings: dict[str, int]) -> Iterator[tuple[str, Aligned]]:
    for offset in 1, -1, 2, -2:
        yield _offset(offset, settings), lambda a, b, by=offset: _overlap(a, b, by)  # type: ignore[misc]
    for name, function in ("softmax", _softmax), ("sigmoid", _sigmoid):
        yield (
            f"Cause: the recorded scores have been through a {name}, and the model's have not. "
            f"It passes with {name} = true under [scores].",
            lambda a, b, apply=function: (a, apply(b)),  # type: ignore[misc]
        )
        yield (
            f"Cause: the model's scores have been through a {name}, and the recorded have not. "
            + (f"It passes with {name} = false under [scores]." if settings.get(name) else ""),
            lambda a, b, apply=function: (apply(a), b),  # type: ignore[misc]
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


def _overlap(golden: Array, found: Array, offset: int) -> tuple[Array, Array]:
    golden, found = golden[..., max(-offset, 0) :], found[..., max(offset, 0) :]
    count = min(golden.shape[-1], found.shape[-1])
    return golden[..., :count], found[..., :count]


def _agree(golden: Array, found: Array, tolerance: float) -> bool:
    if golden.shape != found.shape or golden.size < 2 or np.ptp(golden) == 0:
        return False
    return bool(np.abs(golden - found).max() <= tolerance * magnitude(golden))


def _softmax(x: Array) -> Array:
    with np.errstate(invalid="ignore"):
        weights = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + np.tanh(x / 2) / 2)
