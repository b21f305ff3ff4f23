"""Pooling, and its gradients, which have its attributes. Channels come last."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from mslite.ir.dims import Dim
from mslite.ir.operators.window import Window, of_shape, require_alike
from mslite.ir.types import Array, TensorType, require

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term


class Pool(Window):
    kernel: tuple[int, ...]
    ceil_mode: bool = False

    def infer(self, x: TensorType) -> TensorType:
        require(x.dtype.is_float, "it takes floats")
        require(all(cells > 0 for cells in self.kernel), "the window is empty")
        positions = self.positions(x, self.kernel, self.ceil_mode)
        return x.with_shape([x.shape[0], *positions, x.shape[-1]])

    def batched(self, examples: Dim, x: Term, *others: Term) -> Term:
        y = x.merged(examples).apply(self, *(other.merged(examples) for other in others))
        return y.split(examples, x.shape[1])


class MaxPool(Pool, opcode=16):
    """The largest element under a sliding window. Padding never wins."""

    def reference(self, x: Array) -> Array:
        taps = self.taps(x, self.kernel, -np.inf, self.ceil_mode, -np.inf)
        return np.asarray(np.max(list(taps), axis=0))

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return x.apply(self.as_operator(MaxPoolGradient), dy)


class AveragePool(Pool, opcode=17):
    """The mean under a sliding window. Cells past the declared padding never count."""

    count_padding: bool = False

    def reference(self, x: Array) -> Array:
        ones = np.ones_like(x[:1, ..., :1])
        cells = sum(self.taps(ones, self.kernel, self.count_padding, self.ceil_mode))
        return np.divide(sum(self.taps(x, self.kernel, 0, self.ceil_mode)), cells)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy.apply(self.as_operator(AveragePoolGradient), x.sizes(*x.shape))


class MaxPoolDerivative(Pool):
    def winners(self, x: Array) -> list[Array]:
        """For each cell of the window, where it is the first maximum, or else the first NaN."""
        seen = np.array(list(self.taps(x, self.kernel, -np.inf, self.ceil_mode, -np.inf)))
        inside = list(self.taps(np.ones(x.shape, bool), self.kernel, 0, self.ceil_mode))
        is_maximum = ((seen == seen.max(0)) | np.isnan(seen)) & inside
        return list(is_maximum & (is_maximum.cumsum(0) == 1))


class MaxPoolGradient(MaxPoolDerivative, opcode=43):
    """The gradient of `MaxPool`'s input. The first of a window's tied maxima takes all."""

    def infer(self, x: TensorType, dy: TensorType) -> TensorType:  # type: ignore[override]
        require_alike(dy, super().infer(x))
        return x.with_shape(x.shape)

    def reference(self, x: Array, dy: Array) -> Array:
        shares = [np.where(wins, dy, 0) for wins in self.winners(x)]
        return self.spread(shares, x.shape, self.kernel, self.ceil_mode)

    def gradient(self, ddx: Term, dx: Term, x: Term, dy: Term) -> Gradients:
        return None, x.apply(self.as_operator(MaxPoolTangent), ddx)


class MaxPoolTangent(MaxPoolDerivative, opcode=44):
    """`dx` at each window's first maximum of `x`: the transpose of `MaxPoolGradient`."""

    def infer(self, x: TensorType, dx: TensorType) -> TensorType:  # type: ignore[override]
        require_alike(dx, x)
        return super().infer(x)

    def reference(self, x: Array, dx: Array) -> Array:
        seen = list(self.taps(dx, self.kernel, 0, self.ceil_mode))
        return np.asarray(np.where(self.winners(x), seen, 0).sum(0))

    def gradient(self, dy: Term, y: Term, x: Term, dx: Term) -> Gradients:
        return None, x.apply(self.as_operator(MaxPoolGradient), dy)


class AveragePoolGradient(Pool, opcode=45):
    """The gradient of `AveragePool`'s input, which has `shape`."""

    count_padding: bool = False
    shape_operands = (1,)

    def infer(self, dy: TensorType, shape: TensorType) -> TensorType:  # type: ignore[override]
        x = of_shape(dy, shape)
        require_alike(dy, super().infer(x))
        return x

    def reference(self, dy: Array, shape: Array) -> Array:
        ones = np.ones((1, *shape[1:-1], 1), dy.dtype)
        cells = sum(self.taps(ones, self.kernel, self.count_padding, self.ceil_mode))
        shares = [dy / cells] * math.prod(self.kernel)
        return self.spread(shares, shape.tolist(), self.kernel, self.ceil_mode)

    def gradient(self, ddx: Term, dx: Term, dy: Term, shape: Term) -> Gradients:
        return ddx.apply(self.as_operator(AveragePool))

    def batched(self, examples: Dim, x: Term, *others: Term) -> Term:
        shape = others[0] * x.sizes(examples, *[1] * (x.rank - 2))
        return x.merged(examples).apply(self, shape).split(examples, x.shape[1])
