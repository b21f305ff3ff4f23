"""Takes a model, and samples, in every form that users have them."""

import os
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mslite._files import reading
from mslite.ir.file.container import is_msl
from mslite.lite import Interpreter, Model
from mslite.replay.cases import Case
from mslite.replay.sets import ReplaySet, is_replay_set
from mslite.samples.runner import Runner
from mslite.samples.sources import open_samples

if TYPE_CHECKING:
    from mslite.ir.graph import Graph


def open_model(model: Any, shapes: Any = None) -> tuple[Model, "list[Graph]"]:
    """A converted model as it is. Any other is converted, and comes with its unoptimized graphs."""
    if isinstance(model, Model):
        return model, []
    head = model[:16] if isinstance(model, bytes) else b""
    if isinstance(model, str | os.PathLike):
        with reading(model) as file:
            head = file.read(16)
        if os.fspath(model).endswith(".msl") and len(head) < 16:
            return Model(model), []
    if is_msl(head):
        return Model(model), []
    # Importing the converter takes longer than most runs do.
    from mslite.converter.pipeline import Options, convert_source

    conversion = convert_source(model, Options(input_shape=shapes or {}))
    if conversion.verdict.skipped:
        warnings.warn(f"the conversion was not checked: {conversion.verdict.skipped}", stacklevel=3)
    return conversion.model, conversion.originals


def open_with_source(model: Any, source: Any) -> tuple[Model, Any, "list[Graph]"]:
    """The converted model, what it was converted from if that is known, and the graphs of that."""
    converted, originals = open_model(model)
    if source is None:
        return converted, model if originals else None, originals
    from mslite.converter.pipeline import originals_of

    return converted, source, originals_of(converted, source)


def runner_of(
    model: Model, threads: int | None = None, device: str = "cpu", graph: str | None = None
) -> Runner:
    return Runner(Interpreter(model, threads, device, graph=graph), graph)


def open_cases(samples: Any, runner: Runner | None) -> tuple[int, Iterator[tuple[Case, Any]]]:
    """How many there are, and each with what a user's pipeline gets. A set keeps its tags."""
    if isinstance(samples, ReplaySet) or is_replay_set(samples):
        old = samples if isinstance(samples, ReplaySet) else ReplaySet(samples)
        return len(old), ((case, case.sample.raw) for case in old._cases())
    found = open_samples(samples, *((runner.input_names, runner.labels) if runner else ()))
    return found.count, ((Case(sample), given) for sample, given in found.read())
