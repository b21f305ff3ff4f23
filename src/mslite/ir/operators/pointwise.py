"""Functions of single elements. They broadcast as NumPy's do, and run inside `Elementwise`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.operator import NO_FLOATS, Operator
from mslite.ir.types import Array, TensorType, broadcast_shapes, require

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term

ANY = frozenset(DType)
FLOATS = frozenset(dtype for dtype in DType if dtype.is_float)
NUMBERS = ANY - {DType.BOOL}
BITS = ANY - FLOATS
INTEGERS = NUMBERS - FLOATS


class Broadcasting(Operator):
    """Each element of the result depends on one element of each broadcast input."""

    broadcasts = True

    def batched(self, examples: Dim, *inputs: Term) -> Term:
        rank = max(x.rank for x in inputs)
        first, *others = (x.widened(rank) for x in inputs)
        return first.apply(self, *others)


class Pointwise(Broadcasting):
    dtypes: ClassVar[frozenset[DType]] = NUMBERS
    commutes: ClassVar[bool] = False

    def result_dtype(self, *operands: DType) -> DType:
        require(len(set(operands)) == 1, "the inputs differ in type")
        require(operands[0] in self.dtypes, f"{operands[0]} is not a type that it takes")
        return operands[0]

    def on_sizes(self, operands: list[Dim]) -> Dim | None:
        """The result for symbolic operands, where it is known."""
        return None

    def infer(self, *operands: TensorType) -> TensorType:
        dtype = self.result_dtype(*(x.dtype for x in operands))
        result = TensorType(dtype, broadcast_shapes(*(x.shape for x in operands)))
        if not (result.is_trackable and all(x.contents is not None for x in operands)):
            return result

        def element(*given: Dim | None) -> Dim | None:
            known = [x for x in given if x is not None]
            if len(known) < len(given):
                return None
            if not all(isinstance(x, int) for x in known):
                return self.on_sizes(known)
            # A size that was cast to a narrower type keeps its full value, and wraps only here.
            pairs = zip(known, operands, strict=True)
            arrays = (np.array(x).astype(of.dtype.numpy) for x, of in pairs)
            return int(self.reference(*arrays))

        with np.errstate(all="ignore"):
            elements = np.frompyfunc(element, len(operands), 1)(*(x.elements() for x in operands))
        return result.holding(np.asarray(elements, object))


class Comparison(Pointwise):
    dtypes = ANY
    no_gradient = NO_FLOATS

    def result_dtype(self, *operands: DType) -> DType:
        super().result_dtype(*operands)
        return DType.BOOL


class FloatFunction(Pointwise):
    dtypes = FLOATS


class Cast(Pointwise, opcode=100):
    """`x` as another type. Integers wrap; floats are truncated, and must then be in range."""

    to: DType

    def result_dtype(self, *operands: DType) -> DType:
        return self.to

    def on_sizes(self, operands: list[Dim]) -> Dim | None:
        return None if self.to == DType.BOOL else operands[0]

    def reference(self, x: Array) -> Array:
        return x.astype(self.to.numpy)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy.cast(x.dtype) if x.dtype.is_float else None


class Where(Pointwise, opcode=101):
    """`a` where the condition holds, else `b`."""

    dtypes = ANY

    def result_dtype(self, *operands: DType) -> DType:
        require(operands[0] == DType.BOOL, "the condition is not boolean")
        return super().result_dtype(*operands[1:])

    def on_sizes(self, operands: list[Dim]) -> Dim | None:
        condition, a, b = operands
        return (a if condition else b) if isinstance(condition, int) else None

    def reference(self, condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition, a, b)

    def gradient(self, dy: Term, y: Term, condition: Term, a: Term, b: Term) -> Gradients:
        return None, dy.where(condition, 0), dy.unless(condition)


class Add(Pointwise, opcode=102):
    """`a + b`. Integer arithmetic wraps, here and everywhere."""

    commutes = True

    def on_sizes(self, operands: list[Dim]) -> Dim:
        return operands[0] + operands[1]

    def reference(self, a: Array, b: Array) -> Array:
        return np.add(a, b)

    def gradient(self, dy: Term, y: Term, a: Term, b: Term) -> Gradients:
        return dy, dy


class Sub(Pointwise, opcode=103):
    """`a - b`."""

    def on_sizes(self, operands: list[Dim]) -> Dim:
        return operands[0] - operands[1]

    def reference(self, a: Array, b: Array) -> Array:
        return np.subtract(a, b)

    def gradient(self, dy: Term, y: Term, a: Term, b: Term) -> Gradients:
        return dy, -dy


class Mul(Pointwise, opcode=104):
    """`a * b`."""

    commutes = True

    def on_sizes(self, operands: list[Dim]) -> Dim:
        return operands[0] * operands[1]

    def reference(self, a: Array, b: Array) -> Array:
        return np.multiply(a, b)

    def gradient(self, dy: Term, y: Term, a: Term, b: Term) -> Gradients:
        return dy * b, dy * a


class Div(Pointwise, opcode=105):
    """`a / b`. Integers are truncated toward zero, and give 0 where `b` is 0."""

    def on_sizes(self, operands: list[Dim]) -> Dim | None:
        return operands[0] // operands[1] if all(map(dims.is_nonnegative, operands)) else None

    def reference(self, a: Array, b: Array) -> Array:
        return np.divide(a, b) if a.dtype.kind == "f" else np.floor_divide(a - np.fmod(a, b), b)

    def gradient(self, dy: Term, y: Term, a: Term, b: Term) -> Gradients:
        scaled = dy / b
        return scaled, -(scaled * y)


class Rem(Pointwise, opcode=106):
    """The remainder of a division truncated toward zero: it has the sign of `a`."""

    def reference(self, a: Array, b: Array) -> Array:
        return np.fmod(a, b)

    def gradient(self, dy: Term, y: Term, a: Term, b: Term) -> Gradients:
        return dy, -dy * ((a - y) / b).apply(Round())


class Pow(Pointwise, opcode=107):
    """`a` to the power of `b`. A negative integer power is truncated toward zero."""

    def reference(self, a: Array, b: Array) -> Array:
        if a.dtype.kind != "i":
            return np.power(a, b)
        return np.where((b >= 0) | (abs(a) == 1), np.power(a, np.where(b < 0, b & 1, b)), 0)

    def gradient(self, dy: Term, y: Term, a: Term, b: Term) -> Gradients:
        # Where a factor is zero, the other is kept finite, and so are its own derivatives.
        # A constant exponent stays one, which the passes turn into something cheaper.
        is_flat = b.equals(0) if b.value.data is not None else b.equals(0) & a.equals(0)
        lowered = (b - 1).unless(is_flat)
        logarithm = a.like(1).where(a.equals(0), a).apply(Log())
        return dy * b * a.apply(self, lowered), dy * y * logarithm


class Min(Pointwise, opcode=108):
    """The smaller of `a` and `b`, or NaN if either is."""

    commutes = True

    def on_sizes(self, operands: list[Dim]) -> Dim | None:
        return dims.minimum(*operands) if all(map(dims.is_nonnegative, operands)) else None

    def reference(self, a: Array, b: Array) -> Array:
        return np.minimum(a, b)

    def gradient(self, dy: Term, y: Term, a: Term, b: Term) -> Gradients:
        return _to_winner(dy, y < b, y < a, a, b)


class Max(Pointwise, opcode=109):
    """The larger of `a` and `b`, or NaN if either is."""

    commutes = True

    def on_sizes(self, operands: list[Dim]) -> Dim | None:
        return dims.maximum(*operands) if any(map(dims.is_nonnegative, operands)) else None

    def reference(self, a: Array, b: Array) -> Array:
        return np.maximum(a, b)

    def gradient(self, dy: Term, y: Term, a: Term, b: Term) -> Gradients:
        return _to_winner(dy, y > b, y > a, a, b)


def _to_winner(dy: Term, a_wins: Term, b_wins: Term, a: Term, b: Term) -> Gradients:
    """A tie is shared, except that a constant number is a bound and takes it: relu'(0) is 0."""
    if b.size == 1 and b.value.data is not None:
        return dy.where(a_wins, 0), dy.unless(a_wins)
    if a.size == 1 and a.value.data is not None:
        return dy.unless(b_wins), dy.where(b_wins, 0)
    half = dy * 0.5
    return dy.where(a_wins, half.unless(b_wins)), dy.where(b_wins, half.unless(a_wins))


class BroadcastSize(Pointwise, opcode=110):
    """The size that two sizes broadcast to: `b` where `a` is 1, else `a`."""

    dtypes = frozenset([DType.INT64])
    no_gradient = NO_FLOATS

    def on_sizes(self, operands: list[Dim]) -> Dim | None:
        return dims.broadcast(*operands)

    def reference(self, a: Array, b: Array) -> Array:
        return np.where(a == 1, b, a)


class Equal(Comparison, opcode=111):
    """`a == b`."""

    commutes = True

    def on_sizes(self, operands: list[Dim]) -> Dim | None:
        a, b = operands
        if dims.is_nonnegative(a - b - 1) or dims.is_nonnegative(b - a - 1):
            return 0
        return 1 if a == b else None

    def reference(self, a: Array, b: Array) -> Array:
        return np.equal(a, b)


class Less(Comparison, opcode=112):
    """`a < b`."""

    def on_sizes(self, operands: list[Dim]) -> Dim | None:
        a, b = operands
        return 0 if dims.is_nonnegative(a - b) else 1 if dims.is_nonnegative(b - a - 1) else None

    def reference(self, a: Array, b: Array) -> Array:
        return np.less(a, b)


class LessEqual(Comparison, opcode=113):
    """`a <= b`."""

    def reference(self, a: Array, b: Array) -> Array:
        return np.less_equal(a, b)


class And(Pointwise, opcode=114):
    """Logical and of booleans, bitwise of integers."""

    dtypes = BITS
    commutes = True
    no_gradient = NO_FLOATS

    def reference(self, a: Array, b: Array) -> Array:
        return np.bitwise_and(a, b)


class Or(Pointwise, opcode=115):
    """Logical or of booleans, bitwise of integers."""

    dtypes = BITS
    commutes = True
    no_gradient = NO_FLOATS

    def reference(self, a: Array, b: Array) -> Array:
        return np.bitwise_or(a, b)


class Xor(Pointwise, opcode=116):
    """Logical exclusive or of booleans, bitwise of integers."""

    dtypes = BITS
    commutes = True
    no_gradient = NO_FLOATS

    def reference(self, a: Array, b: Array) -> Array:
        return np.bitwise_xor(a, b)


class Abs(Pointwise, opcode=117):
    """The absolute value."""

    def reference(self, x: Array) -> Array:
        return np.abs(x)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy.where(x > 0, (-dy).where(x < 0, 0))


class Floor(FloatFunction, opcode=118):
    """The largest whole number that is not above `x`."""

    no_gradient = "it is flat between its steps"

    def reference(self, x: Array) -> Array:
        return np.floor(x)


class Round(FloatFunction, opcode=119):
    """The nearest whole number; halves go to the even one."""

    no_gradient = "it is flat between its steps"

    def reference(self, x: Array) -> Array:
        return np.rint(x)


class Sqrt(FloatFunction, opcode=120):
    """The square root."""

    def reference(self, x: Array) -> Array:
        return np.sqrt(x)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy * 0.5 / y


class Exp(FloatFunction, opcode=121):
    """e to the power of `x`."""

    def reference(self, x: Array) -> Array:
        return np.exp(x)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy * y


class Log(FloatFunction, opcode=122):
    """The natural logarithm."""

    def reference(self, x: Array) -> Array:
        return np.log(x)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy / x


class Sin(FloatFunction, opcode=123):
    """The sine of radians."""

    def reference(self, x: Array) -> Array:
        return np.sin(x)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy * x.apply(Cos())


class Cos(FloatFunction, opcode=124):
    """The cosine of radians."""

    def reference(self, x: Array) -> Array:
        return np.cos(x)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return -dy * x.apply(Sin())


class Erf(FloatFunction, opcode=125):
    """The error function."""

    def reference(self, x: Array) -> Array:
        return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy * (-x * x).apply(Exp()) * (2 / math.sqrt(math.pi))


class Activation(FloatFunction):
    """A function that a convolution or a matrix product can apply to its own result."""


class Tanh(Activation, opcode=126):
    """The hyperbolic tangent."""

    def reference(self, x: Array) -> Array:
        return np.tanh(x)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy * (1 - y * y)


class Sigmoid(Activation, opcode=127):
    """`1 / (1 + exp(-x))`."""

    def reference(self, x: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-x)))

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy * y * (1 - y)


class Silu(Activation, opcode=128):
    """`x * sigmoid(x)`."""

    def reference(self, x: Array) -> Array:
        return np.multiply(x, Sigmoid().reference(x))

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        gate = x.apply(Sigmoid())
        return dy * gate * (1 + x * (1 - gate))


class HardSwish(Activation, opcode=129):
    """`x * clip(x / 6 + 0.5, 0, 1)`."""

    def reference(self, x: Array) -> Array:
        return np.multiply(x, np.clip(x / 6 + 0.5, 0, 1))

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return (dy * (x * (1 / 3) + 0.5)).where(x < 3, dy).where(x > -3, 0)


class Gelu(Activation, opcode=130):
    """`x / 2 * (1 + erf(x / sqrt(2)))`."""

    def reference(self, x: Array) -> Array:
        return np.asarray(x / 2 * (1 + Erf().reference(np.asarray(x / math.sqrt(2)))))

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        below = (x * math.sqrt(0.5)).apply(Erf()) * 0.5 + 0.5
        density = (x * x * -0.5).apply(Exp()) * math.sqrt(0.5 / math.pi)
        return dy * (below + x * density)


class GeluTanh(Activation, opcode=131):
    """`x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))`."""

    def reference(self, x: Array) -> Array:
        inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
        return np.asarray(x / 2 * (1 + np.tanh(inner)))

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        # (1 + tanh(u)) / 2 == sigmoid(2 * u).
        square, scaled = x * x, x * math.sqrt(8 / math.pi)
        gate = (scaled * (1 + square * 0.044715)).apply(Sigmoid())
        return dy * gate * (1 + (1 - gate) * scaled * (1 + square * (3 * 0.044715)))


class Log1p(FloatFunction, opcode=132):
    """`log(1 + x)`, accurate near zero."""

    def reference(self, x: Array) -> Array:
        return np.log1p(x)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy / (1 + x)


class Expm1(FloatFunction, opcode=133):
    """`exp(x) - 1`, accurate near zero."""

    def reference(self, x: Array) -> Array:
        return np.expm1(x)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy * (y + 1)


class Asin(FloatFunction, opcode=134):
    """The inverse of the sine."""

    def reference(self, x: Array) -> Array:
        return np.arcsin(x)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy / (1 - x * x).apply(Sqrt())


class Acos(FloatFunction, opcode=135):
    """The inverse of the cosine."""

    def reference(self, x: Array) -> Array:
        return np.arccos(x)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return -dy / (1 - x * x).apply(Sqrt())


class Atan(FloatFunction, opcode=136):
    """The inverse of the tangent."""

    def reference(self, x: Array) -> Array:
        return np.arctan(x)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy / (1 + x * x)


class ShiftLeft(Pointwise, opcode=137):
    """`a << b`. A count that is negative, or not below the type's width, shifts every bit out."""

    dtypes = INTEGERS
    no_gradient = NO_FLOATS

    def reference(self, a: Array, b: Array) -> Array:
        return np.left_shift(a, b)


class ShiftRight(Pointwise, opcode=138):
    """`a >> b`, filled with the sign. Counts out of range act as they do in `ShiftLeft`."""

    dtypes = INTEGERS
    no_gradient = NO_FLOATS

    def reference(self, a: Array, b: Array) -> Array:
        return np.right_shift(a, b)
