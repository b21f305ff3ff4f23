"""Takes the fused operators on bytes apart, into integer arithmetic with the same results."""

from typing import Any

from mslite._dtypes import DType
from mslite.export.onnx.integers import rescale
from mslite.export.onnx.lowering import lowers
from mslite.ir import operators as ops
from mslite.ir.operator import OPERATORS
from mslite.ir.terms import Term


def _centred(q: Term, zero: int) -> Term:
    return q.cast(DType.INT32) - zero


def _constant(beside: Term, number: int, dtype: DType) -> Term:
    return Term(beside.build, beside.build.constant(number, dtype))


def _stored(op: ops.ToBytes, sums: Term, multiplier: Term | int, shift: Term | int) -> Term:
    last = ops.Requantize(low=op.low, high=op.high)
    return sums.apply(last, multiplier, shift, _constant(sums, op.zero, op.to))


def _summed(op: ops.WeightedSum, a: Term, b: Term) -> Term:
    return _stored(op, a * op.a_factor + _centred(b, op.b_zero) * op.b_factor, 1, op.sum_shift)


@lowers(ops.QuantizedAdd)
def add(op: ops.QuantizedAdd, a: Term, b: Term) -> Term:
    return _summed(op, _centred(a, op.a_zero), b)


@lowers(ops.QuantizedMul)
def multiply(op: ops.QuantizedMul, a: Term, b: Term, multiplier: Term) -> Term:
    product = _centred(a, op.a_zero) * _centred(b, op.b_zero)
    return _stored(op, product, multiplier.reshape(), op.shift)


@lowers(ops.LookUp)
def look_up(op: ops.LookUp, x: Term, table: Term) -> Term:
    return table.take(x.cast(DType.INT32))


@lowers(ops.IntegerMaxPool)
def max_pool(op: ops.IntegerMaxPool, x: Term) -> Term:
    pooled = x.cast(DType.FLOAT32).apply(op.as_operator(ops.MaxPool))
    return pooled.at_least(-128 if x.dtype == DType.INT8 else 0).cast(x.dtype)


@lowers(ops.IntegerSum)
def sum_bytes(op: ops.IntegerSum, x: Term) -> Term:
    return _centred(x, op.x_zero).apply(op.on_words())


@lowers(ops.QuantizedProduct)
def quantized_product(op: ops.QuantizedProduct, x: Term, weight: Term, *others: Any) -> Term:
    bias, residual, weight_zero, multiplier, shift = [*others, *[None] * 5][:5]
    sums = x.apply(op.sums(), weight, x.like(op.x_zero), weight_zero, bias)
    if not residual:
        return _stored(op, sums, multiplier or 1, shift or 0)
    steps = rescale(sums, sums.like(multiplier or 1), sums.like(shift or 0))
    return _summed(op, steps.clip(op.a_low, op.a_high).cast(DType.INT32), residual)


@lowers(ops.ScaledProduct)
def scaled_product(op: ops.ScaledProduct, x: Term, weight: Term, *others: Any) -> Term:
    bias, residual, weight_zero, scale, x_zero = [*others, *[None] * 5][:5]
    if x.dtype.is_float:
        centred = weight.cast(x.dtype) - (
            weight_zero.cast(x.dtype).along(0, 2) if weight_zero else 0
        )
        y = x.apply(ops.RoundRows()).apply(ops.MatMul(transpose_b=True), centred)
    else:
        y = x.apply(op.sums(), weight, x_zero, weight_zero).cast(DType.FLOAT32)
    y = (y * (scale or 1) + (bias or 0) + (residual or 0)).clip(op.low, op.high)
    return y.apply(OPERATORS[op.activation]()) if op.activation else y
