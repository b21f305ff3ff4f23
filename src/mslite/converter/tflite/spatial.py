"""TFLite's pooling, resizing and transposed convolution."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering.conv_transpose import conv_transpose, full_length
from mslite.converter.lowering.quantized import Grid
from mslite.converter.lowering.resize import (
    Coordinates,
    Interpolation,
    Resampling,
    Rounding,
    resize,
)
from mslite.converter.node_errors import NodeError
from mslite.converter.tflite.layers import as_hybrid_sees, window_of
from mslite.converter.tflite.node import TfliteNode, clip, importer
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value
from mslite.ir.terms import Term


def _pool(node: TfliteNode, x: Term, kind: ops.Reduction) -> Term:
    window = window_of(node.options)
    window["kernel"] = _kernel(node)
    op = ops.MaxPool(**window) if kind == ops.Reduction.MAX else ops.AveragePool(**window)
    y = x.apply(op)
    return x.reduce(kind, 1, 2) if _is_global(node, x.value, y.value) else y


def _kernel(node: TfliteNode) -> tuple[int, int]:
    return node.options["filter_h"], node.options["filter_w"]


def _is_global(node: TfliteNode, x: Value, y: Value) -> bool:
    return x.shape[1:3] == _kernel(node) and y.shape[1:3] == (1, 1)


def _integer_mean(build: Builder, node: TfliteNode, q: Value, channels: int) -> Term:
    """The mean of the stored integers, with halves rounded away from zero as TFLite does."""

    def sum_windows(x: Value, groups: int) -> Term:
        ones = build(ops.Expand(), one, build.sizes([groups, *_kernel(node), 1]))
        return Term(build, build(ops.IntegerConv(groups=groups, **window), x, ones))

    one, window = build.constant(1, DType.INT8), window_of(node.options)
    pooled = _pool(node, Term(build, q).cast(DType.FLOAT32), ops.Reduction.MEAN).value
    if _is_global(node, q, pooled):
        sums = Term(build, q).apply(ops.IntegerSum(start=1, stop=3, x_zero=0))
        counts = sums.like(np.prod(_kernel(node)).item())
    else:
        sums = sum_windows(q, channels)
        counts = sum_windows(build(ops.Expand(), one, build.sizes([1, *q.shape[1:3], 1])), 1)
    return (sums + (counts / 2).where(sums > 0, -(counts / 2))) / counts


def _activate_stored(node: TfliteNode, y: Term, grid: Grid) -> Value:
    if node.options["activation"]:
        y = clip(y, (grid.nearest(node.clip[0]), grid.nearest(node.clip[1])))
    return y.cast(grid.dtype).value


@importer("AVERAGE_POOL_2D")
def average_pool(build: Builder, node: TfliteNode) -> Value:
    grids, q = node.byte_grids(0), node.stored(0)
    if grids and grids[0] == grids[1] and isinstance(q.shape[-1], int):
        return _activate_stored(node, _integer_mean(build, node, q, q.shape[-1]), grids[1])
    return node.activate(_pool(node, node.term(0), ops.Reduction.MEAN)).value


@importer("MAX_POOL_2D")
def max_pool(build: Builder, node: TfliteNode) -> Value:
    x, grid = Term(build, node.stored(0)), node.outputs[0].grid
    if x.dtype in ops.BYTE_DTYPES:
        y = x.apply(ops.IntegerMaxPool(kernel=_kernel(node), **window_of(node.options)))
    else:  # float32 holds every narrow integer, so the result is exact.
        y = _pool(node, x.cast(DType.FLOAT32), ops.Reduction.MAX)
    return _activate_stored(node, y, grid) if grid else node.activate(y).value


@importer("L2_POOL_2D")
def l2_pool(build: Builder, node: TfliteNode) -> Value:
    x = node.term(0)
    return node.activate(_pool(node, x * x, ops.Reduction.MEAN).apply(ops.Sqrt())).value


@importer("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize_node(build: Builder, node: TfliteNode) -> Value:
    is_nearest = node.name == "RESIZE_NEAREST_NEIGHBOR"
    coordinates, rounding = Coordinates.ASYMMETRIC, Rounding.FLOOR
    if node.options["align_corners"] and node.options["half_pixel_centers"]:
        raise NodeError("aligned corners and half-pixel centres exclude each other")
    if node.options["align_corners"]:
        coordinates, rounding = Coordinates.ALIGN_CORNERS, Rounding.ROUND_PREFER_CEIL
    elif node.options["half_pixel_centers"]:
        coordinates = Coordinates.TF_HALF_PIXEL_FOR_NN if is_nearest else Coordinates.HALF_PIXEL
    how = Resampling(
        Interpolation.NEAREST if is_nearest else Interpolation.LINEAR, coordinates, rounding
    )
    sizes = node.vector(1)
    lengths: dict[int, Dim | Value] = {
        index + 1: sizes.slice(0, index, index + 1).value if size is None else size
        for index, size in enumerate(ops.listed_sizes(sizes.value.type))
    }
    if len(lengths) != 2 or node.stored(0).rank != 4:
        raise NodeError("it takes an image and two sizes")
    return resize(build, node.stored(0), lengths, how)


def _spread(
    build: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    window: dict[str, Any],
    lengths: Sequence[Dim],
) -> Value:
    """The gradient of a convolution whose input has `lengths`. Weights are as the lowering's."""
    strides, dilations = window["strides"], window["dilations"]
    starts: list[Dim] = [0] * len(strides)
    if window["padding"] != ops.Padding.EXPLICIT:
        for axis, (length, stride) in enumerate(zip(lengths, strides, strict=True)):
            positions, cells = (length + stride - 1) // stride, weight.shape[axis + 1]
            full = full_length(positions, cells, stride, dilations[axis])
            starts[axis] = dims.maximum(full - length, 0) // 2
    return conv_transpose(
        build, x, weight, bias, strides=strides, dilations=dilations, starts=starts, lengths=lengths
    )


@importer("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE")
def transpose_conv(build: Builder, node: TfliteNode) -> Value:
    order = (3, 1, 2, 0) if node.name == "TRANSPOSE_CONV" else (4, 0, 1, 2, 3)
    x, weight = as_hybrid_sees(node, node[2], 1), build.transpose(node[1], order)
    # Reading the sizes from a tensor that has them also serves those computed at run time.
    sized = build(ops.Expand(), build.constant(False), node.vector(0).value)
    y = _spread(build, x, weight, node.optional(3), window_of(node.options), sized.shape[1:-1])
    return node.activate(Term(build, y)).value


@importer("Convolution2DTransposeBias")
def mediapipe_transpose_conv(build: Builder, node: TfliteNode) -> Value:
    # The options are a C struct, whose padding counts from 1.
    padding, stride_w, stride_h = struct.unpack_from("<3i", node.operation.custom_options.tobytes())
    window = window_of({"padding": padding - 1, "stride_w": stride_w, "stride_h": stride_h})
    x, weight = node[0], build.transpose(node[1], (3, 1, 2, 0))
    lengths = []
    for size, cells, stride in zip(x.shape[1:3], weight.shape[1:3], window["strides"], strict=True):
        is_same = window["padding"] != ops.Padding.EXPLICIT
        lengths.append(size * stride if is_same else full_length(size, cells, stride))
    return _spread(build, x, weight, node[2], window, lengths)
