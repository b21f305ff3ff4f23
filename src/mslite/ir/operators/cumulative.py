"""Running totals."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mslite._dtypes import DType
from mslite.ir.dims import Dim
from mslite.ir.operator import Operator
from mslite.ir.types import Array, TensorType, require, require_axis

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term


class Cumulative(Operator, opcode=24):
    """The running sum, or product, along `axis`. `exclusive` leaves out each element itself."""

    axis: int
    product: bool = False
    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: TensorType) -> TensorType:
        require_axis(self.axis, x)
        require(x.dtype != DType.BOOL, "it does not take booleans")
        return x.with_shape(x.shape)

    def reference(self, x: Array) -> Array:
        direction = -1 if self.reverse else 1
        lines = np.moveaxis(x, self.axis, 0)[::direction]
        wide = np.float64 if x.dtype.kind == "f" else x.dtype
        totals = (np.cumprod if self.product else np.cumsum)(lines, 0, wide)
        if self.exclusive:
            totals = np.roll(totals, 1, 0)
            totals[:1] = int(self.product)
        return np.moveaxis(totals[::direction], 0, self.axis).astype(x.dtype)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        sum_back = replace(self, product=False, reverse=not self.reverse)
        if not self.product:
            return dy.apply(sum_back)
        # Dividing by x fails at zeros. Only a line's first has a gradient, as if it were 1.
        is_zero = x.equals(0)
        zeros_so_far = is_zero.cast(x.dtype).apply(replace(self, product=False, exclusive=False))
        is_first = is_zero & zeros_so_far.equals(1)
        one = x.like(1)
        at_first = (dy * one.where(is_first, x).apply(self)).apply(sum_back)
        return at_first.where(is_first, (dy * y).apply(sum_back) / one.where(is_zero, x))

    def batched(self, examples: Dim, x: Term) -> Term:
        return x.apply(replace(self, axis=self.axis + 1))
