"""ResizeImage. It reads only the pixels under the window, and holds a few rows at a time."""

from typing import Annotated

from mslite._dtypes import DType
from mslite.ir.operators.images import MAX_IMAGE_SIDE, Filter, Pixels, ResizeImage
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel
from mslite.lite.kernels.language.memory import Bytes, Int32s, Ints, Struct, copy_bytes
from mslite.lite.kernels.language.simd import LANES
from mslite.lite.kernels.scalar.image_filters import ResizeAttributes, Side, list_taps, plan_side
from mslite.lite.kernels.scalar.planning import share
from mslite.lite.kernels.vector.image_rows import (
    SLACK,
    add_row,
    arrange_taps,
    from_frame,
    resize_across,
    to_gray,
)


class Sides(Struct):
    rows: Annotated[Side, 1]
    columns: Annotated[Side, 1]


@routine
def accepts(node: Node) -> bool:
    op, image, y = ResizeAttributes(node.attributes), node.inputs[0], node.outputs[0]
    fits = Filter.NEAREST <= op.filter <= Filter.BOX and Pixels.RGB <= op.color <= Pixels.GRAY
    fits = fits and Pixels.RGB <= op.source <= Pixels.NV21_VIDEO and op.source != Pixels.GRAY
    for index in range(1, 4):
        fits = fits and node.inputs[index].dtype == DType.INT64
    fits = fits and image.dtype == y.dtype == node.inputs[4].dtype == DType.UINT8
    return fits and y.rank == 3 and image.rank == (2 if op.source >= Pixels.NV21 else 3)


@inline
def _row_bytes(columns: Side) -> int:
    """Room for any one row, old or new."""
    return (4 * max(columns.old, columns.count) // SLACK + 2) * SLACK


@routine
def plan(node: Node) -> int:
    op, image, y = ResizeAttributes(node.attributes), node.inputs[0], node.outputs[0]
    rows, columns = Sides(node.state).rows, Sides(node.state).columns
    height, width, channels = image.shape[0], image.shape[1], 1 if op.color == Pixels.GRAY else 3
    if op.source >= Pixels.NV21:
        if height % 3 or width % 2:
            return Fault.MISMATCH
        height = height // 3 * 2
    elif image.shape[2] != (4 if op.source >= Pixels.RGBA else 3):
        return Fault.MISMATCH
    if not image.size:
        return Fault.EMPTY
    if node.inputs[4].size != channels or max(height, width) > MAX_IMAGE_SIDE:
        return Fault.INVALID
    for index in range(1, 4):
        if node.inputs[index].size != 2:
            return Fault.INVALID
        for axis in range(2):
            least = 1 if index == 1 else -MAX_IMAGE_SIDE if index == 2 else 0
            if not least <= Ints(node.inputs[index].data)[axis] <= MAX_IMAGE_SIDE:
                return Fault.INVALID
    resized, corner = Ints(node.inputs[1].data), Ints(node.inputs[2].data)
    y.shape[0], y.shape[1] = Ints(node.inputs[3].data)[0], Ints(node.inputs[3].data)[1]
    y.shape[2] = channels
    plan_side(node.attributes, rows, height, resized[0], corner[0], y.shape[0])
    plan_side(node.attributes, columns, width, resized[1], corner[1], y.shape[1])
    tables = rows.count * (rows.taps + 2) + (2 * columns.count + LANES) * (columns.taps + 2)
    ring = rows.taps * (columns.count * channels + SLACK)
    node.scratch_bytes = 4 * tables + 9 * _row_bytes(columns) + ring
    # Neighbouring bands both resize the old rows between them, so there are few.
    node.tasks = max(min(node.threads, y.shape[0] // 16), 1)
    return Fault.NONE


@inline
def _with_slack(image: Tensor, row: int, spare: Bytes) -> Bytes:
    size = image.shape[1] * (image.shape[2] if image.rank == 3 else 1)
    if (row + 1) * size + SLACK <= image.size:
        return image.data + row * size
    copy_bytes(spare, image.data + row * size, size)
    return spare


@inline
def _is_blue_first(pixels: int) -> bool:
    return pixels == Pixels.BGR or pixels == Pixels.BGRA


@routine
def _old_row(node: Node, row: int, first: int, stop: int, buffers: Bytes) -> Bytes:
    """A row in grey, or with a byte for each colour. The pixels from `first` to `stop` are set."""
    op, image = ResizeAttributes(node.attributes), node.inputs[0]
    room, is_gray = _row_bytes(Sides(node.state).columns), op.color == Pixels.GRAY
    source = _with_slack(image, row, buffers + room)
    if op.source >= Pixels.NV21:
        chroma = _with_slack(image, image.shape[0] // 3 * 2 + row // 2, buffers + 2 * room)
        first &= -2
        target = buffers + first * (1 if is_gray else 3)
        from_frame(source + first, chroma + first, op.source, is_gray, stop - first, target)
    elif is_gray:
        step, red = image.shape[2], 2 * _is_blue_first(op.source)
        to_gray(source + first * step, step, red, stop - first, buffers + first)
    else:
        return source
    return buffers


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    rows, columns, y = Sides(node.state).rows, Sides(node.state).columns, node.outputs[0]
    op, channels = ResizeAttributes(node.attributes), y.shape[2]
    top, bottom = share(node, task, y.shape[0])
    if top < bottom and (rows.count < y.shape[0] or columns.count < y.shape[1]):
        line = y.shape[1] * channels
        for i in range(line):
            y.data[top * line + i] = node.inputs[4].data[i % 3 if channels == 3 else 0]
        for row in range(top + 1, bottom):
            copy_bytes(y.data + row * line, y.data + top * line, line)
    top, bottom = max(top - rows.offset, 0), min(bottom - rows.offset, rows.count)
    if top >= bottom or not columns.count:
        return
    step = 4 if channels == 3 and Pixels.RGBA <= op.source <= Pixels.BGRA else channels
    is_swapped = channels == 3 and _is_blue_first(op.source) != _is_blue_first(op.color)

    size, room, sums = columns.count * channels, _row_bytes(columns), Int32s(scratch)
    buffers, between, result = scratch + 4 * room, scratch + 7 * room, scratch + 8 * room
    blocks = Int32s(result + room)
    across = blocks + (columns.count + LANES) * (columns.taps + 2)
    down = across + columns.count * (columns.taps + 2)
    ring = Bytes(down + rows.count * (rows.taps + 2))  # The latest rows, with their new width.
    list_taps(node.attributes, columns, columns.first, columns.first + columns.count, across)
    list_taps(node.attributes, rows, rows.first + top, rows.first + bottom, down)
    arrange_taps(columns, across, step, blocks)

    left = across[0]
    right = min(across[(columns.count - 1) * (columns.taps + 2)] + columns.taps, columns.old)
    is_height_first = rows.old - rows.new > max(2 * (columns.old - columns.new), 0)
    start, span, done = left * step, (right - left) * step, 0
    for row in range(top, bottom):
        for tap in range(down[1]):
            old = down[0] + tap
            if is_height_first:
                source = _old_row(node, old, left, right, buffers)
                add_row(sums, source + start, span, down, tap, between + start)
                continue
            narrowed = ring + old % rows.taps * (size + SLACK)
            if old >= done:
                source, done = _old_row(node, old, left, right, buffers), old + 1
                resize_across(source, columns, blocks, step, is_swapped, narrowed)
            add_row(sums, narrowed, size, down, tap, result)
        if is_height_first:
            resize_across(between, columns, blocks, step, is_swapped, result)
        target = y.data + ((rows.offset + row) * y.shape[1] + columns.offset) * channels
        copy_bytes(target, result, size)
        down += rows.taps + 2


resize_image = Kernel(ResizeImage, accepts, plan, run, Sides)
