"""Layers that change the size of (batch, channels, ...), and have no weights."""

from mslite.ir.operators import MaxPool
from mslite.train.core.tensor import Tensor
from mslite.train.nn.layers.options import Layer
from mslite.train.ops.network.arguments import Sizes
from mslite.train.ops.network.images import Padding
from mslite.train.ops.network.pooling import (
    OutputSize,
    averaging,
    output_sizes,
    pool,
    pool_adaptively,
    pool_window,
)
from mslite.train.ops.network.resizing import Resizing, Scales


class _MaxPool(Layer):
    _rank: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        dilation: Sizes = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        self._op = MaxPool(
            **pool_window(self._rank, kernel_size, stride, padding, dilation, ceil_mode)
        )

    def construct(self, x: Tensor) -> Tensor:
        return pool(x, self._op)


class _AvgPool(Layer):
    _rank: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        *,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        self._op = averaging(self._rank, kernel_size, stride, padding, ceil_mode, count_include_pad)

    def construct(self, x: Tensor) -> Tensor:
        return pool(x, self._op)


class _AdaptiveAvgPool(Layer):
    _rank: int

    def __init__(self, output_size: OutputSize) -> None:
        self.output_size = output_sizes(output_size, self._rank)

    def construct(self, x: Tensor) -> Tensor:
        return pool_adaptively(x, self.output_size)


class MaxPool1d(_MaxPool):
    """The largest element under a window. The stride is the window's size unless given."""

    _rank = 1


class MaxPool2d(_MaxPool):
    """As `MaxPool1d`, over height and width."""

    _rank = 2


class AvgPool1d(_AvgPool):
    """The mean under a window. The stride is the window's size unless given."""

    _rank = 1


class AvgPool2d(_AvgPool):
    """As `AvgPool1d`, over height and width."""

    _rank = 2


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """The means of `output_size` windows that cover an input of any length."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """As `AdaptiveAvgPool1d`, over height and width. A size of None stays as it is."""

    _rank = 2


class Upsample(Layer):
    """Resizes to `size` or by `scale_factor`: "nearest", "linear", "bilinear" or "bicubic"."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: Scales | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        self._resizing = Resizing(size, scale_factor, mode, align_corners)

    def construct(self, x: Tensor) -> Tensor:
        return self._resizing(x)
