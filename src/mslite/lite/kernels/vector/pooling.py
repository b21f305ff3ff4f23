"""MaxPool and AveragePool."""

import math

from mslite.ir.operators.pooling import AveragePool, MaxPool, Pool
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, FloatRows, Floats
from mslite.lite.kernels.language.simd import LANES, splat
from mslite.lite.kernels.scalar.planning import all_float32, divide_work, share
from mslite.lite.kernels.scalar.window import (
    Axis,
    Geometry,
    has_valid_window,
    input_index,
    plan_window,
    split_line,
)
from mslite.lite.kernels.vector.lanes import load_first, maximum, store_first

PoolAttributes, AveragePoolAttributes = attributes_of(Pool), attributes_of(AveragePool)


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
    node.scratch_bytes = 8 * (geometry.cells + geometry.depth.cells * geometry.height.cells)
    node.flops = float(geometry.lines) * line_work
    return fault


@inline
def _cells_in_padded_input(axis: Axis, position: int) -> int:
    count = axis.cells
    while input_index(axis, position, count - 1) >= axis.size + axis.after:
        count -= 1
    return count


@inline
def _list_lines(geometry: Geometry, x: Floats, line: int, lines: FloatRows) -> int:
    """The lines of the input that an output line's windows meet. Returns how many there are."""
    depth, height, count = geometry.depth, geometry.height, 0
    image, at_depth, at_height = split_line(geometry, line)
    for i in range(depth.cells):
        for j in range(height.cells):
            z, y = input_index(depth, at_depth, i), input_index(height, at_height, j)
            if 0 <= z < depth.size and 0 <= y < height.size:
                start = ((image * depth.size + z) * height.size + y) * geometry.width.size
                lines[count] = x + start * geometry.channels
                count += 1
    return count


@inline
def _pool(node: Node, task: int, scratch: Bytes, average: bool) -> None:
    geometry, pixels = Geometry(node.state), FloatRows(scratch)
    width, channels, lines = geometry.width, geometry.channels, pixels + geometry.cells
    first, stop = share(node, task, geometry.lines)
    y = Floats(node.outputs[0].data) + first * width.positions * channels
    for line in range(first, stop):
        line_count = _list_lines(geometry, Floats(node.inputs[0].data), line, lines)
        _, at_depth, at_height = split_line(geometry, line)
        padded_lines = _cells_in_padded_input(geometry.depth, at_depth)
        padded_lines *= _cells_in_padded_input(geometry.height, at_height)
        for position in range(width.positions):
            count = 0
            for cell in range(width.cells):
                at = input_index(width, position, cell)
                for i in range(line_count if 0 <= at < width.size else 0):
                    pixels[count] = lines[i] + at * channels
                    count += 1
            divisor = count
            if average and AveragePoolAttributes(node.attributes).count_padding:
                divisor = padded_lines * _cells_in_padded_input(width, position)
            for c in range(0, channels, LANES):
                result = splat(0.0 if average else -math.inf)
                for i in range(count):
                    x = load_first(pixels[i] + c, channels - c)
                    result = result + x if average else maximum(x, result)
                store_first(y + c, result / float(divisor) if average else result, channels - c)
            y += channels


@routine
def run_max(node: Node, task: int, scratch: Bytes) -> None:
    _pool(node, task, scratch, False)


@routine
def run_average(node: Node, task: int, scratch: Bytes) -> None:
    _pool(node, task, scratch, True)


max_pool = Kernel(MaxPool, accepts, plan, run_max, Geometry)
average_pool = Kernel(AveragePool, accepts, plan, run_average, Geometry)
