"""Products that skip the zeros of their weights, wherever those lie.

A tile of pixels is transposed, so that one weight meets whole vectors of its input channel, and
the sums are transposed back. Weights therefore need no structure, which would cost accuracy.
"""

from mslite.ir.operators.compressed import Densify
from mslite.ir.operators.convolution import Conv
from mslite.ir.operators.linear import MatMul
from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import Kernel, Packing
from mslite.lite.kernels.language.memory import Bytes, FloatRows, Floats, Int32s, Ints, local
from mslite.lite.kernels.language.narrow import QUAD, load_columns
from mslite.lite.kernels.language.simd import LANES, Vecs, fma, load, prefetch, splat, store
from mslite.lite.kernels.scalar.compressed import new_stored
from mslite.lite.kernels.scalar.planning import ceil_div, divide_work, share
from mslite.lite.kernels.vector.activations import activate
from mslite.lite.kernels.vector.columns import new_lane_rows, transpose_listed
from mslite.lite.kernels.vector.compressed_products import Layer, end_vector, plan_layer
from mslite.lite.kernels.vector.conv import list_pixels, table_bytes
from mslite.lite.kernels.vector.densify import accepts_sparse_layer
from mslite.lite.kernels.vector.gemm import Product, new_product, start_product
from mslite.lite.kernels.vector.lanes import load_first
from mslite.lite.kernels.vector.linear import aim
from mslite.lite.kernels.vector.sparse_lists import (
    CHUNK,
    SLAB,
    TILE,
    TILE_VECTORS,
    is_faster,
    pack,
    packed_bytes,
)

_AHEAD_WORDS = 256
_new_sums = local(Vecs, TILE_VECTORS)


class Tiled(Layer):
    """A piece of work is one of a tile's `cuts`, each a range of chunks."""

    cuts: int
    pieces: int


@routine
def _plan(node: Node, is_conv: bool) -> int:
    fault, layer = plan_layer(node, is_conv), Tiled(node.state)
    if fault:
        return fault
    stored, tiles = layer.stored, ceil_div(layer.blocks.rows, TILE)
    layer.cuts = min(ceil_div(node.threads, max(tiles, 1)), ceil_div(stored.rows, CHUNK))
    layer.pieces = tiles * layer.cuts
    divide_work(node, layer.pieces, (stored.second.size + stored.rows) * TILE // (8 * layer.cuts))
    layer.table_bytes = (table_bytes(layer, TILE) if is_conv else 8 * TILE) + 63 & -64
    node.scratch_bytes = layer.table_bytes + 4 * TILE * (CHUNK + stored.depth)
    node.flops = 2.0 * layer.blocks.rows * stored.second.size
    return fault


@inline
def _add_lists(
    lists: Int32s, rows: int, x: Floats, y: Floats, is_first: bool, vectors: int
) -> Int32s:
    sums = _new_sums()
    for _ in range(rows):
        target, count = y + lists[0], lists[1]
        prefetch(lists + _AHEAD_WORDS)
        lists += 2
        for j in range(vectors):
            sums[j] = splat(0.0) if is_first else load(target + j * LANES)
        for _ in range(count):
            weight, source = splat(Floats(lists)[0]), x + lists[1]
            for j in range(vectors):
                sums[j] = fma(weight, load(source + j * LANES), sums[j])
            lists += 2
        for j in range(vectors):
            store(target + j * LANES, sums[j])
    return lists


@routine
def _add_slab(
    lists: Int32s, rows: int, x: Floats, y: Floats, is_first: bool, pixels: int
) -> Int32s:
    """Gives the lists that follow."""
    for vectors in range(1, TILE_VECTORS):  # Unrolled, this gives each width a loop of its own.
        if pixels <= vectors * LANES:
            return _add_lists(lists, rows, x, y, is_first, vectors)
    return _add_lists(lists, rows, x, y, is_first, TILE_VECTORS)


@inline
def _end_lanes(product: Product, sums: Floats, column: int, count: int) -> None:
    table, pixels = new_lane_rows(), product.rows
    for lane in range(LANES):
        table[lane] = sums + min(lane, count - 1) * TILE
    bias = load_first(product.bias + column, count) if product.bias else splat(0.0)
    for pixel in range(0, pixels, QUAD):
        columns = load_columns(table, pixel)
        for i in range(QUAD):
            if pixel + i < pixels:
                end_vector(product, pixel + i, column, columns[i] + bias, count)


@routine
def _end_chunk(shared: Product, sums: Floats, column: int, columns: int) -> None:
    product = new_product()  # No store can change a copy, so its fields stay in registers.
    product.out, product.out_stride, product.rows = shared.out, shared.out_stride, shared.rows
    product.bias, product.residual = shared.bias, shared.residual
    product.low, product.high = shared.low, shared.high
    for left in range(0, columns, LANES):
        if left + LANES <= columns:
            _end_lanes(product, sums + left * TILE, column + left, LANES)
        else:
            _end_lanes(product, sums + left * TILE, column + left, columns - left)
    if shared.activation:
        out = product.out + column
        activate(shared.activation, out, out, product.rows, columns, product.out_stride)


@routine
def run(node: Node, task: int, scratch: Bytes) -> None:
    layer, product = Tiled(node.state), new_product()
    columns, depth = layer.stored.rows, layer.stored.depth
    sums, chunks = Floats(scratch + layer.table_bytes), ceil_div(columns, CHUNK)
    x = sums + CHUNK * TILE
    start_product(product, FloatRows(scratch), layer.depth, columns)
    product.low, product.high, product.activation = layer.low, layer.high, layer.activation
    first, stop = share(node, task, layer.pieces)
    for piece in range(first, stop):
        row, cut = piece // layer.cuts * TILE, piece % layer.cuts
        pixels = min(TILE, layer.blocks.rows - row)
        list_pixels(layer, Floats(node.inputs[0].data), row, pixels, product)
        aim(product, node, row, 0)
        for tap in range(layer.taps):
            for i in range(0, pixels, LANES):
                listed, target = product.table + (tap * pixels + i), x + tap * layer.depth * TILE
                transpose_listed(listed, pixels - i, layer.depth, target + i, TILE)
        for chunk in range(chunks * cut // layer.cuts, chunks * (cut + 1) // layer.cuts):
            lists = Int32s(node.packed) + Ints(node.packed)[chunk]
            rows = min(CHUNK, columns - chunk * CHUNK)
            for k in range(0, depth, SLAB):
                lists = _add_slab(lists, rows, x + k * TILE, sums, k == 0, pixels)
            _end_chunk(product, sums, chunk * CHUNK, rows)


@routine
def accepts_conv(node: Node) -> bool:
    stored = new_stored()
    return accepts_sparse_layer(stored, node, True) and is_faster(stored, node)


@routine
def accepts_matmul(node: Node) -> bool:
    stored = new_stored()
    return accepts_sparse_layer(stored, node, False) and is_faster(stored, node)


@routine
def plan_conv(node: Node) -> int:
    return _plan(node, True)


@routine
def plan_matmul(node: Node) -> int:
    return _plan(node, False)


@routine
def conv_bytes(node: Node) -> int:
    return packed_bytes(node, True)


@routine
def matmul_bytes(node: Node) -> int:
    return packed_bytes(node, False)


@routine
def pack_conv(node: Node) -> None:
    pack(node, True)


@routine
def pack_matmul(node: Node) -> None:
    pack(node, False)


_CONV, _MATMUL = Packing(1, conv_bytes, pack_conv), Packing(1, matmul_bytes, pack_matmul)
conv_sparse = Kernel(Conv, accepts_conv, plan_conv, run, Tiled, _CONV, 1, Densify)
matmul_sparse = Kernel(MatMul, accepts_matmul, plan_matmul, run, Tiled, _MATMUL, 1, Densify)
