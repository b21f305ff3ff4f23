"""ResizeImage. It reads only the pixels under the window, and holds a few rows at a time."""

from typing import Annotated

from mslite._dtypes import DType
from mslite.ir.operators.images import (
    FULL_RANGE,
    GRAY_WEIGHTS,
    MAX_IMAGE_SIDE,
    VIDEO_RANGE,
    WEIGHT_BITS,
    Filter,
    Pixels,
    ResizeImage,
)
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel
from mslite.lite.kernels.language.memory import Bytes, Int32s, Ints, Struct, copy_bytes
from mslite.lite.kernels.scalar.image_filters import (
    ONE,
    ResizeAttributes,
    Side,
    list_taps,
    plan_side,
)
from mslite.lite.kernels.scalar.planning import share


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
    tables = rows.count * (rows.taps + 2) + columns.count * (columns.taps + 2)
    node.scratch_bytes = 4 * tables + (4 + rows.taps) * columns.count * channels + 18 * width
    # Neighbouring bands both resize the old rows between them, so there are few.
    node.tasks = max(min(node.threads, y.shape[0] // 16), 1)
    return Fault.NONE


@inline
def _level(total: int, bits: int) -> int:
    return min(max(total >> bits, 0), 255)


@routine
def _old_row(node: Node, row: int, first: int, stop: int, buffer: Bytes) -> Bytes:
    """A row in the result's colours, of which the pixels from `first` to `stop` are valid."""
    op, image = ResizeAttributes(node.attributes), node.inputs[0]
    step = 1 if op.source >= Pixels.NV21 else image.shape[2]
    source = image.data + row * image.shape[1] * step
    if op.source == op.color:
        return source
    chroma = image.data + (image.shape[0] // 3 * 2 + row // 2) * image.shape[1]
    black, gain, rv, gu, gv, bu = FULL_RANGE if op.source == Pixels.NV21 else VIDEO_RANGE
    is_frame, color = op.source >= Pixels.NV21, op.color
    red = 2 if op.source == Pixels.BGR or op.source == Pixels.BGRA else 0
    for x in range(first, stop):
        if is_frame:
            y, v, u = (source[x] - black) * gain + 32768, chroma[x & -2] - 128, chroma[x | 1] - 128
            r, g, b = (
                _level(y + rv * v, 16),
                _level(y - gu * u - gv * v, 16),
                _level(y + bu * u, 16),
            )
        else:
            r, g, b = source[x * step + red], source[x * step + 1], source[x * step + 2 - red]
        if color == Pixels.GRAY:
            total = r * GRAY_WEIGHTS[0] + g * GRAY_WEIGHTS[1] + b * GRAY_WEIGHTS[2]
            buffer[x] = (total + 32768) >> 16
        else:
            r, b = (b, r) if color == Pixels.BGR else (r, b)
            buffer[3 * x], buffer[3 * x + 1], buffer[3 * x + 2] = r, g, b
    return buffer


@inline
def _resize_row(source: Bytes, side: Side, table: Int32s, channels: int, target: Bytes) -> None:
    count, stride = side.count, side.taps + 2
    for _ in range(count):
        pixel, r, g, b = source + table[0] * channels, ONE // 2, ONE // 2, ONE // 2
        for tap in range(table[1]):
            r += table[2 + tap] * pixel[0]
            if channels == 3:
                g, b = g + table[2 + tap] * pixel[1], b + table[2 + tap] * pixel[2]
            pixel += channels
        target[0] = _level(r, WEIGHT_BITS)
        if channels == 3:
            target[1], target[2] = _level(g, WEIGHT_BITS), _level(b, WEIGHT_BITS)
        table, target = table + stride, target + channels


@routine
def _resize_across(source: Bytes, side: Side, table: Int32s, channels: int, target: Bytes) -> None:
    if side.old == side.new:
        copy_bytes(target, source + side.first * channels, side.count * channels)
    elif channels == 3:
        _resize_row(source, side, table, 3, target)
    else:
        _resize_row(source, side, table, 1, target)


@routine
def _add_row(sums: Int32s, row: Bytes, size: int, taps: Int32s, tap: int, target: Bytes) -> None:
    """One term of a new row, which the last of its taps leaves in `target`."""
    weight = taps[2 + tap]
    if taps[1] == 1 and weight == ONE:
        copy_bytes(target, row, size)
        return
    for i in range(size if tap == 0 else 0):
        sums[i] = ONE // 2
    for i in range(size):
        sums[i] += weight * row[i]
    for i in range(size if tap == taps[1] - 1 else 0):
        target[i] = _level(sums[i], WEIGHT_BITS)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    rows, columns, y = Sides(node.state).rows, Sides(node.state).columns, node.outputs[0]
    channels, (top, bottom) = y.shape[2], share(node, task, y.shape[0])
    if rows.count < y.shape[0] or columns.count < y.shape[1]:
        for pixel in range(top * y.shape[1], bottom * y.shape[1]):
            for c in range(channels):
                y.data[pixel * channels + c] = node.inputs[4].data[c]
    top, bottom = max(top - rows.offset, 0), min(bottom - rows.offset, rows.count)
    if top >= bottom or not columns.count:
        return
    size, across = columns.count * channels, Int32s(scratch)
    down = across + columns.count * (columns.taps + 2)
    sums = down + rows.count * (rows.taps + 2)
    converted = Bytes(sums + max(size, 3 * columns.old))
    between = converted + 3 * columns.old  # One old row, or a ring of new ones.
    list_taps(node.attributes, columns, columns.first, columns.first + columns.count, across)
    list_taps(node.attributes, rows, rows.first + top, rows.first + bottom, down)
    left = across[0]
    right = min(across[(columns.count - 1) * (columns.taps + 2)] + columns.taps, columns.old)
    is_height_first = rows.old - rows.new > max(2 * (columns.old - columns.new), 0)
    if columns.old == columns.new:
        left, right = columns.first, columns.first + columns.count
    start, span, done = left * channels, (right - left) * channels, 0
    for row in range(top, bottom):
        target = y.data + ((rows.offset + row) * y.shape[1] + columns.offset) * channels
        for tap in range(down[1]):
            old = down[0] + tap
            if is_height_first:
                source = _old_row(node, old, left, right, converted)
                _add_row(sums, source + start, span, down, tap, between + start)
                continue
            narrowed = between + old % rows.taps * size
            if old >= done:
                source, done = _old_row(node, old, left, right, converted), old + 1
                _resize_across(source, columns, across, channels, narrowed)
            _add_row(sums, narrowed, size, down, tap, target)
        if is_height_first:
            _resize_across(between, columns, across, channels, target)
        down += rows.taps + 2


resize_image = Kernel(ResizeImage, accepts, plan, run, Sides)
