"""A matrix product that sums over the rows of its left operand, which is read where it lies."""

from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import FloatRows, Floats, Struct, local
from mslite.lite.kernels.language.simd import LANES, Vecs, fma, load, prefetch, splat
from mslite.lite.kernels.scalar.planning import ceil_div
from mslite.lite.kernels.vector.fetching import LINE_FLOATS
from mslite.lite.kernels.vector.gemm import PANEL, TILE_ROWS, TILE_VECTORS, Product
from mslite.lite.kernels.vector.lanes import load_first, store_first

_new_sums = local(Vecs, TILE_ROWS * TILE_VECTORS)
_new_weights = local(Vecs, TILE_VECTORS)


class Coming(Struct):
    """Each row fetches `step` floats: `left` more from `at` on, and after that from `then` on."""

    at: Floats
    left: int
    then: Floats
    step: int


_new_coming = local(Coming)


@inline
def _tile(
    product: Product,
    coming: Coming,
    table: FloatRows,
    skip: int,
    column: int,
    out: Floats,
    rows: int,
    vectors: int,
) -> None:
    sums, weights = _new_sums(), _new_weights()
    for i in range(rows * vectors):
        sums[i] = splat(0.0)
    panel = product.panels + column * product.rows
    ahead, step = coming.at, coming.step
    for k in range(product.rows):
        source = table[k] + skip
        prefetch(ahead)
        ahead += step
        for j in range(vectors):
            weights[j] = load(panel + j * LANES)
        for i in range(rows):
            x = splat(source[i])
            for j in range(vectors):
                sums[i * vectors + j] = fma(x, weights[j], sums[i * vectors + j])
        panel += vectors * LANES
    coming.at, coming.left = ahead, coming.left - step * product.rows
    if coming.left <= 0 and coming.then:
        coming.at, coming.then = coming.then, Floats(0)
    stride, width = product.out_stride, product.columns - column
    for i in range(rows):
        for j in range(vectors):
            at, lanes = out + (i * stride + j * LANES), LANES
            if j == vectors - 1:
                lanes = width - j * LANES
            store_first(at, load_first(at, lanes) + sums[i * vectors + j], lanes)


@inline
def _strip(product: Product, coming: Coming, column: int, vectors: int) -> None:
    for tap in range(product.taps):
        table, skip = product.table + tap * product.rows, 0
        while skip < product.depth:
            left = product.depth - skip
            out = product.out + ((tap * product.depth + skip) * product.out_stride + column)
            if left == TILE_ROWS or left > 8:  # Fewer than four rows would wait on their own sums.
                _tile(product, coming, table, skip, column, out, TILE_ROWS, vectors)
                skip += TILE_ROWS
            elif left >= 4:
                _tile(product, coming, table, skip, column, out, 4, vectors)
                skip += 4
            elif left == 3:
                _tile(product, coming, table, skip, column, out, 3, vectors)
                skip += 3
            else:
                _tile(product, coming, table, skip, column, out, 1, vectors)
                skip += 1


@routine
def add_outer_products(product: Product, next_right: Floats, stride: int) -> None:
    """`out += table.T @ panels`, where `out` has `taps * depth` rows. There is no ending.

    Meanwhile the next block of rows is fetched: of the right operand, and after the table's last.
    """
    coming, middle_tap = _new_coming(), product.taps // 2  # It seldom lies in the padding.
    tiles = ceil_div(product.columns, PANEL) * product.taps * ceil_div(product.depth, TILE_ROWS)
    coming.at, coming.left = next_right, product.rows * stride
    coming.then = product.table[(middle_tap + 1) * product.rows - 1]
    coming.step = min(ceil_div(stride + product.depth, tiles), LINE_FLOATS)
    for column in range(0, product.columns, PANEL):
        width = product.columns - column
        if width <= LANES:
            _strip(product, coming, column, 1)
        elif width <= 2 * LANES or TILE_VECTORS == 2:
            _strip(product, coming, column, 2)
        elif width <= 3 * LANES:
            _strip(product, coming, column, 3)
        else:
            _strip(product, coming, column, TILE_VECTORS)
