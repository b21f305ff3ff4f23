"""From a product's sums to its bytes or floats."""

from mslite.ir.operators.quantized import MAX_SHIFT
from mslite.lite.kernels.abi import Node, Tensor
from mslite.lite.kernels.integer.blocks import element_or, unsigning
from mslite.lite.kernels.integer.operands import (
    BIAS,
    MULTIPLIER,
    RESIDUAL,
    SCALE,
    SHIFT,
    QuantizedAttributes,
    ScaledAttributes,
    ending_attributes,
)
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import Floats, Int32s, Struct, local
from mslite.lite.kernels.micro.registers import (
    Float32,
    Int32,
    clipped,
    differ,
    f32,
    i32,
    shifted_down,
    shifted_up,
    to_float,
    unlikely,
)
from mslite.lite.kernels.scalar.planning import optional_floats
from mslite.lite.kernels.vector.activations import activate

# Beyond any range of results, and far from overflowing.
_FAR = 1 << 30


class Piece(Struct):
    """`sums` is [channels, pixels]. Its results start at `at`, with pixels `stride` apart."""

    sums: Int32s
    channel: int
    channels: int
    pixels: int
    at: int
    stride: int


new_piece, _new_word = local(Piece), local(Int32s)


@routine
def rescale_slowly(x: Int32, multiplier: Int32, shift: Int32) -> Int32:
    product, bits = x * multiplier, clipped(shift, 0, MAX_SHIFT)
    if bits:  # Just under a half is added; an odd quotient adds the rest.
        product = (product + ((1 << (bits - 1)) - 1) + ((product >> bits) & 1)) >> bits
    return min(max(product, -_FAR), _FAR)


@inline
def rescale(x: Int32, multiplier: Int32, shift: Int32) -> Int32:
    """`x * multiplier / 2**shift`. Only a low word of zeros can be a tie, which is seldom."""
    product, is_usual = x * multiplier, i32(32) < shift <= i32(MAX_SHIFT)
    if unlikely(i32(product) == 0 or not is_usual):
        return rescale_slowly(x, multiplier, shift)
    return shifted_down((product >> 32) + shifted_up(1, shift - 33), shift - 32)


@inline
def shift_to_even(x: Int32, shift: Int32) -> Int32:
    return shifted_down(x + shifted_up(1, shift - 1) - 1 + (shifted_down(x, shift) & 1), shift)


@inline
def _figures(x: Tensor, omitted: Int32s) -> tuple[Int32s, Int32]:
    """With a mask for the channel, which is 0 if one figure serves all."""
    return (Int32s(x.data), i32(-int(i32(x.size) > 1))) if x else (omitted, i32(0))


@routine
def _store_any(node: Node, piece: Piece, first: Int32) -> None:
    """From a channel of the piece on."""
    op, residual = QuantizedAttributes(ending_attributes(node)), node.inputs[RESIDUAL]
    flip, pixels = i32(unsigning(residual) if residual else 0), i32(piece.pixels)
    for index in range(first, i32(piece.channels)):
        channel, sums = piece.channel + index, piece.sums + index * pixels
        bias = element_or(node.inputs[BIAS], channel, 0)
        multiplier = i32(element_or(node.inputs[MULTIPLIER], channel, 1))
        shift = i32(element_or(node.inputs[SHIFT], channel, 0))
        for pixel in range(pixels):
            at = i32(piece.at + index + pixel * piece.stride)
            steps = rescale(sums[pixel] + bias, multiplier, shift)
            if residual:
                a = clipped(steps, op.a_low, op.a_high) * op.a_factor
                b = ((residual.data[at] ^ flip) - flip - op.b_zero) * op.b_factor
                steps = shift_to_even(a + b, op.sum_shift)
            node.outputs[0].data[at] = clipped(steps + op.zero, op.low, op.high)


@inline
def _rescale_usually(x: Int32, multiplier: Int32, half: Int32, bits: Int32) -> Int32:
    """For a shift of 32 and some `bits`. It calls nothing, so its loop keeps its registers."""
    product = x * multiplier
    if unlikely(i32(product) == 0):
        return shift_to_even(product >> 32, bits)
    return shifted_down((product >> 32) + half, bits)


@routine
def store_bytes(node: Node, piece: Piece) -> None:
    if node.inputs[RESIDUAL]:
        _store_any(node, piece, 0)
        return
    op, omitted = QuantizedAttributes(ending_attributes(node)), _new_word()
    omitted[0] = 0  # As a multiplier or a shift, this leads to the general way.
    biases, bias_mask = _figures(node.inputs[BIAS], omitted)
    multipliers, multiplier_mask = _figures(node.inputs[MULTIPLIER], omitted)
    shifts, shift_mask = _figures(node.inputs[SHIFT], omitted)
    zero, low, high, stride = i32(op.zero), i32(op.low), i32(op.high), i32(piece.stride)
    sums, pixels, corner = piece.sums, i32(piece.pixels), node.outputs[0].data + piece.at
    channel, stop = i32(piece.channel), i32(piece.channel + piece.channels)
    while channel != stop:
        bias, multiplier = biases[channel & bias_mask], i32(multipliers[channel & multiplier_mask])
        bits, y, end = i32(shifts[channel & shift_mask] - 32), corner, sums + pixels
        if unlikely(not (multiplier and i32(0) < bits <= i32(MAX_SHIFT - 32))):
            _store_any(node, piece, channel - piece.channel)
            return
        half = shifted_up(1, bits - 1)
        while True:
            y[0] = clipped(
                _rescale_usually(sums[0] + bias, multiplier, half, bits) + zero, low, high
            )
            sums, y = sums + 1, y + stride
            if not differ(sums, end):
                break
        corner, channel = corner + 1, i32(channel + 1)


@routine
def store_floats(node: Node, piece: Piece, low: Float32, high: Float32) -> None:
    """The sums are floats."""
    sums, biases = Floats(piece.sums), optional_floats(node, BIAS, piece.channel)
    y, residual = Floats(node.outputs[0].data) + piece.at, optional_floats(node, RESIDUAL, piece.at)
    for channel in range(i32(piece.channels)):
        bias = f32(biases[channel]) if biases else f32(0)
        for pixel in range(i32(piece.pixels)):
            at, result = i32(pixel * piece.stride + channel), f32(sums[0]) + bias
            if residual:
                result += f32(residual[at])
            result = low if result < low else result  # A NaN survives.
            y[at], sums = high if result > high else result, sums + 1


@routine
def store_scaled(node: Node, piece: Piece, gain: Float32) -> None:
    op, scale, sums = ScaledAttributes(ending_attributes(node)), node.inputs[SCALE], piece.sums
    for channel in range(i32(piece.channel), i32(piece.channel + piece.channels)):
        factor = f32(Floats(scale.data)[channel if scale.size > 1 else 0]) if scale else f32(1)
        for _ in range(i32(piece.pixels)):
            Floats(sums)[0] = to_float(sums[0]) * gain * factor
            sums += 1
    store_floats(node, piece, op.low, op.high)


@routine
def activate_output(node: Node, activation: Int32) -> None:
    y, size = Floats(node.outputs[0].data), node.outputs[0].size
    if activation:
        activate(activation, y, y, 1, size, size)
