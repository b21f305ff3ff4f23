"""Convolution of bytes with one filter for each channel."""

from mslite.ir.operators.byte_products import QuantizedConv, ScaledConv
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.integer.blocks import element_or, unsigning
from mslite.lite.kernels.integer.endings import (
    FIGURE_WORDS,
    STARTS,
    TOTALS,
    finish,
    new_piece,
    pack_figures,
)
from mslite.lite.kernels.integer.lines import (
    SPARE_POSITIONS,
    new_lines,
    plan_lines,
    reach_line,
    start_lines,
)
from mslite.lite.kernels.integer.operands import (
    WEIGHT,
    WEIGHT_ZERO,
    accepts_quantized,
    accepts_scaled,
    depth_of,
    group_count,
    input_zero,
    plan_result,
)
from mslite.lite.kernels.language.dots import by_channel, cell_weights, multiply_cells
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Packing
from mslite.lite.kernels.language.memory import ByteRows, Bytes, Int32s, local, zero_bytes
from mslite.lite.kernels.language.words import BLOCK, Blocks, load_words, store_words, words
from mslite.lite.kernels.scalar.planning import ceil_div, divide_work, last_size, share
from mslite.lite.kernels.scalar.window import Geometry

_TILE, _PIECE_POSITIONS = SPARE_POSITIONS + 1, 64
_new_pair = local(Blocks, 2)
_new_tile, _new_sums = local(Blocks, _TILE), local(Blocks, _PIECE_POSITIONS)


@inline
def _is_depthwise(node: Node) -> bool:
    weight = node.inputs[WEIGHT]
    return last_size(weight) == 1 and weight.shape[0] == group_count(node)


@routine
def accepts_to_bytes(node: Node) -> bool:
    return accepts_quantized(node, True) and _is_depthwise(node)


@routine
def accepts_to_floats(node: Node) -> bool:
    return accepts_scaled(node, True) and _is_depthwise(node)


@inline
def _block_words(cells: int) -> int:
    """A block of channels has its figures, and then its weights for each pair of cells."""
    return FIGURE_WORDS + ceil_div(cells, 2) * BLOCK


@routine
def packed_bytes(node: Node) -> int:
    return 4 * ceil_div(group_count(node), BLOCK) * _block_words(depth_of(node))


@routine
def pack(node: Node) -> None:
    weight, channels, cells = node.inputs[WEIGHT], group_count(node), depth_of(node)
    zero_bytes(node.packed, packed_bytes(node))
    flip, pair = unsigning(weight), _new_pair()
    for first in range(0, channels, BLOCK):
        figures = Int32s(node.packed) + first // BLOCK * _block_words(cells)
        width = min(BLOCK, channels - first)
        for cell in range(0, cells, 2):
            pair[0] = pair[1] = words(0)
            for lane in range(width):
                zero = element_or(node.inputs[WEIGHT_ZERO], first + lane, 0) + flip
                for i in range(min(cells - cell, 2)):
                    centred = (weight.data[(first + lane) * cells + cell + i] ^ flip) - zero
                    Int32s(pair + i)[lane] = centred
                    figures[TOTALS + lane] += centred
            store_words(figures + FIGURE_WORDS + cell // 2 * BLOCK, cell_weights(pair[0], pair[1]))
        pack_figures(node, figures, first, width, unsigning(node.inputs[0]))


@routine
def plan(node: Node) -> int:
    geometry = Geometry(node.state)
    fault = plan_result(node, geometry)
    if fault:
        return fault
    divide_work(
        node, geometry.lines, geometry.width.positions * geometry.channels * geometry.cells // 8
    )
    return plan_lines(node, geometry, 2)


@inline
def _convolve(
    cells: ByteRows,
    count: int,
    offset: int,
    step: int,
    figures: Int32s,
    positions: int,
    sums: Int32s,
) -> None:
    tile = _new_tile()
    for _ in range(0, positions, _TILE):
        for i in range(_TILE):
            tile[i] = words(0)
        weights, cell = figures + FIGURE_WORDS, 0
        while cell < count:
            a, b = cells[cell] + offset, cells[min(cell + 1, count - 1)] + offset
            for i in range(_TILE):
                tile[i] = multiply_cells(tile[i], a + i * step, b + i * step, weights)
            weights, cell = weights + BLOCK, cell + 2
        for i in range(_TILE):
            store_words(sums + i * BLOCK, by_channel(tile[i]) + load_words(figures + STARTS))
        offset, sums = offset + _TILE * step, sums + _TILE * BLOCK


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    geometry, x, lines, piece = Geometry(node.state), node.inputs[0], new_lines(), new_piece()
    channels, positions, cells = geometry.channels, geometry.width.positions, geometry.cells
    start_lines(lines, geometry, 2, x.data, unsigning(x), input_zero(node), scratch)
    piece.sums, piece.stride = Int32s(_new_sums()), BLOCK
    piece.zero, piece.row_zeros = input_zero(node) + unsigning(x), Int32s(0)
    step = 2 * geometry.width.stride * channels
    first, stop = share(node, task, geometry.lines)
    for line in range(first, stop):
        reach_line(lines, line)
        for position in range(0, positions, _PIECE_POSITIONS):
            piece.row, piece.rows = (
                line * positions + position,
                min(_PIECE_POSITIONS, positions - position),
            )
            piece.figures = Int32s(node.packed)
            for channel in range(0, channels, BLOCK):
                piece.column, piece.width = channel, min(BLOCK, channels - channel)
                offset = position * step + 2 * channel
                _convolve(lines.cells, cells, offset, step, piece.figures, piece.rows, piece.sums)
                finish(node, piece)
                piece.figures += _block_words(cells)


_PACKING = Packing(WEIGHT, packed_bytes, pack)
quantized_depthwise = Kernel(QuantizedConv, accepts_to_bytes, plan, run, Geometry, _PACKING, 1)
scaled_depthwise = Kernel(ScaledConv, accepts_to_floats, plan, run, Geometry, _PACKING, 1)
