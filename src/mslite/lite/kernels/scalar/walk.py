"""Visiting several strided or broadcast tensors in the order of one dense result."""

from typing import Annotated

from mslite._dtypes import MAX_RANK
from mslite.lite.kernels.abi import Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import (
    Bytes,
    Ints,
    Struct,
    UInt16s,
    UInt32s,
    copy_bytes,
    local,
)


class Walk(Struct):
    """The result's shape. An operand is described beside it, by one stride for each axis."""

    rank: int
    shape: Annotated[Ints, MAX_RANK]


_new_position = local(Ints, MAX_RANK)


@routine
def start_walk(walk: Walk, rank: int) -> None:
    walk.rank = rank
    for axis in range(MAX_RANK):
        walk.shape[axis] = 1


@routine
def dense_strides(x: Tensor, strides: Ints) -> None:
    stride = 1
    for axis in range(x.rank - 1, -1, -1):
        strides[axis] = stride
        stride *= x.shape[axis]


@routine
def broadcast_into(walk: Walk, shape: Ints, rank: int, strides: Ints) -> bool:
    """Widen the walk to cover a dense operand, and give the operand's strides."""
    stride = 1
    for axis in range(walk.rank - 1, -1, -1):
        own = axis - walk.rank + rank
        size = shape[own] if own >= 0 else 1
        strides[axis] = 0 if size == 1 else stride
        stride *= size
        if walk.shape[axis] == 1:
            walk.shape[axis] = size
        elif size != 1 and size != walk.shape[axis]:
            return False
    return rank <= walk.rank


@routine
def finish_walk(walk: Walk, y: Tensor, strides: Ints, operands: int) -> None:
    """Give `y` the walk's shape, then merge the axes that every operand crosses in one stride."""
    kept = 0
    for axis in range(walk.rank):
        size = y.shape[axis] = walk.shape[axis]
        if size == 1:
            continue
        merges = kept > 0
        for operand in range(operands):
            own = strides + operand * MAX_RANK
            merges = merges and own[kept - 1] == own[axis] * size
        if merges:
            walk.shape[kept - 1] *= size
        else:
            walk.shape[kept] = size
            kept += 1
        for operand in range(operands):
            strides[operand * MAX_RANK + kept - 1] = strides[operand * MAX_RANK + axis]
    if kept == 0:
        walk.shape[0] = 1
        for operand in range(operands):
            strides[operand * MAX_RANK] = 0
    walk.rank = max(kept, 1)


@routine
def locate(walk: Walk, strides: Ints, index: int, position: Ints) -> int:
    """The operand's offset for the result's element `index`, whose coordinates are stored."""
    offset = 0
    for axis in range(walk.rank - 1, -1, -1):
        # Division is slow, and the outermost axis needs none.
        outer = index // walk.shape[axis] if axis > 0 else 0
        position[axis] = index - outer * walk.shape[axis]
        offset += position[axis] * strides[axis]
        index = outer
    return offset


@inline
def _copy_run(target: Bytes, source: Bytes, count: int, stride: int, width: int) -> None:
    if stride == 1 and count > 4:
        copy_bytes(target, source, count * width)
    elif width == 4:
        for i in range(count):
            UInt32s(target)[i] = UInt32s(source)[i * stride]
    elif width == 8:
        for i in range(count):
            Ints(target)[i] = Ints(source)[i * stride]
    elif width == 2:
        for i in range(count):
            UInt16s(target)[i] = UInt16s(source)[i * stride]
    else:
        for i in range(count):
            target[i] = source[i * stride]


@routine
def read_strided(
    walk: Walk, strides: Ints, source: Bytes, width: int, first: int, count: int, target: Bytes
) -> None:
    """Copy an operand's elements for the results from `first` on, to a dense `target`."""
    position, inner = _new_position(), walk.rank - 1
    offset = locate(walk, strides, first, position)
    while count > 0:
        run = min(count, walk.shape[inner] - position[inner])
        _copy_run(target, source + offset * width, run, strides[inner], width)
        target += run * width
        count -= run
        position[inner] += run
        offset += run * strides[inner]
        axis = inner
        while axis > 0 and position[axis] == walk.shape[axis]:
            offset += strides[axis - 1] - position[axis] * strides[axis]
            position[axis] = 0
            position[axis - 1] += 1
            axis -= 1
