"""The lossy steps of a conversion, in their order, and the verdict on what they cost."""

import math
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any

from mslite._text import abridged, choose
from mslite.conversion.config import Config
from mslite.conversion.variants import Variants
from mslite.converter.pipeline import Conversion, finish, optimize
from mslite.converter.verify import candidate_inputs
from mslite.errors import CheckError, Error
from mslite.ir.file import attachments
from mslite.ir.file.read import read_model
from mslite.ir.graph import Graph
from mslite.ir.transforms.compressed import expanded
from mslite.ir.transforms.markers import drop_barriers
from mslite.lite import Model
from mslite.lossy.examples import Example, Examples, read_examples
from mslite.lossy.job import Job, Step, matches
from mslite.lossy.judge import Assessment, Judge
from mslite.lossy.metrics import metric_named
from mslite.lossy.running import simplified
from mslite.prune.step import Pruning, checked_fraction
from mslite.quant.ranges import CALIBRATORS
from mslite.quant.schemes import SCHEMES
from mslite.quant.targets import target_name
from mslite.quant.training import tune
from mslite.quant.weights.sparsity import checked_sparsity, sparsify
from mslite.replay.opening import runner_of
from mslite.replay.report.subject import Trail
from mslite.replay.tags import encode_tolerances

_NEED_A_STEP = "calibration", "validation", "max_drop", "metric", "keep_float", "calibrator", "tune"
_CALIBRATED = "int8", "auto"
_MAX_HELD_OUT = 2000


@dataclass(frozen=True)
class Loss:
    """What the manifest holds under "lossy". There is no assessment if no input fits the model."""

    facts: dict[str, Any]
    notes: list[str]
    assessment: Assessment | None

    def to_dict(self) -> dict[str, Any]:
        return self.facts | {"assessment": self.assessment and self.assessment.to_dict()}

    def __str__(self) -> str:
        unknown = "What this costs was not measured. To measure it, give --validation."
        return "\n".join([*self.notes, str(self.assessment or unknown)])


def lossy_steps(config: Config) -> dict[str, Step]:
    """In order, by their names in `replay.tags.LOSSY`. Refuses bad options before any work."""
    steps: dict[str, Step] = {}
    if config.prune is not None:
        fraction, epochs = checked_fraction(config.prune), config.tune
        if fraction:
            steps["prune"] = Pruning(fraction, _patterns(config.keep_whole, "--keep-whole"), epochs)
    elif config.keep_whole is not None:
        raise Error("--keep-whole has no effect here", "add --prune")

    scheme = None if config.quant is None else choose(config.quant, SCHEMES, "quantization scheme")
    if config.sparsity is not None:
        steps["sparsity"] = partial(sparsify, checked_sparsity(config.sparsity, scheme))

    if scheme:
        steps[scheme] = SCHEMES[scheme]
    _check_options(config, bool(steps) or config.prune is not None)
    if config.keep_float and not steps.keys() - {"prune"}:
        raise Error("--keep-float has no effect on pruning", "use --keep-whole, or add --quant")
    if config.calibrator and scheme not in _CALIBRATED:
        raise Error("--calibrator has no effect here", "it is for --quant int8 and auto")
    return steps


def shrink(
    conversion: Conversion, steps: dict[str, Step], config: Config, trail: Trail
) -> Conversion:
    """`conversion` has the float model. Samples are for its first graph.

    For a report, `trail` gets the models on the way, even if the budget is then broken.
    """
    graph = drop_barriers(simplified(expanded(conversion.originals[0])))
    job = _job(graph, conversion.model, config)
    variants = Variants(trail, conversion.model, None if config.report is None else job.judge)
    job, title = replace(job, on_rejection=variants.add), ""
    for name, step in steps.items():
        if title:
            variants.add(title, graph)
        graph = step(graph if graph is job.original else simplified(graph), job)
        title = f"{title} + {name}" if title else name
    scheme = next(iter(steps.keys() & SCHEMES), None)
    if scheme and job.tune:
        graph = tune(graph, job)
    assessment = job.judge.assess(graph) if job.judge else None
    if assessment and job.max_drop is not None and assessment.drop > job.max_drop:
        variants.add(f"{title}, refused", graph)
        remedy = (
            f"--max-drop {math.ceil(round(assessment.drop * 100, 4)) / 100:g} is reachable this way"
        )
        if steps.keys() <= SCHEMES.keys() - {"auto"}:
            remedy += "; --quant auto keeps in float whatever the budget needs"
        raise CheckError(f"the drop is beyond --max-drop {job.max_drop:g}. {assessment}", remedy)
    job.notes.extend(job.judge.notes if job.judge else [])
    loss = Loss({"steps": list(steps), **job.facts}, job.notes, assessment)
    content = conversion.model._content
    (_, *others), manifest = read_model(content)
    if scheme and scheme not in _CALIBRATED:
        others = [_without_samples(SCHEMES[scheme], x, job) for x in conversion.originals[1:]]
    elif others:
        job.notes.append("Samples are for the model's first graph, so the others stay in float.")
    attached = attachments.copy_attachments(content)
    if graph is not job.original:
        attached[attachments.TOLERANCES] = encode_tolerances(steps)
    graphs = [drop_barriers(optimize(graph)), *others]
    model = finish(graphs, manifest | {"lossy": loss.to_dict()}, attached)
    variants.add(title, graph, model)
    return replace(conversion, model=model, loss=loss, shrunk=graph)


def _without_samples(step: Step, graph: Graph, job: Job) -> Graph:
    graph = drop_barriers(simplified(graph))
    return optimize(step(graph, Job(graph, target=job.target, keep_float=job.keep_float)))


def _check_options(config: Config, has_steps: bool) -> None:
    for name in _NEED_A_STEP:
        if getattr(config, name) is not None and not has_steps:
            flag = name.replace("_", "-")
            raise Error(f"--{flag} has no effect here", "add --quant, --prune or --sparsity")
    if (drop := config.max_drop) is not None:
        if not (isinstance(drop, Real) and 0 <= float(drop) <= 100):
            raise Error(f"--max-drop takes points from 0 to 100, not {drop!r}")
        if config.calibration is None and config.validation is None:
            raise Error("--max-drop needs samples to judge on", "give --validation")
    if config.tune is not None and not (
        isinstance(config.tune, Integral) and int(config.tune) >= 0
    ):
        raise Error(f"--tune takes a number of epochs, not {config.tune!r}")
    if config.tune and config.calibration is None:
        raise Error("--tune needs samples", "name them with --calibration")
    choose(config.calibrator or "mse", CALIBRATORS, "calibrator")
    target_name(config.target)
    if config.metric is not None:
        metric_named(config.metric)


def _job(graph: Graph, model: Model, config: Config) -> Job:
    pins = _pins(config.keep_float, graph, "--keep-float")
    _pins(config.keep_whole, graph, "--keep-whole")
    runner = runner_of(model)
    calibration, validation = (
        None if given is None else read_examples(given, runner, graph, purpose)
        for given, purpose in [
            (config.calibration, "calibration"),
            (config.validation, "validation"),
        ]
    )
    judge: Judge | None
    parts = 2 if str(config.quant).lower() == "auto" else 4  # A search needs more to judge on.
    if validation:
        judge = Judge(graph, validation, "validation samples", config.metric)
    elif calibration and (held := min(len(calibration) // parts, _MAX_HELD_OUT)):
        judge = Judge(graph, calibration[:held], "held-out samples", config.metric)
        calibration = calibration[held:]
    elif calibration:
        judge = Judge(graph, calibration, "calibration samples, too few to hold out", config.metric)
    else:
        judge = _judge_without_samples(graph)
    drop = None if config.max_drop is None else float(config.max_drop)
    epochs = int(config.tune or 0)
    return Job(graph, calibration, judge, drop, config.target, pins, config.calibrator, epochs)


def _judge_without_samples(graph: Graph) -> Judge | None:
    for inputs in candidate_inputs(graph):
        try:
            return Judge(graph, Examples.of([Example("", inputs)]), "made-up input", "cosine")
        except Error:
            continue
    return None


def _patterns(given: Any, flag: str) -> tuple[str, ...]:
    patterns = [given] if isinstance(given, str) else given or ()
    if not isinstance(patterns, list | tuple) or not all(isinstance(x, str) for x in patterns):
        raise Error(f"{flag} takes layers' names, not {given!r}")
    return tuple(patterns)


def _pins(given: Any, graph: Graph, flag: str) -> tuple[str, ...]:
    patterns = _patterns(given, flag)
    names = list(dict.fromkeys(node.source for node in graph.all_nodes() if node.source))
    for pattern in patterns:
        if not any(matches(name, pattern) for name in names):
            remedy = f"'mslite bench --profile' lists them: {abridged(names)}"
            raise Error(f"{flag} '{pattern}' matches no layer", remedy)
    return patterns
