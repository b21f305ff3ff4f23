"""The gradients of convolution and pooling, kept whole for speed. Channels come last.

Each has the attributes of the operator that it differentiates. `dy` is that operator's gradient.
"""

import math
from collections.abc import Sequence

import numpy as np

from mslite.ir import dims
from mslite.ir.operators.linear import Conv
from mslite.ir.operators.movement import listed_sizes
from mslite.ir.operators.window import Pool, Window
from mslite.ir.types import Array, TensorType, require


class ConvGradient(Window):
    groups: int = 1

    def convolution(self) -> Conv:
        return Conv(**vars(self))

    def by_group(self, x: Array) -> Array:
        """[..., channels] as [groups, pixels, channels / groups]."""
        pixels, channels = math.prod(x.shape[:-1]), x.shape[-1] // self.groups
        return x.reshape(pixels, self.groups, channels).swapaxes(0, 1)


class ConvInputGradient(ConvGradient, opcode=41):
    """The gradient of a convolution's input, which has `shape`: a transposed convolution."""

    shape_operands = (2,)

    def infer(self, dy: TensorType, weight: TensorType, shape: TensorType) -> TensorType:
        x = _of_shape(dy, shape)
        _require_alike(dy, self.convolution().infer(x, weight))
        return x

    def reference(self, dy: Array, weight: Array, shape: Array) -> Array:
        filters, *kernel, depth = weight.shape
        cells = weight.reshape(self.groups, filters // self.groups, math.prod(kernel), depth)
        shares = [
            (self.by_group(dy) @ cell).swapaxes(0, 1).reshape(*dy.shape[:-1], self.groups * depth)
            for cell in cells.transpose(2, 0, 1, 3)
        ]
        return _spread(self, shares, shape.tolist(), kernel)


class ConvWeightGradient(ConvGradient, opcode=42):
    """The gradient of a convolution's weights, which have `shape`."""

    shape_operands = (2,)

    def infer(self, x: TensorType, dy: TensorType, shape: TensorType) -> TensorType:
        weight = _of_shape(dy, shape)
        _require_alike(dy, self.convolution().infer(x, weight))
        return weight

    def reference(self, x: Array, dy: Array, shape: Array) -> Array:
        by_filter = self.by_group(dy).swapaxes(1, 2)
        cells = [by_filter @ self.by_group(seen) for seen in self.taps(x, shape[1:-1].tolist(), 0)]
        return np.stack(cells, 2).reshape(shape.tolist())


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
        _require_alike(dy, super().infer(x))
        return x.with_shape(x.shape)

    def reference(self, x: Array, dy: Array) -> Array:
        shares = [np.where(wins, dy, 0) for wins in self.winners(x)]
        return _spread(self, shares, x.shape, self.kernel, self.ceil_mode)


class MaxPoolTangent(MaxPoolDerivative, opcode=44):
    """`dx` at each window's first maximum of `x`: the transpose of `MaxPoolGradient`."""

    def infer(self, x: TensorType, dx: TensorType) -> TensorType:  # type: ignore[override]
        _require_alike(dx, x)
        return super().infer(x)

    def reference(self, x: Array, dx: Array) -> Array:
        seen = list(self.taps(dx, self.kernel, 0, self.ceil_mode))
        return np.asarray(np.where(self.winners(x), seen, 0).sum(0))


class AveragePoolGradient(Pool, opcode=45):
    """The gradient of `AveragePool`'s input, which has `shape`."""

    count_padding: bool = False
    shape_operands = (1,)

    def infer(self, dy: TensorType, shape: TensorType) -> TensorType:  # type: ignore[override]
        x = _of_shape(dy, shape)
        _require_alike(dy, super().infer(x))
        return x

    def reference(self, dy: Array, shape: Array) -> Array:
        ones = np.ones((1, *shape[1:-1], 1), dy.dtype)
        cells = sum(self.taps(ones, self.kernel, self.count_padding, self.ceil_mode))
        shares = [dy / cells] * math.prod(self.kernel)
        return _spread(self, shares, shape.tolist(), self.kernel, self.ceil_mode)


def _of_shape(like: TensorType, shape: TensorType) -> TensorType:
    sizes = [dims.unknown() if n is None else n for n in listed_sizes(shape)]
    require(all(n >= 0 for n in sizes if isinstance(n, int)), "a size is negative")
    require(len(sizes) == like.rank > 2, "the shape does not have the gradient's dimensions")
    return like.with_shape(sizes)


def _require_alike(gradient: TensorType, of: TensorType) -> None:
    require(
        (gradient.dtype, gradient.rank) == (of.dtype, of.rank)
        and all(map(dims.may_equal, gradient.shape, of.shape)),
        f"the gradient is {gradient}, but it belongs to {of}",
    )


def _spread(
    op: Window, shares: list[Array], shape: Sequence[int], kernel: Sequence[int], ceil: bool = False
) -> Array:
    """The transpose of `op.taps`: adds each cell's share to the pixel that the cell saw."""
    batch, *spatial, channels = shape
    count = math.prod(spatial)
    pixels = np.arange(count).reshape(1, *spatial, 1)
    total = np.zeros((batch, count + 1, channels), shares[0].dtype)  # The last pixel is padding.
    for seen, share in zip(op.taps(pixels, kernel, count, ceil, count), shares, strict=True):
        total[:, seen[0, ..., 0]] += share
    return total[:, :count].reshape(shape)
