"""Lets pointwise functions broadcast by themselves, so that no repeated tensor is stored."""

from mslite.converter.passes.patterns import named, node_of, produced_by
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Value
from mslite.ir.types import broadcast_shapes


def _unexpanded(x: Value) -> Value:
    is_expanded = x.producer and isinstance(x.producer.op, ops.Expand) and x.dtype.is_float
    return node_of(x).inputs[0] if is_expanded else x


@rewrite(named("y", produced_by(ops.Pointwise)))
def expand_last(build: Rewriter, y: Value) -> Value | Declined:
    """f(expand(a), b) == expand(f(a, b)), which often needs no expansion at all."""
    node = node_of(y)
    operands = list(map(_unexpanded, node.inputs))
    if operands == list(node.inputs):
        return Declined("no operand is expanded")
    if broadcast_shapes(*(x.shape for x in operands)) == y.shape:
        return build(node.op, *operands)
    if not all(isinstance(size, int) for size in y.shape):
        return Declined("the result's sizes are not known")
    return build(ops.Expand(), build(node.op, *operands), build.sizes(y.shape))


@rewrite(named("y", produced_by(ops.Transpose, produced_by(ops.Expand, "x"))))
def transpose_before_expanding(build: Rewriter, x: Value, y: Value) -> Value | Declined:
    if not all(isinstance(size, int) for size in y.shape):
        return Declined("the result's sizes are not known")
    moved = build(node_of(y).op, build.with_rank(x, y.rank))
    return build(ops.Expand(), moved, build.sizes(y.shape))
