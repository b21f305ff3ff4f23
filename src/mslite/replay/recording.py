"""Records golden answers: a model's, or those of the user's own pipeline."""

import hashlib
import math
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import mslite
from mslite._files import PathLike
from mslite._progress import tracked
from mslite._text import read_labels
from mslite.errors import Error
from mslite.ir.file import attachments
from mslite.ir.file.container import CHECKSUM_BYTES
from mslite.ir.graph import Role
from mslite.ir.types import Array
from mslite.replay.cases import Case
from mslite.replay.comparison import magnitude
from mslite.replay.opening import open_cases, open_model, runner_of
from mslite.replay.sets import ReplaySet, is_replay_set
from mslite.replay.tags import BOUNDARY, DEFAULTS, TYPICAL, ByTag, by_tag, tag_named
from mslite.samples.decisions import Roles, named, score_rows, scores_name
from mslite.samples.runner import Runner
from mslite.samples.sample import FIRST, Arrays, Picture

_BOUNDARY_SHARE = 0.05


def record(
    model: Any,
    samples: PathLike | ReplaySet,
    *,
    tag: str | None = None,
    labels: PathLike | Sequence[str] | None = None,
    tolerance: ByTag = None,
    max_changed: ByTag = None,
    threads: int | None = None,
    device: str = "cpu",
    graph: str | None = None,
) -> ReplaySet:
    """The samples with the answers of `model`: a path, a `Model`, or the user's own function.

    A function gets a file's path, an .npz row as a dict, or a table's text. It returns a dict of
    outputs, one array for the first output, or only a class's number or label. `labels` is the
    list that it uses, so that a check notices a model with another.
    """
    made, chosen = ReplaySet._of(), tag and tag_named(tag)
    head, is_set = made._head, isinstance(samples, ReplaySet) or is_replay_set(samples)
    if is_set:
        samples = samples if isinstance(samples, ReplaySet) else ReplaySet(samples)
        head.errors, head.changed = dict(samples._head.errors), dict(samples._head.changed)
    head.errors |= by_tag(tolerance, "tolerance")
    head.changed |= by_tag(max_changed, "max_changed")
    head.about["mslite"] = mslite.__version__
    if callable(model) and is_set:
        raise Error("a pipeline reads the original files, which a replay set does not hold")
    runner = None if callable(model) else runner_of(open_model(model)[0], threads, device, graph)
    if runner:
        _describe_model(made, runner, model)
    if labels is not None:
        listed = read_labels(labels) if isinstance(labels, str | os.PathLike) else labels
        head.labels = attachments.encode_labels(listed)

    count, cases = open_cases(samples, runner)
    margins, sizes = [], defaultdict(list)
    for case, given in tracked(cases, count, "Recording"):
        case = answered_by(runner, case) if runner else _ask(model, case, given)
        made._put(replace(case, tag=chosen or (TYPICAL if case.tag == BOUNDARY else case.tag)))
        margins.append(_margin(case.outputs, runner))
        for name, y in case.outputs.items():
            sizes[name].append(magnitude(y))
    head.scales = {name: float(np.median(found)) for name, found in sizes.items()}
    _pick_boundary(head.tags, margins, head.errors.get(TYPICAL, DEFAULTS[TYPICAL].error))
    if runner:
        from mslite.replay.layers import summarize_layers

        head.about["layers"] = summarize_layers(runner, runner.feed(made._case(0).sample.raw))
    return made


def answered_by(runner: Runner, case: Case) -> Case:
    """A decision that the user has stated stays the answer."""
    inputs, outputs = runner.run(case.sample)
    raw = case.sample.raw
    is_ready = isinstance(raw, Picture) and any(x is raw.pixels for x in inputs.values())
    outputs = outputs if case.decision is None or case.tag in (TYPICAL, BOUNDARY) else {}
    decision = None if outputs else case.decision
    return replace(case, outputs=outputs, decision=decision, prepared={} if is_ready else inputs)


def checksum_of(runner: Runner) -> str:
    return hashlib.sha256(runner.interpreter.model._content.data).hexdigest()


def file_checksum(runner: Runner) -> str:
    """The one that ends the model's file, which a device can compare too."""
    return runner.interpreter.model._content[-CHECKSUM_BYTES:].tobytes().hex()


def _describe_model(made: ReplaySet, runner: Runner, model: object) -> None:
    head = made._head
    head.labels = runner.attachment(attachments.LABELS) or None
    head.processing = runner.attachment(attachments.PROCESSING) or None
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    head.about["model"] = {"path": name, "sha256": checksum_of(runner), "graph": runner.graph}
    head.about["model"]["checksum"] = file_checksum(runner)


def _ask(pipeline: Callable[[Any], Any], case: Case, given: Any) -> Case:
    try:
        answer = pipeline(given)
    except Exception as error:
        error.add_note(f"The pipeline was given sample '{case.sample.name}'.")
        raise
    if isinstance(answer, str | int | np.integer) and not isinstance(answer, bool):
        return replace(case, decision=str(answer) if isinstance(answer, str) else int(answer))
    if isinstance(answer, list | tuple) and len(answer) == 1:  # As a runtime returns one output.
        answer = answer[0]
    listed = answer if isinstance(answer, Mapping) else {FIRST: answer}
    outputs = {str(name): _as_array(y, case.sample.name) for name, y in listed.items()}
    if not outputs:
        raise Error(f"the pipeline returns no outputs for sample '{case.sample.name}'")
    return replace(case, outputs=outputs)


def _as_array(y: Any, sample: str) -> Array:
    try:
        array = np.array(y.detach().cpu().numpy() if hasattr(y, "detach") else y)
    except (TypeError, ValueError, RuntimeError):
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise Error(
            f"the pipeline returns {type(y).__name__} for sample '{sample}'",
            "return an array, a dict of arrays by output name, or a class's number or label",
        )
    return array


def _margin(outputs: Arrays, runner: Runner | None) -> float:
    """How far the scores are from another decision, relative to the largest of them."""
    roles: Roles = runner.roles if runner else {}
    name = "scores" if named(outputs, roles, Role.DETECTIONS) else scores_name(outputs, roles)
    if name is None and named(outputs, roles, Role.RANKING):
        name = "top_scores"
    if (
        name is None
        or name not in outputs
        or not outputs[name].size
        or not np.isfinite(outputs[name]).any()
    ):
        return math.inf
    scores, gaps = np.nan_to_num(outputs[name].astype(np.float64)), [math.inf]
    if roles.get(name) != Role.DETECTIONS:
        ordered = np.sort(score_rows(scores))
        gaps += np.diff(ordered[..., -2:]).ravel().tolist()
        scores = ordered[..., -1]
    for section in runner.processing.values() if runner else ():
        given = section.get("threshold")
        for least in given.values() if isinstance(given, dict) else filter(None, [given]):
            gaps.append(np.abs(scores - least).min())
    return min(gaps) / (magnitude(outputs[name]) or 1)


def _pick_boundary(tags: list[str], margins: list[float], tolerance: float) -> None:
    """The closest calls, and every sample whose decision an allowed error could change."""
    typical = [i for i, tag in enumerate(tags) if tag == TYPICAL and margins[i] < math.inf]
    for rank, index in enumerate(sorted(typical, key=margins.__getitem__)):
        if rank < int(_BOUNDARY_SHARE * len(typical)) or margins[index] <= 2 * tolerance:
            tags[index] = BOUNDARY
