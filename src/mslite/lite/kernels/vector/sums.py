"""Sums and means of float32: of a tensor, or of an element-wise program that is never stored.

The input is read in order, in units that depend on its shape alone, so that the number of threads
changes no sum. A unit is some whole lines, or a part of one; a second stage adds up the parts.
"""

from typing import Annotated

from mslite._dtypes import DType
from mslite.ir.operators.elementwise import Elementwise
from mslite.ir.operators.reduction import Reduce, Reduction
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel
from mslite.lite.kernels.language.memory import Bytes, Floats, Struct, copy_bytes, local, zero_bytes
from mslite.lite.kernels.language.simd import LANES, Vec, load, splat, sum_lanes
from mslite.lite.kernels.scalar.planning import (
    all_float32,
    ceil_div,
    copy_shape,
    divide_work,
    share,
    size_between,
)
from mslite.lite.kernels.scalar.programs import Program, step_count
from mslite.lite.kernels.scalar.reduction import Lines, ReduceAttributes, accepts_reduce
from mslite.lite.kernels.vector import programs
from mslite.lite.kernels.vector.fetching import fetch
from mslite.lite.kernels.vector.lanes import load_first, store_first
from mslite.lite.kernels.vector.programs import (
    BLOCK,
    FLOATS_AHEAD,
    evaluate,
    new_evaluation,
    start_evaluation,
)

# Short runs are summed apart, which keeps the rounding error of a long sum small.
_UNIT_FLOATS, _LEAST_ROWS, _RUN = 16384, 32, 128
_MAX_ELEMENTS = 2.0**32
_REDUCE_BYTES, _NODE_BYTES = ReduceAttributes.size_bytes, Node.size_bytes
_new_node = local(Node)


class Sums(Struct):
    """A unit has `rows` of one of the outer lines' `parts`, or else `slabs` whole ones."""

    program: Annotated[Program, 1]
    lines: Annotated[Lines, 1]
    rows: int
    parts: int
    slabs: int


class Cursor(Struct):
    """The next element belongs to `totals[column]`, which `rows_left` more rows add to."""

    totals: Floats
    column: int
    rows_left: int


_new_cursor = local(Cursor)


@inline
def _as_program(node: Node, copy: Node) -> Node:
    copy_bytes(copy, node, _NODE_BYTES)
    copy.attributes = node.attributes + _REDUCE_BYTES
    return copy


@inline
def _adds(node: Node) -> bool:
    kind = ReduceAttributes(node.attributes).kind
    return kind == Reduction.SUM or kind == Reduction.MEAN


@routine
def accepts_tensor(node: Node) -> bool:
    return accepts_reduce(node) and all_float32(node) and _adds(node)


@routine
def accepts_program(node: Node) -> bool:
    op, y = ReduceAttributes(node.attributes), node.outputs[0]
    fits = _adds(node) and y.dtype == DType.FLOAT32 and 0 <= op.start <= op.stop <= y.rank
    return fits and programs.accepts(_as_program(node, _new_node()))


@inline
def _units(sums: Sums) -> int:
    return ceil_div(sums.lines.outer, sums.slabs) * sums.parts


@routine
def _plan(node: Node, steps: int) -> int:
    """The output comes with the shape of what is summed."""
    sums, op, y = Sums(node.state), ReduceAttributes(node.attributes), node.outputs[0]
    lines = sums.lines
    lines.outer, lines.length = size_between(y, 0, op.start), size_between(y, op.start, op.stop)
    lines.inner = size_between(y, op.stop, y.rank)
    for axis in range(op.start, op.stop):
        y.shape[axis] = 1
    slab = lines.length * lines.inner
    sums.parts = max(min(slab // _UNIT_FLOATS, lines.length // _LEAST_ROWS), 1)
    sums.rows = ceil_div(lines.length, sums.parts)
    sums.slabs = max(_UNIT_FLOATS // max(slab, 1), 1)
    divide_work(node, _units(sums), sums.slabs * sums.rows * lines.inner * steps)
    if sums.parts > 1:
        node.shared_bytes, node.last_stage = 4 * lines.outer * sums.parts * lines.inner, 1
    node.flops = float(lines.outer) * slab * steps
    return Fault.NONE


@routine
def plan_tensor(node: Node) -> int:
    copy_shape(node.outputs[0], node.inputs[0])
    return _plan(node, 1)


@inline
def _has_sane_size(x: Tensor) -> bool:
    """The core checks this for every tensor, but never sees what the program gives."""
    elements = 1.0
    for axis in range(x.rank):
        elements *= max(x.shape[axis], 1)
    return elements <= _MAX_ELEMENTS


@routine
def plan_program(node: Node) -> int:
    program = _as_program(node, _new_node())
    fault = programs.plan(program)
    if fault or not _has_sane_size(node.outputs[0]):
        return fault if fault else Fault.INVALID
    node.scratch_bytes = program.scratch_bytes
    return _plan(node, step_count(program) + 1)


@inline
def _add_up(x: Floats, count: int, stride: int, lanes: int) -> Vec:
    even = odd = splat(0.0)
    for _ in range(count >> 1):
        even, odd = even + load_first(x, lanes), odd + load_first(x + stride, lanes)
        x += 2 * stride
    return even + odd + load_first(x, lanes) if count & 1 else even + odd


@inline
def _add_rows(x: Floats, rows: int, width: int, totals: Floats) -> None:
    whole, rest = width & -LANES, width % LANES
    for at in range(0, whole, LANES):
        store_first(totals + at, load(totals + at) + _add_up(x + at, rows, width, LANES), LANES)
    if rest:
        more = _add_up(x + whole, rows, width, rest)
        store_first(totals + whole, load_first(totals + whole, rest) + more, rest)


@inline
def _sum_of(x: Floats, count: int) -> float:
    rest = count % LANES
    total = _add_up(x, count // LANES, LANES, LANES)
    return sum_lanes(total + load_first(x + (count - rest), rest) if rest else total)


@routine
def _accumulate(lines: Lines, cursor: Cursor, x: Floats, count: int) -> None:
    inner = lines.inner
    while count:
        if inner == 1:
            rows = taken = min(count, cursor.rows_left)
            cursor.totals[0] += _sum_of(x, rows)
        elif cursor.column or count < inner:
            taken = min(count, inner - cursor.column)
            _add_rows(x, 1, taken, cursor.totals + cursor.column)
            rows = int(cursor.column + taken == inner)
            cursor.column = 0 if rows else cursor.column + taken
        else:
            rows = min(count // inner, cursor.rows_left, _RUN)
            taken = rows * inner
            _add_rows(x, rows, inner, cursor.totals)
        x, count = x + taken, count - taken
        cursor.rows_left -= rows
        if not cursor.rows_left:
            cursor.totals, cursor.rows_left = cursor.totals + inner, lines.length


@routine
def _divide(node: Node, totals: Floats, count: int) -> None:
    if ReduceAttributes(node.attributes).kind == Reduction.MEAN:
        length = float(Sums(node.state).lines.length)
        for at in range(0, count, LANES):
            store_first(totals + at, load_first(totals + at, count - at) / length, count - at)


@routine
def _add_parts(node: Node, task: int) -> None:
    sums = Sums(node.state)
    inner, parts, vectors = sums.lines.inner, sums.parts, ceil_div(sums.lines.inner, LANES)
    first, stop = share(node, task, sums.lines.outer * vectors)
    for piece in range(first, stop):
        outer, at = piece // vectors, piece % vectors * LANES
        x, total = Floats(node.shared) + (outer * parts * inner + at), splat(0.0)
        for part in range(0, parts, _RUN):
            total += _add_up(x + part * inner, min(parts - part, _RUN), inner, inner - at)
        y = Floats(node.outputs[0].data) + (outer * inner + at)
        store_first(y, total, inner - at)
        _divide(node, y, min(inner - at, LANES))


@inline
def _run(node: Node, task: int, scratch: Bytes, program: Node) -> None:
    if node.stage:
        _add_parts(node, task)
        return
    sums, cursor, state = Sums(node.state), _new_cursor(), new_evaluation()
    outer, length, inner = sums.lines.outer, sums.lines.length, sums.lines.inner
    if program:
        start_evaluation(program, state, outer * length * inner, scratch)
    results = Floats(node.shared if sums.parts > 1 else node.outputs[0].data)
    block = BLOCK - BLOCK % inner if inner <= BLOCK else BLOCK
    begin, end = share(node, task, _units(sums))
    for unit in range(begin, end):
        slab, row = unit // sums.parts * sums.slabs, min(unit % sums.parts * sums.rows, length)
        slabs, rows = min(sums.slabs, outer - slab), min(sums.rows, length - row)
        cursor.totals = totals = results + unit * sums.slabs * inner
        cursor.column, cursor.rows_left = 0, rows
        zero_bytes(totals, 4 * slabs * inner)
        first = (slab * length + row) * inner
        stop = first + slabs * rows * inner
        while first < stop:
            x, count = Floats(node.inputs[0].data) + first, min(block, stop - first)
            if program:
                x = Floats(scratch)
                count = evaluate(program, state, first, first + count, x)
            else:
                fetch(x + FLOATS_AHEAD, count)
            _accumulate(sums.lines, cursor, x, count)
            first += count
        if sums.parts == 1:
            _divide(node, totals, slabs * inner)


@routine
def run_tensor(node: Node, task: int, scratch: Bytes) -> None:
    _run(node, task, scratch, Node(0))


@routine
def run_program(node: Node, task: int, scratch: Bytes) -> None:
    _run(node, task, scratch, _as_program(node, _new_node()))


sum_float32 = Kernel(Reduce, accepts_tensor, plan_tensor, run_tensor, Sums, priority=1)
sum_of_program = Kernel(
    Reduce, accepts_program, plan_program, run_program, Sums, absorbs=Elementwise
)
