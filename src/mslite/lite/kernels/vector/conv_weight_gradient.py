"""The gradient of a convolution's weights.

The pixels are cut into parts, by the shapes alone, so that the number of threads changes no sum.
The first stage gives each part's gradient as [cells * depth, filters]; the second adds them up.
"""

from typing import Annotated

from mslite.ir.operators.convolution import ConvWeightGradient
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel
from mslite.lite.kernels.language.memory import (
    Bytes,
    FloatRows,
    Floats,
    Ints,
    Struct,
    local,
    zero_bytes,
)
from mslite.lite.kernels.language.simd import LANES, Vecs, fma, splat
from mslite.lite.kernels.scalar.planning import ceil_div, last_size, share, size_between
from mslite.lite.kernels.scalar.window import (
    Geometry,
    cell_rows,
    input_index,
    list_lines,
    positions_inside,
)
from mslite.lite.kernels.vector.conv import Indirect, list_pixels, plan_taps, table_bytes
from mslite.lite.kernels.vector.conv_input_gradient import (
    GradientAttributes,
    accepts_gradient,
    is_depthwise,
    plan_gradient,
)
from mslite.lite.kernels.vector.fetching import fetch
from mslite.lite.kernels.vector.gemm import new_product, pack_panels, packed_floats, start_product
from mslite.lite.kernels.vector.lanes import load_first, store_first
from mslite.lite.kernels.vector.outer_products import add_outer_products
from mslite.lite.kernels.vector.transpose import transpose_matrix

_BLOCK_PIXELS, _BLOCK_FILTERS = 128, 128
# Clearing a part's sums and adding them to the others' costs as much as some dozens of pixels.
_PART_PIXELS, _MAX_PARTS, _MAX_SUMS = 256, 16, 1 << 21
_VECTORS = 4
_new_sums = local(Vecs, _VECTORS)


class Parts(Struct):
    """A task takes one of `parts`, for one of the `blocks` of a group's filters."""

    conv: Annotated[Indirect, 1]
    parts: int
    groups: int
    blocks: int


@routine
def plan(node: Node) -> int:
    work, dy, dw = Parts(node.state), node.inputs[1], node.outputs[0]
    fault = plan_gradient(node, work.conv.geometry, node.inputs[0], dw, dy)
    if fault:
        return fault
    size, groups = size_between(dw, 0, dw.rank), GradientAttributes(node.attributes).groups
    most = min(dy.size // dw.shape[0] // _PART_PIXELS, _MAX_PARTS, _MAX_SUMS // size)
    work.parts = 1
    while 2 * work.parts <= most:  # A power of two shares out evenly.
        work.parts *= 2
    if is_depthwise(node, dw):
        work.groups = work.blocks = 1
        node.scratch_bytes = 8 * cell_rows(work.conv.geometry)
    else:
        work.groups, work.blocks = groups, ceil_div(dw.shape[0] // groups, _BLOCK_FILTERS)
        plan_taps(node, work.conv, groups)
        node.scratch_bytes = _panel_bytes(node, work) + table_bytes(work.conv, _BLOCK_PIXELS)
    node.tasks = work.parts * work.groups * work.blocks
    node.shared_bytes, node.last_stage = 4 * work.parts * size, 1
    return Fault.NONE


@inline
def _panel_bytes(node: Node, work: Parts) -> int:
    filters = node.outputs[0].shape[0] // work.groups
    return 4 * packed_floats(_BLOCK_PIXELS, min(filters, _BLOCK_FILTERS))


@inline
def _sum_part(node: Node, task: int, scratch: Bytes) -> None:
    work, dy, dw, product = Parts(node.state), node.inputs[1], node.outputs[0], new_product()
    conv, filters = work.conv, dw.shape[0]
    part, piece = task // (work.groups * work.blocks), task % (work.groups * work.blocks)
    group, column = piece // work.blocks, piece % work.blocks * _BLOCK_FILTERS
    columns = min(filters // work.groups - column, _BLOCK_FILTERS)
    column += group * (filters // work.groups)
    start_product(product, FloatRows(scratch + _panel_bytes(node, work)), conv.depth, columns)
    product.panels, product.out_stride = Floats(scratch), filters
    product.out = Floats(node.shared) + (part * dw.size + column)
    for row in range(dw.size // filters):
        zero_bytes(product.out + row * filters, 4 * columns)
    pixels, x = dy.size // filters, Floats(node.inputs[0].data) + group * conv.depth
    first, stop = pixels * part // work.parts, pixels * (part + 1) // work.parts
    while first < stop:
        count, rows = min(stop - first, _BLOCK_PIXELS), Floats(dy.data) + (first * filters + column)
        list_pixels(conv, x, first, count, product)
        pack_panels(rows, filters, False, count, columns, product.panels)
        add_outer_products(product, rows + count * filters, filters)
        first += count


@inline
def _add_products(
    geometry: Geometry, x: Floats, dy: Floats, count: int, total: Floats, vectors: int, lanes: int
) -> None:
    sums, channels = _new_sums(), geometry.channels
    step = geometry.width.stride * channels
    for j in range(vectors):
        sums[j] = splat(0.0)
    for _ in range(count):
        for j in range(vectors):
            a, b = load_first(x + j * LANES, lanes), load_first(dy + j * LANES, lanes)
            sums[j] = fma(a, b, sums[j])
        x, dy = x + step, dy + channels
    for j in range(vectors):
        store_first(total + j * LANES, load_first(total + j * LANES, lanes) + sums[j], lanes)


@inline
def _sum_depthwise_part(node: Node, part: int, starts: Ints) -> None:
    work, size = Parts(node.state), node.outputs[0].size
    geometry, sums = work.conv.geometry, Floats(node.shared) + part * size
    width, channels, lines = geometry.width, geometry.channels, geometry.lines
    whole = channels - channels % (_VECTORS * LANES)
    x_step, dy_step = node.inputs[0].size // lines, width.positions * channels
    x_share, dy_share = ceil_div(x_step, geometry.cells), ceil_div(dy_step, geometry.cells)
    margin = (geometry.height.cells // 2) * width.size * channels
    zero_bytes(sums, 4 * size)
    for line in range(lines * part // work.parts, lines * (part + 1) // work.parts):
        list_lines(geometry, line, starts)
        x_ahead = Floats(node.inputs[0].data) + (line + 1) * x_step + margin
        dy_ahead = Floats(node.inputs[1].data) + (line + 1) * dy_step
        for column in range(width.cells):
            first, stop = positions_inside(width, column)
            dy = Floats(node.inputs[1].data) + (line * width.positions + first) * channels
            left = Floats(node.inputs[0].data) + input_index(width, first, column) * channels
            for row in range(cell_rows(geometry)):
                x_ahead = fetch(x_ahead, x_share)
                dy_ahead = fetch(dy_ahead, dy_share)
                if starts[row] < 0:
                    continue
                x, total = left + starts[row], sums + (row * width.cells + column) * channels
                for c in range(0, whole, _VECTORS * LANES):
                    _add_products(geometry, x + c, dy + c, stop - first, total + c, _VECTORS, LANES)
                for c in range(whole, channels, LANES):
                    _add_products(geometry, x + c, dy + c, stop - first, total + c, 1, channels - c)


@inline
def _add_parts(node: Node, task: int) -> None:
    dw, parts = node.outputs[0], Parts(node.state).parts
    filters, size = last_size(node.inputs[1]), dw.size
    rows = size // filters
    first, stop = share(node, task, ceil_div(rows, LANES))
    for strip in range(first, stop):
        count = min(rows - strip * LANES, LANES)
        sums, length = Floats(node.shared) + strip * LANES * filters, count * filters
        for part in range(1, parts):
            for at in range(0, length, LANES):
                more = load_first(sums + (part * size + at), length - at)
                store_first(sums + at, load_first(sums + at, length - at) + more, length - at)
        target = Floats(dw.data) + strip * LANES
        transpose_matrix(sums, filters, count, filters, target, rows, count)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    if node.stage:
        _add_parts(node, task)
    elif is_depthwise(node, node.outputs[0]):
        _sum_depthwise_part(node, task, Ints(scratch))
    else:
        _sum_part(node, task, scratch)


conv_weight_gradient = Kernel(ConvWeightGradient, accepts_gradient, plan, run, Parts)
