"""Pooling, with channels first."""

from typing import Any

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike
from mslite.train.ops.network import arguments as check
from mslite.train.ops.network.arguments import Sizes
from mslite.train.ops.network.images import Images, Padding, in_float32, window

OutputSize = int | tuple[int | None, ...] | list[int | None]


def max_pool1d(
    x: TensorLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    *,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The largest element under a window. The stride is the window's size unless given."""
    return pool(x, ops.MaxPool(**pool_window(1, kernel_size, stride, padding, dilation, ceil_mode)))


def max_pool2d(
    x: TensorLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    *,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """As `max_pool1d`, over height and width."""
    return pool(x, ops.MaxPool(**pool_window(2, kernel_size, stride, padding, dilation, ceil_mode)))


def avg_pool1d(
    x: TensorLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    *,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean under a window. The stride is the window's size unless given."""
    return pool(x, averaging(1, kernel_size, stride, padding, ceil_mode, count_include_pad))


def avg_pool2d(
    x: TensorLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    *,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """As `avg_pool1d`, over height and width."""
    return pool(x, averaging(2, kernel_size, stride, padding, ceil_mode, count_include_pad))


def adaptive_avg_pool1d(x: TensorLike, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that cover the input. A size of None stays as it is."""
    return pool_adaptively(x, output_sizes(output_size, 1))


def adaptive_avg_pool2d(x: TensorLike, output_size: OutputSize) -> Tensor:
    """As `adaptive_avg_pool1d`, over height and width."""
    return pool_adaptively(x, output_sizes(output_size, 2))


def pool_window(
    rank: int,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Padding,
    dilation: Sizes,
    ceil_mode: bool,
) -> dict[str, Any]:
    kernel = check.sizes(kernel_size, "kernel_size", rank)
    found = window(kernel, kernel if stride is None else stride, padding, dilation)
    # More would let a window see nothing but padding.
    if padding != "same" and any(2 * n > k for n, k in zip(found["pads"], kernel, strict=False)):
        raise UsageError(f"padding {padding} must be at most half of kernel_size {kernel_size}")
    return {**found, "kernel": kernel, "ceil_mode": check.flag(ceil_mode, "ceil_mode")}


def averaging(
    rank: int,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Padding,
    ceil_mode: bool,
    count_include_pad: bool,
) -> ops.AveragePool:
    counts = check.flag(count_include_pad, "count_include_pad") and padding != "same"
    found = pool_window(rank, kernel_size, stride, padding, 1, ceil_mode)
    return ops.AveragePool(**found, count_padding=counts and any(found["pads"]))


def pool(x: TensorLike, op: ops.MaxPool | ops.AveragePool) -> Tensor:
    who = f"{'max' if isinstance(op, ops.MaxPool) else 'avg'}_pool{len(op.kernel)}d"
    images = Images.of(x, who, len(op.kernel))
    images.require_room(who, op, op.kernel, op.ceil_mode)
    return images.restore(in_float32(images.pixels, who).apply(op))


def output_sizes(output_size: OutputSize, rank: int) -> tuple[int | None, ...]:
    listed = check.each_axis(output_size, "output_size", rank)
    return tuple(None if n is None else check.whole(n, "output_size") for n in listed)


def pool_adaptively(x: TensorLike, counts: tuple[int | None, ...]) -> Tensor:
    rank = len(counts)
    images = Images.of(x, f"adaptive_avg_pool{rank}d", rank)
    y = images.pixels.mean(*(axis for axis, count in enumerate(counts, 1) if count == 1))
    kernel = [1] * rank
    for axis, count in enumerate(counts, 1):
        if count is None or count == (size := y.shape[axis]):
            continue
        if isinstance(size, int) and size % count == 0 and y.dtype == DType.FLOAT32:
            kernel[axis - 1] = size // count
        else:
            y = _average_unevenly(y, axis, count)
    if max(kernel) > 1:
        y = y.apply(averaging(rank, kernel, None, 0, False, False))
    return images.restore(y)


def _average_unevenly(x: Term, axis: int, count: int) -> Term:
    """A product with the matrix of which elements each window covers."""
    size, windows = x.sizes(x.shape[axis]), x.positions(count).along(0, 2)
    starts, stops = windows * size / count, ((windows + 1) * size + (count - 1)) / count
    covered = x.positions(x.shape[axis]).within(starts, stops - 1).cast(x.dtype)
    shares = covered / (stops - starts).cast(x.dtype)
    return shares.apply(ops.MatMul(), x.move(axis, x.rank - 2)).move(x.rank - 2, axis)
