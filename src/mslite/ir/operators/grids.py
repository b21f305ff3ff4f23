"""Between real numbers and a grid of integers, on which `q` stands for `(q - zero) * scale`.

A scale and a zero point broadcast against the tensor: a scalar serves all of it, and one of shape
[filters, 1, 1, 1] gives each filter its own. `converter/passes/integers` says what they become.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mslite._dtypes import DType
from mslite.ir.dims import Dim
from mslite.ir.operator import NO_FLOATS, Operator
from mslite.ir.operators.pointwise import Broadcasting, Round
from mslite.ir.operators.reduction import Reduction
from mslite.ir.types import Array, TensorType, broadcast_shapes, require

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term

# A row that spans less than this counts as spanning this, so that the reciprocal is finite.
LEAST_ROW_SPAN = 1e-30


class Quantize(Broadcasting, opcode=60):
    """`clip(round(x / scale) + zero, low, high)`, in the type of `zero`. Halves round to even.

    NaN gives `low`. Narrower limits than the type's make a grid of fewer bits.
    """

    low: int
    high: int
    no_gradient = NO_FLOATS

    def infer(self, x: TensorType, scale: TensorType, zero: TensorType) -> TensorType:
        require(x.dtype.is_float and scale.dtype == x.dtype, "it takes floats of one type")
        require(zero.dtype.is_integer, "the zero point is not an integer")
        limits = np.iinfo(zero.dtype.numpy)
        require(
            limits.min <= self.low <= self.high <= limits.max, "the range does not fit the type"
        )
        return TensorType(zero.dtype, broadcast_shapes(x.shape, scale.shape, zero.shape))

    def reference(self, x: Array, scale: Array, zero: Array) -> Array:
        moved = np.rint(x / scale).astype(np.float64) + zero
        return np.asarray(np.fmin(np.fmax(moved, self.low), self.high)).astype(zero.dtype)

    def in_floats(self, x: Term, scale: Term, zero: Term) -> Term:
        """The result, before it takes the type of `zero`."""
        steps = x / scale
        if zero.dtype.numpy.itemsize > 2:  # float32 cannot hold these limits.
            steps = steps.cast(DType.FLOAT64)
        moved = steps.apply(Round()) + zero.cast(steps.dtype)
        return moved.where(moved > self.low, self.low).at_most(self.high)

    def spelled_out(self, x: Term, scale: Term, zero: Term) -> Term:
        return self.in_floats(x, scale, zero).cast(zero.dtype)


class Dequantize(Broadcasting, opcode=61):
    """`(q - zero) * scale`, in the type of `scale`. `zero` has the type of `q`."""

    def infer(self, q: TensorType, scale: TensorType, zero: TensorType) -> TensorType:
        require(q.dtype.is_integer and zero.dtype == q.dtype, "it takes integers of one type")
        require(scale.dtype.is_float, "the scale is not a float")
        return TensorType(scale.dtype, broadcast_shapes(q.shape, scale.shape, zero.shape))

    def reference(self, q: Array, scale: Array, zero: Array) -> Array:
        return np.asarray((q.astype(scale.dtype) - zero.astype(scale.dtype)) * scale)

    def gradient(self, dy: Term, y: Term, q: Term, scale: Term, zero: Term) -> Gradients:
        """Nothing reaches an integer; see `straight_through` in `transforms/rounding.py`."""
        return None, self.spelled_out(q, dy, zero)

    def spelled_out(self, q: Term, scale: Term, zero: Term) -> Term:
        return (q.cast(scale.dtype) - zero.cast(scale.dtype)) * scale


class RoundRows(Operator, opcode=62):
    """Dynamic quantization, there and back: each row along the last axis gets a grid of its own.

    The grid has 256 points, and spans the row and 0. A row that is not finite gives NaN.
    """

    def infer(self, x: TensorType) -> TensorType:
        require(x.dtype.is_float and x.rank, "it takes floats, with an axis")
        return x.with_shape(x.shape)

    def reference(self, x: Array) -> Array:
        steps, scale = self.steps_and_scale(x)
        return np.asarray(steps * scale)

    @staticmethod
    def steps_and_scale(x: Array) -> tuple[Array, Array]:
        low, high = (f(x, -1, keepdims=True, initial=0) for f in (np.min, np.max))
        span = np.maximum(high - low, LEAST_ROW_SPAN)
        zero = np.rint(-low * (255 / span))
        return np.minimum(np.rint(x * (255 / span)), 255 - zero), span / 255

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        """Straight through, as if nothing were rounded."""
        return dy

    def batched(self, examples: Dim, x: Term) -> Term:
        return x.apply(self)

    def spelled_out(self, x: Term) -> Term:
        low = x.reduce(Reduction.MIN, x.rank - 1).at_most(0)
        span = (x.reduce(Reduction.MAX, x.rank - 1).at_least(0) - low).at_least(LEAST_ROW_SPAN)
        gain = 255 / span
        return (x * gain).apply(Round()).at_most(255 - (-low * gain).apply(Round())) * (span / 255)


GridOperator = Quantize | Dequantize | RoundRows
