"""An integer product and what follows it as one operator, so that no int32 tensor is stored.

The weights are [filters, depth] or a convolution's. They, their zero point and the integers that
rescale the sums must be constants.
"""

from __future__ import annotations

import numpy as np

from mslite._dtypes import DType
from mslite.ir.operator import Operator
from mslite.ir.operators.byte_layers import WeightedSum, require_bytes
from mslite.ir.operators.grids import RoundRows
from mslite.ir.operators.linear import Ending, MatMul
from mslite.ir.operators.quantized import (
    IntegerConv,
    IntegerMatMul,
    IntegerProduct,
    require_per_channel,
    rescaled,
)
from mslite.ir.operators.window import Window, require_alike
from mslite.ir.types import Array, TensorType, require


class ByteProduct(Operator):
    def sums(self) -> IntegerProduct:
        return IntegerMatMul(transpose_b=True)

    def infer_sums(self, x: TensorType, weight: TensorType, *rest: TensorType | None) -> TensorType:
        require(weight.rank == 2 or isinstance(self, Window), "the weights are not a matrix")
        return self.sums().infer(x, weight, *rest)


class GroupedWindow(Window):
    groups: int = 1

    def sums(self) -> IntegerProduct:
        op: IntegerConv = self.as_operator(IntegerConv)
        return op


class QuantizedProduct(WeightedSum, ByteProduct):
    """`Requantize` of an `IntegerProduct`, from bytes to bytes.

    With a residual of the result's shape, the rescaled sums are clipped from `a_low` to `a_high`,
    and are then the `a` of a weighted sum whose `b` is the residual.
    """

    x_zero: int
    a_low: int = 0
    a_high: int = 0

    def infer(
        self,
        x: TensorType,
        weight: TensorType,
        bias: TensorType | None = None,
        residual: TensorType | None = None,
        weight_zero: TensorType | None = None,
        multiplier: TensorType | None = None,
        shift: TensorType | None = None,
    ) -> TensorType:
        require_bytes(x, self.x_zero)
        shape = self.infer_sums(x, weight, None, weight_zero, bias).shape
        require_per_channel(multiplier, DType.INT32, shape[-1], "multiplier")
        require_per_channel(shift, DType.INT32, shape[-1], "shift")
        if residual:
            require(self.a_low <= self.a_high, "the range is empty")
            self.check_terms(max(-self.a_low, self.a_high), residual)
            require_alike(residual, TensorType(residual.dtype, shape))
        return self.check_range(TensorType(self.to, shape))

    def reference(
        self,
        x: Array,
        weight: Array,
        bias: Array | None = None,
        residual: Array | None = None,
        weight_zero: Array | None = None,
        multiplier: Array | None = None,
        shift: Array | None = None,
    ) -> Array:
        sums = self.sums().reference(x, weight, np.array(self.x_zero), weight_zero, bias)
        steps = rescaled(
            sums, 1 if multiplier is None else multiplier, 0 if shift is None else shift
        )
        if residual is None:
            return self.stored(steps)
        return self.summed(steps.clip(self.a_low, self.a_high), residual)


class QuantizedConv(QuantizedProduct, GroupedWindow, opcode=63):
    sums = GroupedWindow.sums


class QuantizedMatMul(QuantizedProduct, opcode=64): ...


class ScaledProduct(Ending, ByteProduct):
    """An `IntegerProduct` times a float32 `scale`, one or one for each channel, and the ending.

    A matrix product also takes float32 for `x`, and rounds it as `RoundRows` does.
    """

    no_gradient = "it is quantized; train the float model, and then quantize it"

    def infer(
        self,
        x: TensorType,
        weight: TensorType,
        bias: TensorType | None = None,
        residual: TensorType | None = None,
        weight_zero: TensorType | None = None,
        scale: TensorType | None = None,
        x_zero: TensorType | None = None,
    ) -> TensorType:
        if x.dtype == DType.FLOAT32 and not (x_zero or isinstance(self, Window)):
            x = TensorType(DType.UINT8, x.shape)
        shape = self.infer_sums(x, weight, x_zero, weight_zero).shape
        require_per_channel(scale, DType.FLOAT32, shape[-1], "scale")
        return self.check_ending(TensorType(DType.FLOAT32, shape), bias, residual)

    def reference(
        self,
        x: Array,
        weight: Array,
        bias: Array | None = None,
        residual: Array | None = None,
        weight_zero: Array | None = None,
        scale: Array | None = None,
        x_zero: Array | None = None,
    ) -> Array:
        if x.dtype.kind == "f":
            steps, row_scale = RoundRows.steps_and_scale(x.astype(np.float32))
            zero = 0 if weight_zero is None else weight_zero.reshape(-1, 1)
            y = MatMul(transpose_b=True).reference(steps, weight.astype(float) - zero) * row_scale
        else:
            y = self.sums().reference(x, weight, x_zero, weight_zero).astype(float)
        return self.end(y if scale is None else y * scale, bias, residual).astype(np.float32)


class ScaledConv(ScaledProduct, GroupedWindow, opcode=65):
    sums = GroupedWindow.sums


class ScaledMatMul(ScaledProduct, opcode=66): ...
