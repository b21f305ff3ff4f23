"""Running totals."""

import numpy as np

from mslite._dtypes import DType
from mslite.ir.operator import Operator
from mslite.ir.types import Array, TensorType, require, require_axis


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
