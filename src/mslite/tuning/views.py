"""Makes many images of a few. The teacher sees them too, so none has to keep its class."""

import numpy as np

from mslite.ir.types import Array

_SMALLEST_CROP = 0.6
# Small images are mostly centred objects, which a shift suits and a zoom does not.
_SMALL_SIDE, _SHIFT = 64, 0.08


def varied(image: Array, other: Array, height_axis: int, random: np.random.Generator) -> Array:
    """`image` moved and mirrored, and half of the time joined with `other`."""
    x = _moved(image, height_axis, random)
    if other.shape != x.shape or random.random() < 0.5:
        return x
    y = _moved(other, height_axis, random)
    if random.random() < 0.5:
        return np.asarray(x + (y - x) * np.float32(random.uniform(0, 0.5)))
    box = [slice(None)] * x.ndim
    for axis in height_axis, height_axis + 1:
        length = int(x.shape[axis] * random.uniform(0.3, 0.8))
        start = random.integers(x.shape[axis] - length + 1)
        box[axis] = slice(start, start + length)
    x[tuple(box)] = y[tuple(box)]
    return x


def _moved(x: Array, height_axis: int, random: np.random.Generator) -> Array:
    is_small = min(x.shape[height_axis : height_axis + 2]) < _SMALL_SIDE
    zoom = 1 if is_small else random.uniform(_SMALLEST_CROP, 1)
    for axis in height_axis, height_axis + 1:
        size = x.shape[axis]
        if is_small:
            start = np.round(random.uniform(-_SHIFT, _SHIFT) * size)
        else:
            start = random.uniform(0, 1 - zoom) * (size - 1)
        places = (start + zoom * np.arange(size)).clip(0, size - 1)
        if axis > height_axis and random.random() < 0.5:
            places = places[::-1]
        low = places.astype(np.intp)
        below = x.take(low, axis)
        if is_small:
            x = below
        else:
            share = (places - low).astype(x.dtype).reshape(-1, *[1] * (x.ndim - 1 - axis))
            x = below + (x.take(np.minimum(low + 1, size - 1), axis) - below) * share
    return x
