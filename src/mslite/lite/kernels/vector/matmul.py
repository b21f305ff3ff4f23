"""MatMul: by a constant matrix that is packed once, or by anything, packed a panel at a time."""

from mslite._dtypes import MAX_RANK
from mslite.ir.operators.linear import MatMul
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Packing, attributes_of
from mslite.lite.kernels.language.memory import Bytes, FloatRows, Floats, Ints, local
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
_BATCHED_ROWS = 96
_new_position = local(Ints, MAX_RANK)


@inline
def _depth_and_columns(node: Node) -> tuple[int, int]:
    b = node.inputs[1]
    rows, columns = b.shape[b.rank - 2], b.shape[b.rank - 1]
    return (columns, rows) if MatMulAttributes(node.attributes).transpose_b else (rows, columns)


@inline
def _start(product: Product, node: Node, table: FloatRows, columns: int) -> None:
    op = MatMulAttributes(node.attributes)
    start_product(product, table, _depth_and_columns(node)[0], columns)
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
    depth, columns = _depth_and_columns(node)
    return 4 * packed_floats(depth, columns)


@routine
def pack(node: Node) -> None:
    b, transposed = node.inputs[1], MatMulAttributes(node.attributes).transpose_b != 0
    depth, columns = _depth_and_columns(node)
    pack_panels(Floats(b.data), last_size(b), transposed, depth, columns, Floats(node.packed))


@routine
def plan_constant(node: Node) -> int:
    blocks, a, y = Blocks(node.state), node.inputs[0], node.outputs[0]
    depth, columns = _depth_and_columns(node)
    if last_size(a) != depth:
        return Fault.FEATURES
    copy_shape(y, a)
    y.shape[y.rank - 1] = columns
    plan_blocks(node, blocks, size_between(a, 0, a.rank - 1), depth, columns, 1)
    node.scratch_bytes = 8 * blocks.block_rows
    return plan_ending(node)


@routine
def run_constant(node: Node, task: int, scratch: Bytes) -> None:
    product, depth = new_product(), last_size(node.inputs[0])
    row, rows = block_rows(Blocks(node.state), task)
    column, columns = block_columns(Blocks(node.state), task)
    _start(product, node, FloatRows(scratch), columns)
    list_rows(product, Floats(node.inputs[0].data) + row * depth, depth, rows)
    product.panels = Floats(node.packed) + column * depth
    aim(product, node, row, column)
    multiply(product)


class Batched(Batches):
    """A piece is one block of rows of one panel of one matrix."""

    rows: int
    row_blocks: int
    panels: int
    pieces: int


@routine
def plan_any(node: Node) -> int:
    batched, op, y = Batched(node.state), MatMulAttributes(node.attributes), node.outputs[0]
    fault = plan_batches(node, batched, op.transpose_a != 0, op.transpose_b != 0)
    if fault:
        return fault
    b, (depth, columns) = node.inputs[1], _depth_and_columns(node)
    matrices, rows = size_between(y, 0, y.rank - 2), y.shape[y.rank - 2]
    if size_between(b, 0, b.rank - 2) == 1 and not op.transpose_a:
        matrices, rows = 1, matrices * rows  # All meet the same weights, which are packed once.
    batched.rows = rows
    batched.row_blocks, batched.panels = ceil_div(rows, _BATCHED_ROWS), ceil_div(columns, PANEL)
    batched.pieces = matrices * batched.panels * batched.row_blocks
    divide_work(node, batched.pieces, min(rows, _BATCHED_ROWS) * depth)
    node.scratch_bytes = 8 * _BATCHED_ROWS + 4 * packed_floats(depth, min(columns, PANEL))
    node.scratch_bytes += 4 * _BATCHED_ROWS * depth if op.transpose_a else 0
    node.flops = 2.0 * size_between(y, 0, y.rank) * depth
    return plan_ending(node)


@routine
def run_any(node: Node, task: int, scratch: Bytes) -> None:
    batched, a, b = Batched(node.state), node.inputs[0], node.inputs[1]
    product, position = new_product(), _new_position()
    transposed = MatMulAttributes(node.attributes).transpose_b != 0
    rows, (depth, columns) = batched.rows, _depth_and_columns(node)
    first, stop = share(node, task, batched.pieces)
    for piece in range(first, stop):
        row, panel = piece % batched.row_blocks * _BATCHED_ROWS, piece // batched.row_blocks
        matrix, column = panel // batched.panels, panel % batched.panels * PANEL
        _start(product, node, FloatRows(scratch), min(PANEL, columns - column))
        product.panels = Floats(scratch + 8 * _BATCHED_ROWS)
        if piece == first or row == 0:
            start = locate(batched.walk, batched.strides + MAX_RANK, matrix, position)
            right = Floats(b.data) + (
                start * depth * columns + column * (depth if transposed else 1)
            )
            pack_panels(right, last_size(b), transposed, depth, product.columns, product.panels)
        left = (
            Floats(a.data) + locate(batched.walk, batched.strides, matrix, position) * rows * depth
        )
        block, count = left + row * depth, min(_BATCHED_ROWS, rows - row)
        if MatMulAttributes(node.attributes).transpose_a:
            block = product.panels + packed_floats(depth, min(columns, PANEL))
            transpose_matrix(left + row, rows, depth, count, block, depth, depth)
        list_rows(product, block, depth, count)
        aim(product, node, matrix * rows + row, column)
        multiply(product)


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
