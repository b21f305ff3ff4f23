"""Quantized layers in floats and without their rounding, so that a gradient passes through them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.operator import OPERATORS
from mslite.ir.operators.byte_layers import ToBytes, WeightedSum
from mslite.ir.operators.byte_products import QuantizedProduct, ScaledProduct
from mslite.ir.operators.quantized import IntegerProduct
from mslite.ir.terms import Term

_FLOAT = DType.FLOAT32
_WEIGHTED = IntegerProduct, ScaledProduct, ToBytes, ops.Quantize, ops.Dequantize, ops.Requantize
_TABLE_SPAN = 4  # A table has flat steps, so a slope is taken over this many entries on each side.


class Relaxer:
    """Emits nodes. `stand_ins` are the floats that hold integers, with the types of those."""

    def __init__(self, build: Builder) -> None:
        self.build = build
        self.stand_ins: dict[Value, DType] = {}

    def emit(self, op: Any, inputs: Sequence[Any]) -> Sequence[Value]:
        if isinstance(op, ops.Round | ops.RoundRows):
            x = Term(self.build, inputs[0])
            fixed = x.apply(ops.StopGradient())
            return [(fixed.apply(op) + (x - fixed)).value]
        held = next((self.stand_ins[x] for x in inputs if x in self.stand_ins), None)
        if isinstance(op, ops.Cast):
            is_byte = inputs[0].dtype == _FLOAT and op.to in (DType.INT8, DType.UINT8)
            if not (is_byte or (held and op.to != DType.BOOL)):
                return [self.build.cast(inputs[0], op.to)]
            # A value of its own, as the same floats may go on as floats elsewhere.
            return self._holding(Term(self.build, inputs[0]) + 0, op.to)
        if held is None and not isinstance(op, ScaledProduct | ops.Quantize):
            return self.build.emit(op, inputs)
        if y := _layer(op, [x and Term(self.build, x) for x in inputs]):
            types = [x and replace(x.type, dtype=self.stand_ins.get(x, x.dtype)) for x in inputs]
            return self._holding(y, op.infer(*types).dtype)
        inputs = [self.build.cast(x, _FLOAT) if x and x.dtype == held else x for x in inputs]
        results = self.build.emit(op, inputs)
        self.stand_ins |= {y: held for y in results if held and y.dtype == _FLOAT}
        return results

    def _holding(self, y: Term, dtype: DType) -> list[Value]:
        if dtype.is_integer:
            self.stand_ins[y.value] = dtype
        return [y.value if dtype.is_integer else y.cast(dtype).value]


def _layer(op: Any, operands: list[Any]) -> Any:
    """An integer operator's result, or None for one that takes floats as well."""
    x, *rest = operands
    if isinstance(op, ops.LookUp):
        return _looked_up(x, rest[0].value.data)
    if isinstance(op, ops.Gather) and x.rank == 1 and x.value.data is not None:
        return _looked_up(rest[0], x.value.data)
    if isinstance(op, ops.IntegerMaxPool):
        return x.apply(op.as_operator(ops.MaxPool))
    if isinstance(op, ops.IntegerSum):
        return (x - op.x_zero).apply(op.on_words())
    if not isinstance(op, _WEIGHTED):
        return None
    floats: list[Any] = [y and y.cast(_FLOAT) for y in operands]
    x, b, *rest = floats + [None] * 5
    if isinstance(op, ops.Quantize):
        return (x / b + rest[0]).clip(op.low, op.high)
    if isinstance(op, ops.Dequantize):
        return (x - rest[0]) * b
    if isinstance(op, IntegerProduct):
        return _sums(op, x, b, *rest[:3])
    if isinstance(op, ops.Requantize):
        return (_rescaled(x, b, rest[0]) + rest[1].reshape()).clip(op.low, op.high)
    if isinstance(op, ScaledProduct):
        bias, residual, weight_zero, scale, x_zero = rest[:5]
        y = _sums(op.sums(), x, b, x_zero, weight_zero, None) * (scale or 1)
        y = (y + (bias or 0) + (residual or 0)).clip(op.low, op.high)
        return y.apply(OPERATORS[op.activation]()) if op.activation else y
    if isinstance(op, QuantizedProduct):
        bias, residual, weight_zero, multiplier, shift = rest[:5]
        y = _rescaled(_sums(op.sums(), x, b, op.x_zero, weight_zero, bias), multiplier, shift)
        y = _summed(op, y.clip(op.a_low, op.a_high), residual) if residual else y
    elif isinstance(op, ops.QuantizedAdd):
        y = _summed(op, x - op.a_zero, b)
    else:
        assert isinstance(op, ops.QuantizedMul)
        y = (x - op.a_zero) * (b - op.b_zero) * rest[0] * 2.0**-op.shift
    return (y + op.zero).clip(op.low, op.high)


def _sums(op: IntegerProduct, x: Term, weight: Term, x_zero: Any, zero: Any, bias: Any) -> Term:
    if zero:
        weight -= zero.reshape(zero.size).along(op.channel_axis % weight.rank, weight.rank)
    sums: Term = (x - (x_zero or 0)).apply(op.on_floats(), weight) + (bias or 0)
    return sums


def _rescaled(x: Term, multiplier: Term | None, shift: Term | None) -> Term:
    factor = (shift * -np.log(2)).apply(ops.Exp()) if shift else x.like(1)
    return x * (factor * (multiplier or 1))


def _summed(op: WeightedSum, a: Term, b: Term) -> Term:
    return (a * op.a_factor + (b - op.b_zero) * op.b_factor) * 2.0**-op.sum_shift


def _looked_up(x: Term, table: Any) -> Term:
    """The nearest entry, and the gentler of the slopes beside it, as a table jumps at its ends."""
    entries = table.astype(np.float32)
    left, right = ((np.roll(entries, -n) - entries) / n for n in (-_TABLE_SPAN, _TABLE_SPAN))
    slopes, fixed = np.where(abs(left) < abs(right), left, right), x.apply(ops.StopGradient())
    places = fixed.apply(ops.Round()).clip(-len(table), len(table) - 1).cast(DType.INT32)
    entry, slope = (Term(x.build, x.build.constant(y)).take(places) for y in (entries, slopes))
    return entry + slope * (x - fixed)
