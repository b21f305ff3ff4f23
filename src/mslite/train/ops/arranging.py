"""Repeating, reversing, shifting and padding along axes, and the parts of a matrix."""

from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.dims import Dim
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike, as_tensor, term, wrap
from mslite.train.ops import arithmetic, reductions
from mslite.train.ops._arguments import (
    Axes,
    Sizes,
    axes_of,
    axis_of,
    choice,
    line_of,
    listed,
    require_rank,
    shape_of,
    size_of,
    whole,
)
from mslite.train.ops._promotion import beside
from mslite.train.ops.creation import diagonal_offsets
from mslite.train.ops.indexing import get_item

__all__ = [
    "diag", "diagonal", "diff", "flip", "pad", "repeat", "repeat_interleave", "roll", "tile",
    "trace", "tril", "triu",
]  # fmt: skip


def tile(x: TensorLike, reps: Sizes) -> Tensor:
    """The whole tensor, `reps` times along each of the last axes."""
    y, counts = term(x), shape_of(reps)
    y = y.reshape(*[1] * (len(counts) - y.rank), *y.shape)
    for axis, count in enumerate(counts, y.rank - len(counts)):
        y = _repeated(y, axis, count, each=False)
    return wrap(y)


def repeat(x: TensorLike, repeats: Sizes, axis: int | None = None) -> Tensor:
    """Each element, `repeats` times: one count for all, or one for each."""
    y, axis = line_of(term(x), axis)
    counts = shape_of(repeats)
    if len(counts) == 1:
        return wrap(_repeated(y, axis, counts[0], each=True))
    if len(counts) != y.shape[axis]:
        raise UsageError(f"{len(counts)} repeats do not fit axis {axis} of shape {y.shape}")
    known = [whole(count, "each of several repeats") for count in counts]
    return wrap(y.take(term(np.repeat(np.arange(len(known)), known)), axis))


def flip(x: TensorLike, axis: Axes = None) -> Tensor:
    y = term(x)
    axes = axes_of(y, axis)
    return get_item(
        wrap(y), tuple(slice(None, None, -1 if a in axes else None) for a in range(y.rank))
    )


def roll(x: TensorLike, shift: Any, axis: Axes = None) -> Tensor:
    """What leaves at one end comes in at the other."""
    y = term(x)
    if axis is None:
        return wrap(term(roll(wrap(y.reshape(y.size)), shift, 0)).reshape(*y.shape))
    shifts, axes = listed(shift), [axis_of(y, a) for a in listed(axis)]
    if 1 not in (len(shifts), len(axes)) and len(shifts) != len(axes):
        raise UsageError(f"roll has {len(shifts)} shifts for {len(axes)} axes")
    for at in range(max(len(shifts), len(axes)) if shifts and axes else 0):
        along, steps = axes[at % len(axes)], term(shifts[at % len(shifts)])
        if not steps.dtype.is_integer or steps.rank:
            raise UsageError(f"a shift must be a whole number, not {shift!r}")
        places = y.positions(y.shape[along]) - steps.cast(DType.INT64)
        y = y.take(places % y.sizes(y.shape[along]), along)  # Negative ones count from the end.
    return wrap(y)


def pad(
    x: TensorLike, pad_width: Any, mode: str = "constant", constant_values: TensorLike = 0
) -> Tensor:
    """`pad_width` is one amount, one (before, after) pair, or such a pair for each axis."""
    choice(mode, ("constant", "edge", "reflect", "symmetric", "wrap"), "mode")
    y, pairs = term(x), _pairs(term(x), pad_width)
    if mode == "constant":
        amounts = y.sizes(*(pair[side] for side in (0, 1) for pair in pairs))
        return wrap(y.apply(ops.Pad(), amounts, beside(y, constant_values)) if y.rank else y)
    for axis, (before, after) in enumerate(pairs):
        if (before, after) != (0, 0):
            if y.shape[axis] == 0:
                raise UsageError(f"axis {axis} of shape {y.shape} has nothing to pad with")
            places = y.positions(y.shape[axis] + before + after) - y.sizes(before)
            y = y.take(_folded(places, y.sizes(y.shape[axis]), mode), axis)
    return wrap(y)


def diff(x: TensorLike, n: int = 1, axis: int = -1) -> Tensor:
    """The differences between neighbours, taken `n` times."""
    y = as_tensor(x)
    lead = (slice(None),) * axis_of(term(y), axis)
    for _ in range(whole(size_of(n, "n"), "n")):
        later, earlier = y[*lead, 1:], y[*lead, :-1]
        y = later != earlier if y.dtype == bool else arithmetic.subtract(later, earlier)
    return wrap(term(y))


def tril(x: TensorLike, k: int = 0) -> Tensor:
    """Zeros above the diagonal that lies `k` above the main one, in the last two axes."""
    y = term(x)
    return wrap(y.where(_offsets(y, "tril") <= beside(y.sizes(), _diagonal(k)), 0))


def triu(x: TensorLike, k: int = 0) -> Tensor:
    """Zeros below the diagonal that lies `k` above the main one, in the last two axes."""
    y = term(x)
    return wrap(y.where(_offsets(y, "triu") >= beside(y.sizes(), _diagonal(k)), 0))


def diagonal(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The diagonal becomes the last axis, in place of the two."""
    y, offset = term(x), whole(offset, "offset")
    require_rank(y, 2, "diagonal")
    axes = axes_of(y, (axis1, axis2))
    y = y.transpose(*(axis for axis in range(y.rank) if axis not in axes), *axes)
    *batch, height, width = y.shape
    top, left = max(-offset, 0), max(offset, 0)
    count = dims.minimum(dims.maximum(height - top, 0), dims.maximum(width - left, 0))
    places = y.positions(count) * y.sizes(width + 1) + y.sizes(top * width + left)
    return wrap(y.reshape(*batch, height * width).take(places, len(batch)))


def diag(x: TensorLike, k: int = 0) -> Tensor:
    """A matrix with a vector on a diagonal, or that diagonal of a matrix."""
    y, k = term(x), whole(k, "k")
    if y.rank == 2:
        return diagonal(x, k)
    if y.rank != 1:
        raise UsageError(f"diag takes a vector or a matrix, not shape {y.shape}")
    side = y.size + abs(k)
    return wrap(y.pad(0, max(k, 0), max(-k, 0)).where(diagonal_offsets(y, side, side).equals(k), 0))


def trace(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1)


def _repeated(x: Term, axis: int, count: Dim, each: bool) -> Term:
    if count == 1:
        return x
    cut = axis + each
    outer, inner = dims.product(x.shape[:cut]), dims.product(x.shape[cut:])
    copies = x.reshape(outer, 1, inner).expand(outer, count, inner)
    return copies.reshape(*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :])


def _pairs(x: Term, pad_width: Any) -> list[tuple[Dim, Dim]]:
    given = listed(pad_width)
    is_flat = all(listed(item)[:1] and listed(item)[0] is item for item in given)
    rows = [[size_of(n, "padding") for n in listed(row)] for row in ([given] if is_flat else given)]
    if len(rows) not in (1, x.rank) or any(len(row) not in (1, 2) for row in rows):
        raise UsageError(
            f"pad_width {pad_width} does not fit shape {x.shape}",
            "give a (before, after) pair for each axis, from the first axis on",
        )
    return [(row[0], row[-1]) for row in (rows * x.rank)[: x.rank]]


def _folded(places: Term, size: Term, mode: str) -> Term:
    """Where each place, inside the axis or not, reads from."""
    last = size - 1
    if mode == "edge":
        return places.clip(0, last)
    if mode == "wrap":
        return places % size
    if mode == "reflect":
        return last - abs(abs(places) % (last * 2).at_least(1) - last)
    phase = (-1 - places).where(places < 0, places) % (size * 2)
    return phase.at_most(size + last - phase)


def _offsets(x: Term, function: str) -> Term:
    require_rank(x, 2, function)
    return diagonal_offsets(x, *x.shape[-2:])


def _diagonal(k: Any) -> Any:
    return k if isinstance(k, dims.Symbolic | Tensor) else whole(k, "k")


repeat_interleave = repeat
