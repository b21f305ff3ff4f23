"""Arithmetic, rounding and bounds, element by element."""

from numpy.typing import DTypeLike

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike, term, wrap
from mslite.train.ops._arguments import whole
from mslite.train.ops._promotion import floating, numeric, promoted

__all__ = [
    "abs", "absolute", "add", "cast", "ceil", "clamp", "clip", "div", "divide", "floor",
    "floor_divide", "fmod", "maximum", "minimum", "mod", "mul", "multiply", "neg", "negative",
    "pow", "power", "reciprocal", "remainder", "round", "sign", "square", "sub", "subtract",
    "trunc",
]  # fmt: skip


def cast(x: TensorLike, dtype: DTypeLike) -> Tensor:
    return Tensor(x, dtype)


def add(a: TensorLike, b: TensorLike) -> Tensor:
    return _either(ops.Add(), ops.Or(), a, b)


def subtract(a: TensorLike, b: TensorLike) -> Tensor:
    x, y = promoted(a, b)
    return wrap(_not_boolean(x) - y)


def multiply(a: TensorLike, b: TensorLike) -> Tensor:
    return _either(ops.Mul(), ops.And(), a, b)


def divide(a: TensorLike, b: TensorLike) -> Tensor:
    x, y = promoted(a, b, to_float=True)
    return wrap(x / y)


def floor_divide(a: TensorLike, b: TensorLike) -> Tensor:
    x, y = numeric(a, b)
    rest = x % y
    borrow = _differs_in_sign(rest, y).cast(x.dtype)
    if not x.dtype.is_float:
        return wrap(x / y - borrow)
    # floor(x / y) is off by one where the division rounds up to a whole number.
    exact = ((x - rest) / y - borrow).apply(ops.Round())
    return wrap((x / y).floor().where(y.equals(0), exact))


def remainder(a: TensorLike, b: TensorLike) -> Tensor:
    """With the sign of `b`, as Python's `%`."""
    x, y = numeric(a, b)
    rest = x % y
    return wrap((rest + y).where(_differs_in_sign(rest, y), rest))


def fmod(a: TensorLike, b: TensorLike) -> Tensor:
    """With the sign of `a`, as C's `%`."""
    x, y = numeric(a, b)
    return wrap(x % y)


def power(a: TensorLike, b: TensorLike) -> Tensor:
    x, y = numeric(a, b)
    if isinstance(b, int | float):
        if b < 0 and not x.dtype.is_float:
            raise UsageError("integers have no negative powers", "cast the base to float32")
        # Pow is many times slower than these.
        if b in (1, 2, 3):
            return wrap(x if b == 1 else x * x if b == 2 else x * x * x)
        if b in (0.5, -0.5, -1):
            root = x if b == -1 else x.apply(ops.Sqrt())
            return wrap(root if b > 0 else 1 / root)
    return wrap(x.apply(ops.Pow(), y))


def maximum(a: TensorLike, b: TensorLike) -> Tensor:
    return _either(ops.Extremum(largest=True, of_tie=0.5), ops.Or(), a, b)


def minimum(a: TensorLike, b: TensorLike) -> Tensor:
    return _either(ops.Extremum(largest=False, of_tie=0.5), ops.And(), a, b)


def clip(x: TensorLike, min: "TensorLike | None" = None, max: "TensorLike | None" = None) -> Tensor:
    """At a bound the gradient goes to `x`, which could otherwise never leave it."""
    if min is not None:
        x = _either(ops.Extremum(largest=True, of_tie=1), ops.Or(), x, min)
    if max is not None:
        x = _either(ops.Extremum(largest=False, of_tie=1), ops.And(), x, max)
    return wrap(term(x))


def negative(x: TensorLike) -> Tensor:
    y = _not_boolean(term(x))
    return wrap(-y if y.dtype.is_float else 0 - y)


def abs(x: TensorLike) -> Tensor:
    y = term(x)
    return wrap(y if y.dtype == DType.BOOL else y.apply(ops.Abs()))


def sign(x: TensorLike) -> Tensor:
    (y,) = numeric(x)
    signs = (y > 0).cast(y.dtype) - (y < 0).cast(y.dtype)
    return wrap(signs.where(y.equals(y), float("nan")) if y.dtype.is_float else signs)


def square(x: TensorLike) -> Tensor:
    (y,) = numeric(x)
    return wrap(y * y)


def reciprocal(x: TensorLike) -> Tensor:
    return wrap(1 / floating(x))


def floor(x: TensorLike) -> Tensor:
    y = term(x)
    return wrap(y.floor() if y.dtype.is_float else y)


def ceil(x: TensorLike) -> Tensor:
    y = term(x)
    return wrap(y.ceil() if y.dtype.is_float else y)


def trunc(x: TensorLike) -> Tensor:
    y = term(x)
    return wrap(y.ceil().where(y < 0, y.floor()) if y.dtype.is_float else y)


def round(x: TensorLike, decimals: int = 0) -> Tensor:
    """Halves go to the even neighbour."""
    y, places = term(x), whole(decimals, "decimals")
    if not y.dtype.is_float and places >= 0:
        return wrap(y)
    if places == 0:
        return wrap(y.apply(ops.Round()))
    wide, scale = y.cast(DType.FLOAT64), 10.0 ** min(max(places, -places), 308)
    if places > 0:
        return wrap(((wide * scale).apply(ops.Round()) / scale).cast(y.dtype))
    return wrap(((wide / scale).apply(ops.Round()) * scale).cast(y.dtype))


def _either(on_numbers: ops.Broadcasting, on_booleans: ops.Pointwise, *pair: TensorLike) -> Tensor:
    x, y = promoted(*pair)
    return wrap(x.apply(on_booleans if x.dtype == DType.BOOL else on_numbers, y))


def _not_boolean(x: Term) -> Term:
    if x.dtype == DType.BOOL:
        raise UsageError("booleans cannot be subtracted or negated", "use ^ or ~, or cast them")
    return x


def _differs_in_sign(rest: Term, divisor: Term) -> Term:
    return (rest > 0).where(divisor < 0, rest < 0)


sub, mul, div, mod, pow = subtract, multiply, divide, remainder, power
neg, absolute, clamp = negative, abs, clip
