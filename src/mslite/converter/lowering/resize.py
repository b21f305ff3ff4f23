"""Resizing, an axis at a time: gather each sample's neighbours, and weigh them.

Indices and weights are ordinary nodes, so they fold to constants where the sizes are static.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value
from mslite.ir.terms import Term, size_term, total


class Interpolation(Enum):
    """Each value is the filter's radius."""

    NEAREST = 0
    LINEAR = 1
    CUBIC = 2


class Coordinates(Enum):
    """Where in the input sample `i` of the result lies."""

    HALF_PIXEL = auto()
    """(i + 0.5) / scale - 0.5"""
    HALF_PIXEL_SYMMETRIC = auto()
    """As HALF_PIXEL, but centred where the scaled size is not whole."""
    PYTORCH_HALF_PIXEL = auto()
    """As HALF_PIXEL, but a lone sample lies at 0."""
    TF_HALF_PIXEL_FOR_NN = auto()
    """(i + 0.5) / scale"""
    ASYMMETRIC = auto()
    """i / scale"""
    ALIGN_CORNERS = auto()
    """The first and last samples lie on the first and last elements."""
    TF_CROP_AND_RESIZE = auto()
    """The first and last samples lie on the ends of a region."""


class Rounding(Enum):
    ROUND_PREFER_FLOOR = auto()
    ROUND_PREFER_CEIL = auto()
    FLOOR = auto()
    CEIL = auto()
    CEIL_WHEN_SHRINKING = auto()


@dataclass(frozen=True)
class Resampling:
    """`rounding` picks the nearest element. `fill` stands where a region leaves the input."""

    interpolation: Interpolation
    coordinates: Coordinates
    rounding: Rounding = Rounding.FLOOR
    cubic_coefficient: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False
    fill: float = 0.0


@dataclass(frozen=True)
class Stretch:
    """What becomes of one axis. Each term is one float64.

    `scale` is a numerator and a denominator, by default the new and the old length. Dividing only
    once keeps a coordinate that lies exactly between two elements there. `region` is a start and
    an end, as fractions of the input.
    """

    length: Dim | Value
    scale: tuple[Term, Term] | None = None
    region: tuple[Term, Term] | None = None


def resize(
    build: Builder, x: Value, axes: Mapping[int, Dim | Value | Stretch], how: Resampling
) -> Value:
    """`axes` maps each axis that changes to its new length. Integers are rounded and saturate."""
    y = Term(build, x)
    is_rounded = how.interpolation != Interpolation.NEAREST and not x.dtype.is_float
    if is_rounded:
        y = y.cast(DType.FLOAT32 if x.dtype.numpy.itemsize <= 2 else DType.FLOAT64)
    stretches = {a: to if isinstance(to, Stretch) else Stretch(to) for a, to in axes.items()}
    # An outer axis moves long runs, so it is the cheapest to take while the tensor is large.
    shrinking = sorted(a for a, to in stretches.items() if _shrinks(x.shape[a], to.length))
    for axis in [*shrinking, *sorted(stretches.keys() - shrinking, reverse=True)]:
        if stretches[axis] != Stretch(x.shape[axis]):
            y = _resize_axis(y, axis, stretches[axis], how)
    if is_rounded:
        limits = np.iinfo(x.dtype.numpy)
        y = y.apply(ops.Round()).clip(limits.min, limits.max).cast(x.dtype)
    return y.value


def cubic_weight(distance: Term, a: float) -> Term:
    """Keys' cubic convolution kernel with the coefficient `a`, at a distance of 0 or more."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    beyond = distance.at_most(2) - 2
    return near.where(distance <= 1, a * (distance - 1) * beyond * beyond)


def _shrinks(size: Dim, length: Dim | Value) -> bool:
    return not isinstance(length, Value) and dims.is_nonnegative(size - length)


def _resize_axis(x: Term, axis: int, to: Stretch, how: Resampling) -> Term:
    size, length = (size_term(x.build, n).cast(DType.FLOAT64) for n in (x.shape[axis], to.length))
    new, old = to.scale or (length, size)
    samples = size_term(x.build, to.length).count_up().cast(DType.FLOAT64)
    at = _coordinates(samples, size, length, (new, old), to.region, how.coordinates)
    if how.interpolation == Interpolation.NEAREST:
        if to.scale:  # It was stored as float32: 4 / 0.8 is meant to be 5, not 4.9999999.
            at = at.cast(DType.FLOAT32).cast(DType.FLOAT64)
        y = x.take(_index(_nearest(at, new < old, how.rounding), size), axis)
    elif how.antialias:
        y = _filter_widely(x, axis, at, (old / new.at_least(1e-30)).at_least(1), how)
    else:
        y = _filter(x, axis, at, how)
    if how.coordinates == Coordinates.TF_CROP_AND_RESIZE:
        y = y.where(at.within(0, size - 1).along(axis, x.rank), how.fill)
    return y


def _coordinates(
    i: Term,
    size: Term,
    length: Term,
    scale: tuple[Term, Term],
    region: tuple[Term, Term] | None,
    mode: Coordinates,
) -> Term:
    new, old = scale
    match mode:
        case Coordinates.ASYMMETRIC:
            return i * old / new
        case Coordinates.TF_HALF_PIXEL_FOR_NN:
            return (i + 0.5) * old / new
        case Coordinates.HALF_PIXEL_SYMMETRIC:
            return ((2 * i + 1 - length) * old + (size - 1) * new) / (2 * new)
        case Coordinates.ALIGN_CORNERS:
            return i * (size - 1) / (length - 1).at_least(1)
        case Coordinates.TF_CROP_AND_RESIZE:
            start, end = region or (i.like(0), i.like(1))
            spread = (start * (length - 1 - i) + end * i) * (size - 1) / (length - 1).at_least(1)
            return spread.where(length > 1, (start + end) * (size - 1) / 2)
    centred = ((2 * i + 1) * old - new) / (2 * new)
    return centred if mode == Coordinates.HALF_PIXEL else centred.where(length > 1, 0)


def _nearest(at: Term, shrinks: Term, rounding: Rounding) -> Term:
    match rounding:
        case Rounding.ROUND_PREFER_FLOOR:
            return (at - 0.5).ceil()
        case Rounding.ROUND_PREFER_CEIL:
            return (at + 0.5).floor()
        case Rounding.FLOOR:
            return at.floor()
        case Rounding.CEIL:
            return at.ceil()
    return at.ceil().where(shrinks, at.floor())


def _index(cell: Term, size: Term) -> Term:
    return cell.clip(0, size - 1).cast(DType.INT64)


def _weight(distance: Term, cell: Term, size: Term, how: Resampling) -> Term:
    if how.interpolation == Interpolation.LINEAR:
        weight = (1 - distance).at_least(0)
    else:
        weight = cubic_weight(distance, how.cubic_coefficient)
    return weight.where(cell.within(0, size - 1), 0) if how.exclude_outside else weight


def _filter(x: Term, axis: int, at: Term, how: Resampling) -> Term:
    """One gather for each of the filter's few taps, and one element-wise program over them."""
    size = size_term(x.build, x.shape[axis]).cast(DType.FLOAT64)
    radius, below = how.interpolation.value, at.floor()
    cells = [below + offset for offset in range(1 - radius, radius + 1)]
    weights = [_weight(abs(cell - at), cell, size, how) for cell in cells]
    if how.exclude_outside:
        whole = total(weights)
        weights = [weight / whole.where(abs(whole) > 0, 1) for weight in weights]
    return total(
        x.take(_index(cell, size), axis) * weight.cast(x.dtype).along(axis, x.rank)
        for cell, weight in zip(cells, weights, strict=True)
    )


def _filter_widely(x: Term, axis: int, at: Term, width: Term, how: Resampling) -> Term:
    """A filter stretched by `width`. Its taps may be many, so they get an axis of their own."""
    shape, (length,) = x.shape, at.shape
    size = size_term(x.build, shape[axis]).cast(DType.FLOAT64)
    radius = (width.where(size_term(x.build, length) > 0, 1) * how.interpolation.value).ceil()
    at = at.reshape(length, 1)
    cells = at.floor() + ((2 * radius).count_up().cast(DType.FLOAT64) + 1 - radius)
    weights = _weight(abs(cells - at) / width, cells, size, how)
    whole = weights.reduce(ops.Reduction.SUM, 1)
    weights = (weights / whole.where(abs(whole) > 0, 1)).cast(x.dtype)
    rows = x.reshape(dims.product(shape[:axis]), shape[axis], dims.product(shape[axis + 1 :]))
    y = (rows.take(_index(cells, size), 1) * weights.along(2, 4)).reduce(ops.Reduction.SUM, 2)
    return y.reshape(*shape[:axis], length, *shape[axis + 1 :])
