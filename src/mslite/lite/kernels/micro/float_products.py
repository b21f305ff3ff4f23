"""Convolution and matrix product of floats: two rows by four columns at a time."""

from mslite._dtypes import MAX_RANK
from mslite.ir.operators.convolution import Conv
from mslite.ir.operators.linear import MatMul
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel
from mslite.lite.kernels.language.memory import Bytes, Floats, Int32s, Ints, Struct, local
from mslite.lite.kernels.micro.endings import Piece, activate_output, new_piece, store_floats
from mslite.lite.kernels.micro.patches import Patches, is_pointwise, new_patches, read_patch
from mslite.lite.kernels.micro.registers import (
    PRIORITY,
    Float32,
    Int32,
    f32,
    i32,
    multiply_add,
    quotient,
)
from mslite.lite.kernels.scalar.batches import Batches, plan_batches
from mslite.lite.kernels.scalar.planning import last_size, size_between
from mslite.lite.kernels.scalar.walk import locate
from mslite.lite.kernels.vector.conv import ConvAttributes, accepts_conv, plan_conv
from mslite.lite.kernels.vector.linear import plan_ending
from mslite.lite.kernels.vector.matmul import MatMulAttributes, accepts_any

_PIECE_COLUMNS = 32


class Factors(Struct):
    """In each, `step` leads along the depth and `pitch` to the next row of `a` or column of `b`."""

    a: Floats
    a_step: int
    a_pitch: int
    b: Floats
    b_step: int
    b_pitch: int
    depth: int


_new_factors, _new_sums = local(Factors), local(Int32s, 2 * _PIECE_COLUMNS)
_new_tile, _new_batches, _new_position = local(Floats, 8), local(Batches), local(Ints, MAX_RANK)


@inline
def _find_sums(factors: Factors, first: Floats, piece: Piece, rows: Int32) -> None:
    a_step, a_pitch, count = i32(factors.a_step), i32(factors.a_pitch), i32(piece.channels)
    b_step, b_pitch, tile = i32(factors.b_step), i32(factors.b_pitch), _new_tile()
    for column in range(i32(0), count, i32(4)):
        a, b, last = factors.a, first + column * b_pitch, i32(count - column - 1)
        for i in range(8):
            tile[i] = 0
        for _ in range(i32(factors.depth)):
            for j in range(4):
                weight = b[min(i32(j), last) * b_pitch]
                for i in range(rows):
                    tile[j * rows + i] = multiply_add(a[i * a_pitch], weight, tile[j * rows + i])
            a, b = a + a_step, b + b_step
        for i in range(4 * rows):
            Floats(piece.sums)[column * rows + i] = tile[i]


@routine
def _multiply(
    node: Node, factors: Factors, piece: Piece, columns: Int32, low: Float32, high: Float32
) -> None:
    """The piece names its rows and its first column, and is left past its last."""
    for column in range(i32(0), columns, i32(_PIECE_COLUMNS)):
        count = piece.channels = min(i32(columns - column), i32(_PIECE_COLUMNS))
        if i32(piece.pixels) == 2:
            _find_sums(factors, factors.b + column * factors.b_pitch, piece, 2)
        else:
            _find_sums(factors, factors.b + column * factors.b_pitch, piece, 1)
        store_floats(node, piece, low, high)
        piece.channel, piece.at = piece.channel + count, piece.at + count


@inline
def _is_depthwise(node: Node) -> bool:
    weight = node.inputs[1]
    return last_size(weight) == 1 and weight.shape[0] == ConvAttributes(node.attributes).groups


@inline
def _has_window(node: Node, patches: Patches) -> bool:
    return not (ConvAttributes(node.attributes).groups == 1 and is_pointwise(patches.geometry))


@routine
def plan_convolution(node: Node) -> int:
    patches, weight = new_patches(), node.inputs[1]
    fault = plan_conv(node, patches.geometry)
    if not fault and _is_depthwise(node):
        node.scratch_bytes = 4 * weight.size
    elif not fault and _has_window(node, patches):
        node.scratch_bytes = 8 * size_between(weight, 1, weight.rank)
    node.tasks = 1
    return fault


@inline
def _run_depthwise(node: Node, patches: Patches, piece: Piece, patch: Floats) -> None:
    op, channels, cells = (
        ConvAttributes(node.attributes),
        i32(piece.stride),
        i32(patches.geometry.cells),
    )
    low, high, patches.length, piece.pixels = f32(op.low), f32(op.high), patches.pitch, 1
    for pixel in range(quotient(node.outputs[0].size, channels)):
        read_patch(patches, node.inputs[0].data, pixel, Bytes(patch))
        weights = Floats(node.inputs[1].data)
        for channel in range(channels):
            total = f32(0)
            for cell in range(cells):
                total = multiply_add(patch[cell * channels + channel], weights[cell], total)
            patch[channel], weights = total, weights + cells
        piece.sums, piece.channel, piece.channels, piece.at = (
            Int32s(patch),
            0,
            channels,
            pixel * channels,
        )
        store_floats(node, piece, low, high)


@inline
def _run_groups(node: Node, patches: Patches, piece: Piece, copies: Floats) -> None:
    op, x, weight = ConvAttributes(node.attributes), node.inputs[0].data, node.inputs[1]
    factors, depth, channels = (
        _new_factors(),
        i32(size_between(weight, 1, weight.rank)),
        i32(piece.stride),
    )
    filters, pixels = quotient(channels, op.groups), quotient(node.outputs[0].size, channels)
    factors.a_step, factors.b_step = 1, 1
    factors.a_pitch, factors.b_pitch, factors.depth = depth, depth, depth
    low, high, has_window = f32(op.low), f32(op.high), _has_window(node, patches)
    patches.length, piece.sums = 4 * last_size(weight), _new_sums()
    for pixel in range(i32(0), pixels, i32(2)):
        piece.pixels, piece.channel, piece.at = min(pixels - pixel, 2), 0, pixel * channels
        factors.a = copies if has_window else Floats(x) + pixel * depth
        for group in range(i32(op.groups)):
            for row in range(i32(piece.pixels if has_window else 0)):
                read_patch(
                    patches, x + group * patches.length, pixel + row, Bytes(copies + row * depth)
                )
            factors.b = Floats(weight.data) + group * filters * depth
            _multiply(node, factors, piece, filters, low, high)


@routine
def run_convolution(node: Node, task: int, scratch: Bytes) -> None:
    patches, piece = new_patches(), new_piece()
    plan_conv(node, patches.geometry)
    patches.pitch, patches.filler = 4 * last_size(node.inputs[0]), 0
    piece.stride = last_size(node.outputs[0])
    if _is_depthwise(node):
        _run_depthwise(node, patches, piece, Floats(scratch))
    else:
        _run_groups(node, patches, piece, Floats(scratch))
    activate_output(node, ConvAttributes(node.attributes).activation)


@inline
def _plan_batches(node: Node, batches: Batches) -> int:
    op = MatMulAttributes(node.attributes)
    return plan_batches(node, batches, op.transpose_a != 0, op.transpose_b != 0)


@routine
def plan_matmul(node: Node) -> int:
    fault, node.tasks = _plan_batches(node, _new_batches()), 1
    return fault if fault != Fault.NONE else plan_ending(node)


@routine
def run_matmul(node: Node, task: int, scratch: Bytes) -> None:
    op, a, b, y = MatMulAttributes(node.attributes), node.inputs[0], node.inputs[1], node.outputs[0]
    batches, factors, piece, position = _new_batches(), _new_factors(), new_piece(), _new_position()
    _plan_batches(node, batches)
    rows, columns = i32(y.shape[y.rank - 2]), i32(last_size(y))
    depth = factors.depth = i32(a.shape[a.rank - 2] if op.transpose_a else last_size(a))
    factors.a_step, factors.a_pitch = (rows, i32(1)) if op.transpose_a else (i32(1), depth)
    factors.b_step, factors.b_pitch = (i32(1), depth) if op.transpose_b else (columns, i32(1))
    piece.sums, piece.stride = _new_sums(), columns
    for matrix in range(quotient(y.size, rows * columns)):
        left = locate(batches.walk, batches.strides, matrix, position)
        right = locate(batches.walk, batches.strides + MAX_RANK, matrix, position)
        factors.b = Floats(b.data) + right * depth * columns
        for row in range(i32(0), rows, i32(2)):
            factors.a = Floats(a.data) + (left * rows * depth + row * factors.a_pitch)
            piece.pixels, piece.channel = min(rows - row, 2), 0
            piece.at = (matrix * rows + row) * columns
            _multiply(node, factors, piece, columns, op.low, op.high)
    activate_output(node, op.activation)


conv_unpacked = Kernel(Conv, accepts_conv, plan_convolution, run_convolution, priority=PRIORITY)
matmul_unpacked = Kernel(MatMul, accepts_any, plan_matmul, run_matmul, priority=PRIORITY)
