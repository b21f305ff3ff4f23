"""vector/gemm.py's product at twice the lanes. Its operands and result are still float32.

Rows are narrowed a group at a time. Panels are always whole, and the depth is padded with zeros.
"""

from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.halves import (
    HALVES,
    fma_lane,
    load_halves,
    store_as_halves,
    store_half,
    widened,
)
from mslite.lite.kernels.language.memory import Floats, UInt16s, local, zero_bytes
from mslite.lite.kernels.language.simd import LANES, Vecs, load, splat, store
from mslite.lite.kernels.scalar.planning import round_up
from mslite.lite.kernels.vector.activations import activate
from mslite.lite.kernels.vector.gemm import PANEL, Product
from mslite.lite.kernels.vector.lanes import clamp, load_first, store_first

_TILE_ROWS, _GROUP_ROWS, _VECTORS = 8, 48, PANEL // HALVES
# Sums move to float32 after this many terms, so the error does not grow with a layer's depth.
_RUN = 128
_new_sums, _new_rows = local(Vecs, _TILE_ROWS * _VECTORS), local(Vecs, _TILE_ROWS)
_new_totals = local(Floats, _TILE_ROWS * PANEL)


@inline
def packed_halves(depth: int, columns: int) -> int:
    return round_up(depth, HALVES) * round_up(columns, PANEL)


@inline
def narrowed_bytes(rows: int, depth: int) -> int:
    return 2 * (min(rows, _GROUP_ROWS) * round_up(depth, HALVES) + LANES)


@routine
def pack_panels(b: Floats, transposed: bool, depth: int, columns: int, panels: UInt16s) -> None:
    zero_bytes(panels, 2 * packed_halves(depth, columns))
    across, down = (depth, 1) if transposed else (1, columns)
    for left in range(0, columns, PANEL):
        panel = panels + packed_halves(depth, left)
        for k in range(depth):
            for j in range(min(PANEL, columns - left)):
                store_half(panel + (k * PANEL + j), b[(left + j) * across + k * down])


@inline
def _narrow_row(product: Product, row: int, target: UInt16s, padded_depth: int) -> None:
    """A tap's last vector spills zeros, which the next tap or row overwrites."""
    depth, used = product.depth, product.taps * product.depth
    zero_bytes(target + used, 2 * (padded_depth - used))
    for tap in range(product.taps):
        source = product.table[tap * product.rows + row]
        for k in range(0, depth, LANES):
            store_as_halves(target + (tap * depth + k), load_first(source + k, depth - k))


@inline
def _tile(x: UInt16s, panel: UInt16s, depth: int, totals: Floats, rows: int) -> None:
    """`rows` is a constant at every call, which keeps the sums in registers."""
    sums, sources = _new_sums(), _new_rows()
    for first in range(0, depth, _RUN):
        for i in range(rows * _VECTORS):
            sums[i] = splat(0.0)
        for k in range(first, min(first + _RUN, depth), HALVES):
            for i in range(rows):
                sources[i] = load_halves(x + (i * depth + k))
            for lane in range(HALVES):
                for j in range(_VECTORS):
                    weights = load_halves(panel + (lane * PANEL + j * HALVES))
                    for i in range(rows):
                        at = i * _VECTORS + j
                        sums[at] = fma_lane(weights, sources[i], lane, sums[at])
            panel += HALVES * PANEL
        for i in range(rows * _VECTORS):
            (low, high), total = widened(sums[i]), totals + i * HALVES
            store(total, load(total) + low)
            store(total + LANES, load(total + LANES) + high)


@routine
def _add_tile(x: UInt16s, panel: UInt16s, depth: int, totals: Floats, left: int) -> int:
    """Returns how many of the rows that are `left` it took."""
    if left >= _TILE_ROWS:
        _tile(x, panel, depth, totals, _TILE_ROWS)
        return _TILE_ROWS
    if left >= 4:
        _tile(x, panel, depth, totals, 4)
        return 4
    _tile(x, panel, depth, totals, 1)
    return 1


@inline
def _finish(product: Product, totals: Floats, row: int, rows: int, column: int) -> None:
    width, corner = min(PANEL, product.columns - column), row * product.out_stride + column
    for i in range(rows):
        for j in range(0, width, LANES):
            y, at = load(totals + (i * PANEL + j)), corner + i * product.out_stride + j
            if product.bias:
                y += load_first(product.bias + (column + j), width - j)
            if product.residual:
                y += load_first(product.residual + at, width - j)
            store_first(product.out + at, clamp(y, product.low, product.high), width - j)
    if product.activation:
        out = product.out + corner
        activate(product.activation, out, out, rows, width, product.out_stride)


@routine
def multiply(product: Product, panels: UInt16s, narrowed: UInt16s) -> None:
    depth, totals = round_up(product.taps * product.depth, HALVES), _new_totals()
    for first in range(0, product.rows, _GROUP_ROWS):
        count = min(_GROUP_ROWS, product.rows - first)
        for row in range(count):
            _narrow_row(product, first + row, narrowed + row * depth, depth)
        for column in range(0, product.columns, PANEL):
            panel, row = panels + column * depth, 0
            while row < count:
                zero_bytes(totals, 4 * _TILE_ROWS * PANEL)
                rows = _add_tile(narrowed + row * depth, panel, depth, totals, count - row)
                _finish(product, totals, first + row, rows, column)
                row += rows
