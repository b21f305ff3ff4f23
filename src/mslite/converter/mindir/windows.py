"""MindSpore's convolution, pooling and resizing."""

import math
from collections.abc import Callable
from typing import Any

from mslite.converter.mindir.primitive import (
    Item,
    elements,
    integers,
    primitive,
    require_channels_first,
    vector,
)
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.calls import OnnxCalls
from mslite.ir.graph import Value

_PAD_MODES = {0: "pad", 1: "same", 2: "valid"}
# Uneven adaptive pooling takes a node for each position along an axis.
MAX_UNEVEN_POSITIONS = 256


def _spatial(x: Value, setting: Item) -> list[int]:
    """One number for each spatial axis. MindSpore may give one for all, or one for every axis."""
    listed, rank = integers(setting), x.rank - 2
    return listed * rank if len(listed) == 1 else listed[-rank:]


def _pad_mode(given: str | int) -> str:
    mode = _PAD_MODES[given] if isinstance(given, int) else given.lower()
    if mode not in ("pad", "calculated", "same", "valid"):
        raise NodeError(f"the padding mode '{given}' is not supported")
    return mode


def _padding(x: Value, pad_mode: str | int, pad: Item) -> dict[str, Any]:
    """`pad` lists the start and the end of each axis in turn."""
    mode, listed = _pad_mode(pad_mode), integers(pad)
    if mode in ("same", "valid"):
        return {"auto_pad": "SAME_UPPER" if mode == "same" else "VALID"}
    listed = listed * 2 * (x.rank - 2) if len(listed) == 1 else listed
    return {"pads": listed[::2] + listed[1::2]}


@primitive("Conv2D")
def conv(
    op: OnnxCalls,
    x: Value,
    weight: Value,
    *,
    pad_mode: Item = "valid",
    pad: Item = 0,
    stride: Item = 1,
    dilation: Item = 1,
    group: int = 1,
) -> Item:
    steps = {"strides": _spatial(x, stride), "dilations": _spatial(x, dilation)}
    return op.Conv(x, weight, group=group, **steps, **_padding(x, pad_mode, pad))


@primitive("Conv3D")
def conv_3d(
    op: OnnxCalls,
    x: Value,
    weight: Value,
    *,
    strides: Item,
    dilations: Item,
    pad_mode: Item = "valid",
    pad: Item = 0,
    group: int = 1,
) -> Item:
    steps = {"stride": strides, "dilation": dilations}
    return conv(op, x, weight, pad_mode=pad_mode, pad=pad, group=group, **steps)


@primitive("Conv2DTranspose", "Conv2DBackpropInput")
def conv_transpose(
    op: OnnxCalls,
    x: Value,
    weight: Value,
    input_sizes: Item,
    *,
    pad_mode: Item = "valid",
    pad: Item = 0,
    stride: Item = 1,
    dilation: Item = 1,
    group: int = 1,
) -> Item:
    """The gradient of the convolution that takes an input of `input_sizes` to `x`."""
    strides, dilations = _spatial(x, stride), _spatial(x, dilation)
    starts, ends, extras = [], [], []
    pads = _padding(x, pad_mode, pad).get("pads", [0] * 4)
    for axis, wanted in enumerate(elements(op, input_sizes)[2:]):
        size, step = x.shape[2 + axis], strides[axis]
        reach = (integers(weight.shape[2 + axis])[0] - 1) * dilations[axis] + 1
        if isinstance(size, int) and isinstance(wanted, int):
            surplus = (size - 1) * step + reach - wanted
        elif _pad_mode(pad_mode) in ("same", "valid"):  # As nn.Conv2dTranspose sizes its result.
            surplus = reach - step if _pad_mode(pad_mode) == "same" else min(reach - step, 0)
        else:
            surplus = pads[axis] + pads[2 + axis]
        start = max(surplus, 0) // 2 if _pad_mode(pad_mode) == "same" else pads[axis]
        starts.append(start)
        ends.append(max(surplus - start, 0))
        extras.append(max(start - surplus, 0))
    steps = {"strides": strides, "dilations": dilations}
    return op.ConvTranspose(
        x, weight, group=group, pads=starts + ends, output_padding=extras, **steps
    )


def _window(x: Value, kernel: Item, strides: Item) -> dict[str, Any]:
    return {"kernel_shape": _spatial(x, kernel), "strides": _spatial(x, strides)}


@primitive("MaxPool", "MaxPool3D")
def max_pool(
    op: OnnxCalls,
    x: Value,
    *,
    kernel_size: Item = 1,
    strides: Item = 1,
    pad_mode: Item = "valid",
    pad_list: Item = 0,
    ceil_mode: int = 0,
) -> Item:
    window = _window(x, kernel_size, strides) | _padding(x, pad_mode, pad_list)
    return op.MaxPool(x, ceil_mode=int(ceil_mode > 0), **window)


@primitive("MaxPoolWithArgmaxV2", "MaxPool3DWithArgmax")
def padded_max_pool(
    op: OnnxCalls,
    x: Value,
    *,
    strides: Item,
    kernel_size: Item = None,
    ksize: Item = None,
    pads: Item = 0,
    dilation: Item = 1,
    ceil_mode: bool = False,
) -> tuple[Value]:
    window = _window(x, kernel_size or ksize, strides)
    window |= {"pads": _spatial(x, pads) * 2, "dilations": _spatial(x, dilation)}
    return (op.MaxPool(x, ceil_mode=int(ceil_mode), **window),)


@primitive("AvgPool", "AvgPool3D")
def average_pool(
    op: OnnxCalls,
    x: Value,
    kernel_size: Item = 1,
    strides: Item = 1,
    pad_mode: Item = "valid",
    data_format: Item = "NCHW",
    *,
    pad_list: Item = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor_override: int = 0,
) -> Item:
    require_channels_first(data_format)
    if divisor_override:
        raise NodeError("divisor_override is not supported")
    window = _window(x, kernel_size, strides) | _padding(x, pad_mode, pad_list)
    return op.AveragePool(
        x, ceil_mode=int(ceil_mode), count_include_pad=int(count_include_pad), **window
    )


def _adaptive(op: OnnxCalls, x: Value, output_size: Item, reduce: Callable[..., Value]) -> Value:
    """Both the mean and the maximum of a rectangle can be taken an axis at a time."""
    counts = integers(output_size)
    counts = counts * 2 if len(counts) == 1 else counts
    if set(counts) == {1}:
        return reduce(x, list(range(x.rank - len(counts), x.rank)))
    for axis, count in enumerate(counts, x.rank - len(counts)):
        size = x.shape[axis]
        if count == -1:
            continue
        if not isinstance(size, int):
            raise NodeError("it needs a fixed size; give one with --input-shape")
        if size % count == 0:
            cells = op.build.reshape(
                x, (*x.shape[:axis], count, size // count, *x.shape[axis + 1 :])
            )
            x = reduce(cells, [axis + 1], keepdims=0)
        elif count <= MAX_UNEVEN_POSITIONS:
            spans = [
                ([i * size // count], [math.ceil((i + 1) * size / count)]) for i in range(count)
            ]
            x = op.Concat(
                *(reduce(op.Slice(x, *span, [axis]), [axis]) for span in spans), axis=axis
            )
        else:
            raise NodeError(f"more than {MAX_UNEVEN_POSITIONS} uneven positions are not supported")
    return x


@primitive("AdaptiveAvgPool2D", "AdaptiveAvgPool2DExt")
def adaptive_average_pool(op: OnnxCalls, x: Value, output_size: Item) -> Value:
    return _adaptive(op, x, output_size, op.ReduceMean)


@primitive("AdaptiveMaxPool2D")
def adaptive_max_pool(op: OnnxCalls, x: Value, output_size: Item) -> tuple[Value]:
    return (_adaptive(op, x, output_size, op.ReduceMax),)


def _resize(op: OnnxCalls, x: Value, size: Item, coordinates: str, **mode: str) -> Item:
    sizes = vector(op, size)
    return op.Resize(
        x, None, None, sizes, axes=[2, 3], coordinate_transformation_mode=coordinates, **mode
    )


@primitive("ResizeBilinear", "ResizeBilinearV2")
def resize_bilinear(
    op: OnnxCalls,
    x: Value,
    size: Item,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Item:
    coordinates = "half_pixel" if half_pixel_centers else "asymmetric"
    return _resize(op, x, size, "align_corners" if align_corners else coordinates, mode="linear")


@primitive("ResizeNearestNeighbor", "ResizeNearestNeighborV2")
def resize_nearest(
    op: OnnxCalls,
    x: Value,
    size: Item,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Item:
    if align_corners or half_pixel_centers:
        coordinates = "align_corners" if align_corners else "half_pixel"
        return _resize(op, x, size, coordinates, nearest_mode="round_prefer_ceil")
    return _resize(op, x, size, "asymmetric", nearest_mode="floor")


@primitive("DepthToSpace")
def depth_to_space(op: OnnxCalls, x: Value, block_size: int) -> Item:
    return op.DepthToSpace(x, blocksize=block_size)


@primitive("SpaceToDepth")
def space_to_depth(op: OnnxCalls, x: Value, block_size: int) -> Item:
    return op.SpaceToDepth(x, blocksize=block_size)
