"""Convolutions, over (batch, channels, ...)."""

from mslite.ir.operators import Window
from mslite.train.core.tensor import Tensor
from mslite.train.nn.layers.options import Layer, weight_and_bias
from mslite.train.ops.network import arguments as check
from mslite.train.ops.network.arguments import Sizes
from mslite.train.ops.network.convolution import convolve, output_paddings, spread
from mslite.train.ops.network.images import Padding, window


class _Filters(Layer):
    _rank: int

    def _configure(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Padding,
        dilation: Sizes,
        groups: int,
    ) -> Window:
        self.in_channels = check.whole(in_channels, "in_channels")
        self.out_channels = check.whole(out_channels, "out_channels")
        self.groups = check.whole(groups, "groups")
        check.require_divisible(in_channels, "in_channels", groups, "groups")
        check.require_divisible(out_channels, "out_channels", groups, "groups")
        self.kernel_size = check.sizes(kernel_size, "kernel_size", self._rank)
        op = Window(**window(self.kernel_size, stride, padding, dilation))
        self.stride, self.dilation = op.strides, op.dilations
        self.padding = padding if isinstance(padding, str) else op.pads[: self._rank]
        return op


class _Conv(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        has_bias: bool = True,
    ) -> None:
        self._configure(in_channels, out_channels, kernel_size, stride, padding, dilation, groups)
        shape = self.out_channels, self.in_channels // self.groups, *self.kernel_size
        self.weight, self.bias = weight_and_bias(shape, self.out_channels, has_bias)

    def construct(self, x: Tensor) -> Tensor:
        options = self.stride, self.padding, self.dilation, self.groups
        return convolve(self._rank, x, self.weight, self.bias, *options)


class _ConvTranspose(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        has_bias: bool = True,
        dilation: Sizes = 1,
    ) -> None:
        op = self._configure(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        )
        self.output_padding = output_paddings(op, padding, output_padding)
        shape = self.in_channels, self.out_channels // self.groups, *self.kernel_size
        self.weight, self.bias = weight_and_bias(shape, self.out_channels, has_bias)

    def construct(self, x: Tensor) -> Tensor:
        options = self.stride, self.padding, self.output_padding, self.dilation, self.groups
        return spread(self._rank, x, self.weight, self.bias, *options)


class Conv1d(_Conv):
    """Convolves (batch, channels, length). `padding` is a number, "same" or "valid"."""

    _rank = 1


class Conv2d(_Conv):
    """Convolves (batch, channels, height, width). Each size is a number or a pair."""

    _rank = 2


class ConvTranspose1d(_ConvTranspose):
    """The transpose of `Conv1d`. With padding "same", it multiplies the length by the stride."""

    _rank = 1


class ConvTranspose2d(_ConvTranspose):
    """The transpose of `Conv2d`. With padding "same", it multiplies each size by the stride."""

    _rank = 2
