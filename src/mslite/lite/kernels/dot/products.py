"""Convolution and matrix product of bytes, a block of rows at a time.

Rows are read where they lie if they can be. Otherwise a block is first written to scratch: a
convolution's patches, bytes of the other signedness, or floats that are quantized on the way.
"""

from typing import Annotated

from mslite._dtypes import DType
from mslite.ir.operators.byte_products import (
    QuantizedConv,
    QuantizedMatMul,
    ScaledConv,
    ScaledMatMul,
)
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.dot.tiles import PREFETCHES_BY_RUN, TILE_ROWS, Rows, multiply, new_rows
from mslite.lite.kernels.dot.weights import (
    PANEL,
    ROW_LIFT,
    Panel,
    figures_of,
    pack,
    packed_bytes,
    panel_count,
)
from mslite.lite.kernels.integer.blocks import TOP_BIT, copy_flipped, unsigning
from mslite.lite.kernels.integer.conversions import round_row
from mslite.lite.kernels.integer.endings import Piece, finish, new_piece
from mslite.lite.kernels.integer.lines import Lines, new_lines, plan_lines, reach_line, start_lines
from mslite.lite.kernels.integer.operands import (
    WEIGHT,
    accepts_quantized_conv,
    accepts_quantized_matmul,
    accepts_scaled_conv,
    accepts_scaled_matmul,
    depth_of,
    group_count,
    input_zero,
    is_conv,
    plan_result,
)
from mslite.lite.kernels.language.dots import STEP_BYTES
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Packing
from mslite.lite.kernels.language.memory import Bytes, Floats, Int32s, Ints, Struct
from mslite.lite.kernels.language.words import BLOCK, BLOCK_BYTES, copy_flipped_32
from mslite.lite.kernels.scalar.planning import ceil_div, last_size, round_up, size_between
from mslite.lite.kernels.scalar.window import Axis, Geometry

# Weights up to this size stay in the second-level cache while small blocks of rows pass by.
_CACHED_WEIGHT_BYTES = 256 * 1024
_SMALL_BLOCK_BYTES, _LARGE_BLOCK_BYTES = 16 * 1024, 256 * 1024
_PIECE_ROWS, _MAX_BLOCK_ROWS = 48, 384
# Below this, a second thread costs more than it gains.
_PARALLEL_MULTIPLY_ADDS = 200_000
_TASKS_PER_THREAD = 4
_SUMS_BYTES = 4 * _PIECE_ROWS * PANEL


class Work(Struct):
    """Scratch holds the lines, then from `sums_at` the sums, the rows' figures and the rows."""

    geometry: Annotated[Geometry, 1]
    has_window: bool
    is_in_place: bool
    rows: int
    depth: int
    stride: int
    block_rows: int
    row_parts: int
    column_parts: int
    sums_at: int


@inline
def _flip(node: Node) -> int:
    return (unsigning(node.inputs[0]) + ROW_LIFT) & TOP_BIT


@inline
def _is_pointwise(axis: Axis) -> bool:
    return axis.cells == 1 and axis.stride == 1 and axis.before + axis.after == 0


@inline
def _divide(node: Node, work: Work) -> None:
    is_cached = node.inputs[WEIGHT].size <= _CACHED_WEIGHT_BYTES
    threads = node.threads if node.flops > 2 * _PARALLEL_MULTIPLY_ADDS else 1
    fitting = (_SMALL_BLOCK_BYTES if is_cached else _LARGE_BLOCK_BYTES) // work.stride
    most = _PIECE_ROWS if is_cached else _MAX_BLOCK_ROWS
    work.block_rows = round_up(min(max(fitting, 2 * TILE_ROWS), most), TILE_ROWS)
    blocks = ceil_div(work.rows, work.block_rows)
    work.column_parts = 1
    if blocks < 2 * threads and (not is_cached or work.rows < 2 * threads * TILE_ROWS):
        # Each thread then reads only its own part of the weights.
        work.column_parts = min(panel_count(node), threads)
    sharers = ceil_div(threads, work.column_parts)
    parts = min(round_up(blocks, sharers), _TASKS_PER_THREAD * sharers) if sharers > 1 else 1
    work.row_parts = min(parts, ceil_div(work.rows, TILE_ROWS))
    work.block_rows = min(work.block_rows, round_up(work.rows, 2))
    node.tasks = work.row_parts * work.column_parts


@routine
def plan(node: Node) -> int:
    work, y = Work(node.state), node.outputs[0]
    geometry, fault = work.geometry, plan_result(node, work.geometry)
    if fault:
        return fault
    work.has_window = is_conv(node) and not (
        group_count(node) == 1
        and _is_pointwise(geometry.depth)
        and _is_pointwise(geometry.height)
        and _is_pointwise(geometry.width)
    )
    if work.has_window and plan_lines(node, geometry, 1):
        return Fault.INVALID
    work.rows, work.depth = max(size_between(y, 0, y.rank - 1), 1), depth_of(node)
    work.stride, work.sums_at = round_up(work.depth, STEP_BYTES), node.scratch_bytes
    is_ready = node.inputs[0].dtype != DType.FLOAT32 and _flip(node) == 0
    work.is_in_place = is_ready and not work.has_window and work.stride == work.depth
    _divide(node, work)
    copied = 0 if work.is_in_place else work.block_rows * (8 + work.stride) + BLOCK_BYTES
    node.scratch_bytes += _SUMS_BYTES + copied
    return Fault.NONE


@inline
def _copy_patches(
    node: Node, lines: Lines, group: int, row: int, count: int, target: Bytes
) -> None:
    """Each copy runs on a little, over what the next one writes."""
    work, width, channels = Work(node.state), lines.geometry.width, last_size(node.inputs[WEIGHT])
    span = width.cells if width.dilation == 1 and group_count(node) == 1 else 1
    cells, cell_count, length, stride = (
        lines.cells,
        lines.geometry.cells,
        span * channels,
        work.stride,
    )
    line, position, step = (
        row // width.positions,
        row % width.positions,
        width.stride * lines.geometry.channels,
    )
    while count > 0:
        reach_line(lines, line)
        pixels, offset = min(count, width.positions - position), position * step + group * channels
        for _ in range(pixels):
            patch, cell = target, 0
            while cell < cell_count:
                source, at = cells[cell] + offset, 32
                copy_flipped_32(patch, source, 0)
                while at < length:
                    copy_flipped_32(patch + at, source + at, 0)
                    at += 32
                patch, cell = patch + length, cell + span
            target, offset = target + stride, offset + step
        line, position, count = line + 1, 0, count - pixels


@inline
def _copy_rows(
    node: Node, row: int, count: int, target: Bytes, zeros: Int32s, scales: Floats
) -> None:
    x, depth, stride = node.inputs[0], Work(node.state).depth, Work(node.state).stride
    if x.dtype == DType.FLOAT32:
        for i in range(count):
            source = Floats(x.data) + (row + i) * depth
            zeros[i] = round_row(source, depth, target + i * stride, ROW_LIFT, scales + i)
    elif stride == depth:
        copy_flipped(target, x.data + row * depth, count * depth, _flip(node))
    else:
        for i in range(count):
            copy_flipped(target + i * stride, x.data + (row + i) * depth, depth, _flip(node))


@inline
def _aim_ahead(rows: Rows, panel: Panel, count: int) -> None:
    """Weights come from memory, so each tile fetches its share of the next panel."""
    turns = ceil_div(panel.steps, panel.run) if PREFETCHES_BY_RUN else panel.steps
    pace = ceil_div(panel.size, turns * ceil_div(count, TILE_ROWS))
    rows.ahead, rows.ahead_step = Bytes(panel) + panel.size, min(pace, BLOCK_BYTES)


@inline
def _finish_panel(
    node: Node, panel: Panel, piece: Piece, sums: Int32s, column: int, width: int
) -> None:
    for j in range(panel.blocks):
        piece.sums, piece.figures = sums + j * BLOCK, figures_of(panel, j)
        piece.column, piece.width = column + j * BLOCK, min(width - j * BLOCK, BLOCK)
        finish(node, piece)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    work, x, lines, rows, piece = (
        Work(node.state),
        node.inputs[0],
        new_lines(),
        new_rows(),
        new_piece(),
    )
    sums, zeros = Int32s(scratch + work.sums_at), Int32s(scratch + (work.sums_at + _SUMS_BYTES))
    scales, copies = Floats(zeros + work.block_rows), Bytes(zeros + 2 * work.block_rows)
    if work.has_window:
        start_lines(lines, work.geometry, 1, x.data, _flip(node), input_zero(node), scratch)
    rows.stride, piece.stride = work.stride, PANEL
    piece.zero, piece.row_zeros = input_zero(node) + unsigning(x) + ROW_LIFT, Int32s(0)
    groups, panels, tiles = group_count(node), panel_count(node), ceil_div(work.rows, TILE_ROWS)
    filters, part, side = (
        node.inputs[WEIGHT].shape[0] // groups,
        task // work.column_parts,
        task % work.column_parts,
    )
    row = tiles * part // work.row_parts * TILE_ROWS
    stop = min(tiles * (part + 1) // work.row_parts * TILE_ROWS, work.rows)
    first_panel, stop_panel = (
        panels * side // work.column_parts,
        panels * (side + 1) // work.column_parts,
    )
    while row < stop:
        count = min(work.block_rows, stop - row)
        block = x.data + row * work.stride if work.is_in_place else copies
        for group in range(groups):
            if work.has_window:
                _copy_patches(node, lines, group, row, count, copies)
            elif not work.is_in_place:
                _copy_rows(node, row, count, copies, zeros, scales)
            for index in range(first_panel, stop_panel):
                panel = Panel(node.packed + Ints(node.packed)[group * panels + index])
                column, width = group * filters + index * PANEL, filters - index * PANEL
                _aim_ahead(rows, panel, count)
                for done in range(0, count, _PIECE_ROWS):
                    rows.x, piece.row = block + done * work.stride, row + done
                    rows.count = piece.rows = min(_PIECE_ROWS, count - done)
                    if x.dtype == DType.FLOAT32:
                        piece.row_zeros, piece.row_scales = zeros + done, scales + done
                    multiply(panel, rows, sums)
                    _finish_panel(node, panel, piece, sums, column, width)
        row += count


_PACKING = Packing(WEIGHT, packed_bytes, pack)
quantized_conv = Kernel(QuantizedConv, accepts_quantized_conv, plan, run, Work, _PACKING)
quantized_matmul = Kernel(QuantizedMatMul, accepts_quantized_matmul, plan, run, Work, _PACKING)
scaled_conv = Kernel(ScaledConv, accepts_scaled_conv, plan, run, Work, _PACKING)
scaled_matmul = Kernel(ScaledMatMul, accepts_scaled_matmul, plan, run, Work, _PACKING)
