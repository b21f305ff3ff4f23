"""Sums and products of two broadcast tensors of bytes, and tables."""

from typing import Annotated

from mslite._dtypes import MAX_RANK, DType
from mslite.ir.operators.byte_layers import MAX_SUM_SHIFT, LookUp, QuantizedAdd, QuantizedMul
from mslite.ir.operators.quantized import MAX_SHIFT
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.integer.blocks import (
    is_byte,
    is_plain,
    rescale_plainly,
    shift_to_even,
    store_first_bytes,
    unsigning,
)
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Int32s, Ints, Struct, local
from mslite.lite.kernels.language.words import BLOCK, load_bytes, rescale_exactly, words
from mslite.lite.kernels.scalar.planning import ceil_div, copy_shape, divide_work, share
from mslite.lite.kernels.scalar.walk import (
    Walk,
    broadcast_into,
    finish_walk,
    read_strided,
    start_walk,
)

AddAttributes, MulAttributes = attributes_of(QuantizedAdd), attributes_of(QuantizedMul)
_CHUNK = 2048
_FAR = 256
_new_chunk = local(Bytes, _CHUNK)


class Operands(Struct):
    walk: Annotated[Walk, 1]
    strides: Annotated[Ints, 2 * MAX_RANK]


@inline
def _are_bytes(node: Node) -> bool:
    return is_byte(node.inputs[0]) and is_byte(node.inputs[1]) and is_byte(node.outputs[0])


@routine
def accepts_add(node: Node) -> bool:
    return _are_bytes(node) and 0 < AddAttributes(node.attributes).sum_shift <= MAX_SUM_SHIFT


@routine
def accepts_mul(node: Node) -> bool:
    multiplier, shift = node.inputs[2], MulAttributes(node.attributes).shift
    is_one = bool(multiplier.data) and multiplier.dtype == DType.INT32 and multiplier.size == 1
    return _are_bytes(node) and is_one and 0 <= shift <= MAX_SHIFT


@routine
def plan(node: Node) -> int:
    operands, y, size = Operands(node.state), node.outputs[0], 1.0
    start_walk(operands.walk, y.rank)
    for index in range(2):
        x = node.inputs[index]
        if not broadcast_into(operands.walk, x.shape, x.rank, operands.strides + index * MAX_RANK):
            return Fault.BROADCAST
    finish_walk(operands.walk, y, operands.strides, 2)
    for axis in range(y.rank):
        size *= y.shape[axis]
    divide_work(node, int(min(size / _CHUNK, 1e9)), _CHUNK)
    node.overwrites = 0b11
    return Fault.NONE


@routine
def _chunk(node: Node, index: int, first: int, count: int, spare: Bytes) -> Bytes:
    """An operand's elements for these results, in memory that holds whole blocks."""
    operands, x = Operands(node.state), node.inputs[index]
    if x.size == node.outputs[0].size and count % BLOCK == 0:
        return x.data + first
    read_strided(operands.walk, operands.strides + index * MAX_RANK, x.data, 1, first, count, spare)
    return spare


@inline
def _add(node: Node, a: Bytes, b: Bytes, y: Bytes, count: int) -> None:
    op, a_flip, b_flip = (
        AddAttributes(node.attributes),
        unsigning(node.inputs[0]),
        unsigning(node.inputs[1]),
    )
    a_factor, b_factor, shift = words(op.a_factor), words(op.b_factor), words(op.sum_shift)
    excess = words((op.a_zero + a_flip) * op.a_factor + (op.b_zero + b_flip) * op.b_factor)
    zero, low, high = op.zero, op.low, op.high
    for at in range(0, count, BLOCK):
        total = load_bytes(a + at, a_flip) * a_factor + load_bytes(b + at, b_flip) * b_factor
        store_first_bytes(y + at, shift_to_even(total - excess, shift), zero, low, high, count - at)


@inline
def _multiply(node: Node, a: Bytes, b: Bytes, y: Bytes, count: int) -> None:
    op, a_flip, b_flip = (
        MulAttributes(node.attributes),
        unsigning(node.inputs[0]),
        unsigning(node.inputs[1]),
    )
    a_zero, b_zero, factor = op.a_zero + a_flip, op.b_zero + b_flip, Int32s(node.inputs[2].data)[0]
    plain, multiplier, shift = is_plain(factor, op.shift, _FAR), words(factor), words(op.shift)
    zero, low, high = op.zero, op.low, op.high
    for at in range(0, count, BLOCK):
        product = (load_bytes(a + at, a_flip) - a_zero) * (load_bytes(b + at, b_flip) - b_zero)
        if plain:
            steps = rescale_plainly(product, multiplier, shift)
        else:
            steps = rescale_exactly(product, multiplier, shift, _FAR)
        store_first_bytes(y + at, steps, zero, low, high, count - at)


@inline
def _run(node: Node, task: int, is_sum: bool) -> None:
    y, a_spare, b_spare = node.outputs[0], _new_chunk(), _new_chunk()
    start, stop = share(node, task, ceil_div(y.size, _CHUNK))
    for first in range(start * _CHUNK, stop * _CHUNK, _CHUNK):
        count = min(_CHUNK, y.size - first)
        a, b = _chunk(node, 0, first, count, a_spare), _chunk(node, 1, first, count, b_spare)
        if is_sum:
            _add(node, a, b, y.data + first, count)
        else:
            _multiply(node, a, b, y.data + first, count)


@routine
def run_add(node: Node, task: int, scratch: Bytes) -> None:
    _run(node, task, True)


@routine
def run_mul(node: Node, task: int, scratch: Bytes) -> None:
    _run(node, task, False)


@routine
def accepts_look_up(node: Node) -> bool:
    return _are_bytes(node) and node.outputs[0].rank == node.inputs[0].rank


@routine
def plan_look_up(node: Node) -> int:
    if node.inputs[1].size != 256:
        return Fault.MISMATCH
    copy_shape(node.outputs[0], node.inputs[0])
    divide_work(node, node.inputs[0].size, 1)
    node.overwrites = 1
    return Fault.NONE


@routine
def run_look_up(node: Node, task: int, scratch: Bytes) -> None:
    x, table, y = node.inputs[0].data, node.inputs[1].data, node.outputs[0].data
    first, stop = share(node, task, node.inputs[0].size)
    whole = first + ((stop - first) & -8)
    for at in range(first, whole, 8):
        for i in range(8):
            y[at + i] = table[x[at + i]]
    for at in range(whole, stop):
        y[at] = table[x[at]]


quantized_add = Kernel(QuantizedAdd, accepts_add, plan, run_add, Operands)
quantized_mul = Kernel(QuantizedMul, accepts_mul, plan, run_mul, Operands)
look_up = Kernel(LookUp, accepts_look_up, plan_look_up, run_look_up)
