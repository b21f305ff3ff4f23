"""Turns copies into views. It runs after the layout pass, which needs to see every transpose."""

from mslite.converter.passes.layout import moves_only_unit_axes
from mslite.converter.passes.patterns import named, node_of, produced_by
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.graph import Value


@rewrite(named("y", produced_by(ops.Transpose, "x")))
def reshape_instead_of_transposing(build: Rewriter, x: Value, y: Value) -> Value | Declined:
    if not moves_only_unit_axes(x.shape, node_of(y).op.order):
        return Declined("the elements change their order")
    return build.reshape(x, y.shape)
