"""Layers from 8-bit integers to 8-bit integers, other than products. All are exact."""

import numpy as np

from mslite._dtypes import DType
from mslite.ir.operator import NO_FLOATS, Operator
from mslite.ir.operators.pointwise import Broadcasting
from mslite.ir.operators.pooling import Pool
from mslite.ir.operators.quantized import BYTE_DTYPES, MAX_SHIFT, rescaled
from mslite.ir.operators.reduction import Reduce, Reduction
from mslite.ir.types import Array, TensorType, broadcast_shapes, require

# With these, a sum of two weighted terms and its rounding fit an int32.
MAX_TERM, MAX_SUM_SHIFT = 1 << 29, 30


def require_bytes(x: TensorType, zero: int = 0) -> None:
    require(x.dtype in BYTE_DTYPES, "it takes int8 or uint8")
    limits = np.iinfo(x.dtype.numpy)
    require(limits.min <= zero <= limits.max, "a zero point does not fit its type")


class ToBytes(Operator):
    """Ends in `clip(steps + zero, low, high)`, as the type `to`."""

    to: DType
    zero: int
    low: int
    high: int
    no_gradient = NO_FLOATS

    def check_range(self, y: TensorType) -> TensorType:
        for point in self.zero, self.low, self.high:
            require_bytes(y, point)
        require(self.low <= self.high, "the range is empty")
        return y

    def stored(self, steps: Array) -> Array:
        return np.asarray(np.clip(steps + self.zero, self.low, self.high)).astype(self.to.numpy)


class WeightedSum(ToBytes):
    """Its steps are `(a * a_factor + (b - b_zero) * b_factor) / 2**sum_shift`, rounded."""

    a_factor: int = 1
    b_factor: int = 0
    b_zero: int = 0
    sum_shift: int = 0

    def check_terms(self, largest_a: int, b: TensorType) -> None:
        require_bytes(b, self.b_zero)
        largest = max(largest_a * abs(self.a_factor), 255 * abs(self.b_factor))
        require(largest <= MAX_TERM and 0 < self.sum_shift <= MAX_SUM_SHIFT, "the sum overflows")

    def summed(self, a: Array, b: Array) -> Array:
        total = a * self.a_factor + (b.astype(np.int64) - self.b_zero) * self.b_factor
        return self.stored(rescaled(total, 1, self.sum_shift))


class QuantizedAdd(Broadcasting, WeightedSum, opcode=67):
    """The weighted sum of `a - a_zero` and `b`. Halves round to even, as in `Requantize`."""

    a_zero: int

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        require_bytes(a, self.a_zero)
        self.check_terms(255, b)
        return self.check_range(TensorType(self.to, broadcast_shapes(a.shape, b.shape)))

    def reference(self, a: Array, b: Array) -> Array:
        return self.summed(a.astype(np.int64) - self.a_zero, b)


class QuantizedMul(Broadcasting, ToBytes, opcode=68):
    """`Requantize` of `(a - a_zero) * (b - b_zero)`, by one int32 multiplier."""

    a_zero: int
    b_zero: int
    shift: int

    def infer(self, a: TensorType, b: TensorType, multiplier: TensorType) -> TensorType:
        require_bytes(a, self.a_zero)
        require_bytes(b, self.b_zero)
        require(multiplier.dtype == DType.INT32, "the multiplier is not int32")
        require(0 <= self.shift <= MAX_SHIFT, "the shift is out of range")
        shape = broadcast_shapes(a.shape, b.shape, multiplier.shape)
        return self.check_range(TensorType(self.to, shape))

    def reference(self, a: Array, b: Array, multiplier: Array) -> Array:
        product = (a.astype(np.int64) - self.a_zero) * (b.astype(np.int64) - self.b_zero)
        return self.stored(rescaled(product, multiplier, self.shift))


class LookUp(Operator, opcode=69):
    """Each byte's entry in a table of 256 bytes. A negative int8 counts from the end."""

    no_gradient = NO_FLOATS

    def infer(self, x: TensorType, table: TensorType) -> TensorType:
        require_bytes(x)
        require(table.dtype in BYTE_DTYPES and table.shape == (256,), "it needs 256 bytes")
        return TensorType(table.dtype, x.shape)

    def reference(self, x: Array, table: Array) -> Array:
        return np.asarray(table[x])


class IntegerMaxPool(Pool, opcode=70):
    """`MaxPool` of bytes. Padding holds the type's least number."""

    no_gradient = NO_FLOATS

    def infer(self, x: TensorType) -> TensorType:
        require_bytes(x)
        return TensorType(x.dtype, super().infer(TensorType(DType.FLOAT32, x.shape)).shape)

    def reference(self, x: Array) -> Array:
        least = np.iinfo(x.dtype).min
        return np.asarray(np.max(list(self.taps(x, self.kernel, least, self.ceil_mode, least)), 0))


class IntegerSum(Operator, opcode=71):
    """Sums `x - x_zero` over the axes from `start` up to `stop`, as int32, which may wrap."""

    start: int
    stop: int
    x_zero: int
    no_gradient = NO_FLOATS

    def on_words(self) -> Reduce:
        return Reduce(kind=Reduction.SUM, start=self.start, stop=self.stop)

    def infer(self, x: TensorType) -> TensorType:
        require_bytes(x, self.x_zero)
        return self.on_words().infer(TensorType(DType.INT32, x.shape))

    def reference(self, x: Array) -> Array:
        return self.on_words().reference(x.astype(np.int32) - self.x_zero)
