"""MaxPool and AveragePool."""

import math

from mslite.ir.operators.pooling import AveragePool, MaxPool, Pool
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Floats, Ints
from mslite.lite.kernels.language.simd import LANES, Vec, equal, prefetch, select, splat
from mslite.lite.kernels.scalar.planning import all_float32, divide_work, share
from mslite.lite.kernels.scalar.window import (
    Axis,
    Geometry,
    cell_rows,
    has_valid_window,
    input_index,
    list_lines,
    plan_window,
    split_line,
)
from mslite.lite.kernels.vector.lanes import load_first, store_first

PoolAttributes, AveragePoolAttributes = attributes_of(Pool), attributes_of(AveragePool)
_FLOATS_AHEAD = 4096


@routine
def accepts(node: Node) -> bool:
    fits = PoolAttributes(node.attributes).kernel_count == node.inputs[0].rank - 2
    return fits and has_valid_window(node) and all_float32(node)


@routine
def plan(node: Node) -> int:
    geometry, op, y = Geometry(node.state), PoolAttributes(node.attributes), node.outputs[0]
    fault = plan_window(node, geometry, op.kernel, op.ceil_mode != 0)
    y.shape[y.rank - 1] = geometry.channels
    line_work = geometry.width.positions * geometry.channels * geometry.cells
    divide_work(node, geometry.lines, line_work // 4)
    node.scratch_bytes = 8 * (geometry.cells + cell_rows(geometry))
    node.flops = float(geometry.lines) * line_work
    return fault


@inline
def _cells_in_padded_input(axis: Axis, position: int) -> int:
    count = axis.cells
    while input_index(axis, position, count - 1) >= axis.size + axis.after:
        count -= 1
    return count


@inline
def padded_cells(geometry: Geometry, line: int, position: int) -> int:
    """How many of a window's cells lie in the input or in its declared padding."""
    _, at_depth, at_height = split_line(geometry, line)
    rows = _cells_in_padded_input(geometry.depth, at_depth)
    rows *= _cells_in_padded_input(geometry.height, at_height)
    return rows * _cells_in_padded_input(geometry.width, position)


@inline
def list_window(geometry: Geometry, starts: Ints, position: int, pixels: Ints) -> int:
    """The offsets of the input's pixels under a window, in order. Returns how many there are."""
    width, count = geometry.width, 0
    left, cells, dilation = input_index(width, position, 0), width.cells, width.dilation
    size, channels = width.size, geometry.channels
    for row in range(cell_rows(geometry)):
        start = starts[row]
        for cell in range(cells if start >= 0 else 0):
            at = left + cell * dilation
            if 0 <= at < size:
                pixels[count] = start + at * channels
                count += 1
    return count


@inline
def window_maximum(x: Floats, pixels: Ints, count: int, lanes: int) -> Vec:
    """NaN is tracked apart, which keeps each chain of dependent instructions short."""
    result, nan = splat(-math.inf), splat(0.0)
    for i in range(count):
        seen = load_first(x + pixels[i], lanes)
        prefetch(x + (pixels[i] + _FLOATS_AHEAD))
        result, nan = select(seen > result, seen, result), select(equal(seen, seen), nan, seen)
    return select(equal(nan, nan), result, nan)


@inline
def _pool(node: Node, task: int, scratch: Bytes, average: bool) -> None:
    geometry, pixels, x = Geometry(node.state), Ints(scratch), Floats(node.inputs[0].data)
    width, channels, starts = geometry.width, geometry.channels, pixels + geometry.cells
    first, stop = share(node, task, geometry.lines)
    y = Floats(node.outputs[0].data) + first * width.positions * channels
    for line in range(first, stop):
        list_lines(geometry, line, starts)
        for position in range(width.positions):
            count = divisor = list_window(geometry, starts, position, pixels)
            if average and AveragePoolAttributes(node.attributes).count_padding:
                divisor = padded_cells(geometry, line, position)
            for c in range(0, channels, LANES):
                if average:
                    result = splat(0.0)
                    for i in range(count):
                        result += load_first(x + (pixels[i] + c), channels - c)
                    result /= float(divisor)
                elif count == 4 and channels - c >= LANES:  # The usual window, unrolled.
                    result = window_maximum(x + c, pixels, 4, LANES)
                else:
                    result = window_maximum(x + c, pixels, count, channels - c)
                store_first(y + c, result, channels - c)
            y += channels


@routine
def run_max(node: Node, task: int, scratch: Bytes) -> None:
    _pool(node, task, scratch, False)


@routine
def run_average(node: Node, task: int, scratch: Bytes) -> None:
    _pool(node, task, scratch, True)


max_pool = Kernel(MaxPool, accepts, plan, run_max, Geometry)
average_pool = Kernel(AveragePool, accepts, plan, run_average, Geometry)
