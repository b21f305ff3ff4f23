"""Writing to indexed rows."""

from enum import IntEnum

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.operator import Operator
from mslite.ir.types import Array, TensorType, require


class Update(IntEnum):
    REPLACE = 0
    ADD = 1
    MULTIPLY = 2
    MIN = 3
    MAX = 4


_COMBINERS: dict[Update, np.ufunc] = {
    Update.ADD: np.add,
    Update.MULTIPLY: np.multiply,
    Update.MIN: np.minimum,
    Update.MAX: np.maximum,
}


class Scatter(Operator, opcode=23):
    """`x` with row `indices[i]` updated by `updates[i]`, for each `i` in turn.

    Rows lie along the first axis. Negative indices count from the end.
    """

    kind: Update = Update.REPLACE

    def infer(self, x: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        require(
            indices.dtype == DType.INT64 and indices.rank == 1,
            "the indices are not an int64 vector",
        )
        require(x.dtype == updates.dtype, "the updates differ from the data in type")
        require(
            x.rank == updates.rank > 0
            and all(map(dims.may_equal, updates.shape, indices.shape + x.shape[1:])),
            "the updates need one row for each index",
        )
        return x.with_shape(x.shape)

    def reference(self, x: Array, indices: Array, updates: Array) -> Array:
        if updates.shape != indices.shape + x.shape[1:]:
            raise ValueError("the updates need one row for each index")
        y = x.copy()
        if self.kind != Update.REPLACE:
            _COMBINERS[self.kind].at(y, indices, updates)
            return y
        # NumPy does not promise which of two assignments to one row wins.
        last_writer = np.full(len(x), -1)
        np.maximum.at(last_writer, indices, np.arange(len(indices)))
        y[last_writer >= 0] = updates[last_writer[last_writer >= 0]]
        return y
