"""Scatter for any type."""

from mslite._dtypes import DType
from mslite.ir.operators.scatter import Scatter, Update
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Opcode, attributes_of
from mslite.lite.kernels.language.memory import (
    Bytes,
    Doubles,
    Floats,
    Int32s,
    Ints,
    copy_bytes,
    local,
)
from mslite.lite.kernels.scalar.numbers import is_float, narrow, widen
from mslite.lite.kernels.scalar.planning import copy_shape, keeps_type_and_rank, size_between
from mslite.lite.kernels.scalar.pointwise import apply_to_floats, apply_to_integers

ScatterAttributes = attributes_of(Scatter)
_new_slots = local(Ints, 2)


@routine
def accepts_scatter(node: Node) -> bool:
    x, indices, updates = node.inputs[0], node.inputs[1], node.inputs[2]
    fits = keeps_type_and_rank(node) and x.dtype == updates.dtype and x.rank == updates.rank
    listed = indices.dtype == DType.INT64 and indices.rank == 1
    known = 0 <= ScatterAttributes(node.attributes).kind <= Update.MAX
    return fits and listed and known and x.rank > 0


@routine
def plan_scatter(node: Node) -> int:
    x, indices, updates = node.inputs[0], node.inputs[1], node.inputs[2]
    for axis in range(x.rank):
        if updates.shape[axis] != (x.shape[axis] if axis else indices.size):
            return Fault.MISMATCH
    if indices.size and not x.shape[0]:  # An empty result is never run.
        return Fault.INDEX
    copy_shape(node.outputs[0], x)
    node.tasks = 1  # Repeated indices must be applied in order.
    node.overwrites = 1
    return Fault.NONE


@inline
def _function_of(kind: int) -> int:
    if kind == Update.ADD:
        return Opcode.Add
    if kind == Update.MULTIPLY:
        return Opcode.Mul
    return Opcode.Min if kind == Update.MIN else Opcode.Max


@inline
def _combine_row(kind: int, y: Tensor, row: Bytes, update: Bytes, length: int) -> None:
    if kind == Update.ADD and y.dtype == DType.FLOAT32:
        for i in range(length):
            Floats(row)[i] += Floats(update)[i]
        return
    opcode, slots = _function_of(kind), _new_slots()
    for i in range(length):
        widen(row + i * y.element_bytes, y.dtype, 1, slots)
        widen(update + i * y.element_bytes, y.dtype, 1, slots + 1)
        if is_float(y.dtype):
            Doubles(slots)[0] = apply_to_floats(opcode, Doubles(slots)[0], Doubles(slots)[1])
        else:
            slots[0] = apply_to_integers(opcode, slots[0], slots[1], y.dtype)
        narrow(slots, y.dtype, 1, row + i * y.element_bytes)


@routine
def run_scatter(node: Node, task: int, scratch: Bytes) -> None:
    x, indices, updates, y = node.inputs[0], node.inputs[1], node.inputs[2], node.outputs[0]
    kind, rows = ScatterAttributes(node.attributes).kind, x.shape[0]
    length = size_between(x, 1, x.rank)
    row_bytes = length * x.element_bytes
    if Ints(y)[0] != Ints(x)[0]:  # The addresses of their data: equal when it works in place.
        copy_bytes(y.data, x.data, rows * row_bytes)
    for at in range(indices.size):
        index = Ints(indices.data)[at]
        if not -rows <= index < rows:
            node.fault = Fault.INDEX
            return
        row = y.data + (index + rows if index < 0 else index) * row_bytes
        update = updates.data + at * row_bytes
        if kind != Update.REPLACE:
            _combine_row(kind, y, row, update, length)
        elif row_bytes == 4:  # A call to copy single elements would cost far more than they do.
            Int32s(row)[0] = Int32s(update)[0]
        else:
            copy_bytes(row, update, row_bytes)


scatter = Kernel(Scatter, accepts_scatter, plan_scatter, run_scatter)
