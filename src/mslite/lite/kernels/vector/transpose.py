"""Swapping two groups of axes of 32-bit elements, a square of registers at a time."""

from mslite.ir.operators.movement import Transpose
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.interleaving import store_interleaved
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Floats, Struct, local
from mslite.lite.kernels.language.simd import LANES, Vecs, load, prefetch, splat, transpose_square
from mslite.lite.kernels.scalar.planning import ceil_div, divide_work, share, size_between
from mslite.lite.kernels.scalar.strided_copy import accepts_transpose
from mslite.lite.kernels.vector.fetching import LINE_FLOATS
from mslite.lite.kernels.vector.lanes import load_first, store_first

TransposeAttributes = attributes_of(Transpose)
_ROWS_AHEAD = 16
_new_square = local(Vecs, LANES)


class Swap(Struct):
    rows: int
    columns: int
    strips: int


@inline
def _transpose_square(
    x: Floats, x_stride: int, rows: int, columns: int, y: Floats, y_stride: int, width: int
) -> None:
    square = _new_square()
    for i in range(LANES):
        square[i] = load_first(x + i * x_stride, columns) if i < rows else splat(0.0)
    transpose_square(square)
    for i in range(LANES):
        if i < columns:
            store_first(y + i * y_stride, square[i], width)


@routine
def transpose_matrix(
    x: Floats, x_stride: int, rows: int, columns: int, y: Floats, y_stride: int, width: int
) -> None:
    """`y[c, r] = x[r, c]`. Rows of `y` are `width` long, with zeros from `rows` on."""
    for top in range(0, width, LANES):
        for left in range(0, columns, LANES):
            source, target = x + (top * x_stride + left), y + (left * y_stride + top)
            height, length = rows - top, columns - left
            if min(height, length) >= LANES:
                for i in range(0 if left % LINE_FLOATS else LANES):
                    prefetch(source + (_ROWS_AHEAD + i) * x_stride)
                _transpose_square(source, x_stride, LANES, LANES, target, y_stride, LANES)
            else:
                _transpose_square(source, x_stride, height, length, target, y_stride, width - top)


@inline
def _fixed_axes(node: Node) -> int:
    order, axis = TransposeAttributes(node.attributes).order, 0
    while axis < node.inputs[0].rank and order[axis] == axis:
        axis += 1
    return axis


@routine
def accepts(node: Node) -> bool:
    """Only an order that leaves some leading axes alone, and rotates the others."""
    if not accepts_transpose(node) or node.inputs[0].element_bytes != 4:
        return False
    order, rank = TransposeAttributes(node.attributes).order, node.inputs[0].rank
    fixed = _fixed_axes(node)
    for axis in range(fixed + 1, rank):
        if order[axis] != (order[axis - 1] + 1 if order[axis - 1] + 1 < rank else fixed):
            return False
    return fixed < rank


@routine
def plan(node: Node) -> int:
    swap, x, order = Swap(node.state), node.inputs[0], TransposeAttributes(node.attributes).order
    for axis in range(x.rank):
        node.outputs[0].shape[axis] = x.shape[order[axis]]
    fixed = _fixed_axes(node)
    swap.rows = size_between(x, fixed, order[fixed])
    swap.columns = size_between(x, order[fixed], x.rank)
    swap.strips = size_between(x, 0, fixed) * ceil_div(swap.columns, LANES)
    divide_work(node, swap.strips, swap.rows * LANES)
    return Fault.NONE


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    swap = Swap(node.state)
    rows, columns, per_matrix = swap.rows, swap.columns, ceil_div(swap.columns, LANES)
    first, stop = share(node, task, swap.strips)
    start, left = first // per_matrix * rows * columns, first % per_matrix * LANES
    for _ in range(first, stop):
        x = Floats(node.inputs[0].data) + (start + left)
        y = Floats(node.outputs[0].data) + (start + left * rows)
        width = min(LANES, columns - left)
        if rows == 3 and width == LANES:  # For colours, a square would be mostly empty.
            store_interleaved(y, load(x), load(x + columns), load(x + 2 * columns))
        else:
            transpose_matrix(x, columns, rows, width, y, rows, rows)
        left += LANES
        if left >= columns:
            start, left = start + rows * columns, 0


transpose_blocked = Kernel(Transpose, accepts, plan, run, Swap, priority=1)
