"""Shape, Reshape and BitCast, which never touch their input's elements."""

from mslite._dtypes import DType
from mslite.ir.operators.bits import BitCast
from mslite.ir.operators.movement import Reshape, Shape
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import routine
from mslite.lite.kernels.language.kernel import Kernel
from mslite.lite.kernels.language.memory import Bytes, Ints, copy_bytes
from mslite.lite.kernels.scalar.planning import copy_shape, size_between


@routine
def accepts_shape(node: Node) -> bool:
    return node.outputs[0].dtype == DType.INT64 and node.outputs[0].rank == 1


@routine
def plan_shape(node: Node) -> int:
    node.outputs[0].shape[0] = node.inputs[0].rank
    node.tasks = 1
    return Fault.NONE


@routine
def run_shape(node: Node, task: int, scratch: Bytes) -> None:
    copy_bytes(node.outputs[0].data, node.inputs[0].shape, 8 * node.inputs[0].rank)


@routine
def accepts_reshape(node: Node) -> bool:
    return node.inputs[0].dtype == node.outputs[0].dtype and node.inputs[1].dtype == DType.INT64


@routine
def plan_reshape(node: Node) -> int:
    x, sizes, y = node.inputs[0], node.inputs[1], node.outputs[0]
    if sizes.size != y.rank:
        return Fault.INVALID
    open_axis = -1
    for axis in range(y.rank):
        y.shape[axis] = Ints(sizes.data)[axis]
        if y.shape[axis] == -1 and open_axis < 0:
            open_axis, y.shape[axis] = axis, 1
    if open_axis >= 0:
        y.shape[open_axis] = x.size // size_between(y, 0, y.rank)
    return Fault.NONE if size_between(y, 0, y.rank) == x.size else Fault.RESHAPE


@routine
def accepts_bit_cast(node: Node) -> bool:
    x, y = node.inputs[0], node.outputs[0]
    return x.element_bytes == y.element_bytes and x.rank == y.rank and y.dtype != DType.BOOL


@routine
def plan_bit_cast(node: Node) -> int:
    copy_shape(node.outputs[0], node.inputs[0])
    return Fault.NONE


bit_cast = Kernel(BitCast, accepts_bit_cast, plan_bit_cast)
shape = Kernel(Shape, accepts_shape, plan_shape, run_shape)
reshape = Kernel(Reshape, accepts_reshape, plan_reshape)
