"""Concat and Pad, which copy runs of bytes into a larger tensor."""

from mslite._dtypes import DType
from mslite.ir.operators.movement import Concat, Pad
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Ints, Struct, copy_bytes
from mslite.lite.kernels.scalar.planning import (
    copy_shape,
    divide_work,
    keeps_type_and_rank,
    share,
    size_between,
)

ConcatAttributes = attributes_of(Concat)
_MAX_PADDING = 1 << 40
_FILLED_BYTES = 8192


@routine
def accepts_concat(node: Node) -> bool:
    y = node.outputs[0]
    for index in range(node.input_count):
        if node.inputs[index].dtype != y.dtype or node.inputs[index].rank != y.rank:
            return False
    return 0 <= ConcatAttributes(node.attributes).axis < y.rank


@routine
def plan_concat(node: Node) -> int:
    y, joined = node.outputs[0], ConcatAttributes(node.attributes).axis
    copy_shape(y, node.inputs[0])
    for index in range(1, node.input_count):
        for axis in range(y.rank):
            if axis == joined:
                y.shape[axis] += node.inputs[index].shape[axis]
            elif y.shape[axis] != node.inputs[index].shape[axis]:
                return Fault.MISMATCH
    divide_work(node, size_between(y, 0, joined), size_between(y, joined, y.rank))
    return Fault.NONE


@routine
def run_concat(node: Node, task: int, scratch: Bytes) -> None:
    y, axis = node.outputs[0], ConcatAttributes(node.attributes).axis
    first, stop = share(node, task, size_between(y, 0, axis))
    slice_bytes = size_between(y, axis + 1, y.rank) * y.element_bytes
    target = y.data + first * y.shape[axis] * slice_bytes
    for row in range(first, stop):
        for index in range(node.input_count):
            count = node.inputs[index].shape[axis] * slice_bytes
            copy_bytes(target, node.inputs[index].data + row * count, count)
            target += count


class Padded(Struct):
    """Axes after `last_axis` have no padding, so a row of the result runs from there on."""

    last_axis: int


@routine
def accepts_pad(node: Node) -> bool:
    x, pads, fill = node.inputs[0], node.inputs[1], node.inputs[2]
    fits = pads.dtype == DType.INT64 and fill.dtype == x.dtype
    return fits and keeps_type_and_rank(node)


@routine
def plan_pad(node: Node) -> int:
    x, y, pads = node.inputs[0], node.outputs[0], Ints(node.inputs[1].data)
    if node.inputs[1].size != 2 * x.rank or node.inputs[2].size != 1:
        return Fault.INVALID
    last = 0
    for axis in range(x.rank):
        before, after = pads[axis], pads[x.rank + axis]
        if min(before, after) < -_MAX_PADDING or max(before, after) > _MAX_PADDING:
            return Fault.INVALID
        y.shape[axis] = before + x.shape[axis] + after
        if before != 0 or after != 0:
            last = axis
    Padded(node.state).last_axis = last
    divide_work(node, size_between(y, 0, last), size_between(y, last, y.rank))
    return Fault.NONE


@inline
def _fill(target: Bytes, count: int, element: Bytes, width: int) -> None:
    done = min(width, count)
    copy_bytes(target, element, done)
    while done < count:
        copy_bytes(target + done, target, min(done, count - done))
        done *= 2


@routine
def run_pad(node: Node, task: int, scratch: Bytes) -> None:
    x, y, pads = node.inputs[0], node.outputs[0], Ints(node.inputs[1].data)
    last, fill, width = Padded(node.state).last_axis, node.inputs[2].data, x.element_bytes
    if x.rank == 0:
        copy_bytes(y.data, x.data, width)
        return
    slice_bytes = size_between(y, last + 1, y.rank) * width
    row_bytes = y.shape[last] * slice_bytes
    start = min(max(pads[last], 0), y.shape[last]) * slice_bytes
    end = min(max(pads[last] + x.shape[last], 0), y.shape[last]) * slice_bytes
    row, stop = share(node, task, size_between(y, 0, last))
    while row < stop:
        # Short rows, such as a pixel's channels, go many at a time.
        inside, source, stride, rest, rows = True, -pads[last], x.shape[last], row, 1
        for axis in range(last - 1, -1, -1):
            index = rest % y.shape[axis] - pads[axis]
            inside = inside and 0 <= index < x.shape[axis]
            if inside and axis == last - 1:
                left = min(x.shape[axis], y.shape[axis] - pads[axis]) - index
                rows = min(left, stop - row, _FILLED_BYTES // (row_bytes + 1) + 1)
            source += index * stride
            stride *= x.shape[axis]
            rest //= y.shape[axis]
        target = y.data + row * row_bytes
        if rows > 1 or not inside:
            _fill(target, rows * row_bytes, fill, width)
        else:
            _fill(target, start, fill, width)
            _fill(target + end, row_bytes - end, fill, width)
        for i in range(rows if inside else 0):
            at = (source + i * x.shape[last]) * slice_bytes + start
            copy_bytes(target + (i * row_bytes + start), x.data + at, end - start)
        row += rows


concat = Kernel(Concat, accepts_concat, plan_concat, run_concat)
pad = Kernel(Pad, accepts_pad, plan_pad, run_pad, Padded)
