"""The maxima of bytes under a window, and their sums along axes."""

from mslite._dtypes import DType
from mslite.ir.operators.byte_layers import IntegerMaxPool, IntegerSum
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.integer.blocks import is_byte, new_bytes, store_first_bytes, unsigning
from mslite.lite.kernels.integer.lines import new_lines, plan_lines, reach_line, start_lines
from mslite.lite.kernels.language.functions import routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Int32s, zero_bytes
from mslite.lite.kernels.language.words import (
    BLOCK,
    keep_larger_bytes,
    load_bytes,
    store_words,
    words,
)
from mslite.lite.kernels.scalar.planning import (
    copy_shape,
    divide_work,
    keeps_type_and_rank,
    share,
    size_between,
)
from mslite.lite.kernels.scalar.window import Geometry, has_valid_window, plan_window

PoolAttributes, SumAttributes = attributes_of(IntegerMaxPool), attributes_of(IntegerSum)


@routine
def accepts_max_pool(node: Node) -> bool:
    fits = PoolAttributes(node.attributes).kernel_count == node.inputs[0].rank - 2
    return fits and has_valid_window(node) and is_byte(node.inputs[0]) and keeps_type_and_rank(node)


@routine
def plan_max_pool(node: Node) -> int:
    geometry, op, y = Geometry(node.state), PoolAttributes(node.attributes), node.outputs[0]
    fault = plan_window(node, geometry, op.kernel, op.ceil_mode != 0)
    if fault:
        return fault
    y.shape[y.rank - 1] = geometry.channels
    divide_work(node, geometry.lines, geometry.width.positions * geometry.channels)
    return plan_lines(node, geometry, 1)


@routine
def run_max_pool(node: Node, task: int, scratch: Bytes) -> None:
    geometry, lines, flip = Geometry(node.state), new_lines(), unsigning(node.inputs[0])
    channels, positions, count = geometry.channels, geometry.width.positions, geometry.cells
    start_lines(lines, geometry, 1, node.inputs[0].data, flip, flip, scratch)
    cells, step, largest = lines.cells, geometry.width.stride * channels, new_bytes()
    first, stop = share(node, task, geometry.lines)
    y = node.outputs[0].data + first * positions * channels
    for line in range(first, stop):
        reach_line(lines, line)
        for position in range(positions):
            for channel in range(0, channels, BLOCK):
                zero_bytes(largest, BLOCK)
                for cell in range(count):
                    keep_larger_bytes(largest, cells[cell] + (position * step + channel))
                result = load_bytes(largest, flip)
                store_first_bytes(y + channel, result, 0, 0, 255, channels - channel)
            y += channels


@routine
def accepts_sum(node: Node) -> bool:
    op, x, y = SumAttributes(node.attributes), node.inputs[0], node.outputs[0]
    fits = is_byte(x) and y.dtype == DType.INT32 and y.rank == x.rank
    return fits and 0 <= op.start <= op.stop <= x.rank


@routine
def plan_sum(node: Node) -> int:
    op, x, y = SumAttributes(node.attributes), node.inputs[0], node.outputs[0]
    copy_shape(y, x)
    for axis in range(op.start, op.stop):
        y.shape[axis] = 1
    divide_work(node, size_between(x, 0, op.start), size_between(x, op.start, x.rank) // 4)
    return Fault.NONE


@routine
def run_sum(node: Node, task: int, scratch: Bytes) -> None:
    op, x, flip = SumAttributes(node.attributes), node.inputs[0], unsigning(node.inputs[0])
    terms, inner = size_between(x, op.start, op.stop), size_between(x, op.stop, x.rank)
    start = -terms * (op.x_zero + flip)
    first, stop = share(node, task, size_between(x, 0, op.start))
    for outer in range(first, stop):
        source, y = x.data + outer * terms * inner, Int32s(node.outputs[0].data) + outer * inner
        if inner < BLOCK:
            for lane in range(inner):
                total = start
                for term in range(terms):
                    total += source[term * inner + lane] ^ flip
                y[lane] = total
            continue
        for block in range(0, inner, BLOCK):
            at, sums = min(block, inner - BLOCK), words(start)  # The last block overlaps.
            for term in range(terms):
                sums += load_bytes(source + (term * inner + at), flip)
            store_words(y + at, sums)


integer_max_pool = Kernel(IntegerMaxPool, accepts_max_pool, plan_max_pool, run_max_pool, Geometry)
integer_sum = Kernel(IntegerSum, accepts_sum, plan_sum, run_sum)
