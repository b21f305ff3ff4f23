"""MatMul and convolution as one kind of product, for the kernels that absorb their weights."""

from typing import Annotated

from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import Bytes, FloatRows, Floats, copy_bytes
from mslite.lite.kernels.language.simd import Vec
from mslite.lite.kernels.scalar.compressed import (
    PRODUCT_INPUTS,
    Stored,
    find_stored,
    is_constant,
    show_as_floats,
    show_as_stored,
)
from mslite.lite.kernels.vector.conv import ConvAttributes, Indirect, accepts_conv, list_pixels
from mslite.lite.kernels.vector.conv import plan as plan_indirect
from mslite.lite.kernels.vector.gemm import Product, start_product
from mslite.lite.kernels.vector.lanes import clamp, load_first, store_first
from mslite.lite.kernels.vector.linear import Blocks, aim, block_columns, block_rows, keeps_weights
from mslite.lite.kernels.vector.matmul import MatMulAttributes, accepts_constant, plan_constant

_CONV_BYTES, _MATMUL_BYTES = ConvAttributes.size_bytes, MatMulAttributes.size_bytes
_BLOCKS_BYTES = Blocks.size_bytes


class Layer(Indirect):
    """A MatMul is planned as a pointwise convolution. A row of the weights makes one column."""

    stored: Annotated[Stored, 1]
    groups: int
    low: float
    high: float
    activation: int
    table_bytes: int


@routine
def find_weights(stored: Stored, node: Node, is_conv: bool) -> bool:
    return find_stored(stored, node, _CONV_BYTES if is_conv else _MATMUL_BYTES, 1, PRODUCT_INPUTS)


@routine
def accepts_layer(stored: Stored, node: Node, is_conv: bool) -> bool:
    if not find_weights(stored, node, is_conv) or not is_constant(stored):
        return False
    count = show_as_floats(node, stored, 1, PRODUCT_INPUTS)
    if is_conv:
        fits = accepts_conv(node)
    else:
        fits = accepts_constant(node) and MatMulAttributes(node.attributes).transpose_b != 0
    show_as_stored(node, stored, 1, count)
    return fits


@routine
def plan_layer(node: Node, is_conv: bool) -> int:
    """As the float kernel would. Its scratch, the table of addresses, is `table_bytes`."""
    layer = Layer(node.state)
    find_weights(layer.stored, node, is_conv)
    count = show_as_floats(node, layer.stored, 1, PRODUCT_INPUTS)
    if is_conv:
        fault, conv = plan_indirect(node), ConvAttributes(node.attributes)
        layer.low, layer.high, layer.activation = conv.low, conv.high, conv.activation
        layer.groups = conv.groups
    else:
        fault, op = plan_constant(node), MatMulAttributes(node.attributes)
        copy_bytes(layer.blocks, node.state, _BLOCKS_BYTES)
        layer.low, layer.high, layer.activation = op.low, op.high, op.activation
        layer.groups, layer.taps, layer.is_pointwise = 1, 1, True
        layer.depth = layer.geometry.channels = layer.stored.depth
    show_as_stored(node, layer.stored, 1, count)
    layer.table_bytes = node.scratch_bytes + 63 & -64
    return fault


@routine
def start_block(product: Product, node: Node, task: int, scratch: Bytes) -> int:
    """Set all of a task's product but its panels. Gives its first row of the weights."""
    layer = Layer(node.state)
    per_group = layer.blocks.row_blocks * layer.blocks.column_blocks
    group, block = task // per_group, task % per_group
    row, rows = block_rows(layer.blocks, block)
    column, columns = block_columns(layer.blocks, block)
    start_product(product, FloatRows(scratch), layer.depth, columns)
    product.low, product.high, product.activation = layer.low, layer.high, layer.activation
    list_pixels(layer, Floats(node.inputs[0].data) + group * layer.depth, row, rows, product)
    product.streams_rows = layer.is_pointwise and keeps_weights(layer.blocks, layer.depth)
    column += group * layer.blocks.columns
    aim(product, node, row, column)
    return column


@inline
def end_vector(product: Product, row: int, column: int, y: Vec, count: int) -> None:
    """Store up to `count` sums that hold their bias. The activation is still to come."""
    at = row * product.out_stride + column
    if product.residual:
        y += load_first(product.residual + at, count)
    store_first(product.out + at, clamp(y, product.low, product.high), count)
