"""Sums and products of bytes, an element at a time."""

from mslite.ir.operators.byte_layers import IntegerSum, QuantizedAdd, QuantizedMul
from mslite.lite.kernels.abi import Node, Tensor
from mslite.lite.kernels.integer.arithmetic import (
    AddAttributes,
    MulAttributes,
    accepts_add,
    accepts_mul,
)
from mslite.lite.kernels.integer.blocks import unsigning
from mslite.lite.kernels.integer.pooling import SumAttributes, accepts_sum, plan_sum
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel
from mslite.lite.kernels.language.memory import Bytes, Int32s
from mslite.lite.kernels.micro.broadcasting import plan_broadcast, source_of
from mslite.lite.kernels.micro.endings import rescale, shift_to_even
from mslite.lite.kernels.micro.registers import PRIORITY, Int32, clipped, i32
from mslite.lite.kernels.scalar.planning import share, size_between


@routine
def plan_pair(node: Node) -> int:
    return plan_broadcast(node, 2)


@inline
def _centred(x: Tensor, y: Tensor, at: Int32, flip: Int32, zero: Int32) -> Int32:
    return (x.data[source_of(x, y, at)] ^ flip) - flip - zero


@routine
def run_add(node: Node, task: int, scratch: Bytes) -> None:
    op, a, b, y = AddAttributes(node.attributes), node.inputs[0], node.inputs[1], node.outputs[0]
    a_flip, b_flip = i32(unsigning(a)), i32(unsigning(b))
    for at in range(i32(y.size)):
        total = _centred(a, y, at, a_flip, op.a_zero) * op.a_factor
        total += _centred(b, y, at, b_flip, op.b_zero) * op.b_factor
        y.data[at] = clipped(shift_to_even(total, op.sum_shift) + op.zero, op.low, op.high)


@routine
def run_mul(node: Node, task: int, scratch: Bytes) -> None:
    op, a, b, y = MulAttributes(node.attributes), node.inputs[0], node.inputs[1], node.outputs[0]
    a_flip, b_flip, multiplier = (
        i32(unsigning(a)),
        i32(unsigning(b)),
        Int32s(node.inputs[2].data)[0],
    )
    for at in range(i32(y.size)):
        product = _centred(a, y, at, a_flip, op.a_zero) * _centred(b, y, at, b_flip, op.b_zero)
        y.data[at] = clipped(rescale(product, multiplier, op.shift) + op.zero, op.low, op.high)


@routine
def run_sum(node: Node, task: int, scratch: Bytes) -> None:
    op, x, flip = SumAttributes(node.attributes), node.inputs[0], i32(unsigning(node.inputs[0]))
    terms, inner = i32(size_between(x, op.start, op.stop)), i32(size_between(x, op.stop, x.rank))
    first, stop = share(node, task, size_between(x, 0, op.start))
    for outer in range(i32(first), i32(stop)):
        source, y = x.data + outer * terms * inner, Int32s(node.outputs[0].data) + outer * inner
        for lane in range(inner):
            total = i32(-terms * (op.x_zero + flip))
            for term in range(terms):
                total = i32(total + (source[term * inner + lane] ^ flip))
            y[lane] = total


add_bytes = Kernel(QuantizedAdd, accepts_add, plan_pair, run_add, priority=PRIORITY)
multiply_bytes = Kernel(QuantizedMul, accepts_mul, plan_pair, run_mul, priority=PRIORITY)
sum_bytes = Kernel(IntegerSum, accepts_sum, plan_sum, run_sum, priority=PRIORITY)
