"""Gather, Iota and NonZero."""

from mslite._dtypes import DType
from mslite.ir.operators.indexing import Gather, Iota, NonZero
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Int32s, Ints, copy_bytes, zero_bytes
from mslite.lite.kernels.scalar.planning import divide_work, share, size_between

GatherAttributes = attributes_of(Gather)


@routine
def accepts_gather(node: Node) -> bool:
    x, indices, y = node.inputs[0], node.inputs[1], node.outputs[0]
    fits = x.dtype == y.dtype and y.rank == x.rank + indices.rank - 1
    integers = indices.dtype == DType.INT64 or indices.dtype == DType.INT32
    return fits and integers and 0 <= GatherAttributes(node.attributes).axis < x.rank


@routine
def plan_gather(node: Node) -> int:
    x, indices, y = node.inputs[0], node.inputs[1], node.outputs[0]
    axis = GatherAttributes(node.attributes).axis
    copy_bytes(y.shape, x.shape, 8 * axis)
    copy_bytes(y.shape + axis, indices.shape, 8 * indices.rank)
    copy_bytes(y.shape + axis + indices.rank, x.shape + axis + 1, 8 * (x.rank - axis - 1))
    divide_work(node, size_between(x, 0, axis) * indices.size, size_between(x, axis + 1, x.rank))
    return Fault.NONE


@routine
def run_gather(node: Node, task: int, scratch: Bytes) -> None:
    x, indices, y = node.inputs[0], node.inputs[1], node.outputs[0]
    axis = GatherAttributes(node.attributes).axis
    size, slice_bytes = x.shape[axis], size_between(x, axis + 1, x.rank) * x.element_bytes
    first, stop = share(node, task, size_between(x, 0, axis) * indices.size)
    row, at = first // indices.size, first % indices.size
    for piece in range(first, stop):
        index = Ints(indices.data)[at] if indices.dtype == DType.INT64 else Int32s(indices.data)[at]
        if not -size <= index < size:
            node.fault = Fault.INDEX
            return
        source = x.data + (row * size + (index + size if index < 0 else index)) * slice_bytes
        if slice_bytes == 4:  # A call to copy single elements would cost far more than they do.
            Int32s(y.data)[piece] = Int32s(source)[0]
        else:
            copy_bytes(y.data + piece * slice_bytes, source, slice_bytes)
        at += 1
        if at == indices.size:
            row, at = row + 1, 0


@inline
def _gives_counted_indices(node: Node, count: Tensor, rank: int) -> bool:
    y = node.outputs[0]
    return count.dtype == DType.INT64 and y.dtype == DType.INT64 and y.rank == rank


@inline
def _plan_counted(node: Node, count: Tensor) -> int:
    if count.size != 1:
        return Fault.INVALID
    y = node.outputs[0]
    y.shape[y.rank - 1] = Ints(count.data)[0]
    node.tasks = 1
    return Fault.NONE


@routine
def accepts_iota(node: Node) -> bool:
    return _gives_counted_indices(node, node.inputs[0], 1)


@routine
def plan_iota(node: Node) -> int:
    return _plan_counted(node, node.inputs[0])


@routine
def run_iota(node: Node, task: int, scratch: Bytes) -> None:
    y = Ints(node.outputs[0].data)
    for i in range(node.outputs[0].size):
        y[i] = i


@routine
def accepts_non_zero(node: Node) -> bool:
    return node.inputs[0].dtype == DType.BOOL and _gives_counted_indices(node, node.inputs[1], 2)


@routine
def plan_non_zero(node: Node) -> int:
    node.outputs[0].shape[0] = node.inputs[0].rank
    return _plan_counted(node, node.inputs[1])


@routine
def run_non_zero(node: Node, task: int, scratch: Bytes) -> None:
    x, y = node.inputs[0], node.outputs[0]
    count, found = y.shape[1], 0
    zero_bytes(y.data, 8 * y.size)
    for index in range(x.size):
        if x.data[index] and found < count:
            rest = index
            for axis in range(x.rank - 1, -1, -1):
                Ints(y.data)[axis * count + found] = rest % x.shape[axis]
                rest //= x.shape[axis]
            found += 1


gather = Kernel(Gather, accepts_gather, plan_gather, run_gather)
iota = Kernel(Iota, accepts_iota, plan_iota, run_iota)
non_zero = Kernel(NonZero, accepts_non_zero, plan_non_zero, run_non_zero)
