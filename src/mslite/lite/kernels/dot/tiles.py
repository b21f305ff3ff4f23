"""Rows of bytes times one panel of weights, into int32 sums."""

from mslite.lite.kernels.dot.weights import (
    BLOCK_STEP_BYTES,
    HAS_STARTS,
    PANEL,
    PANEL_BLOCKS,
    Extra,
    Panel,
    figures_of,
)
from mslite.lite.kernels.integer.endings import STARTS
from mslite.lite.kernels.language.dots import (
    HAS_NARROW_SUMS,
    PARTIAL_WORDS,
    STEP_BYTES,
    add_partials,
    add_step,
    clear_partials,
    hidden,
    start_partials,
)
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.isa import ISA
from mslite.lite.kernels.language.memory import ByteRows, Bytes, Int32s, Struct, local
from mslite.lite.kernels.language.simd import prefetch
from mslite.lite.kernels.language.words import BLOCK, BLOCK_BYTES, load_words, store_words

# The partial sums, a step's weights and the rows' bytes fill the register file.
TILE_ROWS = {"portable": 2, "neon": 2, "dotprod": 4, "i8mm": 4}.get(ISA.name, 6)
# With so few instructions in a step, one more would show.
PREFETCHES_BY_RUN = HAS_NARROW_SUMS and PANEL_BLOCKS == 1
_new_partials = local(Int32s, TILE_ROWS // 2 * PANEL_BLOCKS * PARTIAL_WORDS)
_new_spare, _new_sources = local(Int32s, BLOCK), local(ByteRows, TILE_ROWS)


class Rows(Struct):
    """While they are multiplied, the memory from `ahead` on is fetched, at an even pace."""

    x: Bytes
    stride: int
    count: int
    ahead: Bytes
    ahead_step: int


new_rows = local(Rows)


@inline
def _start(partials: Int32s, starts: Bytes, is_clear: bool, rows: int, blocks: int) -> None:
    for i in range(0, rows, 2):
        for j in range(blocks):
            own = partials + (i // 2 * blocks + j) * PARTIAL_WORDS
            if is_clear:
                clear_partials(own)
            else:
                start_partials(own, starts + j * BLOCK_STEP_BYTES)


@inline
def _step(partials: Int32s, x: ByteRows, at: int, weights: Bytes, rows: int, blocks: int) -> None:
    for i in range(0, rows, 2):
        for j in range(blocks):
            own, second = partials + (i // 2 * blocks + j) * PARTIAL_WORDS, min(i + 1, rows - 1)
            add_step(own, x[i] + at, x[second] + at, weights + j * BLOCK_STEP_BYTES)


@inline
def _widen(partials: Int32s, sums: Int32s, rows: int, blocks: int) -> None:
    sums = Int32s(hidden(sums))  # Else they would move to registers, of which none are left.
    for i in range(0, rows, 2):
        for j in range(blocks):
            own, first = (
                partials + (i // 2 * blocks + j) * PARTIAL_WORDS,
                sums + (i * PANEL + j * BLOCK),
            )
            add_partials(own, first, first + PANEL if i + 1 < rows else _new_spare())


@inline
def _tile(panel: Panel, source: Rows, x: Bytes, sums: Int32s, rows: int, blocks: int) -> None:
    """`rows` and `blocks` are constants at every call, which keeps the partials in registers."""
    partials, sources, step_bytes = _new_partials(), _new_sources(), blocks * BLOCK_STEP_BYTES
    for i in range(rows):  # Else each step would compute every row's address from the first.
        sources[i] = hidden(x + i * source.stride)
    for j in range(blocks):
        start = load_words(figures_of(panel, j) + STARTS)
        for i in range(rows):
            store_words(sums + (i * PANEL + j * BLOCK), start)
    weights, ahead, ahead_step = Bytes(figures_of(panel, blocks)), source.ahead, source.ahead_step
    at, depth, run = 0, panel.steps * STEP_BYTES, panel.run * STEP_BYTES
    while at < depth:
        _start(partials, weights, not HAS_STARTS, rows, blocks)
        weights += HAS_STARTS * step_bytes
        stop = min(at + run, depth)
        if PREFETCHES_BY_RUN:
            prefetch(ahead)
            ahead += ahead_step
        while True:
            _step(partials, sources, at, weights, rows, blocks)
            if not PREFETCHES_BY_RUN:
                prefetch(ahead)
                ahead += ahead_step
            at, weights = at + STEP_BYTES, weights + step_bytes
            if at >= stop:
                break
        _widen(partials, sums, rows, blocks)
    source.ahead, left = ahead, panel.extras
    while left > 0:
        _start(partials, weights, True, rows, blocks)
        while True:
            extra = Extra(weights)
            _step(partials, sources, extra.offset, weights + BLOCK_BYTES, rows, blocks)
            left, weights = left - 1, weights + (BLOCK_BYTES + step_bytes)
            if left == 0 or extra.ends_run:
                break
        _widen(partials, sums, rows, blocks)


@inline
def _strip(panel: Panel, source: Rows, sums: Int32s, blocks: int) -> None:
    x, left = source.x, source.count
    while left > 0:
        if left >= TILE_ROWS:
            rows = TILE_ROWS
            _tile(panel, source, x, sums, TILE_ROWS, blocks)
        elif left >= 2:
            rows = 2
            _tile(panel, source, x, sums, 2, blocks)
        else:
            rows = 1
            _tile(panel, source, x, sums, 1, blocks)
        x, sums, left = x + rows * source.stride, sums + rows * PANEL, left - rows


@routine
def multiply(panel: Panel, source: Rows, sums: Int32s) -> None:
    """Each row of `sums` takes the room of a whole panel."""
    for blocks in range(1, PANEL_BLOCKS + 1):  # Unrolled, this gives each width its own tiles.
        if blocks == panel.blocks:
            _strip(panel, source, sums, blocks)
