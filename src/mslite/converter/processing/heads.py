"""Reads a detector's outputs as tables with a row for each candidate."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from mslite._dtypes import DType
from mslite.converter.processing.ports import as_real, chosen, described
from mslite.converter.processing.settings import Boxes
from mslite.errors import Error, quoted
from mslite.ir import dims
from mslite.ir.builder import Builder
from mslite.ir.graph import Port
from mslite.ir.terms import Term
from mslite.ir.types import Array

_USUAL: dict[str, Any] = {
    "normalized": False,
    "objectness": False,
    "sigmoid": False,
    "threshold": 0.25,
    "iou": 0.45,
    "blend": False,
    "clip": True,
    "points": 0,
    "point_size": 2,
    "anchors_per_cell": 1,
}
_PRESETS: dict[str | None, dict[str, Any]] = {
    None: {},
    "yolov5": {"coordinates": "cxcywh", "objectness": True},
    "yolov8": {"coordinates": "cxcywh", "iou": 0.7, "point_size": 3},
    "mediapipe-face": {
        "coordinates": "cxcywh",
        "sigmoid": True,
        "threshold": 0.5,
        "iou": 0.3,
        "blend": True,
        "clip": False,
        "points": 6,
        "strides": (8, 16, 16, 16),
        "anchors_per_cell": 2,
    },
}


class Head(NamedTuple):
    """float32 tables. With `classes`, a row has one score, and else one for each class."""

    boxes: Term
    points: Term
    scores: Term
    objectness: Term | None
    classes: Term | None


def complete_boxes(given: Boxes, outputs: Sequence[Port]) -> Boxes:
    own = {key: value for key, value in asdict(given).items() if value is not None}
    settings: Any = Boxes(**_USUAL | _PRESETS[given.preset] | own)
    if settings.coordinates is None:
        raise Error("[boxes] needs a preset, or coordinates", 'add, say, coordinates = "xyxy"')
    if settings.sigmoid and settings.softmax:
        raise Error("[boxes] can have softmax or sigmoid, but not both")
    if settings.anchors and settings.strides:
        raise Error("[boxes] can have anchors or strides, but not both")
    if (settings.anchors or settings.strides) and not settings.coordinates.startswith("c"):
        raise Error("offsets from anchors are centres and sizes", "use 'cxcywh' or 'cycxhw'")
    if settings.classes_output and (settings.label_offset or settings.softmax):
        raise Error("classes_output goes with neither label_offset nor softmax")
    named = given.output, given.scores_output, given.classes_output
    names = [name and chosen(outputs, name, "output").name for name in named]
    left = [port for port in outputs if port.name not in names and not port.state]
    if names[0] is None:
        width = 4 + settings.points * settings.point_size
        fitting = [port for port in left if width in port.value.shape[-2:]]
        is_single = given.preset in ("yolov5", "yolov8") and not names[1]
        fitting = left[:1] if is_single else fitting or left
        if len(fitting) != 1:
            listed = quoted([port.name for port in outputs])
            raise Error(f"any of {listed} could hold the boxes", 'add output = "NAME" to [boxes]')
        names[0] = fitting[0].name
        left.remove(fitting[0])
    if names[1] is None and _is_only_boxes(chosen(outputs, names[0], "output"), settings):
        if len(left) != 1:
            raise Error(f"output '{names[0]}' holds no scores", 'add scores_output = "NAME"')
        names[1] = left[0].name
    return replace(settings, output=names[0], scores_output=names[1], classes_output=names[2])  # type: ignore[no-any-return]


def read_head(build: Builder, outputs: Sequence[Port], settings: Any, label_count: int) -> Head:
    ports, point_width = {x.name: x for x in outputs}, settings.points * settings.point_size
    port, first = ports[settings.output], int(settings.objectness)
    if settings.scores_output:
        table = _table(build, port, width=4 + point_width)
        if table.shape[1] != 4 + point_width:
            raise Error(f"{described(port, 'output')}, but a box has {4 + point_width} numbers")
        scores = _table(build, ports[settings.scores_output], rows=table.shape[0])
    else:
        others = 4 + first + settings.label_offset + point_width
        table = _table(build, port, width=others + label_count if label_count else None)
        if not isinstance(table.shape[1], int) or table.shape[1] <= others:
            raise Error(f"{described(port, 'output')}, but a row has over {others} numbers")
        scores = table.slice(1, 4, table.shape[1] - point_width)
    total, rows = scores.shape[1], table.shape[0]
    if not isinstance(total, int) or total <= first + settings.label_offset:
        raise Error(f"output '{settings.scores_output}' has no fixed number of scores for a box")
    classes = None
    if settings.classes_output:
        classes = _table(build, ports[settings.classes_output], rows=rows)
        if (classes.shape[1], total) != (1, first + 1):
            raise Error("with classes_output, a box has one class and one score")
    return Head(
        table.slice(1, 0, 4),
        table.slice(1, table.shape[1] - point_width, table.shape[1]),
        scores.slice(1, first, total),
        scores.slice(1, 0, 1) if first else None,
        classes,
    )


def grid_centres(settings: Any, height: int, width: int) -> Array:
    """[anchors, 2], as (x, y) in 0..1. Neighbouring layers of one stride share their cells."""
    layers = []
    for stride, same in groupby(settings.strides):
        counts = -(-height // stride), -(-width // stride)
        cells = (np.indices(counts).reshape(2, -1).T + 0.5) / counts
        layers.append(cells[:, ::-1].repeat(len(list(same)) * settings.anchors_per_cell, 0))
    return np.concatenate(layers)


def _is_only_boxes(port: Port, settings: Any) -> bool:
    return 4 + settings.points * settings.point_size in port.value.shape[-2:]


def _table(
    build: Builder, port: Port, width: int | None = None, rows: dims.Dim | None = None
) -> Term:
    """The first image's [candidates, numbers]. If nothing else tells, candidates are the more."""
    x = as_real(build, port).cast(DType.FLOAT32)
    if rows is not None and x.rank and (x.rank == 1 or (x.rank == 2 and x.shape[0] == 1 != rows)):
        x = x.reshape(x.size, 1)
    if x.rank < 2:
        raise Error(f"{described(port, 'output')}, which is no table of boxes")
    while x.rank > 2:  # Some heads have a batch axis, and an axis of one beside the numbers.
        axis = next((a for a in range(1, x.rank) if x.rank > 3 and x.shape[a] == 1), 0)
        x = x.slice(axis, 0, 1).reshape(*x.shape[:axis], *x.shape[axis + 1 :])
    a, b = x.shape
    if rows is not None:
        is_turned = a != rows and (b == rows or (isinstance(a, int) and not isinstance(b, int)))
    elif width in (a, b):
        is_turned = b != width
    else:
        is_turned = isinstance(a, int) and (not isinstance(b, int) or a < b)
    x = x.transpose(1, 0) if is_turned else x
    if rows is not None and not dims.may_equal(x.shape[0], rows):
        raise Error(f"{described(port, 'output')}, but there are {rows} boxes")
    return x if rows is None else x.conform(rows, x.shape[1])
