"""Reading the bytes of one type as another."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mslite._dtypes import DType
from mslite.ir.operator import Operator
from mslite.ir.types import Array, TensorType, require

if TYPE_CHECKING:
    from mslite.ir.dims import Dim
    from mslite.ir.terms import Term


class BitCast(Operator, opcode=40):
    """The bytes of `x` as another type of the same width. Not every byte is a valid boolean."""

    to: DType
    no_gradient = "bytes do not vary smoothly"

    def infer(self, x: TensorType) -> TensorType:
        require(x.dtype.numpy.itemsize == self.to.numpy.itemsize, "the types differ in width")
        require(self.to != DType.BOOL, "it cannot make booleans")
        return TensorType(self.to, x.shape)

    def reference(self, x: Array) -> Array:
        return x.view(self.to.numpy)

    def batched(self, examples: Dim, x: Term) -> Term:
        return x.apply(self)
