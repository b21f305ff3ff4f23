"""Convolution of bytes with one filter for each channel, a channel at a time.

The channel is first copied to a padded plane of halves, less its zero point. So neighbouring cells
share an SMLAD, and the output can take the input's place.
"""

from typing import Annotated

from mslite.ir.operators.byte_products import QuantizedConv, ScaledConv
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.integer.blocks import element_or, unsigning
from mslite.lite.kernels.integer.depthwise import accepts_to_bytes, accepts_to_floats
from mslite.lite.kernels.integer.operands import (
    WEIGHT,
    WEIGHT_ZERO,
    ScaledAttributes,
    ending_attributes,
    input_zero,
    plan_result,
)
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel
from mslite.lite.kernels.language.memory import Bytes, Int16s, Int32s, Struct, local, zero_bytes
from mslite.lite.kernels.micro.endings import activate_output, new_piece, store_bytes, store_scaled
from mslite.lite.kernels.micro.patches import keeps_pixels
from mslite.lite.kernels.micro.registers import PRIORITY, Int32, differ, i32, load_word, smlad
from mslite.lite.kernels.scalar.window import Axis, Geometry

_TILE = 4
_MAX_PLANE = 1 << 26


class Direction(Struct):
    """`count` positions, which lie `source` halves apart in the plane and `target` pixels apart."""

    count: int
    source: int
    target: int


class Plane(Struct):
    """Results come in lines `along` the longer of height and width. A `sheet` has `rows` rows."""

    geometry: Annotated[Geometry, 1]
    along: Annotated[Direction, 1]
    across: Annotated[Direction, 1]
    sheets: int
    rows: int
    columns: int
    halves: int


_new_plane = local(Plane)


@routine
def _extent(axis: Axis) -> Int32:
    reach = (axis.positions - 1) * axis.stride + (axis.cells - 1) * axis.dilation + 1
    return min(reach, _MAX_PLANE)


@inline
def _aim(direction: Direction, axis: Axis, source: Int32, target: Int32) -> None:
    direction.count, direction.target = i32(axis.positions), target
    direction.source = i32(axis.stride * source) if i32(axis.positions) > 1 else i32(0)


@routine
def _lay_out(node: Node, plane: Plane) -> int:
    fault = plan_result(node, plane.geometry)
    if fault:
        return fault
    depth, height, width = plane.geometry.depth, plane.geometry.height, plane.geometry.width
    plane.sheets, plane.rows, plane.columns = _extent(depth), _extent(height), _extent(width)
    halves = plane.sheets * min(plane.rows * plane.columns, _MAX_PLANE)
    is_tall = i32(height.positions) > i32(width.positions)
    _aim(plane.along if is_tall else plane.across, height, plane.columns, width.positions)
    _aim(plane.across if is_tall else plane.along, width, 1, 1)
    plane.halves = i32(halves + (_TILE - 1) * plane.along.source + 1)  # The last tile runs over.
    return Fault.NONE if halves < _MAX_PLANE else Fault.INVALID


@inline
def _sums_at(plane: Plane) -> Int32:
    """Scratch holds two words for each tap, then a line's sums, and then the plane."""
    return 8 * plane.geometry.cells


@inline
def _plane_at(plane: Plane) -> Int32:
    return _sums_at(plane) + 4 * (plane.along.count + _TILE - 1)


@routine
def plan(node: Node) -> int:
    plane = _new_plane()
    fault = _lay_out(node, plane)
    if fault:
        return fault
    if keeps_pixels(plane.geometry) and node.inputs[0].dtype == node.outputs[0].dtype:
        node.overwrites |= 1
    node.tasks, node.scratch_bytes = 1, _plane_at(plane) + 2 * plane.halves
    return Fault.NONE


@routine
def _reached(axis: Axis, extent: Int32) -> Int32:
    """How much of the input some window sees."""
    return max(min(axis.size, extent - axis.before), 0)


@routine
def _copy_channel(node: Node, plane: Plane, x: Bytes, target: Int16s) -> None:
    depth, height, width = plane.geometry.depth, plane.geometry.height, plane.geometry.width
    flip, channels = i32(unsigning(node.inputs[0])), i32(plane.geometry.channels)
    zero, columns = i32(input_zero(node) + flip), i32(plane.columns)
    rows, count = _reached(height, plane.rows), _reached(width, columns)
    pitch = i32(width.size * channels)
    for z in range(_reached(depth, plane.sheets)):
        source = x + z * height.size * pitch
        row = target + (((z + depth.before) * plane.rows + height.before) * columns + width.before)
        for _ in range(rows):
            element, half, end = source, row, row + count
            while differ(half, end):
                half[0] = (element[0] ^ flip) - zero
                element, half = element + channels, half + 1
            source, row = source + pitch, row + columns


@routine
def _list_taps(node: Node, plane: Plane, channel: Int32, taps: Int32s) -> Int32:
    """A tap is an offset in the plane, in bytes, and the weights of the two halves there."""
    depth, height, width = plane.geometry.depth, plane.geometry.height, plane.geometry.width
    weights = node.inputs[WEIGHT].data + channel * plane.geometry.cells
    flip = i32(unsigning(node.inputs[WEIGHT]))
    zero = i32(element_or(node.inputs[WEIGHT_ZERO], channel, 0) + flip)
    count, vacant = i32(0), i32(-1)
    for i in range(i32(depth.cells)):
        for j in range(i32(height.cells)):
            row = (i * depth.dilation * plane.rows + j * height.dilation) * plane.columns
            for k in range(i32(width.cells)):
                at, weight = i32(row + k * width.dilation), (weights[0] ^ flip) - zero
                if at == vacant:
                    Int16s(taps)[-1] = weight
                else:
                    taps[0], taps[1] = 2 * at, weight & 0xFFFF
                    taps, count, vacant = taps + 2, i32(count + 1), i32(at + 1)
                weights += 1
    return count


@routine
def _sum_line(x: Bytes, along: Direction, taps: Int32s, tap_count: Int32, sums: Int32s) -> None:
    step = i32(2 * along.source)
    for _ in range(i32(0), i32(along.count), i32(_TILE)):
        a = b = c = d = i32(0)
        tap, end = taps, taps + 2 * tap_count
        while differ(tap, end):
            first, weights, tap = x + tap[0], tap[1], tap + 2
            a = smlad(load_word(first), weights, a)
            b = smlad(load_word(first + step), weights, b)
            c = smlad(load_word(first + 2 * step), weights, c)
            d = smlad(load_word(first + 3 * step), weights, d)
        sums[0], sums[1], sums[2], sums[3] = a, b, c, d
        sums, x = sums + _TILE, x + _TILE * step


@inline
def _run(node: Node, scratch: Bytes, is_scaled: bool) -> None:
    x, plane, piece = node.inputs[0], _new_plane(), new_piece()
    _lay_out(node, plane)
    depth, height, width = plane.geometry.depth, plane.geometry.height, plane.geometry.width
    along, across, channels = plane.along, plane.across, i32(plane.geometry.channels)
    taps, halves = Int32s(scratch), Int16s(scratch + _plane_at(plane))
    piece.sums, piece.channels = Int32s(scratch + _sums_at(plane)), 1
    piece.pixels, piece.stride = along.count, i32(along.target * channels)
    zero_bytes(halves, 2 * plane.halves)
    for image in range(i32(x.shape[0])):
        source = x.data + image * depth.size * height.size * width.size * channels
        for channel in range(channels):
            _copy_channel(node, plane, source + channel, halves)
            tap_count, piece.channel = _list_taps(node, plane, channel, taps), channel
            for z in range(i32(depth.positions)):
                sheet = halves + z * depth.stride * plane.rows * plane.columns
                pixel = (image * depth.positions + z) * height.positions * width.positions
                for line in range(i32(across.count)):
                    _sum_line(
                        Bytes(sheet + line * across.source), along, taps, tap_count, piece.sums
                    )
                    piece.at = i32((pixel + line * across.target) * channels + channel)
                    if is_scaled:
                        store_scaled(node, piece, 1.0)
                    else:
                        store_bytes(node, piece)


@routine
def run_to_bytes(node: Node, task: int, scratch: Bytes) -> None:
    _run(node, scratch, False)


@routine
def run_to_floats(node: Node, task: int, scratch: Bytes) -> None:
    _run(node, scratch, True)
    activate_output(node, ScaledAttributes(ending_attributes(node)).activation)


smlad_depthwise = Kernel(QuantizedConv, accepts_to_bytes, plan, run_to_bytes, priority=PRIORITY + 1)
smlad_scaled_depthwise = Kernel(
    ScaledConv, accepts_to_floats, plan, run_to_floats, priority=PRIORITY + 1
)
