"""From a product's int32 sums, while they are in the cache, to its bytes or floats.

Each block of 16 columns has its figures packed at load: four blocks of int32, at these offsets.
"""

from mslite.ir.operators.quantized import MAX_SHIFT
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.integer.blocks import (
    element_or,
    is_plain,
    load_first_bytes,
    new_block,
    rescale_plainly,
    shift_to_even,
    store_first_bytes,
    unsigning,
)
from mslite.lite.kernels.integer.operands import (
    BIAS,
    MULTIPLIER,
    RESIDUAL,
    SCALE,
    SHIFT,
    QuantizedAttributes,
    ScaledAttributes,
    ending_attributes,
    input_zero,
    is_scaled,
)
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import Floats, Int32s, Struct, local
from mslite.lite.kernels.language.simd import LANES, Vecs, prefetch, splat
from mslite.lite.kernels.language.words import (
    BLOCK,
    Words,
    larger,
    load_as_floats,
    load_words,
    rescale_exactly,
    smaller,
    store_words,
    words,
)
from mslite.lite.kernels.scalar.planning import last_size
from mslite.lite.kernels.vector.activations import activate
from mslite.lite.kernels.vector.lanes import clamp, load_first, store_first

STARTS, TOTALS = 0, BLOCK  # What the sums start from, and the sum of each column's weights.
_MULTIPLIERS, _SHIFTS, _IS_PLAIN = BLOCK, 2 * BLOCK, 3 * BLOCK
FIGURE_WORDS = 4 * BLOCK
# Beyond any range of results. Eight times this still fits an int32.
_FAR = 1 << 23
_VECTORS = BLOCK // LANES
_new_vectors = local(Vecs, _VECTORS)


class Piece(Struct):
    """Sums for `rows` rows and `width` columns, at most 16, from `row` and `column` on.

    For floats, `zero` is the input's zero point as the sums saw it. If rows were quantized on the
    fly, each has its own in `row_zeros`, and its scale in `row_scales`.
    """

    sums: Int32s
    stride: int
    figures: Int32s
    row: int
    rows: int
    column: int
    width: int
    zero: int
    row_zeros: Int32s
    row_scales: Floats


new_piece = local(Piece)


@routine
def pack_figures(node: Node, figures: Int32s, column: int, width: int, lift: int) -> None:
    """Complete the figures, which hold `STARTS` and `TOTALS`. The input is seen `lift` higher."""
    if is_scaled(node):
        return
    op, plain = QuantizedAttributes(ending_attributes(node)), True
    bound = max(abs(op.a_low), abs(op.a_high)) if node.inputs[RESIDUAL] else 256
    for lane in range(BLOCK):
        channel = column + min(lane, width - 1)
        excess = (input_zero(node) + lift) * figures[TOTALS + lane]
        figures[STARTS + lane] += element_or(node.inputs[BIAS], channel, 0) - excess
        multiplier = element_or(node.inputs[MULTIPLIER], channel, 1)
        shift = min(max(element_or(node.inputs[SHIFT], channel, 0), 0), MAX_SHIFT)
        figures[_MULTIPLIERS + lane], figures[_SHIFTS + lane] = multiplier, shift
        plain = plain and is_plain(multiplier, shift, bound)
    figures[_IS_PLAIN] = int(plain)


@inline
def _store_bytes(node: Node, piece: Piece, multiplier: Words, shift: Words, width: int) -> None:
    op, y, residual = (
        QuantizedAttributes(ending_attributes(node)),
        node.outputs[0],
        node.inputs[RESIDUAL],
    )
    zero, low, high, stride = op.zero, op.low, op.high, last_size(y)
    sums, sums_stride, corner = piece.sums, piece.stride, piece.row * stride + piece.column
    # The next rows come soon, and a store to a missing line would stall.
    target, ahead = y.data + corner, piece.rows * stride
    if not residual:
        for _ in range(piece.rows):
            steps = rescale_plainly(load_words(sums), multiplier, shift)
            prefetch(target + ahead)
            store_first_bytes(target, steps, zero, low, high, width)
            sums, target = sums + sums_stride, target + stride
        return
    # Two loops, because the constants of both would not fit the registers.
    a_low, a_high, a_factor = words(op.a_low), words(op.a_high), words(op.a_factor)
    source, flip = residual.data + corner, unsigning(residual)
    for row in range(piece.rows):
        steps = rescale_plainly(load_words(sums + row * sums_stride), multiplier, shift)
        store_words(sums + row * sums_stride, smaller(larger(steps, a_low), a_high) * a_factor)
    b_factor, excess = words(op.b_factor), words((op.b_zero + flip) * op.b_factor)
    sum_shift = words(op.sum_shift)
    for _ in range(piece.rows):
        total = load_words(sums) + load_first_bytes(source, flip, width) * b_factor - excess
        prefetch(source + ahead)
        store_first_bytes(target, shift_to_even(total, sum_shift), zero, low, high, width)
        sums, source, target = sums + sums_stride, source + stride, target + stride


@inline
def _requantize(node: Node, piece: Piece) -> None:
    multiplier, shift = (
        load_words(piece.figures + _MULTIPLIERS),
        load_words(piece.figures + _SHIFTS),
    )
    if not piece.figures[_IS_PLAIN]:  # The slow way, then times 8, which the fast way undoes.
        for row in range(piece.rows):
            sums = piece.sums + row * piece.stride
            store_words(sums, rescale_exactly(load_words(sums), multiplier, shift, _FAR) << 3)
        multiplier, shift = words(1 << 30), words(33)
    if piece.width == BLOCK:
        _store_bytes(node, piece, multiplier, shift, BLOCK)
    else:
        _store_bytes(node, piece, multiplier, shift, min(piece.width, BLOCK - 1))


@inline
def _store_floats(node: Node, piece: Piece, width: int) -> None:
    op, y = ScaledAttributes(ending_attributes(node)), node.outputs[0]
    scale, bias, residual = node.inputs[SCALE], node.inputs[BIAS], node.inputs[RESIDUAL]
    scales, biases, centred = _new_vectors(), _new_vectors(), new_block()
    for j in range(_VECTORS):
        at, count = piece.column + j * LANES, max(width - j * LANES, 0)
        biases[j] = load_first(Floats(bias.data) + at, count) if bias else splat(0.0)
        if scale and scale.size > 1:
            scales[j] = load_first(Floats(scale.data) + at, count)
        else:
            scales[j] = splat(Floats(scale.data)[0] if scale else 1.0)
    totals, low, high = load_words(piece.figures + TOTALS), splat(op.low), splat(op.high)
    stride, row_zeros, row_scales = last_size(y), piece.row_zeros, piece.row_scales
    corner, excess = piece.row * stride + piece.column, totals * piece.zero
    sums, target = piece.sums, Floats(y.data) + corner
    addend = Floats(residual.data) + corner if residual else Floats(0)
    for row in range(piece.rows):
        gain = splat(1.0)
        if row_zeros:
            excess, gain = totals * row_zeros[row], splat(row_scales[row])
        store_words(centred, load_words(sums + row * piece.stride) - excess)
        prefetch(target + (row * stride + 2 * BLOCK))
        for j in range(_VECTORS):
            at, count = row * stride + j * LANES, max(width - j * LANES, 0)
            # Not fused, so that a last layer gives the same bits with and without FMA.
            result = load_as_floats(centred + j * LANES) * gain * scales[j] + biases[j]
            if addend:
                prefetch(addend + (at + 2 * BLOCK))
                result += load_first(addend + at, count)
            store_first(target + at, clamp(result, low, high), count)
    if op.activation:
        activate(op.activation, target, target, piece.rows, width, stride)


@routine
def finish(node: Node, piece: Piece) -> None:
    if not is_scaled(node):
        _requantize(node, piece)
    elif piece.width == BLOCK:
        _store_floats(node, piece, BLOCK)
    else:
        _store_floats(node, piece, piece.width)
