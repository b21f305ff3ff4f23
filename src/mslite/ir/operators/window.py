"""Pooling, and the sliding window that it shares with convolution. Channels come last."""

import itertools
from collections.abc import Iterator, Sequence
from enum import IntEnum

import numpy as np

from mslite.ir.dims import Dim
from mslite.ir.operator import Operator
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


class Pool(Window):
    kernel: tuple[int, ...]
    ceil_mode: bool = False

    def infer(self, x: TensorType) -> TensorType:
        require(x.dtype.is_float, "it takes floats")
        require(all(cells > 0 for cells in self.kernel), "the window is empty")
        positions = self.positions(x, self.kernel, self.ceil_mode)
        return x.with_shape([x.shape[0], *positions, x.shape[-1]])


class MaxPool(Pool, opcode=16):
    """The largest element under a sliding window. Padding never wins."""

    def reference(self, x: Array) -> Array:
        taps = self.taps(x, self.kernel, -np.inf, self.ceil_mode, -np.inf)
        return np.asarray(np.max(list(taps), axis=0))


class AveragePool(Pool, opcode=17):
    """The mean under a sliding window. Cells past the declared padding never count."""

    count_padding: bool = False

    def reference(self, x: Array) -> Array:
        ones = np.ones_like(x[:1, ..., :1])
        cells = sum(self.taps(ones, self.kernel, self.count_padding, self.ceil_mode))
        return np.divide(sum(self.taps(x, self.kernel, 0, self.ceil_mode)), cells)
