"""3x3 convolution by Winograd's method: a matrix product of tiles by filters at each of 36 points.

The weights stay packed as for the direct kernel, and are transformed while running. Stored, they
would be four times as large, and slower to fetch than to compute. So the choice between the two
methods can wait until the image's size is known.
"""

from typing import Annotated

from mslite.ir.operators.convolution import Conv
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Packing
from mslite.lite.kernels.language.memory import Bytes, FloatRows, Floats, Struct, local, zero_bytes
from mslite.lite.kernels.language.simd import LANES, splat
from mslite.lite.kernels.scalar.planning import (
    ceil_div,
    last_size,
    optional_floats,
    round_up,
    share,
)
from mslite.lite.kernels.scalar.window import Geometry
from mslite.lite.kernels.vector.activations import activate
from mslite.lite.kernels.vector.conv import (
    ConvAttributes,
    Indirect,
    accepts_conv,
    pack,
    packed_bytes,
)
from mslite.lite.kernels.vector.conv import plan as plan_direct
from mslite.lite.kernels.vector.conv import run as run_direct
from mslite.lite.kernels.vector.fetching import LINE_FLOATS
from mslite.lite.kernels.vector.gemm import (
    PANEL,
    TILE_ROWS,
    Product,
    list_rows,
    multiply_panel,
    new_product,
    new_slab,
    start_product,
)
from mslite.lite.kernels.vector.lanes import clamp, load_first, store_first
from mslite.lite.kernels.vector.linear import BIAS, RESIDUAL, Blocks, block_columns, block_rows
from mslite.lite.kernels.vector.winograd_transforms import (
    POINTS,
    SIDE,
    TILE,
    new_square,
    transform_pixels,
    transform_sums,
    transform_weights,
)

_FEW_CHANNELS = 16
# Channels in one pass over a panel. Its transformed weights and sums share the second-level cache.
_SLAB = min(2048 // PANEL, 64)
# One line more than a slab, so that the points do not compete for the same sets of the cache.
_WEIGHT_STEP = _SLAB * PANEL + LINE_FLOATS
_SHARED_WEIGHT_FLOATS = 160 * 1024
_SHORT_BLOCK_TILES, _TALL_BLOCK_TILES = 12, 54
# Measured, in multiply-adds of a vector: a tile's products, and the transforms of one vector.
_PRODUCTS_COST, _PIXELS_COST, _WEIGHTS_COST = 42, 250, 130
_new_pixels, _new_table = local(FloatRows, POINTS), local(FloatRows, _TALL_BLOCK_TILES)


class Tiling(Struct):
    """The rows of `blocks` are tiles. With no tiles `across`, the direct method runs.

    A first stage transforms all weights if they fit the cache. Else each task transforms a slab.
    """

    direct: Annotated[Indirect, 1]
    blocks: Annotated[Blocks, 1]
    across: int
    down: int
    slabs: int
    pixel_step: int
    sum_step: int


@routine
def accepts(node: Node) -> bool:
    """Changing weights are left out: training relies on ties and zeros that stay exact."""
    op, weight = ConvAttributes(node.attributes), node.inputs[1]
    if not accepts_conv(node) or weight.rank != 4 or not weight.data or op.groups != 1:
        return False
    for axis in range(2):
        if weight.shape[1 + axis] != 3 or op.strides[axis] != 1 or op.dilations[axis] != 1:
            return False
    return min(weight.shape[0], last_size(weight)) >= _FEW_CHANNELS


@inline
def _pays(geometry: Geometry, tiles: int, filters: int) -> bool:
    """By one image's shape alone, so that neither threads nor batches change a result."""
    tile_cost = _PRODUCTS_COST + _PIXELS_COST / filters + _PIXELS_COST / geometry.channels
    return (
        tiles * tile_cost + _WEIGHTS_COST < 9 * geometry.height.positions * geometry.width.positions
    )


@routine
def plan(node: Node) -> int:
    fault, work, y = plan_direct(node), Tiling(node.state), node.outputs[0]
    geometry, blocks, filters = work.direct.geometry, work.blocks, last_size(y)
    work.down, work.across = ceil_div(y.shape[1], TILE), ceil_div(y.shape[2], TILE)
    if fault or not y.shape[0] or not _pays(geometry, work.down * work.across, filters):
        work.across = 0
        return fault
    tiles, panels = y.shape[0] * work.down * work.across, ceil_div(filters, PANEL)
    work.slabs = ceil_div(geometry.channels, _SLAB)
    is_small = POINTS * geometry.channels * filters <= _SHARED_WEIGHT_FLOATS
    shares_weights = is_small and tiles > 2 * _SHORT_BLOCK_TILES
    row_blocks = ceil_div(tiles, _SHORT_BLOCK_TILES if shares_weights else _TALL_BLOCK_TILES)
    blocks.column_blocks = min(panels, node.threads) if row_blocks < node.threads else 1
    row_blocks = round_up(row_blocks, ceil_div(node.threads, blocks.column_blocks))
    blocks.block_rows = _SHORT_BLOCK_TILES if shares_weights else ceil_div(tiles, row_blocks)
    blocks.rows, blocks.columns = tiles, filters
    node.tasks = ceil_div(tiles, blocks.block_rows) * blocks.column_blocks
    work.pixel_step = blocks.block_rows * _SLAB + LINE_FLOATS
    work.sum_step = blocks.block_rows * PANEL + LINE_FLOATS
    floats = POINTS * (work.sum_step + work.slabs * work.pixel_step)
    node.scratch_bytes = 4 * (floats + geometry.channels)
    if shares_weights:
        node.shared_bytes, node.last_stage = 4 * POINTS * _WEIGHT_STEP * work.slabs * panels, 1
    else:
        node.scratch_bytes += 4 * POINTS * _WEIGHT_STEP
    return fault


@inline
def _locate(work: Tiling, tile: int) -> tuple[int, int, int]:
    """A tile's image, and its first pixel in the output."""
    line = tile // work.across
    return line // work.down, line % work.down * TILE, (tile - line * work.across) * TILE


@routine
def _transform_tile(node: Node, tile: int, zeros: Floats, out: Floats) -> None:
    work, pixels = Tiling(node.state), _new_pixels()
    geometry, (image, top, left) = work.direct.geometry, _locate(work, tile)
    height, width, channels = geometry.height, geometry.width, geometry.channels
    for i in range(SIDE):
        for j in range(SIDE):
            y, x = top + i - height.before, left + j - width.before
            at = ((image * height.size + y) * width.size + x) * channels
            is_inside = 0 <= y < height.size and 0 <= x < width.size
            pixels[i * SIDE + j] = Floats(node.inputs[0].data) + at if is_inside else zeros
    step = work.pixel_step
    for c in range(0, channels, LANES):
        target = out + (c // _SLAB * POINTS * step + c % _SLAB)
        transform_pixels(pixels, c, channels - c, target, step)


@inline
def _packed_slab(node: Node, column: int, slab: int) -> tuple[Floats, int]:
    """Where the first cell of a slab's weights lies, and the width of its panel."""
    width = min(PANEL, round_up(node.inputs[1].shape[0] - column, LANES))
    channels = last_size(node.inputs[1])
    return Floats(node.packed) + (9 * column * channels + slab * _SLAB * width), width


@inline
def _transform_slab(node: Node, column: int, slab: int, out: Floats) -> None:
    channels, (cells, width) = last_size(node.inputs[1]), _packed_slab(node, column, slab)
    floats = min(_SLAB, channels - slab * _SLAB) * width
    transform_weights(cells, channels * width, floats, out, _WEIGHT_STEP)


@inline
def _sum_panel(node: Node, product: Product, column: int, spare: Floats) -> None:
    work, slab, channels = Tiling(node.state), new_slab(), last_size(node.inputs[1])
    passes = ceil_div(product.rows, TILE_ROWS)
    slab.first_tap, slab.taps, slab.is_last = 0, 1, False
    for index in range(work.slabs):
        weights, width = spare, _packed_slab(node, column, index)[1]
        if node.last_stage:
            number = column // PANEL * work.slabs + index
            weights = Floats(node.shared) + number * POINTS * _WEIGHT_STEP
        else:
            _transform_slab(node, column, index, weights)
        following = _packed_slab(node, column, index + 1)[0]
        if index + 1 == work.slabs:
            following = _packed_slab(node, column + PANEL, 0)[0]
        slab.is_first, slab.width = index == 0, width
        slab.depth = min(_SLAB, channels - index * _SLAB)
        for point in range(POINTS):
            slab.skip = (index * POINTS + point) * work.pixel_step
            slab.weights, slab.column = weights + point * _WEIGHT_STEP, point * work.sum_step
            if node.last_stage:
                slab.ahead, slab.ahead_step = slab.weights + _WEIGHT_STEP, LINE_FLOATS
            else:  # Four points fetch one cell of the next slab from memory.
                quarter = point // 4 * channels + point % 4 * (_SLAB // 4)
                slab.ahead, slab.ahead_step = (
                    following + quarter * width,
                    ceil_div(width, 4 * passes),
                )
            multiply_panel(product, slab)


@routine
def _finish_tile(node: Node, tile: int, column: int, sums: Floats) -> None:
    work, op, y = Tiling(node.state), ConvAttributes(node.attributes), node.outputs[0]
    (image, top, left), filters, square = _locate(work, tile), last_size(y), new_square()
    down, across = min(TILE, y.shape[1] - top), min(TILE, y.shape[2] - left)
    corner = ((image * y.shape[1] + top) * y.shape[2] + left) * filters + column
    out, residual = Floats(y.data) + corner, optional_floats(node, RESIDUAL, corner)
    bias, line = optional_floats(node, BIAS, column), y.shape[2] * filters
    width, low, high = min(PANEL, filters - column), splat(op.low), splat(op.high)
    for c in range(0, width, LANES):
        transform_sums(sums + c, work.sum_step, square)
        shift = load_first(bias + c, width - c) if bias else splat(0.0)
        for i in range(down):
            for j in range(across):
                at, total = i * line + j * filters + c, square[i * SIDE + j] + shift
                if residual:
                    total += load_first(residual + at, width - c)
                store_first(out + at, clamp(total, low, high), width - c)
    for i in range(down if op.activation else 0):
        activate(op.activation, out + i * line, out + i * line, across, width, filters)


@inline
def _run_block(node: Node, task: int, sums: Floats) -> None:
    work, product, channels = Tiling(node.state), new_product(), last_size(node.inputs[1])
    (first, tiles), (left, columns) = (
        block_rows(work.blocks, task),
        block_columns(work.blocks, task),
    )
    pixels = sums + POINTS * work.sum_step
    spare = pixels + POINTS * work.slabs * work.pixel_step
    zeros = spare + (0 if node.last_stage else POINTS * _WEIGHT_STEP)
    zero_bytes(zeros, 4 * channels)
    for tile in range(tiles):
        _transform_tile(node, first + tile, zeros, pixels + tile * _SLAB)
    start_product(product, _new_table(), channels, PANEL)
    list_rows(product, pixels, _SLAB, tiles)
    product.out = sums
    for column in range(left, left + columns, PANEL):
        _sum_panel(node, product, column, spare)
        for tile in range(tiles):
            _finish_tile(node, first + tile, column, sums + tile * PANEL)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    work = Tiling(node.state)
    if not work.across:
        run_direct(node, task, scratch)
    elif node.stage == node.last_stage:
        _run_block(node, task, Floats(scratch))
    else:
        first, stop = share(node, task, work.slabs * ceil_div(work.blocks.columns, PANEL))
        for number in range(first, stop):
            out = Floats(node.shared) + number * POINTS * _WEIGHT_STEP
            _transform_slab(node, number // work.slabs * PANEL, number % work.slabs, out)


conv_winograd = Kernel(Conv, accepts, plan, run, Tiling, Packing(1, packed_bytes, pack), priority=1)
