"""Gathering, scattering and choosing by index, on Gather, Scatter and ArgSort.

Axes are not negative. Indices may be, and may have any integer type. Each is looked up in a table
of its own axis's offsets, so one that is out of range fails, and never reaches a neighbour.
"""

from collections.abc import Sequence
from functools import partial, reduce

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value
from mslite.ir.operators import Update


def positions(build: Builder, size: Dim, trailing_axes: int = 0) -> Value:
    """0, 1, ... up to `size`, followed by some axes of size one."""
    return build.reshape(build(ops.Iota(), build.sizes([size])), (size, *[1] * trailing_axes))


def true_coordinates(build: Builder, flags: Value) -> Value:
    """[rank, count]: where `flags` is true."""
    count = build.reduce(build.cast(flags, DType.INT64), ops.Reduction.SUM, range(flags.rank))
    return build(ops.NonZero(), flags, count)


def gather_elements(build: Builder, x: Value, indices: Value, axis: int) -> Value:
    """`y[i, j] = x[indices[i, j], j]` for axis 0, and likewise for others."""
    offsets = _element_offsets(build, x, indices, axis)
    return build(ops.Gather(axis=0), build.reshape(x, (x.type.size,)), offsets)


def gather_nd(build: Builder, x: Value, indices: Value, batch_axes: int = 0) -> Value:
    """The slices at the coordinates that fill the last axis of `indices`."""
    offsets, rows = _row_offsets(build, x, indices, batch_axes)
    return build(ops.Gather(axis=0), rows, offsets)


def scatter_elements(
    build: Builder,
    x: Value,
    indices: Value,
    updates: Value,
    axis: int,
    kind: Update = Update.REPLACE,
) -> Value:
    """`x`, updated where `gather_elements` would read."""
    offsets = _element_offsets(build, x, indices, axis)
    rows = build.reshape(x, (x.type.size,))
    return build.reshape(_scatter(build, rows, offsets, updates, kind), x.shape)


def scatter_nd(
    build: Builder,
    x: Value,
    indices: Value,
    updates: Value,
    kind: Update = Update.REPLACE,
    batch_axes: int = 0,
) -> Value:
    """`x`, updated where `gather_nd` would read."""
    offsets, rows = _row_offsets(build, x, indices, batch_axes)
    return build.reshape(_scatter(build, rows, offsets, updates, kind), x.shape)


def top_k(
    build: Builder, x: Value, count: Value, axis: int, largest: bool = True
) -> tuple[Value, Value]:
    """The best `count` elements along `axis`, and their int64 indices. Ties go to the earlier."""
    order = list(range(x.rank))
    order[axis], order[-1] = order[-1], order[axis]
    lines = build.transpose(x, order)
    indices = build(ops.ArgSort(descending=largest), lines, build.cast(count, DType.INT64))
    values = gather_elements(build, lines, indices, x.rank - 1)
    return build.transpose(values, order), build.transpose(indices, order)


def one_hot(
    build: Builder, indices: Value, depth: Value, off: Value, on: Value, axis: int
) -> Value:
    """A new `axis` of `depth` elements. An index outside 0 up to `depth` sets none of them."""
    classes = build(ops.Iota(), build.cast(depth, DType.INT64))
    classes = build.reshape(classes, classes.shape + (1,) * (indices.rank - axis))
    spread = build.reshape(indices, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    return build(ops.Where(), build(ops.Equal(), build.cast(spread, DType.INT64), classes), on, off)


def _refuse(build: Builder, cause: str, *operands: Value) -> Error:
    return Error(f"'{build.source}': {cause} (inputs: {', '.join(str(x.type) for x in operands)})")


def row_major_offsets(build: Builder, shape: Sequence[Dim], coordinates: Sequence[Value]) -> Value:
    """Row-major offsets into `shape`, from one broadcast tensor of coordinates for each axis."""
    terms = []
    for axis, along in enumerate(coordinates):
        stride = build.sizes([dims.product(shape[axis + 1 :])])
        table = build(ops.Mul(), positions(build, shape[axis]), stride)
        listed = along if along.dtype == DType.INT32 else build.cast(along, DType.INT64)
        terms.append(build(ops.Gather(axis=0), table, listed))
    # The small terms are added first, and fold into one constant where sizes are static.
    terms.sort(key=lambda term: sum(size != 1 for size in term.shape))
    return reduce(partial(build, ops.Add()), terms)


def _element_offsets(build: Builder, x: Value, indices: Value, axis: int) -> Value:
    if indices.rank != x.rank or not indices.dtype.is_integer:
        raise _refuse(build, "the indices must be integers of the data's rank", x, indices)
    coordinates = [
        indices if other == axis else positions(build, size, x.rank - 1 - other)
        for other, size in enumerate(indices.shape)
    ]
    return row_major_offsets(build, x.shape, coordinates)


def _row_offsets(build: Builder, x: Value, indices: Value, batch_axes: int) -> tuple[Value, Value]:
    """Offsets, and `x` with the axes that they cover merged into one."""
    depth = indices.shape[-1] if indices.rank else None
    if not isinstance(depth, int):
        raise _refuse(build, "the last size of the indices must be known at conversion", x, indices)
    covered, listed = batch_axes + depth, indices.shape[:-1]
    if not (
        indices.dtype.is_integer
        and 0 <= batch_axes < indices.rank
        and covered <= x.rank
        and all(map(dims.may_equal, x.shape[:batch_axes], listed))
    ):
        raise _refuse(build, "the indices do not fit the data", x, indices)
    rows = build.reshape(x, (dims.product(x.shape[:covered]), *x.shape[covered:]))
    coordinates = [positions(build, listed[a], len(listed) - 1 - a) for a in range(batch_axes)]
    coordinates += [
        build(ops.Gather(axis=len(listed)), indices, build.constant(column, DType.INT64))
        for column in range(depth)
    ]
    if covered == 1 and depth == 1:
        return build.cast(coordinates[0], DType.INT64), rows
    offsets = (
        row_major_offsets(build, x.shape[:covered], coordinates) if covered else build.sizes([0])
    )
    if depth == 0:  # Every index names the same row of its batch.
        offsets = build(ops.Expand(), offsets, build.sizes(listed))
    return build.reshape(offsets, listed), rows


def _scatter(build: Builder, rows: Value, offsets: Value, updates: Value, kind: Update) -> Value:
    expected, count = offsets.shape + rows.shape[1:], offsets.type.size
    if updates.rank != len(expected) or not all(map(dims.may_equal, updates.shape, expected)):
        raise _refuse(build, f"the updates must have the shape {list(expected)}", updates)
    listed = build.reshape(updates, (count, *rows.shape[1:]))
    return build(ops.Scatter(kind=kind), rows, build.reshape(offsets, (count,)), listed)
