"""ONNX's operators that make or follow indices."""

from mslite._dtypes import DType
from mslite.converter.lowering.indexing import true_coordinates
from mslite.converter.onnx.arithmetic import ceil
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


@importer("Gather")
def gather(build: Builder, node: OnnxNode) -> Value:
    return build(ops.Gather(axis=node.axis(node[0].rank, 0)), node[0], node[1])


@importer("Range")
def range_node(build: Builder, node: OnnxNode) -> Value:
    node.ignore("stash_type")  # float16 is computed as float32 anyway.
    start, limit, delta = (build.reshape(node[index], ()) for index in range(3))
    wide = DType.FLOAT64 if start.dtype.is_float else DType.INT64
    span = build(ops.Sub(), build.cast(limit, wide), build.cast(start, wide))
    step = build.cast(delta, wide)
    if wide.is_float:
        count = build.cast(ceil(build, build(ops.Div(), span, step)), DType.INT64)
    else:
        almost = build(ops.Sub(), step, build(ops.Div(), step, build(ops.Abs(), step)))
        count = build(ops.Div(), build(ops.Add(), span, almost), step)
    steps = build.cast(build(ops.Iota(), build(ops.Max(), count, 0)), start.dtype)
    return build(ops.Add(), build(ops.Mul(), steps, delta), start)


@importer("NonZero")
def non_zero(build: Builder, node: OnnxNode) -> Value:
    return true_coordinates(build, build.cast(node[0], DType.BOOL))


@importer("Trilu")
def triangle(build: Builder, node: OnnxNode) -> Value:
    x, diagonal = node[0], node.optional(1) or build.constant(0, DType.INT64)
    rows, columns = (build(ops.Iota(), build.sizes([size])) for size in x.shape[-2:])
    edge = build(ops.Add(), build.reshape(rows, (x.shape[-2], 1)), diagonal)
    kept = build(
        ops.LessEqual(), *((edge, columns) if node.attribute("upper", 1) else (columns, edge))
    )
    return build(ops.Where(), kept, x, 0)
