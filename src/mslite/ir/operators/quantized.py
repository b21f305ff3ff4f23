"""Integer arithmetic for quantized networks. Every kernel gives exactly these results."""

import numpy as np
from numpy.typing import ArrayLike

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.operator import NO_FLOATS, Operator
from mslite.ir.operators.convolution import Conv
from mslite.ir.operators.linear import MatMul
from mslite.ir.operators.window import Window
from mslite.ir.types import Array, TensorType, require

BYTE_DTYPES = (DType.INT8, DType.UINT8)
MAX_SHIFT = 62


def require_per_channel(x: TensorType | None, dtype: DType, channels: Dim, role: str) -> None:
    if x is None:
        return
    require(
        x.dtype == dtype and x.rank <= 1 and (x.size == 1 or dims.may_equal(x.size, channels)),
        f"the {role} is not one {dtype}" + ("" if channels == 1 else ", nor one for each channel"),
    )


def _centred(x: Array, zero: Array | None, axis: int = -1) -> Array:
    """`x - zero` as float64, in which sums of products of bytes are exact."""
    wide = x.astype(np.float64)
    return wide if zero is None else wide - zero.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def rescaled(x: Array, multiplier: ArrayLike, shift: ArrayLike) -> Array:
    """`x * multiplier / 2**shift` as int64, rounded once. Halves go to the even integer."""
    bits = np.asarray(shift, np.int64).clip(0, MAX_SHIFT)
    product = x.astype(np.int64) * np.asarray(multiplier)
    quotient = product >> bits
    return np.asarray(quotient + (2 * (product - (quotient << bits)) + (quotient & 1) > 1 << bits))


class IntegerProduct(Operator):
    """Sums `(x - x_zero) * (weight - weight_zero)` and a bias, as int32. Nothing saturates.

    `x` and the weights are int8 or uint8, and a zero point has its tensor's type. `x_zero` is one
    element; `weight_zero` and the int32 bias are one, or one for each channel of the result. An
    omitted one is 0. A sum beyond int32 wraps.
    """

    no_gradient = NO_FLOATS

    def on_floats(self) -> Conv | MatMul:
        raise NotImplementedError

    @property
    def channel_axis(self) -> int:
        """The axis of the weights that counts the result's channels."""
        raise NotImplementedError

    def infer(
        self,
        x: TensorType,
        weight: TensorType,
        x_zero: TensorType | None = None,
        weight_zero: TensorType | None = None,
        bias: TensorType | None = None,
    ) -> TensorType:
        require({x.dtype, weight.dtype} <= set(BYTE_DTYPES), "it takes int8 or uint8")
        factors = (TensorType(DType.FLOAT32, factor.shape) for factor in (x, weight))
        shape = self.on_floats().infer(*factors).shape
        require_per_channel(x_zero, x.dtype, 1, "input's zero point")
        require_per_channel(weight_zero, weight.dtype, shape[-1], "weights' zero point")
        require_per_channel(bias, DType.INT32, shape[-1], "bias")
        return TensorType(DType.INT32, shape)

    def reference(
        self,
        x: Array,
        weight: Array,
        x_zero: Array | None = None,
        weight_zero: Array | None = None,
        bias: Array | None = None,
    ) -> Array:
        factors = _centred(x, x_zero), _centred(weight, weight_zero, self.channel_axis)
        return self.on_floats().reference(*factors, bias).astype(np.int64).astype(np.int32)


class IntegerConv(IntegerProduct, Window, opcode=35):
    """`Conv` of 8-bit integers, into int32. Padding holds `x_zero`, so it adds nothing."""

    groups: int = 1

    def on_floats(self) -> Conv:
        return Conv(**vars(self))

    @property
    def channel_axis(self) -> int:
        return 0


class IntegerMatMul(IntegerProduct, opcode=36):
    """`MatMul` of 8-bit integers, into int32."""

    transpose_b: bool = False

    def on_floats(self) -> MatMul:
        return MatMul(transpose_b=self.transpose_b)

    @property
    def channel_axis(self) -> int:
        return -2 if self.transpose_b else -1


class Requantize(Operator, opcode=37):
    """`clip(round(x * multiplier / 2**shift) + zero, low, high)`, in the type of `zero`.

    The product is exact, and is rounded once: to the nearest integer, halves to the even one.
    `x` is int32, and so are `multiplier` and `shift`: one, or one for each channel along the last
    axis. A shift counts as at least 0 and at most 62. `zero` is one 8-bit or 16-bit integer.
    """

    low: int
    high: int
    no_gradient = NO_FLOATS

    def infer(
        self, x: TensorType, multiplier: TensorType, shift: TensorType, zero: TensorType
    ) -> TensorType:
        require(x.dtype == DType.INT32, "the input is not int32")
        channels = x.shape[-1] if x.rank else 1
        require_per_channel(multiplier, DType.INT32, channels, "multiplier")
        require_per_channel(shift, DType.INT32, channels, "shift")
        require(
            zero.dtype.is_integer and zero.dtype.numpy.itemsize <= 2 and zero.size == 1,
            "the zero point is not one integer of 8 or 16 bits",
        )
        limits = np.iinfo(zero.dtype.numpy)
        require(
            limits.min <= self.low <= self.high <= limits.max, "the range does not fit the type"
        )
        return TensorType(zero.dtype, x.shape)

    def reference(self, x: Array, multiplier: Array, shift: Array, zero: Array) -> Array:
        clipped = np.clip(rescaled(x, multiplier, shift) + zero.item(), self.low, self.high)
        return np.asarray(clipped, zero.dtype).reshape(x.shape)
