"""Padded copies of the input's lines under a window, so that inner loops meet no border.

They lie in a thread's scratch, and a line stays there for as long as the window covers it. Reading
runs on past a line's end, into bytes that mean nothing.
"""

from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.integer.blocks import copy_flipped
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import ByteRows, Bytes, Ints, Struct, UInt16s, local
from mslite.lite.kernels.language.words import (
    BLOCK,
    BLOCK_BYTES,
    store_words,
    widen_flipped_16,
    words,
)
from mslite.lite.kernels.scalar.planning import round_up
from mslite.lite.kernels.scalar.window import Geometry, cell_rows, list_lines

# Kernels may compute this many positions past the last one.
SPARE_POSITIONS = 3
_NO_LINE = -2
_MAX_BYTES = 2.0**44


class Lines(Struct):
    """After `reach_line`, `cells` has the address of each cell at the line's first position.

    The copies hold bytes, or unsigned bytes that are widened to two.
    """

    geometry: Geometry
    element_bytes: int
    x: Bytes
    flip: int
    padding: int
    cells: ByteRows
    wanted: Ints
    held: Ints
    copies: Bytes


new_lines = local(Lines)


@inline
def _reach(geometry: Geometry, spare: int) -> int:
    width = geometry.width
    return (width.positions + spare - 1) * width.stride + (width.cells - 1) * width.dilation + 1


@inline
def _copy_bytes(geometry: Geometry, element_bytes: int) -> int:
    return (
        round_up(_reach(geometry, 0) * geometry.channels, BLOCK_BYTES) * element_bytes + BLOCK_BYTES
    )


@inline
def _table_bytes(geometry: Geometry) -> int:
    return round_up(8 * (geometry.cells + 2 * cell_rows(geometry)), BLOCK_BYTES)


@routine
def plan_lines(node: Node, geometry: Geometry, element_bytes: int) -> int:
    """Set `node.scratch_bytes` to what the lines take."""
    if float(_reach(geometry, SPARE_POSITIONS)) * geometry.channels * geometry.cells > _MAX_BYTES:
        return Fault.INVALID
    spare = round_up(SPARE_POSITIONS * geometry.width.stride * geometry.channels, BLOCK_BYTES)
    copies = cell_rows(geometry) * _copy_bytes(geometry, element_bytes)
    node.scratch_bytes = _table_bytes(geometry) + copies + spare * element_bytes
    return Fault.NONE


@routine
def start_lines(
    lines: Lines,
    geometry: Geometry,
    element_bytes: int,
    x: Bytes,
    flip: int,
    padding: int,
    scratch: Bytes,
) -> None:
    """Each byte of `x`, and `padding` too, gets the bits of `flip` flipped."""
    lines.geometry, lines.x, lines.flip, lines.element_bytes = geometry, x, flip, element_bytes
    lines.padding = ((padding ^ flip) & 255) * (0x01010101 if element_bytes == 1 else 0x00010001)
    lines.cells, lines.wanted = ByteRows(scratch), Ints(scratch) + geometry.cells
    lines.held, lines.copies = lines.wanted + cell_rows(geometry), scratch + _table_bytes(geometry)
    for slot in range(cell_rows(geometry)):
        lines.held[slot] = _NO_LINE


@inline
def _pad(lines: Lines, target: Bytes, count: int) -> None:
    for at in range(0, count * lines.element_bytes, BLOCK_BYTES):
        store_words(target + at, words(lines.padding))


@inline
def _widen(target: UInt16s, source: Bytes, count: int, flip: int) -> None:
    if count < BLOCK:
        for i in range(count):
            target[i] = source[i] ^ flip
        return
    for at in range(0, count - BLOCK, BLOCK):
        widen_flipped_16(target + at, source + at, flip)
    widen_flipped_16(target + (count - BLOCK), source + (count - BLOCK), flip)


@inline
def _copy_line(lines: Lines, start: int, target: Bytes) -> None:
    width, channels, reach = (
        lines.geometry.width,
        lines.geometry.channels,
        _reach(lines.geometry, 0),
    )
    before = min(width.before, reach) if start >= 0 else reach
    inside = min(width.size, reach - before)
    _pad(lines, target, before * channels)
    target += before * channels * lines.element_bytes
    if lines.element_bytes == 1:
        copy_flipped(target, lines.x + start, inside * channels, lines.flip)
    else:
        _widen(UInt16s(target), lines.x + start, inside * channels, lines.flip)
    target += inside * channels * lines.element_bytes
    _pad(lines, target, (reach - before - inside) * channels)


@routine
def reach_line(lines: Lines, line: int) -> None:
    geometry, height, width = lines.geometry, lines.geometry.height, lines.geometry.width
    cell_bytes = width.dilation * geometry.channels * lines.element_bytes
    list_lines(geometry, line, lines.wanted)
    turn = line % height.positions * height.stride // height.dilation % height.cells
    for plane in range(geometry.depth.cells):
        for j in range(height.cells):
            row = plane * height.cells + j
            slot = row + turn - (height.cells if j + turn >= height.cells else 0)
            copy = lines.copies + slot * _copy_bytes(geometry, lines.element_bytes)
            if lines.held[slot] != lines.wanted[row]:
                lines.held[slot] = lines.wanted[row]
                _copy_line(lines, lines.wanted[row], copy)
            for k in range(width.cells):
                lines.cells[row * width.cells + k] = copy + k * cell_bytes
