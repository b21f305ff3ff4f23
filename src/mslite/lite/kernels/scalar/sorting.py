"""ArgSort and Suppress, on one heap sort: it is never quadratic, and needs no stack."""

import math

import numpy as np

from mslite._dtypes import DType
from mslite.ir.operators.sorting import ArgSort, Suppress
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Doubles, Floats, Ints
from mslite.lite.kernels.scalar.numbers import is_float, widen
from mslite.lite.kernels.scalar.planning import (
    copy_shape,
    divide_work,
    last_size,
    share,
    size_between,
)

ArgSortAttributes = attributes_of(ArgSort)
_INT64_MAX = np.iinfo(np.int64).max


@routine
def read_keys(x: Tensor, line: int, descending: bool, keys: Ints) -> None:
    """One line of `x` as int64 keys whose ascending order is the wanted one."""
    length = last_size(x)
    widen(x.data + line * length * x.element_bytes, x.dtype, length, keys)
    for i in range(length):
        key = keys[i]
        if is_float(x.dtype):
            if math.isnan(Doubles(keys)[i]):
                key = _INT64_MAX
            elif key < 0:  # From sign and magnitude, which also makes the two zeros equal.
                key = -(key & _INT64_MAX)
        elif x.dtype == DType.UINT64:
            key ^= ~_INT64_MAX
        keys[i] = ~key if descending else key


@inline
def _comes_after(keys: Ints, a: int, b: int) -> bool:
    return keys[a] > keys[b] or (keys[a] == keys[b] and a > b)


@routine
def sift_down(keys: Ints, heap: Ints, size: int, at: int, index: int) -> None:
    """Put `index` at or below `at`, in a heap whose top comes last in the order."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _comes_after(keys, heap[child + 1], heap[child]):
            child += 1
        if not _comes_after(keys, heap[child], index):
            break
        heap[at], at = heap[child], child
    heap[at] = index


@inline
def _make_heap(keys: Ints, heap: Ints, size: int) -> None:
    for at in range(size // 2 - 1, -1, -1):
        sift_down(keys, heap, size, at, heap[at])


@routine
def sort_heap(keys: Ints, heap: Ints, size: int) -> None:
    for end in range(size - 1, 0, -1):
        displaced, heap[end] = heap[end], heap[0]
        sift_down(keys, heap, end, 0, displaced)


@routine
def accepts_arg_sort(node: Node) -> bool:
    x, count, y = node.inputs[0], node.inputs[1], node.outputs[0]
    return count.dtype == DType.INT64 and y.dtype == DType.INT64 and x.rank == y.rank and x.rank > 0


@routine
def plan_arg_sort(node: Node) -> int:
    x, count, y = node.inputs[0], node.inputs[1], node.outputs[0]
    if count.size != 1 or not 0 <= Ints(count.data)[0] <= last_size(x):
        return Fault.INVALID
    copy_shape(y, x)
    y.shape[y.rank - 1] = Ints(count.data)[0]
    divide_work(node, size_between(x, 0, x.rank - 1), last_size(x))
    node.scratch_bytes = 8 * last_size(x)
    return Fault.NONE


@routine
def run_arg_sort(node: Node, task: int, scratch: Bytes) -> None:
    x, y, keys = node.inputs[0], node.outputs[0], Ints(scratch)
    count = last_size(y)
    first, stop = share(node, task, size_between(x, 0, x.rank - 1))
    for line in range(first, stop):
        read_keys(x, line, ArgSortAttributes(node.attributes).descending != 0, keys)
        heap = Ints(y.data) + line * count
        for index in range(count):
            heap[index] = index
        _make_heap(keys, heap, count)
        for index in range(count, last_size(x)):
            if keys[index] < keys[heap[0]]:
                sift_down(keys, heap, count, 0, index)
        sort_heap(keys, heap, count)


@routine
def accepts_suppress(node: Node) -> bool:
    for index in range(3):
        if node.inputs[index].dtype != DType.FLOAT32:
            return False
    boxes, scores, count, y = node.inputs[0], node.inputs[1], node.inputs[3], node.outputs[0]
    ranks_fit = boxes.rank == 3 and scores.rank == 3 and y.rank == 3
    return ranks_fit and count.dtype == DType.INT64 and y.dtype == DType.INT64


@routine
def plan_suppress(node: Node) -> int:
    boxes, scores, count, y = node.inputs[0], node.inputs[1], node.inputs[3], node.outputs[0]
    if node.inputs[2].size != 1 or count.size != 1:
        return Fault.INVALID
    length = last_size(scores)
    if boxes.shape[0] != scores.shape[0] or boxes.shape[1] != length or boxes.shape[2] != 4:
        return Fault.MISMATCH
    copy_shape(y, scores)
    y.shape[2] = Ints(count.data)[0]
    divide_work(node, size_between(scores, 0, 2), length)
    node.scratch_bytes = 16 * length
    return Fault.NONE


@inline
def _shared_span(a: Floats, b: Floats) -> float:
    high = min(max(a[0], a[2]), max(b[0], b[2]))
    return high - max(min(a[0], a[2]), min(b[0], b[2]))


@inline
def _area(box: Floats) -> float:
    return abs((box[2] - box[0]) * (box[3] - box[1]))


@inline
def _overlap(a: Floats, b: Floats) -> float:
    height, width = _shared_span(a, b), _shared_span(a + 1, b + 1)
    if not (height > 0 and width > 0):
        return 0.0
    return float(np.float32(height * width / (_area(a) + _area(b) - height * width)))


@inline
def _order_candidates(scores: Tensor, line: int, keys: Ints, order: Ints) -> int:
    length, count = last_size(scores), 0
    for index in range(length):
        if not math.isnan(Floats(scores.data)[line * length + index]):
            order[count] = index
            count += 1
    if count > 1:
        read_keys(scores, line, True, keys)
        _make_heap(keys, order, count)
        sort_heap(keys, order, count)
    return count


@routine
def run_suppress(node: Node, task: int, scratch: Bytes) -> None:
    scores, y, max_overlap = node.inputs[1], node.outputs[0], Floats(node.inputs[2].data)[0]
    length, count = last_size(scores), last_size(y)
    order = Ints(scratch) + length
    first, stop = share(node, task, size_between(scores, 0, 2))
    for line in range(first, stop):
        boxes = Floats(node.inputs[0].data) + line // scores.shape[1] * length * 4
        kept, found = Ints(y.data) + line * count, 0
        for turn in range(_order_candidates(scores, line, Ints(scratch), order)):
            box, rival = boxes + 4 * order[turn], 0
            while rival < found and not _overlap(box, boxes + 4 * kept[rival]) > max_overlap:
                rival += 1
            if rival == found:
                kept[found] = order[turn]
                found += 1
                if found == count:
                    break
        for place in range(found, count):
            kept[place] = -1


arg_sort = Kernel(ArgSort, accepts_arg_sort, plan_arg_sort, run_arg_sort)
suppress = Kernel(Suppress, accepts_suppress, plan_suppress, run_suppress)
