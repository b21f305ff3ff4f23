"""Portable integer convolution and matrix product. Weights are read where they lie, unpacked."""

import numpy as np

from mslite._dtypes import MAX_RANK, DType
from mslite.ir.operators.quantized import IntegerConv, IntegerMatMul
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import (
    Bytes,
    Int8s,
    Int16s,
    Int32s,
    Ints,
    local,
    zero_bytes,
)
from mslite.lite.kernels.scalar.batches import Batches, plan_batches
from mslite.lite.kernels.scalar.planning import (
    divide_work,
    last_size,
    share,
    size_between,
)
from mslite.lite.kernels.scalar.walk import locate
from mslite.lite.kernels.scalar.window import (
    Geometry,
    has_valid_window,
    input_index,
    plan_window,
    split_line,
)

ConvAttributes = attributes_of(IntegerConv)
MatMulAttributes = attributes_of(IntegerMatMul)
_X_ZERO, _WEIGHT_ZERO, _BIAS = 2, 3, 4
_new_position = local(Ints, MAX_RANK)


@inline
def _per_channel(x: Tensor, channel: int) -> int:
    """An element of a zero point or a bias, which may be omitted or serve every channel."""
    if not x:
        return 0
    index = channel if x.size > 1 else 0
    if x.dtype == DType.INT32:
        return Int32s(x.data)[index]
    return Int8s(x.data)[index] if x.dtype == DType.INT8 else x.data[index]


@inline
def _fits(x: Tensor, channels: int) -> bool:
    return not x or x.size == 1 or x.size == channels


@routine
def has_integer_types(node: Node) -> bool:
    for index in range(2):
        dtype, zero = node.inputs[index].dtype, node.inputs[_X_ZERO + index]
        if (dtype != DType.INT8 and dtype != DType.UINT8) or (zero and zero.dtype != dtype):
            return False
    bias = node.inputs[_BIAS]
    return node.outputs[0].dtype == DType.INT32 and (not bias or bias.dtype == DType.INT32)


@routine
def plan_sums(node: Node, depth: int) -> int:
    """Finish a plan whose output has its shape. A piece of work is one row of channels."""
    y = node.outputs[0]
    rows, channels = size_between(y, 0, y.rank - 1), last_size(y)
    fits = _fits(node.inputs[_WEIGHT_ZERO], channels) and _fits(node.inputs[_BIAS], channels)
    if not (fits and _fits(node.inputs[_X_ZERO], 1)):
        return Fault.MISMATCH
    divide_work(node, rows, channels * depth)
    node.flops = 2.0 * rows * channels * depth
    return Fault.NONE


@inline
def _centre(node: Node, start: int, count: int, target: Int16s, stride: int) -> None:
    """Copy elements of the input, less its zero point."""
    x, zero = node.inputs[0], _per_channel(node.inputs[_X_ZERO], 0)
    source = x.data + start
    # Flipping the top bit makes an int8 the uint8 that is 128 more.
    flip = 128 if x.dtype == DType.INT8 else 0
    for i in range(count):
        target[i * stride] = (source[i] ^ flip) - flip - zero


@routine
def multiply_row(
    node: Node, row: Int16s, depth: int, weights: Bytes, first: int, stop: int, y: Int32s
) -> None:
    """The channels from `first` to `stop`, by weights that are [channels, depth]."""
    is_signed, total = node.inputs[1].dtype == DType.INT8, 0
    if node.inputs[_WEIGHT_ZERO]:
        for i in range(depth):
            total += row[i]
    for channel in range(first, stop):
        own, dot = weights + channel * depth, np.int32(0)
        if is_signed:
            for i in range(depth):
                dot = np.int32(dot + row[i] * Int8s(own)[i])
        else:
            for i in range(depth):
                dot = np.int32(dot + row[i] * own[i])
        offset = total * _per_channel(node.inputs[_WEIGHT_ZERO], channel)
        y[channel] = int(dot) - offset + _per_channel(node.inputs[_BIAS], channel)


@routine
def accepts_conv(node: Node) -> bool:
    fits = has_valid_window(node) and node.inputs[1].rank == node.inputs[0].rank
    return fits and ConvAttributes(node.attributes).groups > 0 and has_integer_types(node)


@routine
def plan_conv(node: Node) -> int:
    geometry, groups = Geometry(node.state), ConvAttributes(node.attributes).groups
    weight, y = node.inputs[1], node.outputs[0]
    fault = plan_window(node, geometry, weight.shape + 1, False)
    if fault:
        return fault
    if geometry.channels != last_size(weight) * groups or weight.shape[0] % groups:
        return Fault.CHANNELS
    y.shape[y.rank - 1] = weight.shape[0]
    node.scratch_bytes = 2 * geometry.cells * geometry.channels
    return plan_sums(node, geometry.cells * last_size(weight))


@inline
def _read_window(node: Node, pixel: int, patch: Int16s) -> None:
    """What the window sees at one position, as [groups, cells, channels of a group]."""
    geometry, groups = Geometry(node.state), ConvAttributes(node.attributes).groups
    depth, height, width = geometry.depth, geometry.height, geometry.width
    image, at_depth, at_height = split_line(geometry, pixel // width.positions)
    at_width, per_group = pixel % width.positions, last_size(node.inputs[1])
    zero_bytes(patch, 2 * geometry.cells * geometry.channels)
    for i in range(depth.cells):
        for j in range(height.cells):
            z, y = input_index(depth, at_depth, i), input_index(height, at_height, j)
            for k in range(width.cells):
                x = input_index(width, at_width, k)
                if not (0 <= z < depth.size and 0 <= y < height.size and 0 <= x < width.size):
                    continue
                source = ((image * depth.size + z) * height.size + y) * width.size + x
                start, cell = source * geometry.channels, (i * height.cells + j) * width.cells + k
                if per_group == 1:
                    _centre(node, start, groups, patch + cell, geometry.cells)
                    continue
                for group in range(groups):
                    target = patch + (group * geometry.cells + cell) * per_group
                    _centre(node, start + group * per_group, per_group, target, 1)


@routine
def run_conv(node: Node, task: int, scratch: Bytes) -> None:
    weight, y, groups = node.inputs[1], node.outputs[0], ConvAttributes(node.attributes).groups
    depth, filters = size_between(weight, 1, weight.rank), weight.shape[0] // groups
    first, stop = share(node, task, size_between(y, 0, y.rank - 1))
    for pixel in range(first, stop):
        _read_window(node, pixel, Int16s(scratch))
        sums = Int32s(y.data) + pixel * weight.shape[0]
        for group in range(groups):
            row, channel = Int16s(scratch) + group * depth, group * filters
            multiply_row(node, row, depth, weight.data, channel, channel + filters, sums)


@routine
def accepts_matmul(node: Node) -> bool:
    a, b = node.inputs[0], node.inputs[1]
    fits = min(a.rank, b.rank) >= 2 and node.outputs[0].rank == max(a.rank, b.rank)
    return fits and has_integer_types(node)


@routine
def plan_matmul(node: Node) -> int:
    transposed = MatMulAttributes(node.attributes).transpose_b != 0
    fault = plan_batches(node, Batches(node.state), False, transposed)
    if fault:
        return fault
    depth = last_size(node.inputs[0])
    node.scratch_bytes = 2 * depth
    return plan_sums(node, depth)


@inline
def _multiply_by_rows(node: Node, row: Int16s, depth: int, weights: Bytes, y: Int32s) -> None:
    """As `multiply_row`, for all channels, by weights that are [depth, channels]."""
    channels, total = last_size(node.outputs[0]), 0
    flip = 128 if node.inputs[1].dtype == DType.INT8 else 0
    zero_bytes(y, 4 * channels)
    for i in range(depth):
        factor, own = row[i], weights + i * channels
        total += factor
        for channel in range(channels):
            y[channel] += factor * (own[channel] ^ flip)
    for channel in range(channels):
        offset = total * (flip + _per_channel(node.inputs[_WEIGHT_ZERO], channel))
        y[channel] += _per_channel(node.inputs[_BIAS], channel) - offset


@routine
def run_matmul(node: Node, task: int, scratch: Bytes) -> None:
    batches, y, position = Batches(node.state), node.outputs[0], _new_position()
    rows, columns, depth = y.shape[y.rank - 2], last_size(y), last_size(node.inputs[0])
    first, stop = share(node, task, size_between(y, 0, y.rank - 1))
    for row in range(first, stop):
        left = locate(batches.walk, batches.strides, row // rows, position)
        right = locate(batches.walk, batches.strides + MAX_RANK, row // rows, position)
        _centre(node, (left * rows + row % rows) * depth, depth, Int16s(scratch), 1)
        weights = node.inputs[1].data + right * depth * columns
        sums = Int32s(y.data) + row * columns
        if MatMulAttributes(node.attributes).transpose_b:
            multiply_row(node, Int16s(scratch), depth, weights, 0, columns, sums)
        else:
            _multiply_by_rows(node, Int16s(scratch), depth, weights, sums)


integer_conv = Kernel(IntegerConv, accepts_conv, plan_conv, run_conv, Geometry)
integer_matmul = Kernel(IntegerMatMul, accepts_matmul, plan_matmul, run_matmul, Batches)
