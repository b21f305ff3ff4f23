"""Searches the usual mistakes in image preprocessing for settings with which a check passes."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import cache, partial

import numpy as np

from mslite.converter.processing.image import window_size
from mslite.converter.processing.settings import INTERPOLATIONS, LAYOUTS, Image
from mslite.ir.types import Array
from mslite.replay.changes import meaning_of, setting_text
from mslite.replay.pixel_suspects import decoding_suspects, rounding_suspects
from mslite.replay.search import WORST_LOSS, Search
from mslite.replay.trials import Trials

_ROUNDS, _FITTING_STEPS = 4, 12
# A deviation that grows without end only blanks the image. This is the logarithm of 20 times.
_FARTHEST_FIT = 3
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_CIFAR = (0.4914, 0.4822, 0.4465), (0.247, 0.2435, 0.2616)
CAFFE_MEAN, MNIST = (123.68, 116.779, 103.939), ((0.1307,), (0.3081,))
# The shares of the short side that published models crop.
_CROP_SHARES = 1, 0.875, 0.9, 0.95, 224 / 232, 0.85, 0.8, 0.75


def image_suspects(search: Search) -> list[str]:
    trials = Trials(search.result._runner)
    baked = trials.baked

    @cache
    def loss(settings: Image) -> float:
        return search.loss(partial(trials.run, settings))

    if loss(baked) >= WORST_LOSS:  # No pixels would mend a name, a shape or a NaN.
        return []
    if found := decoding_suspects(search, trials):
        return found
    best = _descend(baked, loss, search.enough)
    # The search may have found the resize, and then a normalization that only nearly fits.
    plain = replace(best, range=baked.range, mean=baked.mean, std=baked.std)
    for start in dict.fromkeys([baked, *itertools.islice(_colours(baked), 1), plain, best]):
        if not search.has_numbers or loss(best) <= search.enough:
            break
        fitted = _fit_normalization(start, trials, search, loss)
        if search.enough < loss(fitted) < loss(best) / 2:  # It may uncover a smaller mistake.
            fitted = _fit_normalization(_descend(fitted, loss, search.enough), trials, search, loss)
        best = fitted if loss(fitted) < min(loss(best) / 10, search.tolerance) else best
    old, new = asdict(baked), asdict(best)
    keys = [key for key in old if old[key] != new[key]]
    causes = dict.fromkeys(map(meaning_of, keys))
    # Some mixture of settings always helps a little, so each has to earn its place.
    if keys and (loss(best) <= search.enough or loss(best) * 3 ** len(causes) < loss(baked)):
        condition = f"with {', '.join(setting_text(key, new[key]) for key in keys)} under [image]"
        attempt = partial(trials.run, best)
        if lines := search.conclusion(attempt, " and the ".join(causes), condition, loss(baked)):
            return lines + rounding_suspects(search, trials, best)
    return rounding_suspects(search, trials, baked) or [
        "None of the usual suspects explains it: colour order, range, mean and deviation, "
        "layout, resize method, crop and label offset were tried."
    ]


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
    known += [MNIST] if count == 1 else [IMAGENET, _CLIP, _CIFAR, (IMAGENET[0], one)]
    for (mean, std), step in itertools.product(known, (1, -1)):
        if all(std):
            yield replace(now, range=ranges[0], mean=mean[::step], std=std[::step])
    for mean, std in (CAFFE_MEAN, one), (CAFFE_MEAN[::-1], one), ((128.0,) * count,) * 2:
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


def _fit_normalization(
    now: Image, trials: Trials, search: Search, loss: Callable[[Image], float]
) -> Image:
    """Gauss-Newton on the means and on the logarithms of the deviations."""
    std, count = np.array(now.std), len(now.std)

    def settings(x: Array, digits: int = 9) -> Image:
        numbers = now.mean + std * x[:count], std * np.exp(x[count:])
        mean, deviation = (
            tuple(float(f"{n:.{digits}g}") + 0.0 for n in row.round(digits + 2)) for row in numbers
        )
        return replace(now, mean=mean, std=deviation) if all(deviation) else now

    def residuals(x: Array) -> Array:
        return search.residuals(partial(trials.run, settings(x)))

    x, step = np.zeros(2 * count), 3e-3
    for _ in range(_FITTING_STEPS):
        now_off = residuals(x)
        slopes = np.stack([residuals(x + step * unit) - now_off for unit in np.eye(len(x))], 1)
        move = np.linalg.lstsq(slopes / step, -now_off)[0]
        x += move / max(2 * np.abs(move).max(), 1)
        if np.abs(x[count:]).max() > _FARTHEST_FIT:
            return now
        if np.abs(move).max() < 1e-4:
            break
    # People type short numbers, so take the fewest digits that do as well.
    good = max(2 * loss(settings(x)), search.enough)
    return next((y for n in range(1, 7) if loss(y := settings(x, n)) <= good), settings(x, 6))
