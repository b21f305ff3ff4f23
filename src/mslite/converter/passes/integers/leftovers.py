"""Spells out, in float arithmetic, the conversions that no integer operator or kernel takes."""

from mslite.converter.passes.patterns import either, named, node_of, produced_by
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.evaluate import apply_reference
from mslite.ir.graph import Value
from mslite.ir.terms import Term


@rewrite(named("y", either(*map(produced_by, (ops.Quantize, ops.Dequantize, ops.RoundRows)))))
def spell_out(build: Rewriter, y: Value) -> Value | Declined:
    node = node_of(y)
    if all(x.data is not None for x in node.inputs):
        return build.constant(apply_reference(node.op, [x.data for x in node.inputs])[0])
    result: Term = node.op.spelled_out(*(Term(build, x) for x in node.inputs))
    return result.value
