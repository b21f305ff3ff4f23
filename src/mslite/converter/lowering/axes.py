"""Operations along axes that are known only at run time. Their number fixes every rank."""

from collections.abc import Sequence

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


def element(build: Builder, vector: Value, index: int) -> Value:
    """One element, as a vector of its own."""
    return build(ops.Gather(axis=0), vector, build.sizes([index]))


def reshape_to(build: Builder, x: Value, parts: Sequence[Value]) -> Value:
    return build(ops.Reshape(), x, build(ops.Concat(axis=0), *parts))


def _matches(build: Builder, axes: Value, rank: int) -> Value:
    """[rank, len(axes)]: which axis each entry names. One that does not exist stops the run."""
    every = build.sizes(range(rank))
    named = build(ops.Gather(axis=0), every, axes)
    return build(ops.Equal(), build.reshape(every, (rank, 1)), named)


def _row_sums(build: Builder, matrix: Value) -> Value:
    sums = build.reduce(build.cast(matrix, DType.INT64), ops.Reduction.SUM, [1])
    return build.reshape(sums, matrix.shape[:1])


def is_listed(build: Builder, axes: Value, rank: int) -> Value:
    """A flag for each axis."""
    return build.cast(_row_sums(build, _matches(build, axes, rank)), DType.BOOL)


def unlisted(build: Builder, axes: Value, rank: int) -> Value:
    count = rank - axes.type.size
    flags = build(ops.Xor(), is_listed(build, axes, rank), True)
    return build.reshape(build(ops.NonZero(), flags, build.sizes([count])), (count,))


def spread(build: Builder, values: Value, axes: Value, rank: int, default: int) -> Value:
    """One number for each axis: its entry in `values` if it is among `axes`, else the default."""
    placed = _row_sums(build, build(ops.Where(), _matches(build, axes, rank), values, 0))
    return build(ops.Where(), is_listed(build, axes, rank), placed, default)


def squeeze(build: Builder, x: Value, axes: Value) -> Value:
    sizes = build(ops.Gather(axis=0), build(ops.Shape(), x), unlisted(build, axes, x.rank))
    return build(ops.Reshape(), x, sizes)


def unsqueeze(build: Builder, x: Value, axes: Value) -> Value:
    rank = x.rank + axes.type.elements().size
    sizes = spread(build, build(ops.Shape(), x), unlisted(build, axes, rank), rank, 1)
    return build(ops.Reshape(), x, sizes)


def reduce(build: Builder, x: Value, kind: ops.Reduction, axes: Value) -> Value:
    """Every axis is reduced in turn, as an axis of size one if it is not listed."""
    flags, sizes = is_listed(build, axes, x.rank), build(ops.Shape(), x)
    reduced = build(ops.Where(), flags, sizes, 1)
    kept = build(ops.Where(), flags, build.constant(1, DType.INT64), sizes)
    y, inner = x, build.sizes([1])
    for axis in reversed(range(x.rank)):
        inner = build(ops.Mul(), inner, element(build, kept, axis))
        outer = build.sizes([dims.product(x.shape[:axis])])
        lines = reshape_to(build, y, [outer, element(build, reduced, axis), inner])
        y = build.reduce(lines, kind, [1])
    return build(ops.Reshape(), y, kept)
