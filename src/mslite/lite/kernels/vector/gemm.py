"""The matrix product behind MatMul, convolution and attention.

The left operand is never copied: it is a table of row addresses, with one entry for each row and
each tap, where a tap is one cell of a convolution's window. The right operand is packed in panels
of `PANEL` columns, each stored row after row; the last panel is as narrow as whole vectors allow.
"""

import math

from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.isa import ISA
from mslite.lite.kernels.language.memory import FloatRows, Floats, Struct, local
from mslite.lite.kernels.language.simd import LANES, Vec, Vecs, fma, load, prefetch, splat, store
from mslite.lite.kernels.scalar.planning import ceil_div, round_up
from mslite.lite.kernels.vector.activations import activate
from mslite.lite.kernels.vector.fetching import LINE_FLOATS
from mslite.lite.kernels.vector.lanes import clamp, load_first, store_first
from mslite.lite.kernels.vector.transpose import transpose_matrix

# The tile's sums, one row of a panel and one broadcast element fill the register file.
TILE_ROWS, TILE_VECTORS = 6, ISA.registers // 8
PANEL = TILE_VECTORS * LANES
# Deeper products go in slabs. A narrow panel's slab takes half of a first-level cache of 32 KB,
# and a wide one's streams from the second level.
_SLAB_DEPTH = 256 if PANEL <= 16 else 384
_ACTIVATED_ROWS = 24
_NARROW_ROWS = 8  # Fewer sums of one vector each would wait on their last multiply-adds.
_PACKED_ROWS, _SHALLOW_DEPTH = 8, 128
_PAGE_FLOATS = 1024
_new_sums = local(Vecs, TILE_ROWS * TILE_VECTORS)
_new_weights = local(Vecs, TILE_VECTORS)
_new_rows = local(FloatRows, _NARROW_ROWS)


class Product(Struct):
    """`out = activation(clip(table @ panels + bias + residual))`; the last two may be null.

    The address of tap `t` of row `r` is `table[t * rows + r]`, and `depth` floats lie there.
    With `streams_rows`, the panels are in the cache, and the rows after these are fetched instead.
    """

    table: FloatRows
    rows: int
    taps: int
    depth: int
    panels: Floats
    columns: int
    out: Floats
    out_stride: int
    bias: Floats
    residual: Floats
    low: float
    high: float
    activation: int
    streams_rows: bool


class Slab(Struct):
    """The part of a product's depth that one pass over one panel covers."""

    first_tap: int
    taps: int
    skip: int
    depth: int
    is_first: bool
    is_last: bool
    weights: Floats
    column: int
    width: int
    ahead: Floats
    ahead_step: int


new_product = local(Product)
new_slab = local(Slab)


@inline
def packed_floats(depth: int, columns: int) -> int:
    return depth * round_up(columns, LANES)


@routine
def pack_panels(
    b: Floats, stride: int, transposed: bool, depth: int, columns: int, panels: Floats
) -> None:
    """Pack a matrix that is stored as [depth, columns], or transposed as [columns, depth]."""
    # A few rows at a time, so that both the reads and the writes run along memory.
    for top in range(0, min(depth, 1) if transposed else depth, _PACKED_ROWS):
        for left in range(0, columns, PANEL):
            used, panel = min(PANEL, columns - left), panels + left * depth
            width = round_up(used, LANES)
            if transposed:
                transpose_matrix(b + left * stride, stride, used, depth, panel, width, width)
                continue
            for k in range(top, min(top + _PACKED_ROWS, depth)):
                source, target = b + (k * stride + left), panel + k * width
                prefetch(source + _PACKED_ROWS * stride)
                if used == PANEL:
                    for j in range(TILE_VECTORS):
                        store(target + j * LANES, load(source + j * LANES))
                else:
                    for j in range(0, used, LANES):
                        store(target + j, load_first(source + j, used - j))


@inline
def _load_part(row: Floats, j: int, vectors: int, width: int) -> Vec:
    if j < vectors - 1:
        return load(row + j * LANES)
    return load_first(row + j * LANES, width - j * LANES)


@inline
def _tile(product: Product, slab: Slab, row: int, rows: int, vectors: int) -> None:
    """`rows` and `vectors` are constants at every call, which keeps the sums in registers."""
    sums, weights, sources = _new_sums(), _new_weights(), _new_rows()
    stride, width = product.out_stride, slab.width
    corner = row * stride + slab.column
    for j in range(vectors):
        start = splat(0.0)
        if slab.is_first and product.bias:
            start = _load_part(product.bias + slab.column, j, vectors, width)
        for i in range(rows):
            sums[i * vectors + j] = start
    # The residual is read before anything is stored, so the result may overwrite it.
    addend = product.residual if slab.is_first else product.out
    if addend:
        for i in range(rows):
            for j in range(vectors):
                sums[i * vectors + j] += _load_part(addend + corner + i * stride, j, vectors, width)

    # A shallow product would wait on its stores. Blocks of rows go in order.
    if slab.is_first and product.taps * product.depth <= _SHALLOW_DEPTH:
        for i in range(rows):
            for j in range(0, vectors * LANES, LINE_FLOATS):
                prefetch(product.out + (corner + (i + product.rows) * stride + j))

    panel, ahead, ahead_step = slab.weights, slab.ahead, slab.ahead_step
    for tap in range(slab.first_tap, slab.first_tap + slab.taps):
        for i in range(rows):
            sources[i] = product.table[tap * product.rows + row + i] + slab.skip
        for k in range(slab.depth):
            for j in range(vectors):
                weights[j] = load(panel + j * LANES)
            prefetch(ahead)
            for i in range(rows):
                x = splat(sources[i][k])
                for j in range(vectors):
                    sums[i * vectors + j] = fma(x, weights[j], sums[i * vectors + j])
            panel += vectors * LANES
            ahead += ahead_step
    slab.ahead = ahead

    low = splat(product.low if slab.is_last else -math.inf)
    high = splat(product.high if slab.is_last else math.inf)
    out = product.out + corner
    for i in range(rows):
        for j in range(vectors):
            y, at = clamp(sums[i * vectors + j], low, high), out + (i * stride + j * LANES)
            if j < vectors - 1:
                store(at, y)
            else:
                store_first(at, y, width - j * LANES)


@inline
def _strip(product: Product, slab: Slab, vectors: int) -> None:
    row = activated = 0
    while row < product.rows:
        left = product.rows - row
        if vectors == 1 and left >= _NARROW_ROWS:
            _tile(product, slab, row, _NARROW_ROWS, 1)
            row += _NARROW_ROWS
        elif vectors > 1 and left >= TILE_ROWS:
            _tile(product, slab, row, TILE_ROWS, vectors)
            row += TILE_ROWS
        elif left >= 4:
            _tile(product, slab, row, 4, vectors)
            row += 4
        elif left >= 2:
            _tile(product, slab, row, 2, vectors)
            row += 2
        else:
            _tile(product, slab, row, 1, vectors)
            row += 1
        is_due = row == product.rows or row - activated >= _ACTIVATED_ROWS
        if is_due and slab.is_last and product.activation:
            out = product.out + (activated * product.out_stride + slab.column)
            activate(product.activation, out, out, row - activated, slab.width, product.out_stride)
            activated = row


@routine
def multiply_panel(product: Product, slab: Slab) -> None:
    if slab.width <= LANES:
        _strip(product, slab, 1)
    elif slab.width <= 2 * LANES or TILE_VECTORS == 2:
        _strip(product, slab, 2)
    elif slab.width <= 3 * LANES:
        _strip(product, slab, 3)
    else:
        _strip(product, slab, TILE_VECTORS)


@inline
def _panel_row(product: Product, column: int, k: int) -> Floats:
    width = min(PANEL, (product.columns - column + LANES - 1) & -LANES)
    return product.panels + (column * product.taps * product.depth + k * width)


@inline
def _multiply_slab(product: Product, slab: Slab) -> None:
    k, slab_depth = slab.first_tap * product.depth + slab.skip, slab.taps * slab.depth
    slab.is_first, slab.is_last = k == 0, k + slab_depth == product.taps * product.depth
    # Weights come from memory. Each tile fetches its share of the next panel, at an even pace.
    slab.ahead_step = min(ceil_div(PANEL, ceil_div(product.rows, TILE_ROWS)), LINE_FLOATS)
    streams_rows = product.streams_rows
    if streams_rows:
        slab.ahead = product.table[product.rows - 1] + (product.depth + k * product.rows)
        slab.ahead_step = ceil_div(TILE_ROWS, ceil_div(product.columns, PANEL))
    for column in range(0, product.columns, PANEL):
        slab.column, slab.width = column, min(PANEL, product.columns - column)
        slab.weights = _panel_row(product, column, k)
        if product.rows <= TILE_ROWS:  # One tile uses each weight once: run a page ahead of it.
            slab.ahead, slab.ahead_step = slab.weights + _PAGE_FLOATS, slab.width
        elif not streams_rows and column + PANEL < product.columns:
            slab.ahead = _panel_row(product, column + PANEL, k)
        elif not streams_rows:
            slab.ahead = _panel_row(product, 0, k + slab_depth)
        multiply_panel(product, slab)


@routine
def multiply(product: Product) -> None:
    slab, depth = new_slab(), max(product.depth, 1)
    depth_step = ceil_div(depth, ceil_div(depth, _SLAB_DEPTH))
    taps = product.taps if product.depth else 1  # Every empty slab would count as first and last.
    tap_step = ceil_div(taps, ceil_div(taps, max(_SLAB_DEPTH // depth, 1)))
    slab.first_tap = 0
    while slab.first_tap < taps:
        slab.taps, slab.skip = min(tap_step, taps - slab.first_tap), 0
        while slab.skip < depth:
            slab.depth = min(depth_step, product.depth - slab.skip)
            _multiply_slab(product, slab)
            slab.skip += depth_step
        slab.first_tap += tap_step


@routine
def start_product(product: Product, table: FloatRows, depth: int, columns: int) -> None:
    """A product of one tap, with a dense result and no ending."""
    product.table, product.taps, product.depth = table, 1, depth
    product.columns = product.out_stride = columns
    product.bias = product.residual = Floats(0)
    product.streams_rows = False
    product.low, product.high, product.activation = -math.inf, math.inf, 0


@inline
def list_rows(product: Product, first: Floats, stride: int, rows: int) -> None:
    product.rows = rows
    table = product.table
    for row in range(rows):
        table[row] = first + row * stride
