"""What MatMul and convolution share: their ending, and how a product is cut into tasks."""

from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import Floats, Struct
from mslite.lite.kernels.scalar.planning import (
    all_float32,
    ceil_div,
    last_size,
    optional_floats,
    round_up,
    same_shape,
)
from mslite.lite.kernels.vector.activations import is_activation
from mslite.lite.kernels.vector.gemm import PANEL, TILE_ROWS, Product

BIAS, RESIDUAL = 2, 3
# Weights up to this size stay in the second-level cache while blocks of rows pass by.
_CACHED_WEIGHT_FLOATS = 96 * 1024
_SHORT_BLOCK_ROWS, _TALL_BLOCK_ROWS = 96, 264
_MANY_BLOCKS = 16
# Below this, a second thread costs more than it gains.
_PARALLEL_MULTIPLY_ADDS = 50_000


class Blocks(Struct):
    """A result of [rows, columns], cut into blocks of one task each."""

    rows: int
    columns: int
    block_rows: int
    row_blocks: int
    column_blocks: int


@routine
def has_valid_ending(node: Node, activation: int) -> bool:
    bias = node.inputs[BIAS]
    fits = all_float32(node) and (not bias or bias.rank == 1)
    return fits and (activation == 0 or is_activation(activation))


@routine
def plan_ending(node: Node) -> int:
    bias, residual, y = node.inputs[BIAS], node.inputs[RESIDUAL], node.outputs[0]
    if (bias and bias.size != last_size(y)) or (residual and not same_shape(residual, y)):
        return Fault.MISMATCH
    node.overwrites = 1 << RESIDUAL
    return Fault.NONE


@routine
def aim(product: Product, node: Node, row: int, column: int) -> None:
    """Point a product at a block of the node's output, bias and residual."""
    product.out_stride = last_size(node.outputs[0])
    corner = row * product.out_stride + column
    product.out = Floats(node.outputs[0].data) + corner
    product.bias = optional_floats(node, BIAS, column)
    product.residual = optional_floats(node, RESIDUAL, corner)


@routine
def plan_blocks(
    node: Node, blocks: Blocks, rows: int, depth: int, columns: int, groups: int
) -> None:
    """Set `node.tasks` for `groups` products of [rows, depth] by [depth, columns]."""
    multiply_adds = float(rows) * depth * columns * groups
    threads = node.threads if multiply_adds > _PARALLEL_MULTIPLY_ADDS and groups == 1 else 1
    panels, cached = ceil_div(columns, PANEL), depth * columns <= _CACHED_WEIGHT_FLOATS
    row_blocks = ceil_div(rows, _SHORT_BLOCK_ROWS if cached else _TALL_BLOCK_ROWS)
    column_blocks = 1
    if row_blocks < threads and (not cached or rows < threads * TILE_ROWS):
        # Each thread then reads only its own part of the weights.
        column_blocks = max(min(panels, threads), 1)
    row_blocks = round_up(row_blocks, ceil_div(threads, column_blocks))
    tall = ceil_div(rows, row_blocks)
    blocks.block_rows = round_up(tall, TILE_ROWS if row_blocks > threads else 2)
    blocks.rows, blocks.columns, blocks.column_blocks = rows, columns, column_blocks
    blocks.row_blocks = ceil_div(rows, blocks.block_rows)
    node.tasks = groups * blocks.row_blocks * column_blocks
    node.flops = 2 * multiply_adds


@inline
def keeps_weights(blocks: Blocks, depth: int) -> bool:
    """Whether many blocks of rows pass the same weights, in the cache."""
    return blocks.row_blocks >= _MANY_BLOCKS and depth * blocks.columns <= _CACHED_WEIGHT_FLOATS


@inline
def block_rows(blocks: Blocks, block: int) -> tuple[int, int]:
    """A block's first row, and how many it has."""
    first = block // blocks.column_blocks * blocks.block_rows
    return first, min(blocks.block_rows, blocks.rows - first)


@inline
def block_columns(blocks: Blocks, block: int) -> tuple[int, int]:
    panels, part = ceil_div(blocks.columns, PANEL), block % blocks.column_blocks
    first = panels * part // blocks.column_blocks * PANEL
    return first, min(panels * (part + 1) // blocks.column_blocks * PANEL, blocks.columns) - first
