"""Convolution and transposed convolution, with channels first."""

from __future__ import annotations

from collections.abc import Sequence

from mslite.converter.lowering.conv_transpose import conv_transpose, full_length
from mslite.ir import operators as ops
from mslite.ir.dims import Dim
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike, wrap
from mslite.train.ops.network import arguments as check
from mslite.train.ops.network.arguments import Sizes
from mslite.train.ops.network.images import AXIS_NAMES, Images, Padding, in_float32, window


def conv1d(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """`x` is (batch, channels, length), and `weight` is (filters, channels / groups, length)."""
    return convolve(1, x, weight, bias, stride, padding, dilation, groups)


def conv2d(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """As `conv1d`, over height and width."""
    return convolve(2, x, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    *,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """`x` is (batch, channels, length), and `weight` is (channels, filters / groups, length)."""
    return spread(1, x, weight, bias, stride, padding, output_padding, dilation, groups)


def conv_transpose2d(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    *,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """As `conv_transpose1d`, over height and width."""
    return spread(2, x, weight, bias, stride, padding, output_padding, dilation, groups)


def convolve(
    rank: int,
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    who, groups = f"conv{rank}d", check.whole(groups, "groups")
    given = check.floats(x, who)
    filters = check.weights(weight, given, who, "weights", "out", "in", *AXIS_NAMES[rank])
    count, depth, *kernel = filters.shape
    images = Images.of(wrap(given), who, rank, depth * groups)
    op = ops.Conv(**window(kernel, stride, padding, dilation), groups=groups)
    images.require_room(who, op, kernel)
    shift = check.optional(bias, given, who, "a bias", count)
    pixels, filters = in_float32(images.pixels, who), in_float32(filters.move(1, rank + 1), who)
    return images.restore(pixels.apply(op, filters, shift and in_float32(shift, who)))


def spread(
    rank: int,
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None,
    stride: Sizes,
    padding: Padding,
    output_padding: Sizes,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    who, groups = f"conv_transpose{rank}d", check.whole(groups, "groups")
    given = check.floats(x, who)
    filters = check.weights(weight, given, who, "weights", "in", "out", *AXIS_NAMES[rank])
    channels, count, *kernel = filters.shape
    images = Images.of(wrap(given), who, rank, channels)
    shift = check.optional(bias, given, who, "a bias", count * groups)
    op = ops.Window(**window(kernel, stride, padding, dilation))
    extra = output_paddings(op, padding, output_padding)
    starts: Sequence[Dim] = op.pads[:rank]
    full = list(map(full_length, images.spatial, kernel, op.strides, op.dilations))
    lengths = [n - 2 * start + more for n, start, more in zip(full, starts, extra, strict=True)]
    if padding == "same":
        lengths = [size * step for size, step in zip(images.spatial, op.strides, strict=True)]
        excess = [n - length for n, length in zip(full, lengths, strict=True)]
        starts = [max(n, 0) // 2 if isinstance(n, int) else n // 2 for n in excess]
    if any(isinstance(n, int) and n < 1 for n in lengths):
        raise UsageError(f"{who} has padding that crops all of its result, {tuple(full)}")
    y = conv_transpose(
        given.build,
        in_float32(images.pixels, who).value,
        in_float32(filters.move(1, rank + 1), who).value,
        in_float32(shift, who).value if shift else None,
        strides=op.strides,
        starts=starts,
        lengths=lengths,
        dilations=op.dilations,
        groups=groups,
    )
    return images.restore(Term(given.build, y))


def output_paddings(op: ops.Window, padding: Padding, output_padding: Sizes) -> tuple[int, ...]:
    extra = check.sizes(output_padding, "output_padding", len(op.strides), 0)
    if any(n >= max(steps) for n, *steps in zip(extra, op.strides, op.dilations, strict=True)):
        raise UsageError(f"output_padding {extra} must be less than the stride or the dilation")
    if padding == "same" and any(extra):
        raise UsageError("padding 'same' fixes the result's size, so it takes no output_padding")
    return extra
