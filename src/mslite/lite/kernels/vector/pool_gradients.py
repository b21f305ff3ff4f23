"""The derivatives of pooling. Windows may overlap, so a task adds into whole images."""

from mslite._dtypes import DType
from mslite.ir.operators.pooling import AveragePoolGradient, MaxPoolGradient, MaxPoolTangent
from mslite.lite.kernels.abi import Fault, Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, attributes_of
from mslite.lite.kernels.language.memory import Bytes, Floats, Ints, zero_bytes
from mslite.lite.kernels.language.simd import LANES, Vec, equal, select, splat
from mslite.lite.kernels.scalar.planning import (
    copy_shape,
    divide_work,
    keeps_type_and_rank,
    last_size,
    same_shape,
    share,
    take_shape,
)
from mslite.lite.kernels.scalar.window import (
    Axis,
    Geometry,
    cell_rows,
    has_valid_window,
    lines_per_image,
    list_lines,
    plan_gradient_window,
)
from mslite.lite.kernels.vector import pooling
from mslite.lite.kernels.vector.lanes import load_first, store_first
from mslite.lite.kernels.vector.pooling import (
    PoolAttributes,
    list_window,
    padded_cells,
    window_maximum,
)

AverageAttributes = attributes_of(AveragePoolGradient)


@routine
def accepts_max(node: Node) -> bool:
    return pooling.accepts(node) and node.inputs[1].rank == node.inputs[0].rank


@routine
def accepts_average(node: Node) -> bool:
    dy, shape = node.inputs[0], node.inputs[1]
    fits = PoolAttributes(node.attributes).kernel_count == dy.rank - 2 and has_valid_window(node)
    typed = dy.dtype == DType.FLOAT32 and shape.dtype == DType.INT64
    return fits and typed and keeps_type_and_rank(node)


@routine
def _plan_gradient(node: Node, dy: Tensor) -> int:
    geometry, op, dx = Geometry(node.state), PoolAttributes(node.attributes), node.outputs[0]
    fault = plan_gradient_window(node, geometry, dx.shape, op.kernel, op.ceil_mode != 0, dy)
    if fault or last_size(dy) != geometry.channels:
        return fault if fault else Fault.MISMATCH
    divide_work(node, dx.shape[0], dy.size // dx.shape[0] * geometry.cells)
    node.scratch_bytes = 8 * (geometry.cells + cell_rows(geometry))
    node.flops = float(dy.size) * geometry.cells
    return Fault.NONE


@inline
def _tiles(axis: Axis) -> bool:
    is_dense = axis.dilation == 1 and axis.stride == axis.cells
    return is_dense and axis.positions * axis.cells >= axis.before + axis.size


@routine
def _covers_once(geometry: Geometry) -> bool:
    """Whether each pixel lies under exactly one window. Its gradient then needs no sum."""
    return _tiles(geometry.depth) and _tiles(geometry.height) and _tiles(geometry.width)


@routine
def plan_max(node: Node) -> int:
    copy_shape(node.outputs[0], node.inputs[0])
    fault = _plan_gradient(node, node.inputs[1])
    node.overwrites = int(not fault and _covers_once(Geometry(node.state)))
    return fault


@routine
def plan_average(node: Node) -> int:
    return _plan_gradient(node, node.inputs[0]) if take_shape(node, 1) else Fault.INVALID


@routine
def plan_tangent(node: Node) -> int:
    return pooling.plan(node) if same_shape(node.inputs[0], node.inputs[1]) else Fault.MISMATCH


@inline
def _if_winning(x: Vec, top: Vec, wins: Vec | float, loses: Vec | float) -> Vec:
    return select(equal(x, x), select(equal(x, top), wins, loses), wins)


@inline
def _give_to_winner(
    x: Floats, dx: Floats, dy: Vec, pixels: Ints, count: int, lanes: int, adds: bool
) -> None:
    top = window_maximum(x, pixels, count, lanes)
    for i in range(count):
        seen, target = load_first(x + pixels[i], lanes), dx + pixels[i]
        part = _if_winning(seen, top, dy, 0.0)
        store_first(target, load_first(target, lanes) + part if adds else part, lanes)
        dy = _if_winning(seen, top, 0.0, dy)


@inline
def _give_to_all(dx: Floats, part: Vec, pixels: Ints, count: int, lanes: int) -> None:
    for i in range(count):
        store_first(dx + pixels[i], load_first(dx + pixels[i], lanes) + part, lanes)


@inline
def _spread(node: Node, task: int, scratch: Bytes, average: bool) -> None:
    geometry, pixels, result = Geometry(node.state), Ints(scratch), node.outputs[0]
    positions, channels = geometry.width.positions, geometry.channels
    x, dx, starts = Floats(node.inputs[0].data), Floats(result.data), pixels + geometry.cells
    lines, image_size = lines_per_image(geometry), result.size // result.shape[0]
    first, stop = share(node, task, result.shape[0])
    dy = Floats(node.inputs[0 if average else 1].data) + first * lines * positions * channels
    adds = average or not _covers_once(geometry)
    for line in range(first * lines, stop * lines):
        if adds and line % lines == 0:
            zero_bytes(dx + line // lines * image_size, 4 * image_size)
        list_lines(geometry, line, starts)
        for position in range(positions):
            count = divisor = list_window(geometry, starts, position, pixels)
            if average and AverageAttributes(node.attributes).count_padding:
                divisor = padded_cells(geometry, line, position)
            for c in range(0, channels, LANES):
                part = load_first(dy + c, channels - c)
                if average:
                    _give_to_all(dx + c, part / float(divisor), pixels, count, channels - c)
                elif count == 4 and channels - c >= LANES and not adds:  # The usual one, unrolled.
                    _give_to_winner(x + c, dx + c, part, pixels, 4, LANES, False)
                else:
                    _give_to_winner(x + c, dx + c, part, pixels, count, channels - c, adds)
            dy += channels


@routine
def run_max(node: Node, task: int, scratch: Bytes) -> None:
    _spread(node, task, scratch, False)


@routine
def run_average(node: Node, task: int, scratch: Bytes) -> None:
    _spread(node, task, scratch, True)


@routine
def run_tangent(node: Node, task: int, scratch: Bytes) -> None:
    geometry, pixels = Geometry(node.state), Ints(scratch)
    x, dx = Floats(node.inputs[0].data), Floats(node.inputs[1].data)
    width, channels, starts = geometry.width, geometry.channels, pixels + geometry.cells
    first, stop = share(node, task, geometry.lines)
    dy = Floats(node.outputs[0].data) + first * width.positions * channels
    for line in range(first, stop):
        list_lines(geometry, line, starts)
        for position in range(width.positions):
            count = list_window(geometry, starts, position, pixels)
            for c in range(0, channels, LANES):
                lanes, result = channels - c, splat(0.0)
                top = window_maximum(x + c, pixels, count, lanes)
                for i in range(count - 1, -1, -1):  # The first of tied maxima is stored last.
                    seen = load_first(x + (pixels[i] + c), lanes)
                    result = _if_winning(seen, top, load_first(dx + (pixels[i] + c), lanes), result)
                store_first(dy + c, result, lanes)
            dy += channels


max_pool_gradient = Kernel(MaxPoolGradient, accepts_max, plan_max, run_max, Geometry)
max_pool_tangent = Kernel(MaxPoolTangent, accepts_max, plan_tangent, run_tangent, Geometry)
average_pool_gradient = Kernel(
    AveragePoolGradient, accepts_average, plan_average, run_average, Geometry
)
