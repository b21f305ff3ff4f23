"""Searches the usual mistakes in image preprocessing for settings with which a check passes."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from mslite._progress import tracked
from mslite.converter.processing.image import window_size
from mslite.converter.processing.settings import INTERPOLATIONS, LAYOUTS, Image
from mslite.ir.types import Array
from mslite.replay.cases import Case
from mslite.replay.changes import meaning_of, setting_text
from mslite.replay.trials import Trials

if TYPE_CHECKING:
    from mslite.replay.checking import Result

_TRIED_SAMPLES, _TRIED_DECISIONS, _ROUNDS, _FITTING_STEPS = 3, 12, 4, 8
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_CIFAR = (0.4914, 0.4822, 0.4465), (0.247, 0.2435, 0.2616)
_CAFFE_MEAN, _MNIST = (123.68, 116.779, 103.939), ((0.1307,), (0.3081,))
# The shares of the short side that published models crop.
_CROP_SHARES = 1, 0.875, 0.9, 0.95, 224 / 232, 0.85, 0.8, 0.75


def image_suspects(result: "Result") -> list[str]:
    if "image" not in result._runner.processing or result._set._head.processing is not None:
        return []
    trials, failing = Trials(result._runner, result._set._head.scales), result._failing()
    has_numbers = bool(result._set._case(failing[0]).outputs)
    cases = [
        result._set._case(i) for i in failing[: _TRIED_SAMPLES if has_numbers else _TRIED_DECISIONS]
    ]
    tolerance = min(result._tolerances[case.tag].error for case in cases)

    @cache
    def loss(settings: Image) -> float:
        outcomes = [trials.outcome(settings, case) for case in cases]
        return float(
            np.mean([min(error, 1e3) + changed * (not has_numbers) for error, changed in outcomes])
        )

    # Well inside the tolerance, so that a setting which nearly fits does not hide the right one.
    best = _descend(trials.baked, loss, tolerance / 20)
    for start in dict.fromkeys([trials.baked, best]):
        if has_numbers and loss(best) > tolerance / 20:
            fitted = _fit_normalization(start, trials, cases)
            best = fitted if loss(fitted) < min(loss(best) / 10, tolerance) else best
    before, after = loss(trials.baked), loss(best)
    if after > before / 3:
        return [
            "None of the usual suspects explains it: colour order, range, mean and deviation, "
            "layout, resize method, crop and label offset were tried."
        ]
    old, new = asdict(trials.baked), asdict(best)
    keys = [key for key in old if old[key] != new[key]]
    causes = " and the ".join(dict.fromkeys(map(meaning_of, keys)))
    settings = ", ".join(setting_text(key, new[key]) for key in keys)
    if left := _count_failing(result, trials, best):
        return [
            f"Likely cause: the {causes}. With {settings} under [image], the error falls from "
            f"{before:.2g} to {after:.2g}, but {left} samples still fail."
        ]
    return [f"Cause: the {causes}. It passes with {settings} under [image]."]


def _descend(best: Image, loss: Callable[[Image], float], enough: float) -> Image:
    """One change first. Then colours together, since one right alone may bring nothing."""
    for _ in range(_ROUNDS):
        start = best
        for family in _colours, _normalizations, _layouts, _filters, _geometries, _pixels:
            for candidate in family(start):
                best = candidate if loss(candidate) < 0.98 * loss(best) else best
                if loss(best) <= enough:
                    return best
        if best == start:
            break
    return best


def _colours(now: Image) -> Iterator[Image]:
    if now.color != "gray":
        swapped = replace(now, color="rgb" if now.color == "bgr" else "bgr")
        yield swapped
        yield replace(swapped, mean=now.mean[::-1], std=now.std[::-1])


def _normalizations(now: Image) -> Iterator[Image]:
    ranges, count = [(0.0, 1.0), (0.0, 255.0), (-1.0, 1.0)], len(now.mean)
    zero, one = (0.0,) * count, (1.0,) * count
    yield from (replace(now, range=span) for span in ranges)
    yield from (replace(now, range=span, mean=zero, std=one) for span in ranges)
    known = [(now.mean, one), (zero, now.std), (now.std, now.mean), ((0.5,) * count,) * 2]
    known += [_MNIST] if count == 1 else [_IMAGENET, _CLIP, _CIFAR, (_IMAGENET[0], one)]
    for (mean, std), step in itertools.product(known, (1, -1)):
        if all(std):
            yield replace(now, range=ranges[0], mean=mean[::step], std=std[::step])
    for mean, std in (_CAFFE_MEAN, one), (_CAFFE_MEAN[::-1], one), ((128.0,) * count,) * 2:
        if len(mean) == count:
            yield replace(now, range=ranges[1], mean=mean, std=std)


def _layouts(now: Image) -> Iterator[Image]:
    return (replace(now, layout=layout) for layout in LAYOUTS)


def _pixels(now: Image) -> Iterator[Image]:
    return (y for x in _colours(now) for y in _normalizations(x))


def _filters(now: Image) -> Iterator[Image]:
    for antialias, name in itertools.product((now.antialias, not now.antialias), INTERPOLATIONS):
        yield replace(now, interpolation=name, antialias=antialias)


def _geometries(now: Image) -> Iterator[Image]:
    for rounding, centring in itertools.product(("down", "nearest"), ("even", "down")):
        yield replace(now, resize_rounding=rounding, crop_rounding=centring)
    if (size := window_size(now)) is None:
        return
    side, crop = max(size), size[0] if size[0] == size[1] else size
    yield replace(now, resize=size, crop=None, letterbox=False)
    yield replace(now, resize=None, crop=crop, letterbox=False)
    for fill in 0, 114, 128, 255:
        yield replace(
            now, resize=size, crop=None, letterbox=True, fill=(fill,), resize_rounding="nearest"
        )
    sides = [rounded(side / share) for share in _CROP_SHARES for rounded in (int, round)]
    for larger in dict.fromkeys([*sides, side + 4, side + 8, side + 16, side + 32]):
        for resize in larger, (larger, larger):
            yield replace(now, resize=resize, crop=crop, letterbox=False)


def _fit_normalization(now: Image, trials: Trials, cases: list[Case]) -> Image:
    """Gauss-Newton on the means and on the logarithms of the deviations."""
    std, count = np.array(now.std), len(now.std)

    def settings(x: Array, digits: int = 9) -> Image:
        numbers = now.mean + std * x[:count], std * np.exp(x[count:])
        mean, deviation = (tuple(float(f"{n:.{digits}g}") for n in row) for row in numbers)
        return replace(now, mean=mean, std=deviation)

    def residuals(x: Array) -> Array:
        return np.concatenate([trials.residuals(settings(x), case) for case in cases])

    x, step = np.zeros(2 * count), 1e-2
    for _ in range(_FITTING_STEPS):
        now_off = residuals(x)
        slopes = np.stack([residuals(x + step * unit) - now_off for unit in np.eye(len(x))], 1)
        x += np.linalg.lstsq(slopes / step, -now_off)[0].clip(-0.5, 0.5)
    return settings(x.round(5), 4)


def _count_failing(result: "Result", trials: Trials, settings: Image) -> int:
    count = 0
    for case in tracked(result._set._cases(), len(result._set), "Trying other settings"):
        (error, changed), limit = trials.outcome(settings, case), result._tolerances[case.tag]
        count += error > limit.error or (changed and not limit.changed)
    return count
