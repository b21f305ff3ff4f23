"""Operators that make or follow indices."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.operator import NO_FLOATS, Operator
from mslite.ir.parts import Taken
from mslite.ir.types import Array, TensorType, require, require_axis

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term


def counted_size(count: TensorType) -> Dim:
    require(count.dtype == DType.INT64 and count.size == 1, "the count is not one int64")
    known = count.contents[0] if count.contents else None
    require(not isinstance(known, int) or known >= 0, "the count is negative")
    return dims.unknown() if known is None else known


class Gather(Operator, opcode=9):
    """The slices of `x` at `indices` along `axis`. Negative indices count from the end."""

    axis: int

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        require_axis(self.axis, x)
        require(indices.dtype in (DType.INT32, DType.INT64), "the indices are not int32 or int64")
        result = x.with_shape(x.shape[: self.axis] + indices.shape + x.shape[self.axis + 1 :])
        known = indices.known_integers()
        if x.contents is None or known is None or not result.is_trackable:
            return result
        elements = x.elements()
        size = elements.shape[self.axis]
        require(all(-size <= index < size for index in known), "an index is out of range")
        return result.holding(elements.take(np.array(known, np.intp), self.axis))

    def reference(self, x: Array, indices: Array) -> Array:
        return np.take(x, indices, self.axis)

    def gradient(self, dy: Term, y: Term, x: Term, indices: Term) -> Gradients:
        return Taken(dy, self.axis, indices)

    def batched(self, examples: Dim, x: Term, indices: Term) -> Term:
        axis = self.axis
        if indices.is_shared:
            return x.take(indices.only(), axis + 1)
        if x.is_shared:
            return x.only().take(indices, axis).move(axis, 0)
        rows = x.move(axis + 1, 1).merged(examples)
        y = rows.take(indices.among_merged(examples, x.shape[axis + 1]))
        own = indices.rank
        return y.transpose(0, *range(own, own + axis), *range(1, own), *range(own + axis, y.rank))


class Iota(Operator, opcode=10):
    """The int64 vector 0, 1, ... of `count` elements."""

    shape_operands = (0,)
    no_gradient = NO_FLOATS

    def infer(self, count: TensorType) -> TensorType:
        result = TensorType(DType.INT64, (counted_size(count),))
        return result.holding(np.arange(result.elements().size)) if result.is_trackable else result

    def reference(self, count: Array) -> Array:
        if count.item() < 0:
            raise ValueError("the count is negative")
        return np.arange(count.item(), dtype=np.int64)


class NonZero(Operator, opcode=11):
    """The coordinates, [rank, count], of the first `count` true elements, padded with zeros.

    Taking the count as an input makes a data-dependent shape an ordinary shape operand.
    """

    shape_operands = (1,)
    no_gradient = NO_FLOATS

    def infer(self, x: TensorType, count: TensorType) -> TensorType:
        require(x.dtype == DType.BOOL, "the input is not boolean")
        return TensorType(DType.INT64, (x.rank, counted_size(count)))

    def reference(self, x: Array, count: Array) -> Array:
        found = np.argwhere(x).T[:, : count.item()].astype(np.int64)
        return np.pad(found, [(0, 0), (0, count.item() - found.shape[1])])
