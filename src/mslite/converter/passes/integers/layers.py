"""Arithmetic, functions and averages between two grids of bytes."""

import math

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering import quantized as lowering
from mslite.converter.passes.integers.operands import (
    before_clip,
    dequantized,
    quantized,
    stored,
    target,
)
from mslite.converter.passes.patterns import named, node_of, produced_by
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.evaluate import apply_reference
from mslite.ir.graph import Value
from mslite.ir.terms import Term
from mslite.ir.types import Array

_MAX_FUNCTIONS = 16
# A window's ones are stored as weights.
_MAX_AVERAGED_CELLS = 64


def _tabulate(y: Value, tables: dict[Value, Array], sources: list[Value], depth: int) -> bool:
    """Whether `y` is a function of one tensor of bytes. `tables` gets its 256 results."""
    if y in tables:
        return True
    if y.data is not None:
        tables[y] = y.data.ravel()
        return y.data.size == 1
    node, found = y.producer, stored(y)
    if node and found:
        q, every_byte = found.q, np.arange(256, dtype=np.uint8).view(found.q.dtype.numpy)
        if q.producer and isinstance(q.producer.op, ops.LookUp):  # Two tables make one.
            earlier, table = q.producer.operands
            q, every_byte = (q, every_byte) if table.data is None else (earlier, table.data)
        sources.append(q)
        operands = [
            every_byte,
            *(np.ravel(x.data) for x in node.operands[1:] if x.data is not None),
        ]
    elif node and isinstance(node.op, ops.Pointwise) and depth < _MAX_FUNCTIONS:
        if not all(_tabulate(x, tables, sources, depth + 1) for x in node.operands):
            return False
        operands = [tables[x] for x in node.operands]
    else:
        return False
    (tables[y],) = apply_reference(node.op, operands)
    return len(set(sources)) <= 1


@rewrite(quantized("y"))
def look_up_function(build: Rewriter, y: Value, result: Value) -> Value | Declined:
    tables: dict[Value, Array] = {}
    sources: list[Value] = []
    if not _tabulate(y, tables, sources, 0) or not sources:
        return Declined("it is no function of one tensor of bytes")
    q, node = sources[0], node_of(result)
    (table,) = apply_reference(node.op, [tables[y], *(x.data.ravel() for x in node.inputs[1:])])
    if q.dtype == result.dtype and (table.view(np.uint8) == np.arange(256)).all():
        return q
    return build(ops.LookUp(), q, build.constant(table))


@rewrite(quantized("y"))
def combine_bytes(build: Rewriter, y: Value, result: Value) -> Value | Declined:
    y, clip = before_clip(build, y)
    node = y.producer
    if not (node and isinstance(node.op, ops.Add | ops.Sub | ops.Mul) and build.used_once(y)):
        return Declined("it is no sum or product that only this needs")
    a, b = map(stored, node.operands)
    if not (a and b):
        return Declined("an operand is not quantized")
    grid, ending = target(result, clip)
    real = tuple((ending[end] - grid.zero) * grid.scale for end in ("low", "high"))
    build.source = node.source
    if isinstance(node.op, ops.Mul):
        return lowering.multiply(build, [a, b], grid, real)
    return lowering.add(build, node.op, [a, b], grid, real)


@rewrite(named("y", produced_by(ops.Reduce, dequantized("x"))))
def sum_bytes(build: Rewriter, x: Value, y: Value) -> Value | Declined:
    op, found = node_of(y).op, stored(x)
    count = dims.product(x.shape[op.start : op.stop])
    if not found or op.kind not in (ops.Reduction.SUM, ops.Reduction.MEAN):
        return Declined("it is no sum")
    if isinstance(count, int) and count > lowering.MAX_SUMMED_BYTES:
        return Declined("the sum could overflow")
    if not isinstance(count, int) and (op.stop == x.rank or op.stop - op.start > 2):
        return Declined("only an image's pixels are sure to be few enough")
    summing = ops.IntegerSum(start=op.start, stop=op.stop, x_zero=found.grid.zero)
    total = build(ops.Mul(), build.cast(build(summing, found.q), y.dtype), found.grid.scale)
    if op.kind == ops.Reduction.SUM:
        return total
    sizes = Term(build, found.q).apply(ops.Shape()).slice(0, op.start, op.stop)
    return build(ops.Div(), total, sizes.reduce(ops.Reduction.PRODUCT, 0).cast(y.dtype).value)


@rewrite(quantized(named("y", produced_by(ops.AveragePool, dequantized("x")))))
def average_by_convolving(build: Rewriter, x: Value, y: Value, result: Value) -> Value | Declined:
    op, found, channels = node_of(y).op, stored(x), x.shape[-1]
    is_padded, cells = any(op.pads) or op.padding != ops.Padding.EXPLICIT, math.prod(op.kernel)
    if op.ceil_mode or (is_padded and not op.count_padding):
        return Declined("windows differ in their number of cells")
    if not found or not isinstance(channels, int) or not channels or cells > _MAX_AVERAGED_CELLS:
        return Declined("the weights would be too many")
    ones = build.constant(np.ones((channels, *op.kernel, 1)), DType.INT8)
    window = vars(op.as_operator(ops.GroupedWindow)) | {"groups": channels}
    scale = build.constant([found.grid.scale / cells], y.dtype)
    operands = found.q, ones, None, None, None, scale, found.grid.zero_point(build)
    return build.amend(result, {0: build(ops.ScaledConv(**window), *operands)})
