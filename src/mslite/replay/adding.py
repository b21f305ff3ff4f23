"""Keeps new samples in a set, such as a failure from the field."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mslite._files import PathLike
from mslite._progress import tracked
from mslite._text import choose
from mslite.errors import Error
from mslite.ir.file import records
from mslite.ir.file.attachments import decode_labels
from mslite.replay.cases import Case, case_fields
from mslite.replay.opening import open_model, runner_of
from mslite.replay.recording import answered_by, checksum_of
from mslite.replay.sets import ReplaySet
from mslite.replay.tags import HIGH_RISK, PAST_FAILURE, tag_named
from mslite.samples.runner import Runner
from mslite.samples.sample import Sample, find_label
from mslite.samples.sources import open_paths


class Added(NamedTuple):
    new: int
    updated: int
    unanswered: int
    total: int


def add(
    path: PathLike, inputs: Sequence[str], tag: str | None, label: str | None, model: str | None
) -> Added:
    """The answer is `label`, or that of `model`, which by default is the one that was recorded."""
    kept, chosen = ReplaySet(path), tag and tag_named(tag)
    graph = kept._head.about.get("model", {}).get("graph")
    runner = runner_of(open_model(model)[0], graph=graph) if model else _recorded(kept, path, graph)
    names = runner.input_names if runner else ()
    labels = runner.labels if runner else decode_labels(kept._head.labels or b"")
    places = {_identity(case.sample): index for index, case in enumerate(kept._cases())}
    samples = open_paths(inputs, names, labels)
    before, count, unanswered = len(kept), samples.count, 0
    for sample in tracked(samples, count, "Adding"):
        index = places.setdefault(_identity(sample), len(kept))
        is_known = index < len(kept)
        case = kept._case(index) if is_known else Case(sample)
        if chosen or case.tag != HIGH_RISK:  # Only an explicit tag may lift that guarantee.
            case = replace(case, tag=chosen or PAST_FAILURE)
        if label is not None:
            case = _labelled(case, label, labels)
        if runner and (model or not is_known):
            case = answered_by(runner, case)
        unanswered += not case.outputs and case.decision is None
        kept._put(case, index)
    kept.save(path)
    return Added(len(kept) - before, count - len(kept) + before, unanswered, len(kept))


def _recorded(kept: ReplaySet, path: PathLike, graph: str | None) -> Runner | None:
    """The model that the set was recorded from, if it is where it was, or beside the set."""
    known = kept._head.about.get("model", {})
    if not isinstance(name := known.get("path"), str):
        return None
    for place in name, os.path.join(os.path.dirname(path), os.path.basename(name)):
        try:
            runner = runner_of(open_model(place)[0], graph=graph) if os.path.isfile(place) else None
        except Error:
            continue
        if runner and checksum_of(runner) == known.get("sha256"):
            return runner
    return None


def _labelled(case: Case, label: str, labels: tuple[str, ...]) -> Case:
    number = find_label(label, labels)
    if number is None and label.lstrip("-").isdecimal() and len(label) < 18:
        number = int(label)
        if labels and not -1 <= number < len(labels):
            raise Error(f"there is no class {number} among the {len(labels)} labels")
    elif number is None and labels:
        number = labels.index(choose(label, labels, "label"))
    name = label if number is None else ""
    sample = replace(case.sample, label=number, label_name=name)
    return replace(case, sample=sample, outputs={}, decision=label if number is None else number)


def _identity(sample: Sample) -> bytes:
    """A checksum of the raw input alone."""
    return records.encode(case_fields(Case(Sample("", sample.raw))))[-16:]
