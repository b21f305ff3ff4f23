"""Lowers integer arithmetic to the types that runtimes have, with the same results."""

import math
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.export.onnx.lowering import lowers
from mslite.export.onnx.windows import convolve
from mslite.ir import operators as ops
from mslite.ir.operator import Operator
from mslite.ir.terms import Term

_NARROW = (DType.BOOL, DType.INT8, DType.INT16, DType.UINT8, DType.UINT16)
_WIDER = dict.fromkeys(_NARROW, DType.INT32) | {DType.UINT32: DType.INT64}


@lowers(ops.Pointwise, ops.Reduce, ops.ArgMax, ops.ArgSort, ops.Cumulative, ops.MatMul, ops.Pad)
def widen(op: Operator, *inputs: Any) -> Term | None:
    dtype = inputs[isinstance(op, ops.Where)].dtype
    takes_any = ops.Cast | ops.And | ops.Or | ops.Xor | ops.ShiftLeft | ops.ShiftRight
    if dtype not in _WIDER or isinstance(op, takes_any):
        return None
    first, *others = (
        x.cast(_WIDER[dtype])
        if x and x.dtype == dtype and (at or not isinstance(op, ops.Where))
        else x
        for at, x in enumerate(inputs)
    )
    y: Term = first.apply(op, *others)
    return y if isinstance(op, ops.Comparison | ops.ArgMax | ops.ArgSort) else y.cast(dtype)


@lowers(ops.Where)
def choose_unsigned(op: Operator, condition: Term, a: Term, b: Term) -> Term | None:
    if a.dtype != DType.UINT64:
        return None
    return a.cast(DType.INT64).where(condition, b.cast(DType.INT64)).cast(a.dtype)


@lowers(ops.Rem)
def integer_remainder(op: Operator, a: Term, b: Term) -> Term | None:
    """ONNX Runtime would round large integers to floats."""
    return None if a.dtype.is_float else (a - a / b * b).unless(b.equals(0))


@lowers(ops.BitCast)
def wrap_instead(op: ops.BitCast, x: Term) -> Term | None:
    return None if x.dtype.is_float or op.to.is_float else x.cast(op.to)


class BitShift(ops.Pointwise):
    """Of uint64, by less than 64."""

    left: bool

    def reference(self, a: Any, b: Any) -> Any:
        return a << b if self.left else a >> b


def _shifted(x: Term, count: Term | int, left: bool) -> Term:
    """int64, filled with zeros."""
    unsigned = x.cast(DType.UINT64)
    return unsigned.apply(BitShift(left=left), x.like(count).cast(DType.UINT64)).cast(DType.INT64)


@lowers(ops.ShiftLeft, ops.ShiftRight)
def shift(op: Operator, a: Term, b: Term) -> Term:
    x, count, left = a.cast(DType.INT64), b.cast(DType.INT64), isinstance(op, ops.ShiftLeft)
    fits = count.within(0, 8 * a.dtype.numpy.itemsize - 1)
    # A negative number shifts right as its complement does.
    sign = x.like(0) if left or a.dtype.numpy.kind == "u" else -(x < 0).cast(DType.INT64)
    moved = _shifted(x.apply(ops.Xor(), sign), count.where(fits, 0), left).where(fits, 0)
    return moved.apply(ops.Xor(), sign).cast(a.dtype)


@lowers(ops.Random)
def hash_key(op: ops.Random, shape: Term, key: Term | None = None) -> Term | None:
    """ONNX's generators take no key. This gives the very numbers that the operator does."""
    if not key:
        return None
    sizes = shape.like(0).apply(ops.Expand(), shape).shape
    start = _mixed(_mixed(key.slice(0, 0, 1)) + key.slice(0, 1, 2))

    def uniform(counters: Term, bits: int) -> Term:
        words = _mixed(start + counters * _signed(ops.COUNTER_STEP))
        return _shifted(words, 64 - bits, left=False).cast(DType.FLOAT64) * 2.0**-bits

    places = key.positions(math.prod(sizes))
    if op.normal:
        radius = ((1 - uniform(places * 2 + 1, 53)).apply(ops.Log()) * -2).apply(ops.Sqrt())
        turn = uniform(places * 2 + 2, 53) * (2 * math.pi)
        y = radius.cast(op.dtype) * turn.cast(op.dtype).apply(ops.Cos())
    else:
        y = uniform(places + 1, 24 if op.dtype == DType.FLOAT32 else 53).cast(op.dtype)
    return y.conform(*sizes)


def _signed(word: int) -> int:
    return int(np.uint64(word).view(np.int64))


def _mixed(words: Term) -> Term:
    for count, factor in ops.MIXING_ROUNDS:
        words = words.apply(ops.Xor(), _shifted(words, count, left=False)) * _signed(factor)
    return words


@lowers(ops.IntegerProduct)
def integer_product(
    op: ops.IntegerProduct,
    x: Term,
    weight: Term,
    x_zero: Term | None = None,
    weight_zero: Term | None = None,
    bias: Term | None = None,
) -> Term | None:
    """Leaves products of uint8 with one zero point each, which no runtime saturates."""
    zeros = [x_zero or x.like(0), weight_zero or weight.like(0)]
    if (x.dtype, weight.dtype) != (DType.UINT8,) * 2 or zeros[0].rank:
        x, weight, x_zero, weight_zero = map(_as_uint8, (x, weight, *zeros))
        return x.apply(op, weight, x_zero.reshape(), weight_zero, bias)
    if bias:
        return x.apply(op, weight, *zeros) + bias
    if zeros[1].size != 1:
        sums = x.apply(op, weight.like(1).expand(*weight.shape), zeros[0])
        return x.apply(op, weight, zeros[0]) - sums * zeros[1].cast(DType.INT32)
    if isinstance(op, ops.IntegerConv):
        return convolve(op, x, weight, zeros[0], zeros[1].reshape())
    if op != ops.IntegerMatMul() or zeros[1].rank:
        weight = weight.move(weight.rank - 1, op.channel_axis % weight.rank)
        return x.apply(ops.IntegerMatMul(), weight, zeros[0], zeros[1].reshape())
    return None


def _as_uint8(x: Term) -> Term:
    return x if x.dtype == DType.UINT8 else (x.cast(DType.INT32) + 128).cast(DType.UINT8)


@lowers(ops.Quantize, ops.Dequantize, ops.RoundRows)
def spell_out(op: ops.GridOperator, *inputs: Any) -> Term:
    return op.spelled_out(*inputs)


def rescale(x: Term, multiplier: Term, count: Term) -> Term:
    """As `ops.rescaled`."""
    product = x.cast(DType.INT64) * multiplier.cast(DType.INT64)
    count = count.clip(0, ops.MAX_SHIFT).cast(DType.INT64)
    divisor = _shifted(count.like(1), count, left=True)
    quotient = product.apply(ops.ShiftRight(), count)
    rounds_up = (product - quotient * divisor) * 2 + (quotient & quotient.like(1)) > divisor
    return quotient + rounds_up.cast(DType.INT64)


@lowers(ops.Requantize)
def requantize(op: ops.Requantize, x: Term, multiplier: Term, count: Term, zero: Term) -> Term:
    y = rescale(x, multiplier, count) + zero.reshape().cast(DType.INT64)
    y = y.where(y > op.low, op.low)
    return y.where(y < op.high, op.high).cast(zero.dtype).conform(*x.shape)
