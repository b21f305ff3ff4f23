"""Choosing elements by index or by rank."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mslite._dtypes import DType
from mslite.converter.lowering.indexing import row_major_offsets, true_coordinates
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.dims import Dim
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike, term, wrap
from mslite.train.ops._arguments import Size, axis_of, line_of, require_rank, size_of
from mslite.train.ops._promotion import beside, truth
from mslite.train.ops.indexing import indices_into
from mslite.train.ops.shapes import spread

__all__ = [
    "argsort", "argwhere", "gather", "nonzero", "one_hot", "scatter", "scatter_add", "sort", "take",
    "take_along_axis", "topk",
]  # fmt: skip


class Ranked(NamedTuple):
    values: Tensor
    indices: Tensor


def take(x: TensorLike, indices: TensorLike, axis: int | None = None) -> Tensor:
    """The slices at `indices` along `axis`, or the elements of the flattened tensor."""
    y, axis = line_of(term(x), axis)
    return wrap(y.take(indices_into(y, axis, indices), axis))


def gather(x: TensorLike, indices: TensorLike, axis: int = 0) -> Tensor:
    """`take`, as MindSpore names it. PyTorch's gather is `take_along_axis`."""
    return take(x, indices, axis)


def take_along_axis(x: TensorLike, indices: TensorLike, axis: int | None = -1) -> Tensor:
    """`y[i, j] = x[i, indices[i, j]]` for axis 1. The other axes broadcast."""
    y, axis = line_of(term(x), axis)
    return wrap(_along(y, indices_into(y, axis, indices), axis))


def scatter(x: TensorLike, axis: int, index: TensorLike, src: TensorLike) -> Tensor:
    """`x`, with `src` where `take_along_axis` would read. Of equal indices, the last wins."""
    return _scattered(term(x), axis, index, src, ops.Update.REPLACE)


def scatter_add(x: TensorLike, axis: int, index: TensorLike, src: TensorLike) -> Tensor:
    """`x`, with `src` added where `take_along_axis` would read."""
    return _scattered(term(x), axis, index, src, ops.Update.ADD)


def one_hot(indices: TensorLike, depth: Size, *, dtype: DTypeLike = np.float32) -> Tensor:
    """A new last axis of `depth` classes. An index that names none of them gives zeros."""
    y, count = term(indices), size_of(depth, "depth")
    if not y.dtype.is_integer:
        raise UsageError(f"one_hot takes integers, not {y.dtype}", "cast them to int64")
    return Tensor(wrap(y.cast(DType.INT64).reshape(*y.shape, 1).equals(y.positions(count))), dtype)


def nonzero(x: TensorLike) -> tuple[Tensor, ...]:
    """For each axis, the coordinates of the elements that are not zero."""
    found = _coordinates(x)
    return tuple(wrap(found.take(found.sizes(i).reshape())) for i in range(term(x).rank))


def argwhere(x: TensorLike) -> Tensor:
    """One row of coordinates for each element that is not zero."""
    return wrap(_coordinates(x).transpose(1, 0))


def argsort(x: TensorLike, axis: int | None = -1, descending: bool = False) -> Tensor:
    """Equal elements keep their order, and NaN is the largest."""
    y, axis = line_of(term(x), axis)
    return wrap(_order(y, axis, y.shape[axis], descending))


def sort(x: TensorLike, axis: int | None = -1, descending: bool = False) -> Tensor:
    y, axis = line_of(term(x), axis)
    return wrap(_along(y, _order(y, axis, y.shape[axis], descending), axis))


def topk(x: TensorLike, k: Size, axis: int = -1, largest: bool = True) -> Ranked:
    """The `k` largest `values` along `axis`, best first, and their `indices`."""
    y, count = term(x), size_of(k, "k")
    axis = axis_of(y, axis)
    if dims.is_nonnegative(count - y.shape[axis] - 1):
        raise UsageError(f"k is {count}, more than axis {axis} of shape {y.shape} holds")
    order = _order(y, axis, count, largest)
    return Ranked(wrap(_along(y, order, axis)), wrap(order))


def _coordinates(x: TensorLike) -> Term:
    flags = truth(x)
    require_rank(flags, 1, "nonzero")
    return Term(flags.build, true_coordinates(flags.build, flags.value))


def _order(x: Term, axis: int, count: Dim, descending: bool) -> Term:
    lines = (x.cast(DType.UINT8) if x.dtype == DType.BOOL else x).move(axis, x.rank - 1)
    order = lines.apply(ops.ArgSort(descending=bool(descending)), x.sizes(count))
    return order.move(x.rank - 1, axis)


def _offsets(x: Term, indices: Term, axis: int) -> Term:
    if indices.rank != x.rank or any(
        dims.broadcast(x.shape[a], indices.shape[a]) is None for a in range(x.rank) if a != axis
    ):
        raise UsageError(
            f"indices of shape {indices.shape} do not fit shape {x.shape} along axis {axis}",
            "give them as many axes, and the same sizes or 1 along the others",
        )
    coordinates = [
        indices if other == axis else x.positions(size).along(other, x.rank)
        for other, size in enumerate(x.shape)
    ]
    return Term(x.build, row_major_offsets(x.build, x.shape, [c.value for c in coordinates]))


def _along(x: Term, indices: Term, axis: int) -> Term:
    return x.reshape(x.size).take(_offsets(x, indices, axis))


def _scattered(x: Term, axis: int, index: TensorLike, src: TensorLike, kind: ops.Update) -> Tensor:
    axis = axis_of(x, axis)
    places = _offsets(x, indices_into(x, axis, index), axis)
    updates = spread(beside(x, src), places.shape).reshape(places.size)
    flat = x.reshape(x.size).apply(ops.Scatter(kind=kind), places.reshape(places.size), updates)
    return wrap(flat.reshape(*x.shape))
