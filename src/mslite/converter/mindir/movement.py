"""MindSpore's primitives that only rearrange elements."""

import numpy as np

from mslite.converter.mindir.arithmetic import promoted
from mslite.converter.mindir.primitive import (
    Item,
    elements,
    integers,
    primitive,
    tensor,
    vector,
)
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.calls import OnnxCalls
from mslite.ir.graph import Value

# Each part is a node, and the file gives only their number.
MAX_PARTS = 10_000
_PAST_THE_END = np.iinfo(np.int64).max


@primitive("Reshape", "View")
def reshape(op: OnnxCalls, x: Value, shape: Item) -> Item:
    return op.Reshape(x, vector(op, shape), allowzero=1)


@primitive("Flatten")
def flatten(op: OnnxCalls, x: Value) -> Item:
    return op.Flatten(x, axis=1)


@primitive("ExpandDims", "ExpandDimsView")
def expand_dims(op: OnnxCalls, x: Value, axis: Item) -> Item:
    return op.Unsqueeze(x, integers(axis))


@primitive("Squeeze")
def squeeze(op: OnnxCalls, x: Value, axis: Item = ()) -> Item:
    return op.Squeeze(x, integers(axis) or None)


@primitive("Transpose", "TransposeView")
def transpose(op: OnnxCalls, x: Value, perm: Item) -> Value:
    return op.build.transpose(x, [normal_axis(axis, x.rank) for axis in integers(perm)])


@primitive("TransposeExt", "TransposeExtView")
def swap_axes(op: OnnxCalls, x: Value, first: int, second: int) -> Value:
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return op.build.transpose(x, order)


@primitive("BroadcastTo", "BroadcastToView")
def broadcast_to(op: OnnxCalls, x: Value, shape: Item) -> Item:
    return op.Expand(x, vector(op, tuple(1 if n == -1 else n for n in elements(op, shape))))


@primitive("Tile", "Repeat")
def tile(op: OnnxCalls, x: Value, multiples: Item) -> Item:
    counts = elements(op, multiples)
    counts = [1] * (x.rank - len(counts)) + counts
    return op.Tile(op.build.with_rank(x, len(counts)), vector(op, tuple(counts)))


@primitive("Concat")
def concat(op: OnnxCalls, parts: tuple[Value, ...], axis: int = 0) -> Item:
    return op.Concat(*promoted(op, *parts), axis=axis)


@primitive("Stack", "StackExt")
def stack(op: OnnxCalls, parts: tuple[Value, ...], axis: int = 0) -> Item:
    return op.Concat(*(op.Unsqueeze(x, [axis]) for x in promoted(op, *parts)), axis=axis)


def _count_of_parts(count: Item) -> int:
    if not isinstance(count, int) or not 0 < count <= MAX_PARTS:
        raise NodeError(f"the number of parts must be fixed, and from 1 to {MAX_PARTS:,}")
    return count


@primitive("Unstack")
def unstack(op: OnnxCalls, x: Value, axis: int = 0, num: int | None = None) -> tuple[Value, ...]:
    count = _count_of_parts(num or x.shape[axis])
    return tuple(op.Gather(x, index, axis=axis) for index in range(count))


@primitive("Split")
def split(op: OnnxCalls, x: Value, axis: int = 0, output_num: int = 1) -> Item:
    count = _count_of_parts(output_num)
    return op.Split(x, axis=axis, num_outputs=count, outputs=count)


@primitive("SplitWithSize", "SplitWithSizeView")
def split_by_sizes(op: OnnxCalls, x: Value, sizes: tuple[Item, ...], dim: int = 0) -> Item:
    return op.Split(x, vector(op, sizes), axis=dim, outputs=len(sizes))


@primitive("Slice")
def slice_by_sizes(op: OnnxCalls, x: Value, begin: Item, size: Item) -> Item:
    starts, sizes = vector(op, begin), vector(op, size)
    return op.Slice(x, starts, op.Where(op.Less(sizes, 0), _PAST_THE_END, op.Add(starts, sizes)))


@primitive("SliceExt", "SliceExtView")
def slice_axis(op: OnnxCalls, x: Value, dim: int, start: Item, end: Item, step: Item) -> Item:
    return op.Slice(x, vector(op, start), vector(op, end), [dim], vector(op, step))


@primitive("StridedSlice")
def strided_slice(
    op: OnnxCalls,
    x: Value,
    begin: Item,
    end: Item,
    strides: Item,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Item:
    """Each entry is one subscript of `x[...]`, and its bit in the masks says of which kind."""
    entries = list(zip(elements(op, begin), elements(op, end), integers(strides), strict=True))
    axis = 0
    for index, (start, stop, step) in enumerate(entries):
        bit = 1 << index
        if ellipsis_mask & bit:
            axis = x.rank - sum(not new_axis_mask >> i & 1 for i in range(index + 1, len(entries)))
        elif new_axis_mask & bit:
            x, axis = op.Unsqueeze(x, [axis]), axis + 1
        elif shrink_axis_mask & bit:
            x = op.Gather(x, start, axis=axis)
        else:
            first, last = (0, _PAST_THE_END) if step > 0 else (-1, -_PAST_THE_END)
            start, stop = first if begin_mask & bit else start, last if end_mask & bit else stop
            if (start, stop, step) != (0, _PAST_THE_END, 1):
                x = slice_axis(op, x, axis, start, stop, step)
            axis += 1
    return x


@primitive("ReverseV2")
def reverse(op: OnnxCalls, x: Value, axis: Item) -> Value:
    for reversed_axis in integers(axis):
        x = slice_axis(op, x, reversed_axis, -1, -_PAST_THE_END, -1)
    return x


@primitive("Pad")
def pad(op: OnnxCalls, x: Value, paddings: tuple[Item, ...]) -> Item:
    starts, ends = zip(*paddings, strict=True)
    return op.Pad(x, vector(op, starts + ends))


@primitive("MirrorPad")
def mirror_pad(op: OnnxCalls, x: Value, paddings: Value, mode: str = "REFLECT") -> Item:
    if mode.upper() == "REFLECT":
        return op.Pad(x, vector(op, op.Reshape(op.Transpose(paddings), [-1])), mode="reflect")
    amounts = integers(paddings)  # SYMMETRIC repeats the edge.
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        if before or after:
            start = slice_axis(op, x, axis, before - 1, -_PAST_THE_END, -1) if before else None
            end = slice_axis(op, x, axis, -1, -after - 1, -1) if after else None
            x = op.Concat(*filter(None, (start, x, end)), axis=axis)
    return x


@primitive("PadV3", "ConstantPadND")
def pad_last_axes(
    op: OnnxCalls,
    x: Value,
    paddings: Item,
    fill: Item = None,
    mode: str = "constant",
    paddings_contiguous: bool = True,
) -> Item:
    """The amounts begin with the last axis."""
    amounts = elements(op, paddings)
    if paddings_contiguous:
        amounts = amounts[::2] + amounts[1::2]
    axes = [-1 - axis for axis in range(len(amounts) // 2)]
    fill = None if fill is None else op.build.reshape(tensor(op, fill, x.dtype.numpy), ())
    mode = "wrap" if mode == "circular" else mode
    return op.Pad(x, vector(op, tuple(amounts)), fill, axes, mode=mode)


@primitive("Triu")
def upper_triangle(op: OnnxCalls, x: Value, diagonal: int = 0) -> Item:
    return op.Trilu(x, diagonal, upper=1)


@primitive("Tril", "TrilExt")
def lower_triangle(op: OnnxCalls, x: Value, diagonal: int = 0) -> Item:
    return op.Trilu(x, diagonal, upper=0)
