"""Roots, exponentials, logarithms and trigonometry. Integers give float32."""

import math
from collections.abc import Callable

import numpy as np

from mslite.converter.lowering import elementary
from mslite.ir import operators as ops
from mslite.ir.terms import Term
from mslite.train.core.tensor import Tensor, TensorLike, wrap
from mslite.train.ops._promotion import floating, promoted

__all__ = [
    "acos", "acosh", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "erf", "exp", "exp2", "expm1", "log",
    "log1p", "log2", "log10", "logaddexp", "rsqrt", "sin", "sinh", "sqrt", "tan", "tanh",
]  # fmt: skip


def function_of(op: ops.Pointwise, name: str = "") -> Callable[[TensorLike], Tensor]:
    def function(x: TensorLike) -> Tensor:
        return wrap(floating(x).apply(op))

    function.__name__ = function.__qualname__ = name or op.name.lower()
    function.__doc__ = op.__doc__
    return function


sqrt = function_of(ops.Sqrt())
exp = function_of(ops.Exp())
expm1 = function_of(ops.Expm1())
log = function_of(ops.Log())
log1p = function_of(ops.Log1p())
erf = function_of(ops.Erf())
sin = function_of(ops.Sin())
cos = function_of(ops.Cos())
tanh = function_of(ops.Tanh())
arcsin = function_of(ops.Asin(), "arcsin")
arccos = function_of(ops.Acos(), "arccos")
arctan = function_of(ops.Atan(), "arctan")


def rsqrt(x: TensorLike) -> Tensor:
    return wrap(1 / floating(x).apply(ops.Sqrt()))


def exp2(x: TensorLike) -> Tensor:
    y = floating(x)
    return wrap(y.like(2).apply(ops.Pow(), y))


def log2(x: TensorLike) -> Tensor:
    return wrap(floating(x).apply(ops.Log()) / math.log(2))


def log10(x: TensorLike) -> Tensor:
    return wrap(floating(x).apply(ops.Log()) / math.log(10))


def logaddexp(a: TensorLike, b: TensorLike) -> Tensor:
    """`log(exp(a) + exp(b))`, without overflow."""
    x, y = promoted(a, b, to_float=True)
    is_less = x < y
    high, low = y.where(is_less, x), x.where(is_less, y)
    gap = (low - high).unless(x.equals(y) & abs(x).equals(math.inf))
    return wrap(high + gap.apply(ops.Exp()).apply(ops.Log1p()))


def tan(x: TensorLike) -> Tensor:
    y = floating(x)
    return wrap(y.apply(ops.Sin()) / y.apply(ops.Cos()))


def arctan2(y: TensorLike, x: TensorLike) -> Tensor:
    """The angle of the point (x, y), from -pi to pi. The sign of a zero counts for nothing."""
    rise, run = promoted(y, x, to_float=True)
    # The smaller is divided by the larger, so the gradient is finite on both axes.
    is_steep, is_below = abs(run) < abs(rise), rise < 0
    larger = rise.where(is_steep, run)
    ratio = run.where(is_steep, rise) / larger.like(1).where(larger.equals(0), larger)
    angle, half_turn = ratio.apply(ops.Atan()), rise.like(-math.pi).where(is_below, math.pi)
    return wrap((half_turn * 0.5 - angle).where(is_steep, angle + half_turn.where(run < 0, 0)))


def sinh(x: TensorLike) -> Tensor:
    y = floating(x)
    return wrap(elementary.sinh(y.build, y.value))


def cosh(x: TensorLike) -> Tensor:
    y = floating(x)
    return wrap(elementary.cosh(y.build, y.value))


def arctanh(x: TensorLike) -> Tensor:
    y = floating(x)
    return wrap(elementary.atanh(y.build, y.value))


def arcsinh(x: TensorLike) -> Tensor:
    return wrap(_arcsinh(floating(x)))


def arccosh(x: TensorLike) -> Tensor:
    return wrap(_arcsinh(((floating(x) - 1) * 0.5).apply(ops.Sqrt())) * 2)


def _arcsinh(x: Term) -> Term:
    """Each formula sees only numbers that it is good for, so neither spoils the gradient."""
    direction = x.like(-1).where(x < 0, 1)
    size = x * direction
    is_large = size > float(np.finfo(x.dtype.numpy).eps) ** -0.5
    small = size.unless(is_large)
    near = (small + small * small / (1 + (1 + small * small).apply(ops.Sqrt()))).apply(ops.Log1p())
    far = size.where(is_large, 1).apply(ops.Log()) + math.log(2)
    return far.where(is_large, near) * direction


asin, acos, atan, atan2 = arcsin, arccos, arctan, arctan2
asinh, acosh, atanh = arcsinh, arccosh, arctanh
