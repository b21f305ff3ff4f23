"""Reduce and ArgMax for any type."""

import math

import numpy as np

from mslite._dtypes import DType
from mslite.ir.operators.reduction import ArgMax, Reduce, Reduction
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Opcode, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Doubles, Ints, Struct, local
from mslite.lite.kernels.scalar.numbers import is_float, narrow, precedes, widen
from mslite.lite.kernels.scalar.planning import (
    copy_shape,
    divide_work,
    keeps_type_and_rank,
    share,
    size_between,
)
from mslite.lite.kernels.scalar.pointwise import apply_to_floats, apply_to_integers

ReduceAttributes, ArgMaxAttributes = attributes_of(Reduce), attributes_of(ArgMax)
_new_slots = local(Ints, 2)
_INT64_MAX = np.iinfo(np.int64).max


class Lines(Struct):
    """The input seen as [outer, length, inner], of which `length` is reduced."""

    outer: int
    length: int
    inner: int


@routine
def plan_lines(node: Node, start: int, stop: int) -> None:
    lines, x, y = Lines(node.state), node.inputs[0], node.outputs[0]
    copy_shape(y, x)
    for axis in range(start, stop):
        y.shape[axis] = 1
    lines.outer, lines.inner = size_between(x, 0, start), size_between(x, stop, x.rank)
    lines.length = size_between(x, start, stop)
    divide_work(node, lines.outer * lines.inner, lines.length)
    node.flops = float(x.size)


@inline
def _read(x: Tensor, lines: Lines, line: int, index: int, slot: Ints) -> None:
    at = line % lines.inner + (line // lines.inner * lines.length + index) * lines.inner
    widen(x.data + at * x.element_bytes, x.dtype, 1, slot)


@routine
def accepts_reduce(node: Node) -> bool:
    op = ReduceAttributes(node.attributes)
    fits = keeps_type_and_rank(node) and 0 <= op.kind <= Reduction.PRODUCT
    return fits and 0 <= op.start <= op.stop <= node.inputs[0].rank


@routine
def plan_reduce(node: Node) -> int:
    plan_lines(
        node, ReduceAttributes(node.attributes).start, ReduceAttributes(node.attributes).stop
    )
    return Fault.NONE


@inline
def _identity(kind: int, x: Tensor, slot: Ints) -> int:
    """Store what reducing nothing gives, and return the function that combines two elements."""
    unsigned = x.dtype >= DType.UINT8
    largest = -1 if unsigned else _INT64_MAX >> (64 - 8 * x.element_bytes)
    if kind == Reduction.MAX:
        opcode, real, whole = Opcode.Max, -math.inf, 0 if unsigned else ~largest
    elif kind == Reduction.MIN:
        largest = (1 << 8 * x.element_bytes) - 1 if unsigned and x.element_bytes < 8 else largest
        opcode, real, whole = Opcode.Min, math.inf, largest
    elif kind == Reduction.PRODUCT:
        opcode, real, whole = Opcode.Mul, 1.0, 1
    else:
        opcode, real, whole = Opcode.Add, 0.0, 0
    slot[0] = whole
    if is_float(x.dtype):
        Doubles(slot)[0] = real
    return opcode


@inline
def _combine(opcode: int, dtype: int, slots: Ints) -> None:
    if is_float(dtype):
        Doubles(slots)[0] = apply_to_floats(opcode, Doubles(slots)[0], Doubles(slots)[1])
    else:
        slots[0] = apply_to_integers(opcode, slots[0], slots[1], dtype)


@routine
def run_reduce(node: Node, task: int, scratch: Bytes) -> None:
    lines, x, y, slots = Lines(node.state), node.inputs[0], node.outputs[0], _new_slots()
    kind = ReduceAttributes(node.attributes).kind
    first, stop = share(node, task, y.size)
    for line in range(first, stop):
        opcode = _identity(kind, x, slots)
        for index in range(lines.length):
            _read(x, lines, line, index, slots + 1)
            _combine(opcode, x.dtype, slots)
        if kind == Reduction.MEAN:
            slots[1] = lines.length
            if is_float(x.dtype):
                Doubles(slots)[1] = lines.length
            _combine(Opcode.Div, x.dtype, slots)
        narrow(slots, y.dtype, 1, y.data + line * y.element_bytes)


@routine
def accepts_arg_max(node: Node) -> bool:
    x, y = node.inputs[0], node.outputs[0]
    fits = y.dtype == DType.INT64 and x.rank == y.rank
    return fits and 0 <= ArgMaxAttributes(node.attributes).axis < x.rank


@routine
def plan_arg_max(node: Node) -> int:
    axis = ArgMaxAttributes(node.attributes).axis
    plan_lines(node, axis, axis + 1)
    return Fault.NONE if Lines(node.state).length else Fault.EMPTY


@inline
def _beats(slots: Ints, dtype: int, smallest: bool) -> bool:
    """Whether the second slot wins over the first. The first NaN wins over everything."""
    if not is_float(dtype):
        return precedes(slots[int(smallest)], slots[int(not smallest)], dtype)
    best, new = Doubles(slots)[0], Doubles(slots)[1]
    return not (math.isnan(best) or (new >= best if smallest else new <= best))


@routine
def run_arg_max(node: Node, task: int, scratch: Bytes) -> None:
    lines, x, y, slots = Lines(node.state), node.inputs[0], node.outputs[0], _new_slots()
    op = ArgMaxAttributes(node.attributes)
    first, stop = share(node, task, y.size)
    for line in range(first, stop):
        for turn in range(lines.length):
            index = lines.length - 1 - turn if op.last_of_ties else turn
            _read(x, lines, line, index, slots + 1)
            if turn == 0 or _beats(slots, x.dtype, op.smallest != 0):
                slots[0], Ints(y.data)[line] = slots[1], index


reduce_any_type = Kernel(Reduce, accepts_reduce, plan_reduce, run_reduce, Lines)
arg_max = Kernel(ArgMax, accepts_arg_max, plan_arg_max, run_arg_max, Lines)
