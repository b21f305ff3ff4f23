"""Max pooling by gathering each window: it is exact for any type, and tells where maxima lie."""

from mslite.converter.lowering.indexing import positions
from mslite.converter.lowering.windows import padding_before
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value


def max_pool_with_places(
    build: Builder, x: Value, op: ops.Pool, counts: tuple[Dim, ...]
) -> tuple[Value, list[Value]]:
    """Pools [batch, channels, *spatial] to `counts` positions.

    It gives the maxima, and for each spatial axis the coordinate of the first of them.
    """
    planes, spatial = x.shape[:2], x.shape[2:]
    offsets = build.sizes([0])
    for axis, size in enumerate(spatial):
        cells = _cells(build, op, axis, size, counts[axis])
        shape: list[Dim] = [1 for _ in 2 * spatial]
        shape[axis], shape[len(spatial) + axis] = cells.shape
        scaled = build(ops.Mul(), offsets, build.sizes([size]))
        offsets = build(ops.Add(), scaled, build.reshape(cells, shape))
    windows, window = dims.product(counts), dims.product(op.kernel)
    offsets = build.reshape(offsets, (windows, window))
    seen = build(ops.Gather(axis=2), build.reshape(x, (*planes, dims.product(spatial))), offsets)
    starts = build(ops.Mul(), positions(build, windows, 1), build.sizes([window]))
    best = build(ops.Add(), build(ops.ArgMax(axis=3), seen), starts)
    offset = build(ops.Gather(axis=0), build.reshape(offsets, (offsets.type.size,)), best)
    offset, places = build.reshape(offset, planes + counts), []
    for size in reversed(spatial):
        places.append(build(ops.Rem(), offset, build.sizes([size])))
        offset = build(ops.Div(), offset, build.sizes([size]))
    return build.reshape(build.reduce(seen, ops.Reduction.MAX, [3]), planes + counts), places[::-1]


def _cells(build: Builder, op: ops.Pool, axis: int, size: Dim, count: Dim) -> Value:
    """[count, kernel] coordinates. A cell in the padding repeats its window's nearest real one."""
    stride, dilation, kernel = op.strides[axis], op.dilations[axis], op.kernel[axis]
    before = padding_before(op, axis, size, kernel, count)
    steps = build(ops.Mul(), positions(build, count, 1), stride)
    start = build(ops.Sub(), steps, build.sizes([before]))
    last = build.sizes([size - 1])
    lowest = build(ops.Div(), build(ops.Sub(), dilation - 1, start), dilation)
    highest = build(ops.Div(), build(ops.Sub(), last, start), dilation)
    cell = build(ops.Max(), build(ops.Iota(), build.sizes([kernel])), lowest)
    at = build(ops.Add(), start, build(ops.Mul(), build(ops.Min(), cell, highest), dilation))
    return build(ops.Min(), build(ops.Max(), at, 0), last)
