"""ONNX's running totals, Einsum and Det."""

from mslite._dtypes import DType
from mslite.converter.lowering.einsum import einsum
from mslite.converter.lowering.indexing import gather_nd, positions
from mslite.converter.lowering.repetition import repeat
from mslite.converter.onnx.node import NodeError, OnnxNode, importer, normal_axis
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


@importer("CumSum", "CumProd")
def cumulative(build: Builder, node: OnnxNode) -> Value:
    x, axis = node[0], build.reshape(build.cast(node[1], DType.INT64), (1,))
    flags = {name: bool(node.attribute(name, 0)) for name in ("exclusive", "reverse")}
    flags["product"] = node.op_type == "CumProd"
    known = axis.type.known_integers()
    if known:
        return build(ops.Cumulative(axis=normal_axis(known[0], x.rank), **flags), x)
    # The axis picks one of the ways to see x as [before, along, after].
    views = [
        size
        for at in range(x.rank)
        for size in (dims.product(x.shape[:at]), x.shape[at], dims.product(x.shape[at + 1 :]))
    ]
    view = build(ops.Gather(axis=0), build.reshape(build.sizes(views), (x.rank, 3)), axis)
    lines = build(ops.Reshape(), x, build.reshape(view, (3,)))
    return build(ops.Reshape(), build(ops.Cumulative(axis=1, **flags), lines), build.sizes(x.shape))


@importer("Einsum")
def einsum_node(build: Builder, node: OnnxNode) -> Value:
    return einsum(build, node.attribute("equation"), node.operands)


@importer("Det")
def determinant(build: Builder, node: OnnxNode) -> Value:
    x = node[0]
    if x.rank < 2 or not dims.may_equal(*x.shape[-2:]):
        raise NodeError("the matrices are not square")
    count, side = dims.product(x.shape[:-2]), x.shape[-1]
    matrices = build(ops.Reshape(), build.cast(x, DType.FLOAT64), build.sizes([count, side, side]))
    ones = build(ops.Expand(), build.constant(1.0), build.sizes([count, 1, 1]))
    _, product = repeat(build, side, _eliminate_column, [matrices, ones])
    return build.cast(build.reshape(product, x.shape[:-2]), x.dtype)


def _eliminate_column(build: Builder, step: Value, a: Value, product: Value) -> list[Value]:
    """One step of Gaussian elimination with partial pivoting. Finished rows become zero."""

    def at_step(x: Value, axis: int) -> Value:
        return build(ops.Gather(axis=axis), x, build.reshape(step, (1,)))

    rows = positions(build, a.shape[1], 1)
    heights = build(ops.Where(), build(ops.Less(), rows, step), -1, build(ops.Abs(), at_step(a, 2)))
    best = build(ops.ArgMax(axis=1), heights)
    pivot_row = gather_nd(build, a, best, batch_axes=1)
    pivot = at_step(pivot_row, 2)
    signed = build(ops.Where(), build(ops.Equal(), best, step), pivot, build(ops.Mul(), pivot, -1))
    a = build(ops.Where(), build(ops.Equal(), rows, best), at_step(a, 1), a)
    # Below a zero pivot lie only zeros, which any divisor leaves as they are.
    divisor = build(ops.Where(), build(ops.Equal(), pivot, 0), 1, pivot)
    removed = build(ops.Mul(), build(ops.Div(), at_step(a, 2), divisor), pivot_row)
    a = build(ops.Where(), build(ops.Less(), step, rows), build(ops.Sub(), a, removed), 0)
    return [a, build(ops.Mul(), product, signed)]
