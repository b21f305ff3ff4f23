"""From a network's class scores to a decision."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mslite._dtypes import DType
from mslite._text import choose
from mslite.converter.lowering.indexing import top_k
from mslite.converter.processing.ports import as_real
from mslite.converter.processing.settings import Scores
from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Port, Role
from mslite.ir.terms import Term

_ANY_OTHER = "*"


def decide(build: Builder, port: Port, settings: Scores, labels: Sequence[str]) -> list[Port]:
    """The scores under their old name, then `top_scores` and `top_classes` if asked for."""
    build.source = "(scores)"
    x, last = as_real(build, port), port.value.rank - 1
    total = x.shape[-1] if x.rank else None
    if not isinstance(total, int) or total <= settings.label_offset:
        raise Error(f"output '{port.name}', {port.value.type}, has no such scores on its last axis")
    if settings.softmax and settings.sigmoid:
        raise Error("[scores] can have softmax or sigmoid, but not both")
    if settings.softmax and total == 1:
        raise Error(f"output '{port.name}' has one score, whose softmax is 1", "use sigmoid")
    if settings.softmax or settings.sigmoid:
        if not x.dtype.is_float:
            raise Error(f"output '{port.name}' is {x.dtype}, and softmax and sigmoid need floats")
        if x.value.producer and isinstance(x.value.producer.op, ops.Softmax | ops.Sigmoid):
            warnings.warn(
                f"output '{port.name}' holds probabilities already, so [scores] needs no "
                f"{'softmax' if settings.softmax else 'sigmoid'}",
                stacklevel=2,
            )
        x = x.apply(ops.Softmax() if settings.softmax else ops.Sigmoid())
    if settings.label_offset:
        x = x.slice(last, settings.label_offset, total)
    ports, count = [replace(port, value=x.value, grid=None)], total - settings.label_offset
    if settings.top_k is None and settings.threshold is None:
        return ports
    kept = build.sizes([min(settings.top_k or 1, count)])
    scores, classes = (Term(build, y) for y in top_k(build, x.value, kept, last))
    if settings.threshold is not None:
        limits = thresholds(settings.threshold, labels, count)
        if (settings.softmax or settings.sigmoid) and min(limits) > 1:
            cause = f"no probability can reach the threshold, {min(limits):g}"
            raise Error(cause, "give it in 0..1, not in percent")
        least = build.constant(limits, DType.FLOAT32)
        is_sure = scores.cast(DType.FLOAT32) >= Term(build, least).take(classes)
        # A single score stands for the second of two classes.
        classes = is_sure.cast(DType.INT64) if count == 1 else classes.where(is_sure, -1)
    ranking = Port("top_classes", classes.value, port.axis_names[:last], role=Role.RANKING)
    return [*ports, Port("top_scores", scores.value, port.axis_names[:last]), ranking]


def thresholds(
    given: float | dict[str, float], labels: Sequence[str], count: int, unlisted: float = -np.inf
) -> list[float]:
    """One for each class. A table goes by label, or by number where there are no labels."""
    if not isinstance(given, dict):
        return [given] * count
    names = list(labels[-count:] if len(labels) >= count else map(str, range(count)))
    table = {
        key if key == _ANY_OTHER else choose(key, names, "label in the thresholds"): least
        for key, least in given.items()
    }
    return [table.get(name, table.get(_ANY_OTHER, unlisted)) for name in names]


def check_label_count(outputs: Sequence[Port], labels: Sequence[str]) -> None:
    """A list that is one line off would name every class wrongly."""
    sizes = [n for port in outputs for n in port.value.shape]
    gives_classes = any(
        port.value.dtype in (DType.INT32, DType.INT64) and port.role != Role.RANKING
        for port in outputs
    )
    count = outputs[0].value.shape[-1] if outputs[0].value.rank else 1
    if len(labels) in sizes or gives_classes or not isinstance(count, int):
        return
    if (count, len(labels)) == (1, 2):
        return
    remedies = {
        1: "that is a label offset: if the first score is for 'background', "
        "set label_offset = 1 under [scores]",
        -1: f"that is a label offset: if the first label, '{labels[0]}', is no class, remove it",
    }
    raise Error(
        f"there are {len(labels)} labels, but output '{outputs[0].name}' has {count} scores",
        remedies.get(count - len(labels), "give the list that the model was trained with"),
    )
