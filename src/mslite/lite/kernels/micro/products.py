"""Convolution and matrix product of bytes: two patches by two filters at a time, with SMLAD.

A patch is widened to halves, less its zero point. Of each four elements, the even ones share a word
and then the odd ones, as a word of weights comes apart. Two patches take turns, so that one pointer
serves both.
"""

from mslite._dtypes import DType
from mslite.ir.operators.byte_products import (
    QuantizedConv,
    QuantizedMatMul,
    ScaledConv,
    ScaledMatMul,
)
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.integer.blocks import element_or, unsigning
from mslite.lite.kernels.integer.conversions import round_row
from mslite.lite.kernels.integer.operands import (
    WEIGHT,
    WEIGHT_ZERO,
    ScaledAttributes,
    accepts_quantized_conv,
    accepts_quantized_matmul,
    accepts_scaled_conv,
    accepts_scaled_matmul,
    depth_of,
    ending_attributes,
    group_count,
    input_zero,
    is_conv,
    plan_result,
)
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel
from mslite.lite.kernels.language.memory import Bytes, Floats, Int16s, Int32s, local
from mslite.lite.kernels.micro.endings import (
    Piece,
    activate_output,
    new_piece,
    store_bytes,
    store_scaled,
)
from mslite.lite.kernels.micro.patches import Patches, is_pointwise, new_patches, read_patch
from mslite.lite.kernels.micro.registers import (
    PRIORITY,
    Int32,
    add_even_bytes,
    add_odd_bytes,
    differ,
    even_bytes,
    i32,
    load_word,
    odd_bytes,
    quotient,
    shifted_down,
    shifted_up,
    smlad,
    unlikely,
)
from mslite.lite.kernels.scalar.planning import last_size, size_between

_PIECE_FILTERS = 32
_EACH_BYTE, _EACH_HALF = 0x01010101, 0x00010001
_new_sums, _new_gain = local(Int32s, 2 * _PIECE_FILTERS), local(Floats)


@inline
def _has_window(node: Node, patches: Patches) -> bool:
    return is_conv(node) and not (group_count(node) == 1 and is_pointwise(patches.geometry))


@routine
def _rows_at_once(node: Node) -> Int32:
    y = node.outputs[0]
    is_usual = node.inputs[WEIGHT].dtype == DType.INT8 and node.inputs[0].dtype != DType.FLOAT32
    return 2 if is_usual and size_between(y, 0, y.rank - 1) > 1 else 1


@routine
def plan(node: Node) -> int:
    """Scratch holds the widened patches, and then one of bytes."""
    patches = new_patches()
    fault = plan_result(node, patches.geometry)
    if fault:
        return fault
    if not _has_window(node, patches):
        node.overwrites |= 1  # A row is widened before its results are written.
    node.tasks, node.scratch_bytes = (
        1,
        (2 * _rows_at_once(node) + 1) * (depth_of(node) + 3 & -4) + 4,
    )
    return Fault.NONE


@routine
def _short_word(source: Bytes, count: Int32) -> Int32:
    word = i32(0)
    for at in range(count):
        word = i32(word | shifted_up(source[at], 8 * at))
    return word


@inline
def _last_word(row: Bytes, depth: Int32) -> Int32:
    """The one to three bytes past the whole words, and zeros."""
    if unlikely(depth < i32(4)):
        return _short_word(row, depth)
    return shifted_down(load_word(row + (depth - 4)) >> 8 & 0xFFFFFF, 24 - 8 * (depth & 3))


@routine
def _widen(
    source: Bytes, depth: Int32, flip: Int32, zero: Int32, target: Int32s, rows: Int32
) -> None:
    flips, offsets = i32(flip * _EACH_BYTE), i32((-zero - flip & 0xFFFF) * _EACH_HALF)
    x, end = source, source + (depth & -4)
    while differ(x, end):
        word = i32(load_word(x) ^ flips)
        target[0], target[1] = add_even_bytes(offsets, word), add_odd_bytes(offsets, word)
        x, target = x + 4, target + 2 * rows
    if depth & 3:
        word = i32(_last_word(source, depth) ^ flips)
        target[0], target[1] = add_even_bytes(offsets, word), add_odd_bytes(offsets, word)


@inline
def _step(
    x: Int32s, word: Int32, is_signed: bool, is_pair: bool, first: Int32, second: Int32
) -> tuple[Int32, Int32]:
    """Four weights of one filter, by each patch."""
    even, odd = even_bytes(word, is_signed), odd_bytes(word, is_signed)
    first = smlad(x[1], odd, smlad(x[0], even, first))
    return first, smlad(x[3], odd, smlad(x[2], even, second)) if is_pair else second


@inline
def _multiply(
    patch: Int32s, weights: Bytes, depth: Int32, piece: Piece, is_signed: bool, is_pair: bool
) -> None:
    sums, left, rows = piece.sums, i32(piece.channels), 2 if is_pair else 1
    end = patch + 2 * rows * (depth >> 2)
    while left > 0:
        x, u, apart = patch, weights, depth if left > 1 else i32(0)
        a = b = c = d = i32(0)
        if unlikely(bool(depth & 3)):
            a, b = _step(end, _last_word(u, depth), is_signed, is_pair, a, b)
            c, d = _step(end, _last_word(u + apart, depth), is_signed, is_pair, c, d)
        while differ(x, end):
            a, b = _step(x, load_word(u), is_signed, is_pair, a, b)
            c, d = _step(x, load_word(u + apart), is_signed, is_pair, c, d)
            x, u = x + 2 * rows, u + 4
        sums[0], sums[rows] = a, c
        if is_pair:
            sums[1], sums[3] = b, d
        sums, weights, left = sums + 2 * rows, weights + 2 * depth, i32(left - 2)


@routine
def _multiply_pair(patch: Int32s, weights: Bytes, depth: Int32, piece: Piece) -> None:
    _multiply(patch, weights, depth, piece, True, True)


@routine
def _multiply_one(patch: Int32s, weights: Bytes, depth: Int32, piece: Piece) -> None:
    _multiply(patch, weights, depth, piece, True, False)


@routine
def _multiply_unsigned(patch: Int32s, weights: Bytes, depth: Int32, piece: Piece) -> None:
    _multiply(patch, weights, depth, piece, False, False)


@inline
def _centre_weights(node: Node, patch: Int32s, depth: Int32, piece: Piece) -> None:
    """Takes the zero point of the weights out of the sums."""
    rows = i32(piece.pixels)
    for row in range(rows):
        total = i32(0)
        for i in range(depth):
            total = i32(total + Int16s(patch + ((i >> 2) * rows + row) * 2 + (i & 1))[i >> 1 & 1])
        for i in range(i32(piece.channels)):
            zero = element_or(node.inputs[WEIGHT_ZERO], piece.channel + i, 0)
            piece.sums[i * rows + row] -= total * zero


@routine
def _find_sums(node: Node, patch: Int32s, depth: Int32, piece: Piece) -> None:
    weight = node.inputs[WEIGHT]
    first = weight.data + piece.channel * depth
    if i32(piece.pixels) == 2:
        _multiply_pair(patch, first, depth, piece)
    elif i32(weight.dtype) == DType.INT8:
        _multiply_one(patch, first, depth, piece)
    else:
        _multiply_unsigned(patch, first, depth, piece)
    if node.inputs[WEIGHT_ZERO]:
        _centre_weights(node, patch, depth, piece)


@inline
def _run(node: Node, scratch: Bytes, is_scaled: bool) -> None:
    x, y, patches, piece = node.inputs[0], node.outputs[0], new_patches(), new_piece()
    plan_result(node, patches.geometry)
    depth, groups, most = i32(depth_of(node)), i32(group_count(node)), _rows_at_once(node)
    channels, zero, flip = i32(last_size(y)), i32(input_zero(node)), i32(unsigning(x))
    filters, pixels = quotient(channels, groups), quotient(y.size, channels)
    patches.pitch, patches.length = last_size(x), last_size(node.inputs[WEIGHT])
    patches.filler, has_window = (zero & 255) * _EACH_BYTE, _has_window(node, patches)
    wide, narrow, gain = Int32s(scratch), scratch + 2 * most * (depth + 3 & -4), _new_gain()
    piece.sums, piece.stride, gain[0], pixel = _new_sums(), channels, 1, i32(0)
    while pixel < pixels:
        rows = piece.pixels = min(most, i32(pixels - pixel))
        for group in range(groups):
            for row in range(rows):
                source = narrow
                if has_window:
                    read_patch(patches, x.data + group * patches.length, pixel + row, narrow)
                elif is_scaled and x.dtype == DType.FLOAT32:
                    zero = i32(round_row(Floats(x.data) + pixel * depth, depth, narrow, 0, gain))
                else:
                    source = x.data + (pixel + row) * depth
                _widen(source, depth, flip, zero, wide + 2 * row, rows)
            for first in range(i32(0), filters, i32(_PIECE_FILTERS)):
                piece.channel = i32(group * filters + first)
                piece.channels = min(i32(filters - first), i32(_PIECE_FILTERS))
                piece.at = i32(pixel * channels + piece.channel)
                _find_sums(node, wide, depth, piece)
                if is_scaled:
                    store_scaled(node, piece, gain[0])
                else:
                    store_bytes(node, piece)
        pixel = i32(pixel + rows)


@routine
def run_to_bytes(node: Node, task: int, scratch: Bytes) -> None:
    _run(node, scratch, False)


@routine
def run_to_floats(node: Node, task: int, scratch: Bytes) -> None:
    _run(node, scratch, True)
    activate_output(node, ScaledAttributes(ending_attributes(node)).activation)


smlad_conv = Kernel(QuantizedConv, accepts_quantized_conv, plan, run_to_bytes, priority=PRIORITY)
smlad_matmul = Kernel(
    QuantizedMatMul, accepts_quantized_matmul, plan, run_to_bytes, priority=PRIORITY
)
smlad_scaled_conv = Kernel(ScaledConv, accepts_scaled_conv, plan, run_to_floats, priority=PRIORITY)
smlad_scaled_matmul = Kernel(
    ScaledMatMul, accepts_scaled_matmul, plan, run_to_floats, priority=PRIORITY
)
