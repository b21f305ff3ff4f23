"""Gives a trainer the samples of a folder or a file."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mslite._files import PathLike
from mslite._progress import tracked
from mslite.errors import Error
from mslite.ir.types import Array
from mslite.learning.facts import Facts
from mslite.lite import Trainer
from mslite.lite._trainer import FEATURES
from mslite.replay.opening import runner_of
from mslite.samples.runner import Runner
from mslite.samples.sample import Sample
from mslite.samples.sources import open_samples


class Lesson(NamedTuple):
    """One sample as the model takes it, and its label as `Trainer` does."""

    name: str
    inputs: list[Array]
    label: Array


def read_lessons(trainer: Trainer, samples: PathLike) -> Iterator[Lesson]:
    runner, facts = runner_of(trainer.model, 1, graph=FEATURES), Facts.of(trainer.model)
    found = open_samples(samples, runner.input_names, runner.labels)
    for sample in tracked(found, found.count, "Reading samples"):
        try:
            inputs = list(runner.feed(sample.raw).values())
            if any(x.dtype.kind == "f" and np.isnan(x).any() for x in inputs):
                raise Error("it holds NaN", "correct or remove it")
            yield Lesson(sample.name, inputs, _label_of(sample, runner, facts))
        except Error as error:
            raise Error(f"sample '{sample.name}' of '{samples}': {error}") from None


def add_lesson(trainer: Trainer, lesson: Lesson) -> None:
    try:
        trainer._add(lesson.inputs, lesson.label)
    except Error as error:
        raise Error(f"sample '{lesson.name}': {error}") from None


def add_samples(trainer: Trainer, samples: PathLike) -> range:
    """Their numbers in the trainer, for its `fit`, `evaluate` and `accept`."""
    first = trainer.sample_count
    try:
        for lesson in read_lessons(trainer, samples):
            add_lesson(trainer, lesson)
    except BaseException:
        trainer.forget(first)
        raise
    return range(first, trainer.sample_count)


def _label_of(sample: Sample, runner: Runner, facts: Facts) -> Array:
    number, values = sample.class_among(runner.labels), sample.values
    # Whole numbers are classes, unless a model of one output can only mean them as amounts.
    is_amount = facts.targets == 1 and not runner.labels and values is not None
    if is_amount and values is not None and (values.dtype.kind == "f" or number not in (0, 1)):
        return np.array(values, np.float32)
    if number is not None:
        return np.array(number, np.int64)
    if values is not None:
        is_class = values.dtype.kind != "f" and values.size != facts.targets
        return np.array(values, np.int64 if is_class else np.float32, order="C")
    if sample.label_name:
        raise Error(
            f"its class, '{sample.label_name}', is none of the model's",
            "for classes of your own, convert the model with --new-head",
        )
    raise Error("it has no label", "add a `label` array, a labels.csv, or a folder for each class")
