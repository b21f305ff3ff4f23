"""Comparisons, truth values and bits."""

import math

import numpy as np

from mslite.ir import operators as ops
from mslite.ir.terms import Term
from mslite.train.core.tensor import Tensor, TensorLike, term, wrap
from mslite.train.ops._arguments import real
from mslite.train.ops._promotion import beside, comparable, floating, numeric, promoted, truth

__all__ = [
    "allclose", "bitwise_and", "bitwise_or", "bitwise_xor", "eq", "equal", "ge", "greater",
    "greater_equal", "gt", "invert", "isclose", "isfinite", "isinf", "isnan", "le", "left_shift",
    "less", "less_equal", "logical_and", "logical_not", "logical_or", "logical_xor", "lt",
    "masked_fill", "nan_to_num", "ne", "not_equal", "right_shift", "where",
]  # fmt: skip


def where(condition: TensorLike, a: TensorLike, b: TensorLike) -> Tensor:
    """`a` where the condition holds, else `b`."""
    x, y = promoted(a, b)
    return wrap(x.where(truth(condition), y))


def masked_fill(x: TensorLike, mask: TensorLike, value: TensorLike) -> Tensor:
    """`x`, with `value` where the mask holds. The type stays that of `x`."""
    y = term(x)
    return wrap(beside(y, value).where(truth(mask), y))


def equal(a: TensorLike, b: TensorLike) -> Tensor:
    return wrap(Term.equals(*comparable(a, b)))


def not_equal(a: TensorLike, b: TensorLike) -> Tensor:
    return wrap(_not(Term.equals(*comparable(a, b))))


def less(a: TensorLike, b: TensorLike) -> Tensor:
    return wrap(Term.__lt__(*comparable(a, b)))


def less_equal(a: TensorLike, b: TensorLike) -> Tensor:
    return wrap(Term.__le__(*comparable(a, b)))


def greater(a: TensorLike, b: TensorLike) -> Tensor:
    return wrap(Term.__gt__(*comparable(a, b)))


def greater_equal(a: TensorLike, b: TensorLike) -> Tensor:
    return wrap(Term.__ge__(*comparable(a, b)))


def isclose(a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8) -> Tensor:
    x, y = promoted(a, b, to_float=True)
    is_near = abs(x - y) <= abs(y) * real(rtol, "rtol") + real(atol, "atol")
    return wrap((is_near & (abs(y) < math.inf)).apply(ops.Or(), x.equals(y)))


def allclose(a: TensorLike, b: TensorLike, rtol: float = 1e-5, atol: float = 1e-8) -> Tensor:
    return isclose(a, b, rtol, atol).all()


def isnan(x: TensorLike) -> Tensor:
    y = term(x)
    return wrap(_not(y.equals(y)))


def isinf(x: TensorLike) -> Tensor:
    return wrap(abs(floating(x)).equals(math.inf))


def isfinite(x: TensorLike) -> Tensor:
    return wrap(abs(floating(x)) < math.inf)


def nan_to_num(
    x: TensorLike, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Infinities become the largest finite numbers, unless others are given."""
    y = term(x)
    if y.dtype.is_float:
        largest = float(np.finfo(y.dtype.numpy).max)
        high = beside(y, largest if posinf is None else posinf)
        low = beside(y, -largest if neginf is None else neginf)
        bounded = high.where(y.equals(math.inf), low.where(y.equals(-math.inf), y))
        y = bounded.where(y.equals(y), beside(y, nan))
    return wrap(y)


def logical_and(a: TensorLike, b: TensorLike) -> Tensor:
    return wrap(truth(a) & truth(b))


def logical_or(a: TensorLike, b: TensorLike) -> Tensor:
    return wrap(truth(a).apply(ops.Or(), truth(b)))


def logical_xor(a: TensorLike, b: TensorLike) -> Tensor:
    return wrap(truth(a).apply(ops.Xor(), truth(b)))


def logical_not(x: TensorLike) -> Tensor:
    return wrap(_not(truth(x)))


def bitwise_and(a: TensorLike, b: TensorLike) -> Tensor:
    return wrap(Term.__and__(*promoted(a, b)))


def bitwise_or(a: TensorLike, b: TensorLike) -> Tensor:
    x, y = promoted(a, b)
    return wrap(x.apply(ops.Or(), y))


def bitwise_xor(a: TensorLike, b: TensorLike) -> Tensor:
    x, y = promoted(a, b)
    return wrap(x.apply(ops.Xor(), y))


def invert(x: TensorLike) -> Tensor:
    y = term(x)
    every_bit = y.build.constant(np.array(-1).astype(y.dtype.numpy))
    return wrap(y.build(ops.Xor(), y.value, every_bit))


def left_shift(a: TensorLike, b: TensorLike) -> Tensor:
    x, y = numeric(a, b)
    return wrap(x.apply(ops.ShiftLeft(), y))


def right_shift(a: TensorLike, b: TensorLike) -> Tensor:
    x, y = numeric(a, b)
    return wrap(x.apply(ops.ShiftRight(), y))


def _not(x: Term) -> Term:
    return x.apply(ops.Xor(), True)


eq, ne, lt, le, gt, ge = equal, not_equal, less, less_equal, greater, greater_equal
