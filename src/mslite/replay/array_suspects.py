"""Searches what a pipeline may do to an array before its network, which the model does not."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mslite.converter.processing.settings import LAYOUTS
from mslite.ir.types import Array
from mslite.replay.cases import Case
from mslite.replay.changes import meaning_of
from mslite.replay.image_suspects import CAFFE_MEAN, IMAGENET, MNIST
from mslite.replay.search import Search
from mslite.samples.runner import Runner
from mslite.samples.sample import Arrays


class _Step(NamedTuple):
    """`setting` is the [image] option that does the same."""

    setting: str
    words: str
    apply: Callable[[Array], Array]


def array_suspects(search: Search) -> list[str]:
    runner, case = search.result._runner, search.cases[0]
    if isinstance(case.sample.raw, str | tuple):
        return []

    def loss(name: str, steps: tuple[_Step, ...]) -> float:
        return search.loss(partial(_run, runner, name, steps))

    tried = [
        (name, steps)
        for name, x in runner.feed(case.sample.raw).items()
        if x.dtype.kind == "f"
        for steps in sorted(_combinations(x.shape), key=len)
    ]
    best, before = None, loss("", ())
    least = before / 10
    for name, steps in tried:
        if (now := loss(name, steps)) < 0.98 * least:
            best, least = (name, steps), now
            if now <= search.enough:
                break
    if best is None:
        return []
    name, steps = best
    cause = " and the ".join(dict.fromkeys(meaning_of(step.setting) for step in steps))
    condition = f"if input '{name}' is {', then '.join(step.words for step in steps)}"
    return search.conclusion(partial(_run, runner, name, steps), cause, condition, before)


def _run(runner: Runner, name: str, steps: tuple[_Step, ...], case: Case) -> Arrays:
    inputs = runner.feed(case.sample.raw)
    for step in steps:
        inputs[name] = step.apply(inputs[name]).astype(inputs[name].dtype)
    runner.interpreter.reset()
    return runner.interpreter.run(inputs)


def _combinations(shape: tuple[int, ...]) -> Iterator[tuple[_Step, ...]]:
    channels = next((axis for axis in (-3, -1) if len(shape) > 2 and shape[axis] == 3), None)
    families = _colours(channels), _ranges(), _normalizations(channels), _layouts(shape, channels)
    for steps in itertools.product(*([None, *family] for family in families)):
        if chosen := tuple(filter(None, steps)):
            yield chosen


def _colours(channels: int | None) -> Iterator[_Step]:
    if channels is not None:
        yield _Step("color", "reversed in its channels", lambda x: np.flip(x, channels))


def _ranges() -> Iterator[_Step]:
    yield _Step("range", "multiplied by 255", lambda x: x * 255)
    yield _Step("range", "divided by 255", lambda x: x / 255)


def _normalizations(channels: int | None) -> Iterator[_Step]:
    def step(mean: tuple[float, ...], std: tuple[float, ...]) -> _Step:
        shift, scale = (np.reshape(n, (-1, 1, 1) if channels == -3 else -1) for n in (mean, std))
        words = f"normalized with mean = {list(mean)}, std = {list(std)}"
        return _Step("mean", words, lambda x: (x - shift) / scale)

    yield step((0.5,), (0.5,))
    if channels is None:
        yield step(*MNIST)
    else:
        yield step(*IMAGENET)
        yield step(CAFFE_MEAN[::-1], (1,))


def _layouts(shape: tuple[int, ...], channels: int | None) -> Iterator[_Step]:
    def step(natural: str, layout: str) -> _Step:
        order = [natural.index(axis) for axis in layout]
        words = f"transposed from {natural} to {layout}, and reshaped back"
        return _Step("layout", words, lambda x: x.transpose(order).reshape(x.shape))

    if len(shape) == 4:
        natural = "nhwc" if channels == -1 or shape[-1] == 1 else "nchw"
        yield from (step(natural, layout) for layout in LAYOUTS if layout != natural)
