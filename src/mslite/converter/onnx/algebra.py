"""ONNX's running totals, Einsum and Det."""

from mslite._dtypes import DType
from mslite.converter.lowering.einsum import einsum
from mslite.converter.lowering.indexing import gather_nd, positions
from mslite.converter.lowering.loops import Capture, repeat
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.terms import Term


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
    _, pivots = repeat(build, side, [Term(build, matrices)], _eliminate_column, (count, 1, 1))
    return pivots.reduce(ops.Reduction.PRODUCT, 0).reshape(*x.shape[:-2]).cast(x.dtype).value


def _eliminate_column(step: Term, state: list[Term], _: Capture) -> tuple[list[Term], Term]:
    """A step of Gaussian elimination, and its pivot: negated if it took a swap of rows."""
    (a,), build, step = state, step.build, step.reshape(1)
    rows = Term(build, positions(build, a.shape[1], 1))
    best = abs(a.take(step, 2)).where(rows >= step, -1).apply(ops.ArgMax(axis=1))
    pivot_row = Term(build, gather_nd(build, a.value, best.value, batch_axes=1))
    pivot = pivot_row.take(step, 2)
    a = a.take(step, 1).where(rows.apply(ops.Equal(), best), a)
    # Below a zero pivot lie only zeros, which any divisor leaves as they are.
    factors = a.take(step, 2) / pivot.where(abs(pivot) > 0, 1)
    return [(a - factors * pivot_row).where(rows > step, 0)], pivot.where(best <= step, -pivot)
