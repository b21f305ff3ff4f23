"""Spells out, in float arithmetic, the conversions that no integer operator or kernel takes."""

from mslite._dtypes import DType
from mslite.converter.passes.patterns import either, named, node_of, produced_by
from mslite.converter.passes.rewriter import Declined, Rewriter, rewrite
from mslite.ir import operators as ops
from mslite.ir.evaluate import apply_reference
from mslite.ir.graph import Value
from mslite.ir.terms import Term


def _has_kernel(x: Value, scale: Value, zero: Value) -> bool:
    is_single = all(v.type.size == 1 and v.rank <= x.rank for v in (scale, zero))
    return is_single and scale.dtype == DType.FLOAT32 and zero.dtype in ops.BYTE_DTYPES


@rewrite(named("y", either(*map(produced_by, (ops.Quantize, ops.Dequantize, ops.RoundRows)))))
def spell_out(build: Rewriter, y: Value) -> Value | Declined:
    node = node_of(y)
    if all(x.data is not None for x in node.inputs):
        return build.constant(apply_reference(node.op, [x.data for x in node.inputs])[0])
    if not isinstance(node.op, ops.RoundRows) and _has_kernel(*node.inputs):
        return Declined("a kernel does it")
    result: Term = node.op.spelled_out(*(Term(build, x) for x in node.inputs))
    return result.value
