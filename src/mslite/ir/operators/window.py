"""The sliding window that convolution and pooling share. Channels come last."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.operator import Operator, attribute_types
from mslite.ir.operators.movement import listed_sizes
from mslite.ir.types import Array, TensorType, require

MAX_SPATIAL_RANK = 3


class Padding(IntEnum):
    """`SAME` modes pad to `ceil(size / stride)` positions; an odd cell goes last or first."""

    EXPLICIT = 0
    SAME_UPPER = 1
    SAME_LOWER = 2


class Window(Operator):
    """A window over [batch, *spatial, channels]. `pads` lists each axis's start, then each end."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    padding: Padding = Padding.EXPLICIT

    def as_operator(self, kind: type) -> Any:
        """Another operator over this window, with the attributes that the two share."""
        shared = vars(self).keys() & attribute_types(kind)
        return kind(**{name: getattr(self, name) for name in shared})

    def positions(self, x: TensorType, kernel: Sequence[Dim], ceil: bool = False) -> list[Dim]:
        rank = len(kernel)
        require(1 <= rank <= MAX_SPATIAL_RANK, "a window has one to three spatial axes")
        require(x.rank == rank + 2, f"the input needs {rank + 2} dimensions")
        require(
            len(self.strides) == len(self.dilations) == rank and len(self.pads) == 2 * rank,
            "the strides, dilations and pads do not match the window's axes",
        )
        require(min(self.strides + self.dilations) > 0, "strides and dilations must be positive")
        require(min(self.pads) >= 0, "the padding is negative")
        counts = [self._count(axis, x.shape[axis + 1], kernel[axis], ceil) for axis in range(rank)]
        require(all(n > 0 for n in counts if isinstance(n, int)), "the window exceeds the input")
        return counts

    def taps(
        self, x: Array, kernel: Sequence[int], fill: float, ceil: bool = False, beyond: float = 0
    ) -> Iterator[Array]:
        """What each cell of the window sees at every position.

        Padding holds `fill`, and the cells that rounding up adds past it hold `beyond`.
        """
        counts, padding, overhang = [], [], []
        for axis, (size, cells) in enumerate(zip(x.shape[1:-1], kernel, strict=True)):
            count = self._count(axis, size, cells, ceil)
            if not isinstance(count, int) or count < 1:
                raise ValueError("the window exceeds the input")
            reach = (count - 1) * self.strides[axis] + (cells - 1) * self.dilations[axis] + 1
            before, after = self.pads[axis], self.pads[axis + len(kernel)]
            if self.padding != Padding.EXPLICIT:
                total = max(reach - size, 0)
                before = (total + (self.padding == Padding.SAME_LOWER)) // 2
                after = total - before
            counts.append(count)
            padding.append((before, after))
            overhang.append((0, max(reach - size - before - after, 0)))
        x = np.pad(x, [(0, 0), *padding, (0, 0)], constant_values=fill)
        x = np.pad(x, [(0, 0), *overhang, (0, 0)], constant_values=beyond)
        for cell in itertools.product(*map(range, kernel)):
            axes = zip(cell, self.dilations, self.strides, counts, strict=True)
            yield x[:, *(slice(i * d, i * d + (n - 1) * s + 1, s) for i, d, s, n in axes)]

    def spread(
        self, shares: list[Array], shape: Sequence[int], kernel: Sequence[int], ceil: bool = False
    ) -> Array:
        """The transpose of `taps`: adds each cell's share to the pixel that the cell saw."""
        batch, *spatial, channels = shape
        count = math.prod(spatial)
        pixels = np.arange(count).reshape(1, *spatial, 1)
        total = np.zeros(
            (batch, count + 1, channels), shares[0].dtype
        )  # The last pixel is padding.
        for seen, share in zip(self.taps(pixels, kernel, count, ceil, count), shares, strict=True):
            total[:, seen[0, ..., 0]] += share
        return total[:, :count].reshape(shape)

    def _count(self, axis: int, size: Dim, cells: Dim, ceil: bool) -> Dim:
        stride = self.strides[axis]
        if self.padding != Padding.EXPLICIT:
            return (size + stride - 1) // stride
        before, after = self.pads[axis], self.pads[axis + len(self.strides)]
        slack = after - (cells - 1) * self.dilations[axis] - 1
        if ceil and isinstance(slack, int):
            # Rounding up may add a position, but none may start in the padding at the end.
            slack = min(slack + stride - 1, -1)
        return (size + before + slack + stride) // stride


def of_shape(like: TensorType, shape: TensorType) -> TensorType:
    sizes = [dims.unknown() if n is None else n for n in listed_sizes(shape)]
    require(all(n >= 0 for n in sizes if isinstance(n, int)), "a size is negative")
    require(len(sizes) == like.rank > 2, "the shape does not have the gradient's dimensions")
    return like.with_shape(sizes)


def require_alike(gradient: TensorType, of: TensorType) -> None:
    require(
        (gradient.dtype, gradient.rank) == (of.dtype, of.rank)
        and all(map(dims.may_equal, gradient.shape, of.shape)),
        f"the gradient is {gradient}, but it belongs to {of}",
    )
