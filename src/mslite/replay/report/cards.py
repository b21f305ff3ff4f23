"""The worst samples of a replay check, each with the golden answer and the model's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mslite.ir.graph import Role
from mslite.replay.checking import Result, Row
from mslite.replay.comparison import by_name
from mslite.replay.report.pictures import View, array_views, sample_view
from mslite.samples.decisions import decision, named, ranked
from mslite.samples.runner import Runner
from mslite.samples.sample import Arrays, Picture, class_name

MOST_CARDS = 8
_SHOWN_CLASSES, _MOST_BOXES = 3, 100


class Answer(NamedTuple):
    """`lines` are labels with their scores. `boxes` are left, top, right and bottom, in pixels."""

    lines: list[tuple[str, str]]
    boxes: list[list[float]]


class Card(NamedTuple):
    row: Row
    fails: bool
    label: str
    sample: View
    golden: Answer
    found: Answer
    outputs: list[View]


def worst_cards(result: Result) -> Iterator[Card]:
    runner, failing = result._runner, dict.fromkeys(result._failing())
    for index in list(failing | dict.fromkeys(result._worst()))[:MOST_CARDS]:
        case, row = result._set._case(index), result._rows[index]
        found = runner.run(case.sample)[1]
        golden = by_name(case.outputs, found)
        has_picture = isinstance(case.sample.raw, Picture)
        was, now = (
            _answer(outputs, number, runner, has_picture)
            for outputs, number in ((golden, row.expected), (found, row.found))
        )
        if isinstance(case.decision, str):
            was = Answer([(case.decision, "")], [])
        views = [] if now.lines else _output_views(golden, found, row)
        label = "" if row.label is None else class_name(row.label, runner.labels)
        yield Card(row, index in failing, label, sample_view(case.sample.raw), was, now, views)


def _answer(outputs: Arrays, decided: int | None, runner: Runner, has_picture: bool) -> Answer:
    if names := named(outputs, runner.roles, Role.DETECTIONS):
        return _detections(
            {name: np.atleast_1d(outputs[name]) for name in names}, runner, has_picture
        )
    if decided is None:
        return Answer([], [])
    best = ranked(outputs, runner.roles, _SHOWN_CLASSES) or []
    if not best or decision(outputs, runner.roles) != decided:
        return Answer([(class_name(decided, runner.labels), "")], [])
    lines = [(class_name(number, runner.labels), f"{score:.3g}") for number, score in best]
    return Answer(lines[:_SHOWN_CLASSES], [])


def _detections(columns: Arrays, runner: Runner, has_picture: bool) -> Answer:
    count = len(next(iter(columns.values())))
    classes, scores = (np.ravel(columns.get(name, [])).tolist() for name in ("classes", "scores"))
    names = [class_name(int(n), runner.labels) for n in np.nan_to_num(classes[:_SHOWN_CLASSES])]
    best = zip(names or ["box"] * _SHOWN_CLASSES, scores, strict=False)
    lines = [(f"{count} found", ""), *((name, f"{score:.3g}") for name, score in best)]
    boxes = columns.get("boxes")
    if not has_picture or boxes is None or boxes.shape != (count, 4):
        return Answer(lines, [])
    return Answer(lines, boxes[np.isfinite(boxes).all(1)][:_MOST_BOXES].tolist())


def _output_views(golden: Arrays, found: Arrays, row: Row) -> list[View]:
    name = row.difference.output or next(iter(golden), "")
    if name not in golden or name not in found:
        return []
    views = array_views([golden[name], found[name]], [f"golden {name}", f"found {name}"])
    return [view._replace(caption=view.caption or name) for view in views]
