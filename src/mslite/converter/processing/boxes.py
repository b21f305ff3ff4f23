"""From a detector's candidates to a few boxes, in the pixels of the original image."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mslite._dtypes import DType
from mslite.converter.lowering.indexing import top_k, true_coordinates
from mslite.converter.lowering.suppression import suppress
from mslite.converter.processing.heads import Head, grid_centres, read_head
from mslite.converter.processing.image import Placement
from mslite.converter.processing.scores import thresholds
from mslite.converter.processing.settings import Boxes
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Port, Role
from mslite.ir.terms import Term, join

# Where a network gives class numbers and there are no labels, the higher ones count as one group.
_UNLABELLED_CLASSES = 256


def detect(
    build: Builder,
    outputs: Sequence[Port],
    settings: Boxes,
    labels: Sequence[str],
    placement: Placement | None,
) -> list[Port]:
    """`boxes`, `scores`, `classes` and perhaps `points`, best first, then the unread outputs."""
    build.source = "(boxes)"
    head = read_head(build, outputs, settings, len(labels))
    rows, scores, classes, count = _candidates(head, settings, labels)
    boxes, points = _decoded(head, rows, settings, placement)
    groups = classes * 0 if settings.across_classes else classes
    kept = _suppressed(boxes, scores, groups, 1 if settings.across_classes else count, settings)
    if settings.blend:
        shares = _shares(boxes, scores, groups, kept, settings.iou or 0)
        flat = points.reshape(points.shape[0], points.shape[1] * points.shape[2])
        boxes = shares.apply(ops.MatMul(), boxes)
        if settings.points:
            points = shares.apply(ops.MatMul(), flat).reshape(kept.size, *points.shape[1:])
    else:
        boxes, points = boxes.take(kept), points.take(kept)
    if placement:
        boxes, points = _in_image(boxes, points, placement, bool(settings.clip))
    found = {"boxes": boxes, "scores": scores.take(kept), "classes": classes.take(kept)}
    found |= {"points": points} if settings.points else {}
    ports = [
        Port(name, x.value, ("detections",), role=Role.DETECTIONS) for name, x in found.items()
    ]
    read = settings.output, settings.scores_output, settings.classes_output
    return ports + [port for port in outputs if port.name not in read]


def _candidates(head: Head, settings: Any, labels: Sequence[str]) -> tuple[Term, Term, Term, int]:
    """The rows that reach a threshold, their best scores and classes, and the count of classes."""
    table, total = head.scores, head.scores.shape[1]
    assert isinstance(total, int)
    if settings.softmax or settings.sigmoid:
        table = table.apply(ops.Softmax() if settings.softmax else ops.Sigmoid())
    if settings.label_offset:
        table = table.slice(1, settings.label_offset, total)
    count, best = total - settings.label_offset, table.reduce(ops.Reduction.MAX, 1)
    if head.objectness:
        best *= head.objectness.apply(ops.Sigmoid()) if settings.sigmoid else head.objectness
    if head.classes:
        count = len(labels) or _UNLABELLED_CLASSES
    elif labels and len(labels) != count:
        raise Error(
            f"there are {len(labels)} labels, but a box has {count} class scores",
            "check objectness, points, and label_offset for a background class, under [boxes]",
        )
    least = thresholds(settings.threshold, labels, count, unlisted=0.25)
    best = best.reshape(best.size)
    rows = _where(best >= min(least))
    if head.classes:
        classes = head.classes.take(rows).cast(DType.INT64)
    else:
        classes = table.take(rows).apply(ops.ArgMax(axis=1))
    classes = classes.reshape(rows.size)
    if len(set(least)) > 1:
        sure = _where(best.take(rows) >= _floats(best, least).take(classes.clip(0, count - 1)))
        rows, classes = rows.take(sure), classes.take(sure)
    return rows, best.take(rows), classes, count


def _decoded(
    head: Head, rows: Term, settings: Any, placement: Placement | None
) -> tuple[Term, Term]:
    """Corners (x, y, x, y) and points (x, y, ...), in the pixels of the network's input."""
    boxes = head.boxes.take(rows)
    points = head.points.take(rows).reshape(rows.size, settings.points, settings.point_size)
    first, second = boxes.slice(1, 0, 2), boxes.slice(1, 2, 4)
    places, rest = points.slice(2, 0, 2), points.slice(2, 2, settings.point_size)
    if settings.coordinates in ("yxyx", "cycxhw"):
        first, second, places = _swapped(first), _swapped(second), _swapped(places)
    size = _swapped(placement.size).cast(DType.FLOAT32) if placement else _floats(boxes, [1, 1])
    unit = size if settings.normalized else _floats(boxes, [1, 1])
    if settings.anchors or settings.strides:
        anchors = _floats(boxes, _anchors(settings, head, placement)).take(rows)
        centres = anchors.slice(1, 0, 2) * size
        if settings.anchors:
            extents, (for_centres, for_sizes) = anchors.slice(1, 2, 4) * size, settings.variances
            unit, second = extents * for_centres, (second * for_sizes).apply(ops.Exp()) * extents
        else:
            unit, second = unit.expand(rows.size, 2), second * unit
        first = first * unit + centres
        places = places * unit.reshape(rows.size, 1, 2) + centres.reshape(rows.size, 1, 2)
    else:
        first, second, places = first * unit, second * unit, places * unit
    if settings.coordinates.startswith("c"):
        first, second = first - second / 2, first + second / 2
    elif settings.coordinates == "xywh":
        second += first
    return join([first, second], 1), join([places, rest], 2)


def _anchors(settings: Any, head: Head, placement: Placement | None) -> ArrayLike:
    if settings.anchors:
        anchors = np.reshape(settings.anchors, (-1, 4))
    elif size := placement and placement.size.value.type.known_integers():
        anchors = grid_centres(settings, *size)
    else:
        raise Error("strides in [boxes] need an [image] section that gives a fixed size")
    if not dims.may_equal(len(anchors), head.boxes.shape[0]):
        raise Error(f"there are {len(anchors)} anchors, but {head.boxes.shape[0]} boxes")
    return anchors


def _suppressed(boxes: Term, scores: Term, groups: Term, count: int, settings: Any) -> Term:
    """The places of the boxes that no better one of their group overlaps, best first."""
    build, size, most = boxes.build, scores.size, settings.max_detections
    is_member = groups.clip(0, count - 1).equals(groups.positions(count).along(0, 2))
    by_group = suppress(
        build,
        boxes.reshape(1, size, 4).value,
        scores.expand(1, count, size).value,
        scores.like(settings.iou).value,
        build.sizes([dims.minimum(size, most)]),
        is_member.reshape(1, count, size).value,
    )
    listed = Term(build, by_group).reshape(by_group.type.size)
    kept = listed.take(_where(listed >= 0))
    room = build.sizes([dims.minimum(kept.size, most)])
    return kept.take(Term(build, top_k(build, scores.take(kept).value, room, 0)[1]))


def _shares(boxes: Term, scores: Term, groups: Term, kept: Term, iou: float) -> Term:
    """[kept, candidates] weights: a kept box and those that it suppressed, by their scores."""
    own = boxes.take(kept).reshape(kept.size, 1, 4)
    others = boxes.reshape(1, scores.size, 4)

    def area(low: Term, high: Term) -> Term:
        sides = (high.slice(2, 2, 4) - low.slice(2, 0, 2)).at_least(0)
        return sides.reduce(ops.Reduction.PRODUCT, 2)

    shared = area(own.at_least(others), own.at_most(others))
    is_close = shared > (area(own, own) + area(others, others) - shared) * iou
    is_rival = groups.take(kept).along(0, 2).equals(groups)
    is_rival &= is_close.reshape(kept.size, scores.size)
    ranks = kept.positions(kept.size).along(0, 2)
    owners = ranks.where(is_rival, kept.sizes(kept.size)).reduce(ops.Reduction.MIN, 0)
    is_own = kept.along(0, 2).equals(kept.positions(scores.size))
    weights = scores.at_least(1e-6).where(ranks.equals(owners).apply(ops.Or(), is_own), 0)
    return weights / weights.sum(1)


def _in_image(boxes: Term, points: Term, placement: Placement, clip: bool) -> tuple[Term, Term]:
    original, resized, corner, _ = (_swapped(pair).cast(DType.FLOAT32) for pair in placement)
    corners = (boxes.reshape(boxes.shape[0], 2, 2) + corner) * (original / resized)
    places = (points.slice(2, 0, 2) + corner) * (original / resized)
    boxes = (corners.clip(0, original) if clip else corners).reshape(*boxes.shape)
    return boxes, join([places, points.slice(2, 2, points.shape[2])], 2)


def _where(flags: Term) -> Term:
    places = true_coordinates(flags.build, flags.value)
    return Term(flags.build, places).reshape(places.shape[1])


def _swapped(pairs: Term) -> Term:
    return pairs.take(pairs.sizes(1, 0), pairs.rank - 1)


def _floats(beside: Term, numbers: ArrayLike) -> Term:
    return Term(beside.build, beside.build.constant(numbers, DType.FLOAT32))
