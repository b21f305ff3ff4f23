"""Writing to indexed rows."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.operator import Operator
from mslite.ir.types import Array, TensorType, require

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term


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

    def gradient(self, dy: Term, y: Term, x: Term, indices: Term, updates: Term) -> Gradients:
        def tally(marks: Term) -> Term:
            return marks.cast(dy.dtype).put(indices, 0, x.shape[0])

        match self.kind:
            case Update.ADD:
                return dy, None, dy.take(indices)
            case Update.REPLACE:
                turns = x.positions(indices.shape[0])
                writers = x.positions(x.shape[0]).apply(self, indices, turns)
                is_last = writers.take(indices).equals(turns).along(0, x.rank)
                cleared = dy.apply(self, indices, dy.like(0).expand(*updates.shape))
                return cleared, None, dy.take(indices).where(is_last, 0)
            case Update.MULTIPLY:
                # A zero has a gradient only if it is its element's only one.
                is_zero = updates.equals(0)
                factors = x.like(1).where(is_zero, updates)
                alone = (dy * x.apply(self, indices, factors)).where(tally(is_zero).equals(1), 0)
                others = (dy * y).take(indices) / factors
                return (
                    dy.apply(self, indices, updates),
                    None,
                    alone.take(indices).where(is_zero, others),
                )
            case _:
                stays, wins = x.equals(y), updates.equals(y.take(indices))
                share = dy / (stays.cast(dy.dtype) + tally(wins))
                return share.where(stays, 0), None, share.take(indices).where(wins, 0)

    def batched(self, examples: Dim, x: Term, indices: Term, updates: Term) -> Term:
        places = indices.among_merged(examples, x.shape[1]).merged(examples)
        y = x.merged(examples).apply(self, places, updates.merged(examples))
        return y.split(examples, x.shape[1])
