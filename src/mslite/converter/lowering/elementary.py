"""Functions of single elements, written to stay accurate near zero and finite far from it."""

from mslite.ir import operators as ops
from mslite.ir.builder import Builder, Operand
from mslite.ir.graph import Value


def negate(build: Builder, x: Value) -> Value:
    return build(ops.Mul(), x, -1)


def plus(build: Builder, x: Value, addend: Value | None) -> Value:
    return build(ops.Add(), x, addend) if addend else x


def if_negative(build: Builder, x: Value, then: Operand, otherwise: Operand) -> Value:
    return build(ops.Where(), build(ops.Less(), x, 0), then, otherwise)


def softplus(build: Builder, x: Value) -> Value:
    tail = build(ops.Log1p(), build(ops.Exp(), negate(build, build(ops.Abs(), x))))
    return build(ops.Add(), build(ops.Max(), x, 0), tail)


def _half_difference(build: Builder, op: ops.Pointwise, x: Value) -> Value:
    """The odd part of a function."""
    return build(ops.Mul(), build(ops.Sub(), build(op, x), build(op, negate(build, x))), 0.5)


def sinh(build: Builder, x: Value) -> Value:
    """2 sinh(x / 2) cosh(x / 2), since exp(x) overflows before the result does."""
    half = build(ops.Mul(), x, 0.5)
    doubled = build(ops.Mul(), _half_difference(build, ops.Expm1(), half), 2)
    rising = build(ops.Exp(), build(ops.Abs(), half))
    mean = build(ops.Mul(), build(ops.Add(), rising, build(ops.Div(), 1, rising)), 0.5)
    return build(ops.Mul(), doubled, mean)


def cosh(build: Builder, x: Value) -> Value:
    """1 + 2 sinh(x / 2)**2."""
    root = _half_difference(build, ops.Expm1(), build(ops.Mul(), x, 0.5))
    return build(ops.Add(), build(ops.Mul(), build(ops.Mul(), root, root), 2), 1)


def atanh(build: Builder, x: Value) -> Value:
    return _half_difference(build, ops.Log1p(), x)


def _log1p_of_sum(build: Builder, a: Value, b: Value) -> Value:
    """log(1 + a + b) for 0 <= a and 0 <= b, even where a + b overflows."""
    ratio = build(ops.Div(), b, build(ops.Add(), a, 1))
    finite = build(ops.Where(), build(ops.Equal(), ratio, ratio), ratio, 1)
    return build(ops.Add(), build(ops.Log1p(), a), build(ops.Log1p(), finite))


def asinh(build: Builder, x: Value) -> Value:
    size = build(ops.Abs(), x)
    inverse = build(ops.Div(), 1, size)
    # sqrt(x**2 + 1) - 1, without cancellation or overflow.
    root = build(ops.Sqrt(), build(ops.Add(), build(ops.Mul(), inverse, inverse), 1))
    y = _log1p_of_sum(build, size, build(ops.Div(), size, build(ops.Add(), inverse, root)))
    return if_negative(build, x, negate(build, y), y)


def acosh(build: Builder, x: Value) -> Value:
    excess = build(ops.Sub(), x, 1)
    root = build(ops.Mul(), build(ops.Sqrt(), excess), build(ops.Sqrt(), build(ops.Add(), x, 1)))
    # This is zero from 1 on, and NaN below.
    outside = build(ops.Sqrt(), build(ops.Min(), excess, 0))
    return build(ops.Add(), _log1p_of_sum(build, excess, root), outside)
