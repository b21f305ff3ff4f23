"""Reading a channels-last tensor between its elements, at coordinates of any shape."""

import itertools
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import reduce
from typing import NamedTuple

from mslite._dtypes import DType
from mslite.converter.lowering.resize import Interpolation, cubic_weight
from mslite.ir import operators as ops
from mslite.ir.dims import Dim
from mslite.ir.terms import Term, size_term

_CUBIC_COEFFICIENT = -0.75


class Outside(Enum):
    """What lies beyond an axis's ends."""

    ZEROS = auto()
    BORDER = auto()
    REFLECTION = auto()
    """Mirrored about the outer edges of the end elements."""
    CORNER_REFLECTION = auto()
    """Mirrored about their centres."""


class Tap(NamedTuple):
    """One neighbour along one axis: its int64 index, and its weight."""

    cell: Term
    weight: Term


def taps(at: Term, size: Dim, interpolation: Interpolation, outside: Outside) -> list[Tap]:
    """The neighbours of the coordinates `at`. The nearest of two is the even one."""
    radius, last = interpolation.value, (size_term(at.build, size) - 1).cast(at.dtype)
    if interpolation == Interpolation.NEAREST:
        cells, weights = [at.apply(ops.Round())], [at.like(1)]
    else:
        below = at.floor()
        offsets, fraction = range(1 - radius, radius + 1), at - below
        cells, weights = [below + offset for offset in offsets], [1 - fraction, fraction]
        if interpolation == Interpolation.CUBIC:
            weights = [cubic_weight(abs(fraction - i), _CUBIC_COEFFICIENT) for i in offsets]
    found = []
    for cell, weight in zip(cells, weights, strict=True):
        moved = _moved_inside(cell, last, outside)
        is_inside = moved.within(0, last)  # Not so for NaN, which must not become an index.
        found.append(Tap(moved.where(is_inside, 0).cast(DType.INT64), weight.where(is_inside, 0)))
    return found


def weighed_neighbours(
    rows: Term, first_row: Term, strides: Sequence[Dim], axes: Sequence[Sequence[Tap]]
) -> Iterator[Term]:
    """The terms whose sum is the sample, each [*coordinates, channels].

    `rows` is [positions, channels], and `strides` says how far apart each axis's neighbours lie.
    """
    steps = [size_term(rows.build, stride) for stride in strides]
    scaled = [
        [Tap(tap.cell * step, tap.weight) for tap in axis]
        for axis, step in zip(axes, steps, strict=True)
    ]
    for corner in itertools.product(*scaled):
        row = reduce(Term.__add__, (tap.cell for tap in corner), first_row)
        weight = reduce(Term.__mul__, (tap.weight for tap in corner)).cast(rows.dtype)
        yield rows.take(row) * weight.reshape(*weight.shape, 1)


def _moved_inside(cell: Term, last: Term, outside: Outside) -> Term:
    match outside:
        case Outside.BORDER:
            return cell.clip(0, last)
        case Outside.REFLECTION:
            return _folded(cell + 0.5, last + 1) - 0.5
        case Outside.CORNER_REFLECTION:
            return _folded(cell, last.at_least(1)).at_most(last)
    return cell


def _folded(x: Term, span: Term) -> Term:
    """Mirrored at 0 and at `span` until it lies between them."""
    return span - abs(abs(x) % (2 * span) - span)
