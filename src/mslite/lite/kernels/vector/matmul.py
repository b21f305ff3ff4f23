"""MatMul: by a constant matrix that is packed once, or by anything, packed a slab at a time."""

from mslite._dtypes import MAX_RANK
from mslite.ir.operators.linear import MatMul
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Packing, attributes_of
from mslite.lite.kernels.language.memory import Bytes, FloatRows, Floats, Ints, Struct, local
from mslite.lite.kernels.scalar.batches import Batches, plan_batches
from mslite.lite.kernels.scalar.planning import (
    ceil_div,
    copy_shape,
    divide_work,
    last_size,
    share,
    size_between,
)
from mslite.lite.kernels.scalar.walk import locate
from mslite.lite.kernels.vector.gemm import (
    PANEL,
    TILE_ROWS,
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
    plan_blocks,
    plan_ending,
)
from mslite.lite.kernels.vector.transpose import transpose_matrix

MatMulAttributes = attributes_of(MatMul)
# A slab of the weights and a block of rows share the second-level cache.
_BLOCK_ROWS, _BLOCK_COLUMNS, _SLAB_DEPTH = 72, 256, 256
_new_position = local(Ints, MAX_RANK)


@inline
def depth_and_columns(node: Node) -> tuple[int, int]:
    b = node.inputs[1]
    rows, columns = b.shape[b.rank - 2], b.shape[b.rank - 1]
    return (columns, rows) if MatMulAttributes(node.attributes).transpose_b else (rows, columns)


@inline
def _start(product: Product, node: Node, table: FloatRows, columns: int) -> None:
    op = MatMulAttributes(node.attributes)
    start_product(product, table, depth_and_columns(node)[0], columns)
    product.low, product.high, product.activation = op.low, op.high, op.activation


@routine
def accepts_any(node: Node) -> bool:
    a, b = node.inputs[0], node.inputs[1]
    fits = min(a.rank, b.rank) >= 2 and node.outputs[0].rank == max(a.rank, b.rank)
    return fits and has_valid_ending(node, MatMulAttributes(node.attributes).activation)


@routine
def accepts_constant(node: Node) -> bool:
    fits = accepts_any(node) and not MatMulAttributes(node.attributes).transpose_a
    return fits and node.inputs[1].rank == 2 and bool(node.inputs[1].data)


@routine
def packed_bytes(node: Node) -> int:
    depth, columns = depth_and_columns(node)
    return 4 * packed_floats(depth, columns)


@routine
def pack(node: Node) -> None:
    b, transposed = node.inputs[1], MatMulAttributes(node.attributes).transpose_b != 0
    depth, columns = depth_and_columns(node)
    pack_panels(Floats(b.data), last_size(b), transposed, depth, columns, Floats(node.packed))


@routine
def plan_constant(node: Node) -> int:
    blocks, a, y = Blocks(node.state), node.inputs[0], node.outputs[0]
    depth, columns = depth_and_columns(node)
    if last_size(a) != depth:
        return Fault.FEATURES
    copy_shape(y, a)
    y.shape[y.rank - 1] = columns
    plan_blocks(node, blocks, size_between(a, 0, a.rank - 1), depth, columns, 1)
    node.scratch_bytes = 8 * blocks.block_rows
    return plan_ending(node)


@inline
def start_constant(node: Node, task: int, table: FloatRows, product: Product) -> int:
    """All of a task's product but its weights. Returns its first column."""
    depth, (row, rows) = last_size(node.inputs[0]), block_rows(Blocks(node.state), task)
    column, columns = block_columns(Blocks(node.state), task)
    _start(product, node, table, columns)
    list_rows(product, Floats(node.inputs[0].data) + row * depth, depth, rows)
    aim(product, node, row, column)
    return column


@routine
def run_constant(node: Node, task: int, scratch: Bytes) -> None:
    product = new_product()
    column = start_constant(node, task, FloatRows(scratch), product)
    product.panels = Floats(node.packed) + column * product.depth
    multiply(product)


class Batched(Batches):
    """A piece is one of the `row_cuts` by `column_cuts` regions of one matrix."""

    rows: int
    row_cuts: int
    column_cuts: int
    pieces: int
    slab_depth: int


@routine
def plan_any(node: Node) -> int:
    batched, op, y = Batched(node.state), MatMulAttributes(node.attributes), node.outputs[0]
    fault = plan_batches(node, batched, op.transpose_a != 0, op.transpose_b != 0)
    if fault:
        return fault
    b, (depth, columns) = node.inputs[1], depth_and_columns(node)
    matrices, rows = size_between(y, 0, y.rank - 2), y.shape[y.rank - 2]
    if size_between(b, 0, b.rank - 2) == 1 and not op.transpose_a:
        matrices, rows = 1, matrices * rows  # All meet the same weights, which are packed once.
    # Each cut of the rows packs the weights again, and each cut of the columns reads the rows.
    cuts = ceil_div(node.threads, max(matrices, 1))
    batched.rows, batched.row_cuts, batched.column_cuts = rows, 1, 1
    if rows >= columns:
        batched.row_cuts = min(cuts, ceil_div(rows, TILE_ROWS))
    else:
        batched.column_cuts = max(min(cuts, ceil_div(columns, PANEL)), 1)
    batched.pieces = matrices * batched.row_cuts * batched.column_cuts
    deepest = _SLAB_DEPTH if op.transpose_a or 2 * columns > _BLOCK_COLUMNS else 2 * _SLAB_DEPTH
    batched.slab_depth = max(ceil_div(depth, ceil_div(depth, deepest)), 1)
    piece_size = rows * columns // (batched.row_cuts * batched.column_cuts)
    divide_work(node, batched.pieces, piece_size * min(depth + 1, 1 << 16) // 4)
    node.scratch_bytes = 8 * _BLOCK_ROWS + 4 * _panel_floats(node)
    node.scratch_bytes += 4 * min(rows, _BLOCK_ROWS) * batched.slab_depth if op.transpose_a else 0
    node.flops = 2.0 * size_between(y, 0, y.rank) * depth
    return plan_ending(node)


@inline
def _block_columns(node: Node) -> int:
    """With few rows, a transposed panel is best used at once, from the first-level cache."""
    op = MatMulAttributes(node.attributes)
    is_short = Batched(node.state).rows <= 2 * _BLOCK_ROWS and op.transpose_b and not op.transpose_a
    return PANEL if is_short else _BLOCK_COLUMNS


@inline
def _panel_floats(node: Node) -> int:
    columns = min(last_size(node.outputs[0]), _block_columns(node))
    return packed_floats(Batched(node.state).slab_depth, columns)


class Region(Struct):
    """Some rows and columns of one matrix, whose operands start at `a` and `b`."""

    a: Floats
    b: Floats
    matrix: int
    first_row: int
    stop_row: int
    column: int
    columns: int


_new_region = local(Region)


@inline
def _add_slab(node: Node, region: Region, k: int, scratch: Bytes) -> None:
    batched, op, product = Batched(node.state), MatMulAttributes(node.attributes), new_product()
    rows, (depth, columns) = batched.rows, depth_and_columns(node)
    slab = min(batched.slab_depth, depth - k)
    if k + slab == depth:
        _start(product, node, FloatRows(scratch), region.columns)
    else:
        start_product(product, FloatRows(scratch), slab, region.columns)
    product.depth, product.panels = slab, Floats(scratch + 8 * _BLOCK_ROWS)
    b = region.b + (region.column * depth + k if op.transpose_b else k * columns + region.column)
    stride = last_size(node.inputs[1])
    pack_panels(b, stride, op.transpose_b != 0, slab, region.columns, product.panels)
    row = region.first_row
    while row < region.stop_row:
        count = min(_BLOCK_ROWS, region.stop_row - row)
        if op.transpose_a:
            block = product.panels + _panel_floats(node)
            transpose_matrix(region.a + (k * rows + row), rows, slab, count, block, slab, slab)
            list_rows(product, block, slab, count)
        else:
            list_rows(product, region.a + (row * depth + k), depth, count)
            product.streams_rows = slab == depth
        aim(product, node, region.matrix * rows + row, region.column)
        if k:
            product.bias, product.residual = Floats(0), product.out
        multiply(product)
        row += count


@inline
def _cut(size: int, multiple: int, index: int, cuts: int) -> tuple[int, int]:
    units = ceil_div(size, multiple)
    return units * index // cuts * multiple, min(units * (index + 1) // cuts * multiple, size)


@routine
def run_any(node: Node, task: int, scratch: Bytes) -> None:
    batched, region, position = Batched(node.state), _new_region(), _new_position()
    rows, (depth, columns) = batched.rows, depth_and_columns(node)
    row_cuts, column_cuts = batched.row_cuts, batched.column_cuts
    first, stop = share(node, task, batched.pieces)
    for piece in range(first, stop):
        region.matrix = piece // (row_cuts * column_cuts)
        left = locate(batched.walk, batched.strides, region.matrix, position)
        right = locate(batched.walk, batched.strides + MAX_RANK, region.matrix, position)
        region.a = Floats(node.inputs[0].data) + left * rows * depth
        region.b = Floats(node.inputs[1].data) + right * depth * columns
        region.first_row, region.stop_row = _cut(rows, TILE_ROWS, piece % row_cuts, row_cuts)
        region.column, end = _cut(columns, PANEL, piece % column_cuts, column_cuts)
        while region.column < end:
            region.columns = min(_block_columns(node), end - region.column)
            for slab in range(max(ceil_div(depth, batched.slab_depth), 1)):
                _add_slab(node, region, slab * batched.slab_depth, scratch)
            region.column += region.columns


matmul_packed = Kernel(
    MatMul,
    accepts_constant,
    plan_constant,
    run_constant,
    Blocks,
    Packing(1, packed_bytes, pack),
    priority=1,
)
matmul_batched = Kernel(MatMul, accepts_any, plan_any, run_any, Batched)
