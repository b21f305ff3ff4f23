"""Softmax of floats, an element at a time, in a fraction of the vector kernel's code."""

import math

from mslite.ir.operators.reduction import Softmax
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel
from mslite.lite.kernels.language.memory import Bytes, Floats, local
from mslite.lite.kernels.language.simd import LANES, splat, store
from mslite.lite.kernels.micro.registers import PRIORITY, Float32, f32, i32
from mslite.lite.kernels.scalar.planning import last_size, share, size_between
from mslite.lite.kernels.vector.activations import exp_of_nonpositive
from mslite.lite.kernels.vector.normalization import accepts, plan

_new_lanes = local(Floats, LANES)


@inline
def _exp(x: Float32) -> Float32:
    """LLVM drops the lanes that nothing reads."""
    lanes = _new_lanes()
    store(lanes, exp_of_nonpositive(splat(x)))
    return lanes[0]


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    source, length = node.inputs[0], i32(last_size(node.inputs[0]))
    first, stop = share(node, task, size_between(source, 0, source.rank - 1))
    for row in range(i32(first), i32(stop)):
        x, y = Floats(source.data) + row * length, Floats(node.outputs[0].data) + row * length
        top, total = f32(-math.inf), 0.0  # The sum is a float64, so its error does not grow.
        for at in range(length):
            top = f32(x[at]) if f32(x[at]) > top else top
        for at in range(length):
            y[at] = _exp(f32(x[at]) - top)
            total += y[at]
        for at in range(length):
            y[at] = f32(y[at]) / f32(total)


softmax_plain = Kernel(Softmax, accepts, plan, run, priority=PRIORITY)
