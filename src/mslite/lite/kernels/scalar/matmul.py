"""MatMul of any type, a row at a time in 64-bit slots. Only float32 fuses an ending."""

import math

from mslite._dtypes import MAX_RANK, DType
from mslite.ir.operators.linear import MatMul
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Doubles, Ints, local, zero_bytes
from mslite.lite.kernels.scalar.batches import Batches, plan_batches
from mslite.lite.kernels.scalar.numbers import is_float, narrow, widen, wrapping_add, wrapping_mul
from mslite.lite.kernels.scalar.planning import divide_work, last_size, share, size_between
from mslite.lite.kernels.scalar.walk import locate

MatMulAttributes = attributes_of(MatMul)
_new_position = local(Ints, MAX_RANK)


@routine
def accepts(node: Node) -> bool:
    op, a, b, y = MatMulAttributes(node.attributes), node.inputs[0], node.inputs[1], node.outputs[0]
    plain = op.low == -math.inf and op.high == math.inf and op.activation == 0
    typed = a.dtype == b.dtype and a.dtype == y.dtype and a.dtype != DType.BOOL
    ranked = min(a.rank, b.rank) >= 2 and y.rank == max(a.rank, b.rank)
    return plain and typed and ranked and not node.inputs[2] and not node.inputs[3]


@inline
def _depth(node: Node) -> int:
    a = node.inputs[0]
    return a.shape[a.rank - 2] if MatMulAttributes(node.attributes).transpose_a else last_size(a)


@routine
def plan(node: Node) -> int:
    op = MatMulAttributes(node.attributes)
    fault = plan_batches(node, Batches(node.state), op.transpose_a != 0, op.transpose_b != 0)
    if fault:
        return fault
    b, y = node.inputs[1], node.outputs[0]
    depth, columns = _depth(node), last_size(y)
    divide_work(node, size_between(y, 0, y.rank - 1), depth * columns)
    node.scratch_bytes = 8 * (depth + columns + last_size(b))
    node.flops = 2.0 * size_between(y, 0, y.rank) * depth
    return Fault.NONE


@inline
def _accumulate(total: Ints, a: Ints, b: Ints, dtype: int) -> None:
    if is_float(dtype):
        Doubles(total)[0] += Doubles(a)[0] * Doubles(b)[0]
    else:
        total[0] = wrapping_add(total[0], wrapping_mul(a[0], b[0]))


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    batches, a, b, y = Batches(node.state), node.inputs[0], node.inputs[1], node.outputs[0]
    transposed = MatMulAttributes(node.attributes).transpose_b != 0
    rows, depth, columns = y.shape[y.rank - 2], _depth(node), last_size(y)
    lines, length, width = b.shape[b.rank - 2], last_size(b), y.element_bytes
    row, position = Ints(scratch), _new_position()
    totals, line = row + depth, row + depth + columns
    first, stop = share(node, task, size_between(y, 0, y.rank - 1) if columns else 0)
    for at in range(first, stop):
        left = locate(batches.walk, batches.strides, at // rows, position)
        right = locate(batches.walk, batches.strides + MAX_RANK, at // rows, position)
        if MatMulAttributes(node.attributes).transpose_a:
            for k in range(depth):
                widen(a.data + ((left * depth + k) * rows + at % rows) * width, y.dtype, 1, row + k)
        else:
            widen(a.data + (left * rows + at % rows) * depth * width, y.dtype, depth, row)
        zero_bytes(totals, 8 * columns)
        for i in range(lines):
            widen(b.data + (right * lines + i) * length * width, y.dtype, length, line)
            for j in range(length):
                column, step = (i, j) if transposed else (j, i)
                _accumulate(totals + column, row + step, line + j, y.dtype)
        narrow(totals, y.dtype, columns, y.data + at * columns * width)


matmul_any_type = Kernel(MatMul, accepts, plan, run, Batches, priority=-1)
