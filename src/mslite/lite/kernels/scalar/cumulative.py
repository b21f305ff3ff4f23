"""Cumulative for any type."""

from mslite._dtypes import DType
from mslite.ir.operators.cumulative import Cumulative
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Doubles, Ints, local
from mslite.lite.kernels.scalar.numbers import is_float, narrow, widen, wrapping_add, wrapping_mul
from mslite.lite.kernels.scalar.planning import (
    ceil_div,
    copy_shape,
    divide_work,
    keeps_type_and_rank,
    share,
    size_between,
)

CumulativeAttributes = attributes_of(Cumulative)
# Neighbouring lines advance together, so that memory is read in order.
_LINES_AT_ONCE = 64
_new_slots = local(Ints, _LINES_AT_ONCE)


@routine
def accepts_cumulative(node: Node) -> bool:
    x = node.inputs[0]
    fits = keeps_type_and_rank(node) and x.dtype != DType.BOOL
    return fits and 0 <= CumulativeAttributes(node.attributes).axis < x.rank


@routine
def plan_cumulative(node: Node) -> int:
    x, axis = node.inputs[0], CumulativeAttributes(node.attributes).axis
    copy_shape(node.outputs[0], x)
    inner = size_between(x, axis + 1, x.rank)
    pieces = size_between(x, 0, axis) * ceil_div(inner, _LINES_AT_ONCE)
    divide_work(node, pieces, x.shape[axis] * min(inner, _LINES_AT_ONCE))
    node.flops = float(x.size)
    return Fault.NONE


@inline
def _accumulate(totals: Ints, terms: Ints, count: int, dtype: int, product: bool) -> None:
    for i in range(count):
        if is_float(dtype):
            total, term = Doubles(totals)[i], Doubles(terms)[i]
            Doubles(totals)[i] = total * term if product else total + term
        elif product:
            totals[i] = wrapping_mul(totals[i], terms[i])
        else:
            totals[i] = wrapping_add(totals[i], terms[i])


@routine
def run_cumulative(node: Node, task: int, scratch: Bytes) -> None:
    x, y, op = node.inputs[0], node.outputs[0], CumulativeAttributes(node.attributes)
    length, inner = x.shape[op.axis], size_between(x, op.axis + 1, x.rank)
    blocks, totals, terms = ceil_div(inner, _LINES_AT_ONCE), _new_slots(), _new_slots()
    first, stop = share(node, task, size_between(x, 0, op.axis) * blocks)
    for piece in range(first, stop):
        outer, column = piece // blocks, piece % blocks * _LINES_AT_ONCE
        count = min(_LINES_AT_ONCE, inner - column)
        for i in range(count):
            totals[i] = 1 if op.product else 0
            if is_float(x.dtype):
                Doubles(totals)[i] = float(totals[i])
        for turn in range(length):
            index = length - 1 - turn if op.reverse else turn
            offset = ((outer * length + index) * inner + column) * x.element_bytes
            widen(x.data + offset, x.dtype, count, terms)
            if op.exclusive:
                narrow(totals, y.dtype, count, y.data + offset)
            _accumulate(totals, terms, count, x.dtype, op.product != 0)
            if not op.exclusive:
                narrow(totals, y.dtype, count, y.data + offset)


cumulative = Kernel(Cumulative, accepts_cumulative, plan_cumulative, run_cumulative)
