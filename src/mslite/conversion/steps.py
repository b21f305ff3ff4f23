"""Converts, gates the result by a replay set, and reports."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from mslite._files import PathLike, check_destination
from mslite.conversion.config import Config, configure
from mslite.conversion.reporting import report_conversion
from mslite.conversion.shrinking import lossy_steps, shrink
from mslite.conversion.training import make_trainable, sparing_learners, with_head
from mslite.converter.pipeline import (
    Conversion,
    Options,
    convert_module,
    convert_source,
    with_attachment,
)
from mslite.converter.pytorch import is_module
from mslite.converter.sources import Source
from mslite.converter.tflite.node import layers_in_floats
from mslite.errors import CheckError, Error
from mslite.ir.file import attachments
from mslite.learning.choice import read_choice
from mslite.lite import Model
from mslite.replay.checking import Result, check_with
from mslite.replay.embedding import for_device
from mslite.replay.opening import runner_of
from mslite.replay.report.subject import Trail
from mslite.replay.sets import ReplaySet


def convert(
    model: Source | Callable[..., Any],
    *,
    config: PathLike | None = None,
    example_inputs: Any = None,
    input_shape: Mapping[str, Sequence[int]] | None = None,
    state: Mapping[str, str] | None = None,
    preprocess: PathLike | Mapping[str, Any] | None = None,
    labels: PathLike | Sequence[str] | None = None,
    replay: PathLike | ReplaySet | None = None,
    embed_replay: bool | None = None,
    report: PathLike | None = None,
    verify: bool | None = None,
    prune: float | None = None,
    keep_whole: str | Sequence[str] | None = None,
    quant: str | None = None,
    sparsity: float | None = None,
    calibration: Any = None,
    validation: Any = None,
    max_drop: float | None = None,
    metric: str | Callable[..., float] | None = None,
    target: str | None = None,
    keep_float: str | Sequence[str] | None = None,
    calibrator: str | None = None,
    tune: int | None = None,
    trainable: str | Sequence[str] | None = None,
    new_head: int | PathLike | Sequence[str] | None = None,
    adapter_rank: int | None = None,
) -> Model:
    """Convert an ONNX, TFLite, MindIR, .mir or .msl model: a path, bytes or `onnx.ModelProto`.

    A `torch.nn.Module` is traced on `example_inputs`: a tensor, a tuple of arguments or a dict of
    keyword arguments. Its shapes are the example's, except where `input_shape` has -1.

    The other keywords are the flags of `mslite convert`, and override the TOML file `config`. A
    result that does not answer as its source does, or as `replay` says, raises `CheckError`.
    """
    settings = configure(
        config,
        input_shape=input_shape,
        state=state,
        preprocess=preprocess,
        labels=labels,
        replay=replay,
        embed_replay=embed_replay,
        report=report,
        verify=verify,
        prune=prune,
        keep_whole=keep_whole,
        quant=quant,
        sparsity=sparsity,
        calibration=calibration,
        validation=validation,
        max_drop=max_drop,
        metric=metric,
        target=target,
        keep_float=keep_float,
        calibrator=calibrator,
        tune=tune,
        trainable=trainable,
        new_head=new_head,
        adapter_rank=adapter_rank,
    )
    conversion, _ = run_steps(model, settings, example_inputs)
    if settings.verify and conversion.verdict.skipped:
        warnings.warn(f"the conversion was not checked: {conversion.verdict.skipped}", stacklevel=2)
    return conversion.model


def run_steps(
    source: Any, config: Config, example_inputs: Any = None
) -> tuple[Conversion, Result | None]:
    choice = read_choice(config.trainable, config.new_head is not None, config.adapter_rank)
    options, recorded = with_head(config.options(), config), config.replay
    steps = lossy_steps(config)
    if config.report is not None:
        others = (x for name, x in vars(config).items() if name != "report")
        check_destination(config.report, source, *others)
    if not isinstance(recorded, ReplaySet | None):
        recorded = ReplaySet(recorded)
    conversion, result, trail = None, None, Trail()
    try:
        with layers_in_floats() if choice else nullcontext():
            conversion = _convert(source, example_inputs, options)
        if steps and recorded is not None and "model" not in recorded._head.about:
            # A lossy model's tolerances are wide enough to hide a mistake in the processing.
            result = check_with(runner_of(conversion.model), recorded, conversion.originals)
        if steps and (result is None or result.passed):
            lossy = sparing_learners(config, conversion, choice) if choice else config
            conversion, result = shrink(conversion, steps, lossy, trail), None
        if choice and (result is None or result.passed):
            conversion, result = make_trainable(conversion, choice, options.verify), None
    except CheckError as failure:
        if config.report is not None:
            unchecked = replace(options, verify=False)
            conversion = conversion or _convert(source, example_inputs, unchecked)
            report_conversion(config, source, conversion, trail, failure=failure)
        raise
    if recorded is not None and result is None:
        result = check_with(runner_of(conversion.model), recorded, conversion.originals)
    if recorded is not None and config.embed_replay and result:
        content = for_device(recorded, result._runner)
        model = with_attachment(conversion.model, attachments.REPLAY, content)
        conversion = replace(conversion, model=model)
    if config.report is not None:
        report_conversion(config, source, conversion, trail, result)
    if result is not None:
        result.require()
    return conversion, result


def _convert(source: Any, example_inputs: Any, options: Options) -> Conversion:
    if is_module(source):
        return convert_module(source, example_inputs, options)
    if example_inputs is not None:
        raise Error("example_inputs is only for a torch.nn.Module")
    return convert_source(source, options)
