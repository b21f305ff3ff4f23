"""Transpose, Slice and Expand: three ways to plan one strided copy."""

from typing import Annotated

from mslite._dtypes import MAX_RANK, DType
from mslite.ir.operators.movement import Expand, Slice, Transpose
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Ints, Struct, local
from mslite.lite.kernels.scalar.planning import (
    divide_work,
    keeps_type_and_rank,
    share,
    size_between,
)
from mslite.lite.kernels.scalar.walk import (
    Walk,
    broadcast_into,
    dense_strides,
    finish_walk,
    read_strided,
    start_walk,
)

TransposeAttributes, SliceAttributes = attributes_of(Transpose), attributes_of(Slice)
_new_strides = local(Ints, MAX_RANK)


class Copy(Struct):
    walk: Annotated[Walk, 1]
    strides: Annotated[Ints, MAX_RANK]
    start: int


@routine
def are_distinct_axes(axes: Ints, count: int, rank: int) -> bool:
    seen = 0
    for i in range(count):
        if not 0 <= axes[i] < rank or seen & (1 << axes[i]):
            return False
        seen |= 1 << axes[i]
    return True


@routine
def finish_plan(node: Node) -> int:
    copy, y = Copy(node.state), node.outputs[0]
    finish_walk(copy.walk, y, copy.strides, 1)
    divide_work(node, size_between(y, 0, y.rank), 1)
    return Fault.NONE


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    copy, x, y = Copy(node.state), node.inputs[0], node.outputs[0]
    first, stop = share(node, task, y.size)
    width = x.element_bytes
    source, target = x.data + copy.start * width, y.data + first * width
    read_strided(copy.walk, copy.strides, source, width, first, stop - first, target)


@routine
def accepts_transpose(node: Node) -> bool:
    op, rank = TransposeAttributes(node.attributes), node.inputs[0].rank
    fits = keeps_type_and_rank(node) and op.order_count == rank
    return fits and are_distinct_axes(op.order, rank, rank)


@routine
def plan_transpose(node: Node) -> int:
    copy, x, order = Copy(node.state), node.inputs[0], TransposeAttributes(node.attributes).order
    strides = _new_strides()
    dense_strides(x, strides)
    start_walk(copy.walk, x.rank)
    for axis in range(x.rank):
        copy.walk.shape[axis], copy.strides[axis] = x.shape[order[axis]], strides[order[axis]]
    return finish_plan(node)


@routine
def accepts_expand(node: Node) -> bool:
    return node.inputs[0].dtype == node.outputs[0].dtype and node.inputs[1].dtype == DType.INT64


@routine
def plan_expand(node: Node) -> int:
    copy, x, shape = Copy(node.state), node.inputs[0], node.inputs[1]
    start_walk(copy.walk, node.outputs[0].rank)
    if not broadcast_into(copy.walk, Ints(shape.data), shape.size, copy.strides):
        return Fault.INVALID
    if not broadcast_into(copy.walk, x.shape, x.rank, copy.strides):
        return Fault.BROADCAST
    return finish_plan(node)


@routine
def accepts_slice(node: Node) -> bool:
    op = SliceAttributes(node.attributes)
    fits = keeps_type_and_rank(node)
    for index in range(1, 4):
        fits = fits and node.inputs[index].dtype == DType.INT64
    return fits and are_distinct_axes(op.axes, op.axes_count, node.inputs[0].rank)


@inline
def _bound(index: int, size: int, low: int, high: int) -> int:
    return min(max(index + size if index < 0 else index, low), high)


@routine
def plan_slice(node: Node) -> int:
    copy, x, op = Copy(node.state), node.inputs[0], SliceAttributes(node.attributes)
    for index in range(1, 4):
        if node.inputs[index].size != op.axes_count:
            return Fault.INVALID
    dense_strides(x, copy.strides)
    start_walk(copy.walk, x.rank)
    for axis in range(x.rank):
        copy.walk.shape[axis] = x.shape[axis]
    copy.start = 0
    for i in range(op.axes_count):
        axis, step = op.axes[i], Ints(node.inputs[3].data)[i]
        if step == 0:
            return Fault.INVALID
        size, backward = x.shape[axis], int(step < 0)
        step = min(max(step, -size - 1), size + 1)  # Longer steps take one element too.
        start = _bound(Ints(node.inputs[1].data)[i], size, 0, size - backward)
        stop = _bound(Ints(node.inputs[2].data)[i], size, -backward, size - backward)
        copy.walk.shape[axis] = max(-((start - stop) // step), 0)
        copy.start += start * copy.strides[axis]
        copy.strides[axis] *= step
    return finish_plan(node)


transpose = Kernel(Transpose, accepts_transpose, plan_transpose, run, Copy)
expand = Kernel(Expand, accepts_expand, plan_expand, run, Copy)
slice_copy = Kernel(Slice, accepts_slice, plan_slice, run, Copy)
