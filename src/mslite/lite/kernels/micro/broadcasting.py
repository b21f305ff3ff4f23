"""Broadcasting without tables of strides."""

from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.micro.registers import Int32, i32, quotient
from mslite.lite.kernels.scalar.planning import size_between


@routine
def plan_broadcast(node: Node, operands: Int32) -> int:
    """For one task that reads each element of its first inputs before it writes their result."""
    y = node.outputs[0]
    for axis in range(i32(y.rank)):
        y.shape[axis] = 1
    for index in range(operands):
        x = node.inputs[index]
        if i32(x.rank) > i32(y.rank):
            return Fault.BROADCAST
        shape = y.shape + (y.rank - x.rank)
        for axis in range(i32(x.rank)):
            if shape[axis] == 1:
                shape[axis] = x.shape[axis]
            elif x.shape[axis] != 1 and x.shape[axis] != shape[axis]:
                return Fault.BROADCAST
    size, node.tasks = size_between(y, 0, y.rank), 1
    for index in range(operands):
        node.overwrites |= i32(int(node.inputs[index].size == size) << index)
    return Fault.NONE


@routine
def _locate(x: Tensor, y: Tensor, at: Int32) -> Int32:
    offset, stride = i32(0), i32(1)
    for back in range(i32(1), i32(x.rank + 1)):
        size, own = i32(y.shape[y.rank - back]), i32(x.shape[x.rank - back])
        outer = quotient(at, size)
        if own > 1:
            offset = i32(offset + (at - outer * size) * stride)
        at, stride = outer, i32(stride * own)
    return offset


@inline
def source_of(x: Tensor, y: Tensor, at: Int32) -> Int32:
    """The element of `x` that serves element `at` of `y`."""
    return at if i32(x.size) == i32(y.size) else _locate(x, y, at)
