"""Any convolution as a matrix product over the addresses of its input's pixels."""

from typing import Annotated

from mslite.ir.operators.convolution import Conv
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Packing, attributes_of
from mslite.lite.kernels.language.memory import (
    Bytes,
    FloatRows,
    Floats,
    Struct,
    copy_bytes,
    zero_bytes,
)
from mslite.lite.kernels.scalar.planning import last_size, size_between
from mslite.lite.kernels.scalar.window import (
    Geometry,
    WindowAttributes,
    has_valid_window,
    input_index,
    plan_window,
    split_line,
)
from mslite.lite.kernels.vector.gemm import (
    Product,
    list_rows,
    multiply,
    new_product,
    pack_panels,
    packed_floats,
    start_product,
)
from mslite.lite.kernels.vector.linear import (
    Blocks,
    aim,
    block_columns,
    block_rows,
    has_valid_ending,
    keeps_weights,
    plan_blocks,
    plan_ending,
)

ConvAttributes = attributes_of(Conv)
# With so few channels, a tap is too short a loop: a whole row of the window becomes one tap.
_FEW_CHANNELS = 8


class Indirect(Struct):
    """A tap covers `span` neighbouring cells of the window, and `depth` floats."""

    geometry: Annotated[Geometry, 1]
    blocks: Annotated[Blocks, 1]
    span: int
    taps: int
    depth: int
    is_pointwise: bool


@routine
def accepts_conv(node: Node) -> bool:
    op = ConvAttributes(node.attributes)
    fits = has_valid_window(node) and node.inputs[1].rank == node.inputs[0].rank
    return fits and op.groups > 0 and has_valid_ending(node, op.activation)


@routine
def plan_conv(node: Node, geometry: Geometry) -> int:
    weight, y, groups = node.inputs[1], node.outputs[0], ConvAttributes(node.attributes).groups
    fault = plan_window(node, geometry, weight.shape + 1, False)
    if fault:
        return fault
    if geometry.channels != last_size(weight) * groups or weight.shape[0] % groups:
        return Fault.CHANNELS
    y.shape[y.rank - 1] = weight.shape[0]
    return plan_ending(node)


@inline
def group_matrix(node: Node) -> tuple[int, int]:
    weight, groups = node.inputs[1], ConvAttributes(node.attributes).groups
    return size_between(weight, 1, weight.rank), weight.shape[0] // groups


@routine
def packed_bytes(node: Node) -> int:
    depth, filters = group_matrix(node)
    return 4 * ConvAttributes(node.attributes).groups * packed_floats(depth, filters)


@routine
def pack(node: Node) -> None:
    depth, filters = group_matrix(node)
    for group in range(node.inputs[1].shape[0] // filters):
        weight = Floats(node.inputs[1].data) + group * filters * depth
        panels = Floats(node.packed) + group * packed_floats(depth, filters)
        pack_panels(weight, depth, True, depth, filters, panels)


@routine
def plan(node: Node) -> int:
    conv, groups = Indirect(node.state), ConvAttributes(node.attributes).groups
    fault, y = plan_conv(node, conv.geometry), node.outputs[0]
    if fault:
        return fault
    rows, (depth, filters) = size_between(y, 0, y.rank - 1), group_matrix(node)
    plan_blocks(node, conv.blocks, rows, depth, filters, groups)
    plan_taps(node, conv, groups)
    node.scratch_bytes = table_bytes(conv, conv.blocks.block_rows)
    return Fault.NONE


@routine
def plan_taps(node: Node, conv: Indirect, groups: int) -> None:
    geometry, op = conv.geometry, WindowAttributes(node.attributes)
    few = groups == 1 and geometry.width.dilation == 1 and geometry.channels <= _FEW_CHANNELS
    conv.span = geometry.width.cells if few else 1
    conv.taps, conv.depth = geometry.cells // conv.span, conv.span * (geometry.channels // groups)
    conv.is_pointwise = geometry.cells == 1
    for i in range(op.strides_count):
        if op.strides[i] != 1 or op.pads[i] != 0 or op.pads[op.strides_count + i] != 0:
            conv.is_pointwise = False


@routine
def table_bytes(conv: Indirect, rows: int) -> int:
    entries, width = conv.taps * rows, conv.geometry.width
    margins = entries if conv.span > 1 and width.before + width.after > 0 else 0
    return 8 * entries + 4 * conv.depth * (1 + margins)


@routine
def _fill_margin(conv: Indirect, line: Floats, left: int, margin: Floats) -> None:
    """A copy of a tap that starts at `left`, with zeros for the cells outside the line."""
    channels = conv.geometry.channels
    start, stop = max(left, 0), min(left + conv.span, conv.geometry.width.size)
    zero_bytes(margin, 4 * conv.depth)
    inside = 4 * channels * max(stop - start, 0)
    copy_bytes(margin + (start - left) * channels, line + start * channels, inside)


@inline
def _list_tap(
    conv: Indirect,
    line: Floats,
    left: int,
    count: int,
    table: FloatRows,
    zeros: Floats,
    spare: Floats,
) -> Floats:
    """One tap of `count` neighbouring pixels. Returns what is left of `spare`, for margins."""
    width, channels = conv.geometry.width, conv.geometry.channels
    stride, last_inside = width.stride, width.size - conv.span
    for i in range(count):
        table[i] = line + (left + i * stride) * channels
    # Only the pixels at the two ends can reach outside the line.
    first, stop = 0, count
    while first < stop:
        if left + first * stride < 0:
            i, first = first, first + 1
        elif left + (stop - 1) * stride > last_inside:
            i = stop = stop - 1
        else:
            break
        table[i] = zeros if conv.span == 1 else spare
        if conv.span > 1:
            _fill_margin(conv, line, left + i * stride, spare)
            spare += conv.depth
    return spare


@routine
def list_pixels(conv: Indirect, x: Floats, first: int, rows: int, product: Product) -> None:
    """Fill the product's table. The zeros that padding points at, then margins, follow it."""
    geometry = conv.geometry
    if conv.is_pointwise:
        list_rows(product, x + first * geometry.channels, geometry.channels, rows)
        return
    product.rows, product.taps = rows, conv.taps
    depth, height, width = geometry.depth, geometry.height, geometry.width
    zeros = Floats(product.table + conv.taps * rows)
    zero_bytes(zeros, 4 * conv.depth)
    spare, row = zeros + conv.depth, 0
    line, position = first // width.positions, first % width.positions
    line_taps = width.cells if conv.span == 1 else 1
    while row < rows:
        count, table = min(width.positions - position, rows - row), product.table + row
        image, at_depth, at_height = split_line(geometry, line)
        for i in range(depth.cells):
            for j in range(height.cells):
                z, y = input_index(depth, at_depth, i), input_index(height, at_height, j)
                start = ((image * depth.size + z) * height.size + y) * width.size
                for cell in range(line_taps):
                    if 0 <= z < depth.size and 0 <= y < height.size:
                        source = x + start * geometry.channels
                        left = input_index(width, position, cell)
                        spare = _list_tap(conv, source, left, count, table, zeros, spare)
                    else:
                        for pixel in range(count):
                            table[pixel] = zeros
                    table += rows
        row, line, position = row + count, line + 1, 0


@inline
def start_block(node: Node, task: int, table: FloatRows, product: Product) -> tuple[int, int]:
    """All of a task's product but its weights. Returns its group, and its first column in that."""
    conv, op = Indirect(node.state), ConvAttributes(node.attributes)
    per_group = conv.blocks.row_blocks * conv.blocks.column_blocks
    group, block = task // per_group, task % per_group
    row, rows = block_rows(conv.blocks, block)
    column, columns = block_columns(conv.blocks, block)
    start_product(product, table, conv.depth, columns)
    product.low, product.high, product.activation = op.low, op.high, op.activation
    list_pixels(conv, Floats(node.inputs[0].data) + group * conv.depth, row, rows, product)
    aim(product, node, row, group * conv.blocks.columns + column)
    return group, column


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    conv, product = Indirect(node.state), new_product()
    group, column = start_block(node, task, FloatRows(scratch), product)
    depth, filters = conv.taps * conv.depth, conv.blocks.columns
    product.panels = Floats(node.packed) + (group * packed_floats(depth, filters) + column * depth)
    product.streams_rows = conv.is_pointwise and keeps_weights(conv.blocks, depth)
    multiply(product)


conv_indirect = Kernel(Conv, accepts_conv, plan, run, Indirect, Packing(1, packed_bytes, pack))
