"""Packs 8-bit weights into panels of columns, such that no sum can saturate or overflow.

Without a dot product, widening every 16-bit result costs as much as multiplying. So a run of steps
adds up in 16 bits, and is widened once. That is exact while a lane's weights, in one run, add up to
at most 255 in magnitude; and `vpmaddubsw` needs each pair of one sign within 128. What a weight has
beyond these bounds, or beyond int8 once its zero point is gone, moves to extra steps at the panel's
end. Trained weights are mostly small, so there are few, and each layer gets its cheapest run.

A panel is its header, each block's figures, its runs, and its extra steps. Unsigned rows make sums
that are not centred, so a run begins with the numbers that its lanes start from.
"""

from mslite.lite.kernels.abi import Node
from mslite.lite.kernels.integer.blocks import TOP_BIT, element_or, new_block, unsigning
from mslite.lite.kernels.integer.endings import FIGURE_WORDS, STARTS, TOTALS, pack_figures
from mslite.lite.kernels.integer.operands import WEIGHT, WEIGHT_ZERO, depth_of, group_count
from mslite.lite.kernels.language.dots import (
    COLUMN_STRIDE,
    HAS_NARROW_SUMS,
    SATURATES_PAIRS,
    STEP_BYTES,
    STEP_WORDS,
    TAKES_SIGNED_ROWS,
    WORD_STRIDE,
)
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.isa import ISA
from mslite.lite.kernels.language.memory import Bytes, Int32s, Ints, Struct, copy_bytes, local
from mslite.lite.kernels.language.words import (
    BLOCK,
    BLOCK_BYTES,
    Blocks,
    Words,
    is_any_set,
    larger,
    load_words,
    smaller,
    store_words,
    words,
)
from mslite.lite.kernels.scalar.planning import ceil_div, round_up

PANEL_BLOCKS = 4 if ISA.base == "avx512" else 1
PANEL = PANEL_BLOCKS * BLOCK
BLOCK_STEP_BYTES = BLOCK * STEP_BYTES
HAS_STARTS = HAS_NARROW_SUMS and not TAKES_SIGNED_ROWS
ROW_LIFT = -TOP_BIT if TAKES_SIGNED_ROWS else 0
_RUN_BUDGET, _EXTRA_BUDGET, _PAIR_BUDGET = 255, 128, 128
_RUNS = (1, 2, 3, 4, 6, 8, 12, 18, 32)
_SAMPLED_PANELS, _SAMPLED_STEPS = 4, 72
_new_step = local(Blocks, PANEL_BLOCKS * STEP_BYTES)
_new_lanes, _new_zeros = local(Blocks, PANEL_BLOCKS * 2), local(Blocks, PANEL_BLOCKS)


class Panel(Struct):
    """It takes a block's room, as does the `Extra` before each extra step."""

    blocks: int
    steps: int
    run: int
    extras: int
    size: int


class Extra(Struct):
    """`offset` is the step's place in a row."""

    offset: int
    ends_run: bool


_new_panel = local(Panel)


@inline
def figures_of(panel: Panel, block: int) -> Int32s:
    return Int32s(panel) + (BLOCK + block * FIGURE_WORDS)


@inline
def panel_count(node: Node) -> int:
    """Of one group. The packed weights begin with each panel's offset."""
    return ceil_div(node.inputs[WEIGHT].shape[0] // group_count(node), PANEL)


@inline
def _magnitude(x: Words) -> Words:
    return larger(x, 0 - x)


@inline
def _read_step(
    node: Node, depth: int, step: int, column: int, width: int, zero: Words, weights: Blocks
) -> None:
    """A block's weights less their zero point, byte by byte. Those that do not exist are 0."""
    source, held, exists = node.inputs[WEIGHT].data + column * depth, new_block(), new_block()
    for word in range(STEP_WORDS):
        at = step * STEP_BYTES + 4 * word
        count = max(min(depth - at, 4), 0)
        if count == 4 and width == BLOCK:
            store_words(exists, words(-1))
            for lane in range(BLOCK):
                copy_bytes(held + lane, source + (lane * depth + at), 4)
        else:
            for lane in range(BLOCK):
                exists[lane], held[lane] = -int(lane < width), 0
                for byte in range(count if lane < width else 0):
                    held[lane] |= source[lane * depth + at + byte] << 8 * byte
        unsigned = load_words(held) ^ unsigning(node.inputs[WEIGHT]) * 0x01010101
        for byte in range(4):
            centred = ((unsigned >> 8 * byte) & 255) - zero
            weights[4 * word + byte] = centred & load_words(exists) & -int(byte < count)


@routine
def _take_step(rest: Blocks, budgets: Blocks, negatives: Blocks, target: Bytes) -> bool:
    """Move what fits of a block's weights to `target`, if given. Whether any are left."""
    left = words(0)
    for word in range(STEP_WORDS):
        packed = words(0)
        for lane in range(2):
            most, least = words(_PAIR_BUDGET), words(-_PAIR_BUDGET)
            for byte in range(2 * lane, 2 * lane + 2):
                kept = smaller(larger(rest[4 * word + byte], -128), 127)
                if SATURATES_PAIRS:
                    kept = smaller(larger(kept, least), most)
                    most, least = most - larger(kept, 0), least - smaller(kept, 0)
                if HAS_NARROW_SUMS:
                    kept = smaller(larger(kept, 0 - budgets[lane]), budgets[lane])
                    budgets[lane] -= _magnitude(kept)
                    negatives[lane] -= smaller(kept, 0)
                rest[4 * word + byte] -= kept
                left, packed = left | rest[4 * word + byte], packed | (kept & 255) << 8 * byte
        if target and COLUMN_STRIDE == 1:
            store_words(Int32s(target) + word * WORD_STRIDE, packed)
        elif target:
            held = new_block()
            store_words(held, packed)
            for column in range(BLOCK):
                Int32s(target)[word * WORD_STRIDE + column * COLUMN_STRIDE] = held[column]
    return is_any_set(left)


@inline
def _take_blocks(
    blocks: int, rest: Blocks, budgets: Blocks, negatives: Blocks, target: Bytes
) -> bool:
    is_left = False
    for j in range(blocks):
        place = target + j * BLOCK_STEP_BYTES if target else target
        is_left |= _take_step(rest + j * STEP_BYTES, budgets + 2 * j, negatives + 2 * j, place)
    return is_left


@inline
def _fill(lanes: Blocks, number: int) -> None:
    for lane in range(2 * PANEL_BLOCKS):
        lanes[lane] = words(number)


@inline
def _add_to(figures: Int32s, addend: Words) -> None:
    store_words(figures, load_words(figures) + addend)


@routine
def _lay_out(node: Node, panel: Panel, column: int, width: int, writes: bool) -> None:
    """Given a panel's `steps` and `run`, complete its header. With `writes`, its weights too."""
    blocks, depth, zeros, rest = ceil_div(width, BLOCK), depth_of(node), _new_zeros(), _new_step()
    budgets, negatives, extra_budgets, unused = (
        _new_lanes(),
        _new_lanes(),
        _new_lanes(),
        _new_lanes(),
    )
    for lane in range(blocks * BLOCK):
        zero = element_or(node.inputs[WEIGHT_ZERO], column + min(lane, width - 1), 0)
        Int32s(zeros)[lane] = zero + unsigning(node.inputs[WEIGHT])
    for j in range(blocks if writes else 0):
        store_words(figures_of(panel, j) + STARTS, words(0))
        store_words(figures_of(panel, j) + TOTALS, words(0))
    step_bytes, at = blocks * BLOCK_STEP_BYTES, BLOCK_BYTES + 4 * blocks * FIGURE_WORDS
    size = at + (panel.steps + HAS_STARTS * ceil_div(panel.steps, panel.run)) * step_bytes
    panel.blocks, panel.extras = blocks, 0
    _fill(extra_budgets, _EXTRA_BUDGET)
    _fill(unused, 0)
    for first in range(0, panel.steps, panel.run):
        starts, at = Bytes(panel) + at, at + HAS_STARTS * step_bytes
        _fill(budgets, _RUN_BUDGET)
        _fill(negatives, 0)
        for step in range(first, min(first + panel.run, panel.steps)):
            for j in range(blocks):
                own, count = rest + j * STEP_BYTES, min(width - j * BLOCK, BLOCK)
                _read_step(node, depth, step, column + j * BLOCK, count, zeros[j], own)
                for byte in range(STEP_BYTES if writes else 0):
                    _add_to(figures_of(panel, j) + TOTALS, own[byte])
            target = Bytes(panel) + at if writes else Bytes(0)
            is_left, at = _take_blocks(blocks, rest, budgets, negatives, target), at + step_bytes
            while is_left:
                extra = Extra(Bytes(panel) + size)
                target = Bytes(extra) + BLOCK_BYTES if writes else Bytes(0)
                is_left = _take_blocks(blocks, rest, extra_budgets, unused, target)
                if writes:
                    extra.offset, extra.ends_run = step * STEP_BYTES, is_left
                if is_left:
                    _fill(extra_budgets, _EXTRA_BUDGET)
                panel.extras, size = panel.extras + 1, size + BLOCK_BYTES + step_bytes
        for j in range(blocks if HAS_STARTS and writes else 0):
            low, high = negatives[2 * j] * 255 - 32768, negatives[2 * j + 1] * 255 - 32768
            store_words(starts + j * BLOCK_BYTES, (low & 0xFFFF) | high << 16)
            _add_to(figures_of(panel, j) + STARTS, 0 - (low + high))
    panel.size = size


@routine
def _cheapest_run(node: Node) -> int:
    """Judged on a sample. Widening costs about as much as a step."""
    steps, panel = ceil_div(depth_of(node), STEP_BYTES), _new_panel()
    if not HAS_NARROW_SUMS:
        return steps
    filters, best, least = node.inputs[WEIGHT].shape[0], 1, 1 << 62
    width = min(PANEL, filters // group_count(node))
    samples = min(filters // width, _SAMPLED_PANELS)
    for run in _RUNS:
        panel.steps, panel.run, cost = min(steps, _SAMPLED_STEPS), run, 0
        for sample in range(samples):
            _lay_out(node, panel, filters // samples * sample, width, False)
            cost += ceil_div(panel.steps, run) + panel.extras + int(panel.extras > 0)
        if cost > least:
            break
        best, least = run, cost
    return best


@routine
def _lay_out_all(node: Node, writes: bool) -> int:
    groups, panels, run = group_count(node), panel_count(node), _cheapest_run(node)
    filters, size = (
        node.inputs[WEIGHT].shape[0] // groups,
        round_up(8 * groups * panels, BLOCK_BYTES),
    )
    for index in range(groups * panels):
        panel = Panel(node.packed + size) if writes else _new_panel()
        panel.steps, panel.run = ceil_div(depth_of(node), STEP_BYTES), run
        first = index % panels * PANEL
        column, width = index // panels * filters + first, min(PANEL, filters - first)
        _lay_out(node, panel, column, width, writes)
        if writes:
            Ints(node.packed)[index], lift = size, unsigning(node.inputs[0]) + ROW_LIFT
            for j in range(panel.blocks):
                count = min(width - j * BLOCK, BLOCK)
                pack_figures(node, figures_of(panel, j), column + j * BLOCK, count, lift)
        size += panel.size
    return size


@routine
def packed_bytes(node: Node) -> int:
    return _lay_out_all(node, False)


@routine
def pack(node: Node) -> None:
    _lay_out_all(node, True)
