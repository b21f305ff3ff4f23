"""The gradient of a convolution's input: each cell's share is added to the pixel that it saw.

Windows overlap, so a task takes whole images.
"""

from mslite._dtypes import DType
from mslite.ir.operators.convolution import ConvGradient, ConvInputGradient
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Packing, attributes_of
from mslite.lite.kernels.language.memory import (
    Bytes,
    FloatRows,
    Floats,
    Ints,
    Struct,
    local,
    zero_bytes,
)
from mslite.lite.kernels.language.simd import LANES, fma, load, splat, store
from mslite.lite.kernels.scalar.planning import (
    divide_work,
    keeps_type_and_rank,
    last_size,
    share,
    size_between,
    take_shape,
)
from mslite.lite.kernels.scalar.window import (
    Geometry,
    cell_rows,
    has_valid_window,
    input_index,
    lines_per_image,
    list_lines,
    plan_gradient_window,
    positions_inside,
)
from mslite.lite.kernels.vector.gemm import (
    list_rows,
    multiply,
    new_product,
    pack_panels,
    packed_floats,
    start_product,
)
from mslite.lite.kernels.vector.lanes import load_first, store_first
from mslite.lite.kernels.vector.transpose import transpose_matrix

GradientAttributes = attributes_of(ConvGradient)
_BLOCK_PIXELS = 48


class Shares(Struct):
    """`width` floats for each position and cell, times `weights` [cell, width] unless null."""

    first: Floats
    position_step: int
    cell_step: int
    width: int
    weights: Floats


_new_shares = local(Shares)


@routine
def accepts_gradient(node: Node) -> bool:
    a, b, shape = node.inputs[0], node.inputs[1], node.inputs[2]
    typed = a.dtype == b.dtype == DType.FLOAT32 and shape.dtype == DType.INT64
    fits = has_valid_window(node) and keeps_type_and_rank(node) and a.rank == b.rank
    return typed and fits and GradientAttributes(node.attributes).groups > 0


@routine
def plan_gradient(node: Node, geometry: Geometry, x: Tensor, weight: Tensor, dy: Tensor) -> int:
    """Either of `x` and `weight` is the output, whose shape the last input lists."""
    if not take_shape(node, 2):
        return Fault.INVALID
    fault = plan_gradient_window(node, geometry, x.shape, weight.shape + 1, False, dy)
    if fault:
        return fault
    groups, filters = GradientAttributes(node.attributes).groups, weight.shape[0]
    if geometry.channels % groups or geometry.channels // groups != last_size(weight):
        return Fault.CHANNELS
    node.flops = 2.0 * dy.size * size_between(weight, 1, weight.rank)
    return Fault.MISMATCH if filters % groups or filters != last_size(dy) else Fault.NONE


@inline
def is_depthwise(node: Node, weight: Tensor) -> bool:
    return last_size(weight) == 1 and weight.shape[0] == GradientAttributes(node.attributes).groups


@inline
def _group_matrix(node: Node) -> tuple[int, int]:
    weight, groups = node.inputs[1], GradientAttributes(node.attributes).groups
    return weight.shape[0] // groups, size_between(weight, 1, weight.rank)


@routine
def packed_bytes(node: Node) -> int:
    filters, columns = _group_matrix(node)
    if is_depthwise(node, node.inputs[1]):
        return 4 * node.inputs[1].size
    return 4 * GradientAttributes(node.attributes).groups * packed_floats(filters, columns)


@routine
def pack(node: Node) -> None:
    weight, packed, (filters, columns) = node.inputs[1], Floats(node.packed), _group_matrix(node)
    groups = GradientAttributes(node.attributes).groups
    if is_depthwise(node, weight):
        transpose_matrix(Floats(weight.data), columns, groups, columns, packed, groups, groups)
        return
    for group in range(groups if filters * columns else 0):
        matrix = Floats(weight.data) + group * filters * columns
        panels = packed + group * packed_floats(filters, columns)
        pack_panels(matrix, columns, False, filters, columns, panels)


@routine
def plan(node: Node) -> int:
    geometry, dy, dx = Geometry(node.state), node.inputs[0], node.outputs[0]
    fault = plan_gradient(node, geometry, dx, node.inputs[1], dy)
    if fault:
        return fault
    columns = _group_matrix(node)[1] if dy.size else 0
    divide_work(node, dx.shape[0], dy.size // dx.shape[0] * geometry.cells)
    node.scratch_bytes = 8 * cell_rows(geometry) + _BLOCK_PIXELS * (8 + 4 * columns)
    return Fault.NONE


@inline
def _add_cell(shares: Shares, source: Floats, cell: int, dx: Floats, step: int, count: int) -> None:
    width, source_step, weights = shares.width, shares.position_step, shares.weights
    for c in range(0, width, LANES):
        lanes = width - c
        weight = load_first(weights + (cell * width + c), lanes) if weights else splat(1.0)
        part, target = source + c, dx + c
        if lanes >= LANES:
            for _ in range(count):
                store(target, fma(load(part), weight, load(target)))
                part, target = part + source_step, target + step
        else:
            for _ in range(count):
                total = fma(load_first(part, lanes), weight, load_first(target, lanes))
                store_first(target, total, lanes)
                part, target = part + source_step, target + step


@routine
def _spread(
    geometry: Geometry, shares: Shares, starts: Ints, first: int, stop: int, dx: Floats
) -> None:
    """Add the shares of some neighbouring positions in the line that `starts` belongs to."""
    width, channels = geometry.width, geometry.channels
    for column in range(width.cells):
        begin, end = positions_inside(width, column)
        begin, end = max(begin, first), min(end, stop)
        for row in range(cell_rows(geometry)):
            if starts[row] >= 0:
                cell = row * width.cells + column
                source = shares.first + (begin - first) * shares.position_step
                target = dx + (starts[row] + input_index(width, begin, column) * channels)
                step = width.stride * channels
                _add_cell(shares, source + cell * shares.cell_step, cell, target, step, end - begin)


@inline
def _share_out(node: Node, group: int, pixel: int, count: int, table: Ints, shares: Shares) -> None:
    dy, (filters, columns) = node.inputs[0], _group_matrix(node)
    rows = Floats(dy.data) + (pixel * last_size(dy) + group * filters)
    if is_depthwise(node, node.inputs[1]):
        shares.first, shares.weights = rows, Floats(node.packed)
        shares.width, shares.position_step, shares.cell_step = last_size(dy), last_size(dy), 0
        return
    product = new_product()
    start_product(product, FloatRows(table), filters, columns)
    list_rows(product, rows, last_size(dy), count)
    product.panels = Floats(node.packed) + group * packed_floats(filters, columns)
    product.out = shares.first = Floats(table + _BLOCK_PIXELS)
    multiply(product)
    shares.width = shares.cell_step = last_size(node.inputs[1])
    shares.position_step, shares.weights = columns, Floats(0)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    geometry, result, shares = Geometry(node.state), node.outputs[0], _new_shares()
    dx, image_size = Floats(result.data), result.size // result.shape[0]
    starts, positions = Ints(scratch), geometry.width.positions
    first, stop = share(node, task, result.shape[0])
    if not node.inputs[0].size:
        zero_bytes(dx + first * image_size, 4 * (stop - first) * image_size)
        return
    pixels, depth = lines_per_image(geometry) * positions, last_size(node.inputs[1])
    groups = 1 if is_depthwise(node, node.inputs[1]) else geometry.channels // depth
    # Blocks start where they would on one thread, so that sums keep their order on any number.
    block, cleared = first * pixels, first
    while block < stop * pixels:
        end = min((block // _BLOCK_PIXELS + 1) * _BLOCK_PIXELS, stop * pixels)
        while cleared * pixels < end:
            zero_bytes(dx + cleared * image_size, 4 * image_size)
            cleared += 1
        for group in range(groups):
            _share_out(node, group, block, end - block, starts + cell_rows(geometry), shares)
            pixel = block
            while pixel < end:
                position = pixel % positions
                count = min(positions - position, end - pixel)
                list_lines(geometry, pixel // positions, starts)
                _spread(geometry, shares, starts, position, position + count, dx + group * depth)
                shares.first += count * shares.position_step
                pixel += count
        block = end


conv_input_gradient = Kernel(
    ConvInputGradient, accepts_gradient, plan, run, Geometry, Packing(1, packed_bytes, pack)
)
