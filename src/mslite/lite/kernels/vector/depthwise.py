"""Depthwise convolution along one or two axes: a vector of channels, several pixels at a time."""

from mslite.ir.operators.convolution import Conv
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Packing
from mslite.lite.kernels.language.memory import Bytes, FloatRows, Floats, Struct, local, zero_bytes
from mslite.lite.kernels.language.simd import LANES, Vecs, fma, load, splat
from mslite.lite.kernels.scalar.planning import (
    ceil_div,
    divide_work,
    last_size,
    optional_floats,
    round_up,
    share,
)
from mslite.lite.kernels.scalar.window import Geometry, input_index
from mslite.lite.kernels.vector.activations import activate
from mslite.lite.kernels.vector.conv import ConvAttributes, accepts_conv, plan_conv
from mslite.lite.kernels.vector.fetching import fetch
from mslite.lite.kernels.vector.lanes import MASKS_ARE_FREE, clamp, load_first, store_first
from mslite.lite.kernels.vector.linear import BIAS, RESIDUAL
from mslite.lite.kernels.vector.transpose import transpose_matrix

# Seven sums and a row of five weights fit in sixteen registers.
_PIXELS, _MAX_CELLS = 7, 5
_MAX_SPAN = 2 * (_PIXELS - 1) + _MAX_CELLS
_new_sums, _new_weights = local(Vecs, _PIXELS), local(Vecs, _MAX_CELLS)


class Line(Struct):
    """One row of the output, and the `cell_rows` rows of the window that meet the input."""

    x: Floats
    weights: Floats
    cell_rows: int
    row_step: int
    table: FloatRows
    zeros: Floats
    bias: Floats
    residual: Floats
    out: Floats
    low: float
    high: float


_new_line = local(Line)


@routine
def accepts(node: Node) -> bool:
    if not accepts_conv(node) or node.inputs[0].rank > 4:
        return False
    weight = node.inputs[1]
    return last_size(weight) == 1 and weight.shape[0] == ConvAttributes(node.attributes).groups


@routine
def packed_bytes(node: Node) -> int:
    weight = node.inputs[1]
    return 4 * (weight.size // weight.shape[0]) * round_up(weight.shape[0], LANES)


@routine
def pack(node: Node) -> None:
    """To [vector of channels, cell, lane]."""
    channels = node.inputs[1].shape[0]
    cells = node.inputs[1].size // channels
    for c in range(0, channels, LANES):
        source, target = Floats(node.inputs[1].data) + c * cells, Floats(node.packed) + c * cells
        transpose_matrix(source, cells, min(LANES, channels - c), cells, target, LANES, LANES)


@routine
def plan(node: Node) -> int:
    geometry = Geometry(node.state)
    fault = plan_conv(node, geometry)
    if fault:
        return fault
    line_size = geometry.width.positions * geometry.channels
    divide_work(node, geometry.lines, line_size * geometry.cells // 4)
    node.scratch_bytes = 4 * round_up(geometry.channels, 2) + 8 * _MAX_SPAN * geometry.height.cells
    node.flops = 2.0 * geometry.lines * line_size * geometry.cells
    return fault


@routine
def _list_pixels(geometry: Geometry, line: Line, left: int, count: int) -> None:
    """Addresses of `count` pixels in each row of the window. They spare the inner loop tests."""
    size, channels, table = geometry.width.size, geometry.channels, line.table
    x, zeros = line.x + left * channels, line.zeros
    for _ in range(line.cell_rows):
        for i in range(count):
            table[i] = x + i * channels if 0 <= left + i < size else zeros
        x, table = x + line.row_step, table + count


@inline
def _slide(sums: Vecs, line: Line, w: Floats, at: int, lanes: int, cells: int, stride: int) -> None:
    """With constant `cells` and `stride`, each pixel is loaded once."""
    weights, table, count = _new_weights(), line.table, (_PIXELS - 1) * stride + cells
    for _ in range(line.cell_rows):
        for cell in range(cells):
            weights[cell] = load(w + cell * LANES)
        for i in range(count):
            value = load_first(table[i] + at, lanes)
            for pixel in range(_PIXELS):
                cell = i - pixel * stride
                if 0 <= cell < cells:
                    sums[pixel] = fma(value, weights[cell], sums[pixel])
        w, table = w + cells * LANES, table + count


@inline
def _slide_any(sums: Vecs, geometry: Geometry, line: Line, left: int, c: int, lanes: int) -> None:
    width, channels = geometry.width, geometry.channels
    x, w = line.x + (left * channels + c), line.weights + c * geometry.cells
    for _ in range(line.cell_rows):
        for cell in range(width.cells):
            weight = load(w + cell * LANES)
            for pixel in range(_PIXELS):
                i = pixel * width.stride + cell * width.dilation
                if 0 <= left + i < width.size:
                    sums[pixel] = fma(load_first(x + i * channels, lanes), weight, sums[pixel])
        x, w = x + line.row_step, w + width.cells * LANES


@inline
def _start(sums: Vecs, line: Line, c: int, lanes: int) -> None:
    start = load_first(line.bias + c, lanes) if line.bias else splat(0.0)
    for pixel in range(_PIXELS):
        sums[pixel] = start


@inline
def _finish(sums: Vecs, line: Line, corner: int, pixels: int, channels: int, lanes: int) -> None:
    out, residual, low, high = line.out, line.residual, splat(line.low), splat(line.high)
    for pixel in range(_PIXELS):
        if residual and pixel < pixels:
            sums[pixel] += load_first(residual + (corner + pixel * channels), lanes)
    for pixel in range(_PIXELS):
        if pixel < pixels:
            store_first(out + (corner + pixel * channels), clamp(sums[pixel], low, high), lanes)


@inline
def _convolve(geometry: Geometry, line: Line, cells: int, stride: int) -> int:
    """`cells` and `stride` are the window's along the line. Returns how many channels it did."""
    sums, width, channels = _new_sums(), geometry.width, geometry.channels
    done = channels if MASKS_ARE_FREE else channels & -LANES
    count, weight_step, was_inside = (_PIXELS - 1) * stride + cells, geometry.cells * LANES, False
    # The next line's new input, and its output.
    x_ahead = line.x + line.cell_rows * line.row_step
    out_ahead, shift = line.out + width.positions * channels, 0
    for first in range(0, width.positions, _PIXELS):
        left, pixels = first * stride - width.before, width.positions - first
        is_inside = left >= 0 and left + count <= width.size
        if is_inside and was_inside:
            shift += _PIXELS * stride * channels
        else:
            _list_pixels(geometry, line, left, count)
            shift = 0
        was_inside, w = is_inside, line.weights
        for c in range(0, done, LANES):
            lanes = channels - c if MASKS_ARE_FREE else LANES
            x_ahead = fetch(x_ahead, _PIXELS * LANES * stride * stride)
            out_ahead = fetch(out_ahead, _PIXELS * LANES)
            _start(sums, line, c, lanes)
            _slide(sums, line, w, shift + c, lanes, cells, stride)
            _finish(sums, line, first * channels + c, pixels, channels, lanes)
            w += weight_step
    return done


@routine
def _convolve_line(geometry: Geometry, line: Line) -> None:
    sums, width, channels = _new_sums(), geometry.width, geometry.channels
    cells, done = width.cells if width.dilation == 1 else 0, 0
    if cells == 3 and width.stride == 1:
        done = _convolve(geometry, line, 3, 1)
    elif cells == 3 and width.stride == 2:
        done = _convolve(geometry, line, 3, 2)
    elif cells == 5 and width.stride == 1:
        done = _convolve(geometry, line, 5, 1)
    elif cells == 5 and width.stride == 2:
        done = _convolve(geometry, line, 5, 2)
    for first in range(0, width.positions if done < channels else 0, _PIXELS):
        left, pixels = input_index(width, first, 0), width.positions - first
        for c in range(done, channels, LANES):
            _start(sums, line, c, channels - c)
            _slide_any(sums, geometry, line, left, c, channels - c)
            _finish(sums, line, first * channels + c, pixels, channels, channels - c)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    geometry, op, line = Geometry(node.state), ConvAttributes(node.attributes), _new_line()
    height, width = geometry.height, geometry.width
    line_size = width.positions * geometry.channels
    line.bias, line.low, line.high = optional_floats(node, BIAS, 0), op.low, op.high
    line.row_step = height.dilation * width.size * geometry.channels
    line.zeros, line.table = (
        Floats(scratch),
        FloatRows(scratch + 4 * round_up(geometry.channels, 2)),
    )
    zero_bytes(scratch, 4 * geometry.channels)
    first, stop = share(node, task, geometry.lines)
    for index in range(first, stop):
        top = input_index(height, index % height.positions, 0)
        skipped = max(ceil_div(-top, height.dilation), 0)
        line.cell_rows = min(ceil_div(height.size - top, height.dilation), height.cells) - skipped
        row = index // height.positions * height.size + top + skipped * height.dilation
        line.x = Floats(node.inputs[0].data) + row * width.size * geometry.channels
        line.weights = Floats(node.packed) + skipped * width.cells * LANES
        line.residual = optional_floats(node, RESIDUAL, index * line_size)
        line.out = Floats(node.outputs[0].data) + index * line_size
        _convolve_line(geometry, line)
        if op.activation:
            activate(op.activation, line.out, line.out, 1, line_size, 0)


conv_depthwise = Kernel(
    Conv, accepts, plan, run, Geometry, Packing(1, packed_bytes, pack), priority=1
)
