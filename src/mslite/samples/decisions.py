"""What a model decides, read from its outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mslite._dtypes import is_discrete
from mslite.ir.graph import Role
from mslite.samples.sample import Arrays

Roles = Mapping[str, Role]
_TOP = "top_classes", "top_scores"
_COLUMNS = {"classes": "class", "scores": "score", "boxes": "box", "points": "points"}


def are_scores(y: NDArray[Any]) -> bool:
    """Whether it can be one score for each class, or a batch of those."""
    is_vector = y.size in y.shape or (y.ndim == 2 and y.shape[1] > 1)
    return is_vector and y.size > 1 and not is_discrete(y)


def named(outputs: Arrays, roles: Roles, role: Role) -> list[str]:
    return [name for name in outputs if roles.get(name, Role.BY_TYPE) == role]


def scores_name(outputs: Arrays, roles: Roles) -> str | None:
    """The first output that holds numbers, if those are class scores."""
    plain = [x for x in named(outputs, roles, Role.BY_TYPE) if not is_discrete(outputs[x])]
    return plain[0] if plain and are_scores(outputs[plain[0]]) else None


def score_rows(y: NDArray[Any]) -> NDArray[Any]:
    return y.reshape(1, -1) if y.size in y.shape else y


def class_count(outputs: Arrays, roles: Roles) -> float:
    """Infinite where no scores show it."""
    name = scores_name(outputs, roles)
    return score_rows(outputs[name]).shape[1] if name else np.inf


def decision(outputs: Arrays, roles: Roles) -> int | None:
    """The class of the batch's first sample: -1 below a threshold, and None if there are none."""
    return next(iter(decisions(outputs, roles)), None)


def decisions(outputs: Arrays, roles: Roles) -> list[int]:
    """The class of each row of scores."""
    for name in named(outputs, roles, Role.RANKING):
        ranking = np.atleast_1d(outputs[name])
        return [int(best) for best in ranking[..., :1].flat]
    for name in named(outputs, roles, Role.BY_TYPE)[:1]:
        if is_discrete(outputs[name]) and outputs[name].size == 1:
            return [int(outputs[name].item())]
    scores = scores_name(outputs, roles)
    return [] if scores is None else [int(best) for best in score_rows(outputs[scores]).argmax(1)]


def detections(outputs: Arrays, roles: Roles) -> list[dict[str, Any]] | None:
    """The class, score, box and any points of each detection, if the model is a detector."""
    names = named(outputs, roles, Role.DETECTIONS)
    if not {"boxes", "scores", "classes"} <= set(names):
        return None
    columns = {key: outputs[name].tolist() for name, key in _COLUMNS.items() if name in names}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def ranked(outputs: Arrays, roles: Roles, count: int) -> list[tuple[int, float]] | None:
    """The best classes of the batch's first sample with their scores, or as many as are baked."""
    if named(outputs, roles, Role.RANKING) and "top_scores" in outputs:
        best, scores = (outputs[x].reshape(-1, outputs[x].shape[-1])[:1].ravel() for x in _TOP)
        return [(c, s) for c, s in zip(best.tolist(), scores.tolist(), strict=True) if c >= 0]
    if (name := scores_name(outputs, roles)) is None:
        return None
    row = score_rows(outputs[name])[0].astype(np.float64)
    return [(int(c), float(row[c])) for c in np.argsort(-row, kind="stable")[:count]]
