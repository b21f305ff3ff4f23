"""The geometry of a sliding window, always in three axes: missing ones come first, with size 1."""

from typing import Annotated

from mslite.ir.operators.window import MAX_SPATIAL_RANK, Padding, Window
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import attributes_of
from mslite.lite.kernels.language.memory import Ints, Struct, local
from mslite.lite.kernels.scalar.planning import ceil_div

# A window's attributes come first in every operator that has them.
WindowAttributes = attributes_of(Window)
_MAX_CELLS = 1 << 24
_new_shape = local(Ints, MAX_SPATIAL_RANK + 2)


class Axis(Struct):
    size: int
    positions: int
    cells: int
    stride: int
    dilation: int
    before: int
    after: int


class Geometry(Struct):
    """`lines` counts the rows of positions along `width`, in the whole batch."""

    depth: Annotated[Axis, 1]
    height: Annotated[Axis, 1]
    width: Annotated[Axis, 1]
    channels: int
    cells: int
    lines: int


_AXIS_WORDS = Axis.size_bytes // 8


@inline
def input_index(axis: Axis, position: int, cell: int) -> int:
    return position * axis.stride + cell * axis.dilation - axis.before


@inline
def split_line(geometry: Geometry, line: int) -> tuple[int, int, int]:
    """A line's image, depth and height."""
    plane = line // geometry.height.positions
    image = plane // geometry.depth.positions
    return image, plane - image * geometry.depth.positions, line - plane * geometry.height.positions


@inline
def lines_per_image(geometry: Geometry) -> int:
    return geometry.depth.positions * geometry.height.positions


@inline
def positions_inside(axis: Axis, cell: int) -> tuple[int, int]:
    """The range of positions at which a cell of the window lies inside the input."""
    offset = axis.before - cell * axis.dilation
    stop = min(ceil_div(axis.size + offset, axis.stride), axis.positions)
    return max(ceil_div(offset, axis.stride), 0), stop


@routine
def list_lines(geometry: Geometry, line: int, starts: Ints) -> None:
    """For each row of cells, the offset of the input's line that it meets, or -1 in the padding."""
    depth, height, length = geometry.depth, geometry.height, geometry.width.size * geometry.channels
    image, at_depth, at_height = split_line(geometry, line)
    for i in range(depth.cells):
        for j in range(height.cells):
            z, y = input_index(depth, at_depth, i), input_index(height, at_height, j)
            start = ((image * depth.size + z) * height.size + y) * length
            inside = 0 <= z < depth.size and 0 <= y < height.size
            starts[i * height.cells + j] = start if inside else -1


@inline
def cell_rows(geometry: Geometry) -> int:
    return geometry.depth.cells * geometry.height.cells


@routine
def has_valid_window(node: Node) -> bool:
    op, rank = WindowAttributes(node.attributes), node.inputs[0].rank - 2
    if not 1 <= rank <= MAX_SPATIAL_RANK or node.outputs[0].rank != rank + 2:
        return False
    if op.strides_count != rank or op.dilations_count != rank or op.pads_count != 2 * rank:
        return False
    for i in range(rank):
        if min(op.strides[i], op.dilations[i]) < 1 or min(op.pads[i], op.pads[rank + i]) < 0:
            return False
    return 0 <= op.padding <= Padding.SAME_LOWER


@routine
def plan_window(node: Node, geometry: Geometry, kernel: Ints, ceil_mode: bool) -> int:
    """Fill in the geometry, and every size of the output but its channels."""
    x, y = node.inputs[0], node.outputs[0]
    return _fit_window(node, geometry, x.shape, kernel, ceil_mode, y.shape)


@routine
def plan_gradient_window(
    node: Node, geometry: Geometry, x_shape: Ints, kernel: Ints, ceil_mode: bool, dy: Tensor
) -> int:
    """Fill in the geometry, and check every size of `dy` but its channels."""
    expected = _new_shape()
    fault = _fit_window(node, geometry, x_shape, kernel, ceil_mode, expected)
    for axis in range(0 if fault else dy.rank - 1):
        if dy.shape[axis] != expected[axis]:
            return Fault.MISMATCH
    return fault


@routine
def _fit_window(
    node: Node, geometry: Geometry, x_shape: Ints, kernel: Ints, ceil_mode: bool, y_shape: Ints
) -> int:
    op, rank = WindowAttributes(node.attributes), node.inputs[0].rank - 2
    geometry.channels, geometry.cells = x_shape[rank + 1], 1
    y_shape[0] = x_shape[0]
    for slot in range(MAX_SPATIAL_RANK):
        axis, i = Axis(Ints(geometry) + slot * _AXIS_WORDS), slot + rank - MAX_SPATIAL_RANK
        axis.size = axis.positions = axis.cells = axis.stride = axis.dilation = 1
        axis.before = axis.after = 0
        if i < 0:
            continue
        axis.size, axis.cells = x_shape[i + 1], kernel[i]
        axis.stride, axis.dilation = op.strides[i], op.dilations[i]
        if not 0 < axis.cells <= _MAX_CELLS // geometry.cells:
            return Fault.INVALID
        geometry.cells *= axis.cells
        span = (axis.cells - 1) * axis.dilation + 1
        if op.padding == Padding.EXPLICIT:
            axis.before, axis.after = op.pads[i], op.pads[rank + i]
            slack = axis.after - span
            if ceil_mode:
                slack = min(slack + axis.stride - 1, -1)
            axis.positions = (axis.size + axis.before + slack) // axis.stride + 1
        else:
            axis.positions = ceil_div(axis.size, axis.stride)
            total = max((axis.positions - 1) * axis.stride + span - axis.size, 0)
            axis.before = (total + int(op.padding == Padding.SAME_LOWER)) // 2
            axis.after = total - axis.before
        if axis.positions < 1:
            return Fault.WINDOW
        y_shape[i + 1] = axis.positions
    geometry.lines = x_shape[0] * geometry.depth.positions * geometry.height.positions
    return Fault.NONE
