"""The discrete Fourier transform. As a matrix product it would need a length's square in memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.operator import Operator
from mslite.ir.types import Array, TensorType, require

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term


class Fourier(Operator, opcode=30):
    """The discrete Fourier transform along axis 1 of [outer, length, inner, 2].

    The last axis holds real and imaginary parts. The inverse divides by the length.
    """

    inverse: bool = False

    def infer(self, x: TensorType) -> TensorType:
        require(
            x.dtype.is_float and x.rank == 4 and dims.may_equal(x.shape[3], 2),
            "it takes pairs of floats in four dimensions",
        )
        return x

    def reference(self, x: Array) -> Array:
        if not x.size:
            return x
        real, imaginary = np.moveaxis(x.astype(np.float64), 3, 0)
        y = (np.fft.ifft if self.inverse else np.fft.fft)(real + 1j * imaginary, axis=1)
        return np.stack([y.real, y.imag], axis=3).astype(x.dtype)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        back = dy.apply(Fourier(inverse=not self.inverse))
        length = x.sizes(x.shape[1]).cast(x.dtype)
        return back / length if self.inverse else back * length

    def batched(self, examples: Dim, x: Term) -> Term:
        return x.merged(examples).apply(self).split(examples, x.shape[1])
