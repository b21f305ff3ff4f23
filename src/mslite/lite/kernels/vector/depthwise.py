"""Depthwise convolution along one or two axes: a vector of channels, several pixels at a time."""

from mslite.ir.operators.convolution import Conv
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Packing
from mslite.lite.kernels.language.memory import Bytes, Floats, Struct, local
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
from mslite.lite.kernels.vector.lanes import clamp, load_first, store_first
from mslite.lite.kernels.vector.linear import BIAS, RESIDUAL
from mslite.lite.kernels.vector.transpose import transpose_matrix

# Seven sums and a row of five weights fit in sixteen registers.
_PIXELS, _MAX_CELLS = 7, 5
_new_sums, _new_weights = local(Vecs, _PIXELS), local(Vecs, _MAX_CELLS)


class Line(Struct):
    """One row of the output, and the `cell_rows` rows of the window that meet the input."""

    x: Floats
    weights: Floats
    cell_rows: int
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
    line_size = geometry.width.positions * geometry.channels
    divide_work(node, geometry.lines, line_size * geometry.cells // 4)
    node.flops = 2.0 * geometry.lines * line_size * geometry.cells
    return fault


@inline
def _slide(
    sums: Vecs,
    x: Floats,
    w: Floats,
    geometry: Geometry,
    left: int,
    lanes: int,
    cells: int,
    stride: int,
) -> None:
    """Add one row of the window. With constant `cells` and `stride`, each pixel is loaded once."""
    weights, channels, size = _new_weights(), geometry.channels, geometry.width.size
    for cell in range(cells):
        weights[cell] = load(w + cell * LANES)
    for i in range((_PIXELS - 1) * stride + cells):
        if 0 <= left + i < size:
            value = load_first(x, lanes)
            for pixel in range(_PIXELS):
                cell = i - pixel * stride
                if 0 <= cell < cells:
                    sums[pixel] = fma(value, weights[cell], sums[pixel])
        x += channels


@inline
def _slide_any(sums: Vecs, x: Floats, w: Floats, geometry: Geometry, left: int, lanes: int) -> None:
    width = geometry.width
    for cell in range(width.cells):
        weight = load(w + cell * LANES)
        for pixel in range(_PIXELS):
            i = pixel * width.stride + cell * width.dilation
            if 0 <= left + i < width.size:
                sums[pixel] = fma(load_first(x + i * geometry.channels, lanes), weight, sums[pixel])


@inline
def _convolve(geometry: Geometry, line: Line, cells: int, stride: int) -> None:
    """`cells` and `stride` are the window's along the line, as constants, or 0 for any."""
    sums, width, channels = _new_sums(), geometry.width, geometry.channels
    row_step = geometry.height.dilation * width.size * channels
    # The next line's new input, and its output.
    x_ahead, out_ahead = line.x + line.cell_rows * row_step, line.out + width.positions * channels
    x_share = _PIXELS * LANES * min(width.stride * geometry.height.stride, 4)
    low, high = splat(line.low), splat(line.high)
    for first in range(0, width.positions, _PIXELS):
        left, pixels = input_index(width, first, 0), width.positions - first
        for c in range(0, channels, LANES):
            lanes, corner = channels - c, first * channels + c
            x_ahead, out_ahead = fetch(x_ahead, x_share), fetch(out_ahead, _PIXELS * LANES)
            start = load_first(line.bias + c, lanes) if line.bias else splat(0.0)
            for pixel in range(_PIXELS):
                sums[pixel] = start
            x, w = line.x + (left * channels + c), line.weights + c * geometry.cells
            for _ in range(line.cell_rows):
                if cells:
                    _slide(sums, x, w, geometry, left, lanes, cells, stride)
                else:
                    _slide_any(sums, x, w, geometry, left, lanes)
                x, w = x + row_step, w + width.cells * LANES
            out, residual = line.out + corner, line.residual
            for pixel in range(_PIXELS):
                if pixel < pixels:
                    y = sums[pixel]
                    if residual:
                        y += load_first(residual + (corner + pixel * channels), lanes)
                    store_first(out + pixel * channels, clamp(y, low, high), lanes)


@routine
def _convolve_line(geometry: Geometry, line: Line) -> None:
    cells, stride = (
        geometry.width.cells if geometry.width.dilation == 1 else 0,
        geometry.width.stride,
    )
    if cells == 3 and stride == 1:
        _convolve(geometry, line, 3, 1)
    elif cells == 3 and stride == 2:
        _convolve(geometry, line, 3, 2)
    elif cells == 5 and stride == 1:
        _convolve(geometry, line, 5, 1)
    elif cells == 5 and stride == 2:
        _convolve(geometry, line, 5, 2)
    else:
        _convolve(geometry, line, 0, 0)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    geometry, op, line = Geometry(node.state), ConvAttributes(node.attributes), _new_line()
    height, width = geometry.height, geometry.width
    line_size = width.positions * geometry.channels
    line.bias, line.low, line.high = optional_floats(node, BIAS, 0), op.low, op.high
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
