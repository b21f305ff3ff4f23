"""What ResizeImage does to one row. Each step may read and write `SLACK` bytes past its end."""

from mslite.ir.operators.images import FULL_RANGE, GRAY_WEIGHTS, VIDEO_RANGE, WEIGHT_BITS, Pixels
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import Bytes, Int32s, copy_bytes, zero_bytes
from mslite.lite.kernels.language.pixels import (
    Levels,
    as_level,
    byte_of,
    copies,
    load_bytes,
    load_levels,
    load_pairs,
    load_scattered,
    load_triples,
    multiply_add,
    store_bytes,
    store_levels,
    store_triples,
)
from mslite.lite.kernels.language.simd import LANES
from mslite.lite.kernels.scalar.image_filters import ONE, Side

SLACK = 4 * LANES


@inline
def _gray(r: Levels, g: Levels, b: Levels) -> Levels:
    total = multiply_add(r, copies(GRAY_WEIGHTS[0]), copies(32768))
    total = multiply_add(g, copies(GRAY_WEIGHTS[1]), total)
    return as_level(multiply_add(b, copies(GRAY_WEIGHTS[2]), total), 16)


@routine
def to_gray(source: Bytes, step: int, red: int, count: int, target: Bytes) -> None:
    for x in range(0, count, LANES):
        p = load_triples(source + 3 * x) if step == 3 else load_levels(Int32s(source + 4 * x))
        store_bytes(target + x, _gray(byte_of(p, red), byte_of(p, 1), byte_of(p, 2 - red)))


@routine
def from_frame(
    luma: Bytes, chroma: Bytes, source: int, is_gray: int, count: int, target: Bytes
) -> None:
    """NV21 to RGB or to grey, from an even column on."""
    black, gain, rv, gu, gv, bu = FULL_RANGE if source == Pixels.NV21 else VIDEO_RANGE
    for x in range(0, count, LANES):
        y = multiply_add(load_bytes(luma + x), copies(gain), copies(32768 - black * gain))
        vu = load_pairs(chroma + x)
        v = multiply_add(byte_of(vu, 0), copies(1), copies(-128))
        u = multiply_add(byte_of(vu, 1), copies(1), copies(-128))
        r = as_level(multiply_add(v, copies(rv), y), 16)
        g = as_level(multiply_add(u, copies(-gu), multiply_add(v, copies(-gv), y)), 16)
        b = as_level(multiply_add(u, copies(bu), y), 16)
        if is_gray:
            store_bytes(target + x, _gray(r, g, b))
        else:
            store_triples(target + 3 * x, r, g, b)


@routine
def arrange_taps(side: Side, table: Int32s, step: int, blocks: Int32s) -> None:
    """`list_taps`, for a vector of new pixels at a time: vectors of a count, offsets and weights.

    The lanes share the largest count. Near the edge they start early, so that they stay inside.
    """
    for first in range(0, side.count, LANES):
        zero_bytes(blocks, 4 * LANES * (side.taps + 2))
        lanes = min(LANES, side.count - first)
        for lane in range(lanes):
            blocks[0] = max(blocks[0], table[lane * (side.taps + 2) + 1])
        for lane in range(lanes):
            start = min(table[0], side.old - blocks[0])
            blocks[LANES + lane] = start * step
            for tap in range(table[1]):
                blocks[(2 + table[0] - start + tap) * LANES + lane] = table[2 + tap]
            table += side.taps + 2
        blocks += LANES * (side.taps + 2)


@inline
def _sum_across(
    source: Bytes, side: Side, blocks: Int32s, step: int, is_swapped: int, target: Bytes
) -> None:
    stride = LANES * (side.taps + 2)
    for x in range(0, side.count, LANES):
        r = g = b = copies(ONE // 2)
        for tap in range(blocks[0]):
            pixels = load_scattered(source + tap * step, blocks + LANES)
            weights = load_levels(blocks + (2 + tap) * LANES)
            r = multiply_add(byte_of(pixels, 0), weights, r)
            g = multiply_add(byte_of(pixels, 1), weights, g)
            b = multiply_add(byte_of(pixels, 2), weights, b)
        r, g, b = as_level(r, WEIGHT_BITS), as_level(g, WEIGHT_BITS), as_level(b, WEIGHT_BITS)
        if step == 1:
            store_bytes(target + x, r)
        else:
            store_triples(target + 3 * x, b if is_swapped else r, g, r if is_swapped else b)
        blocks += stride


@routine
def resize_across(
    source: Bytes, side: Side, blocks: Int32s, step: int, is_swapped: int, target: Bytes
) -> None:
    """From pixels of `step` bytes to those of one or three."""
    if side.old == side.new and step < 4 and not is_swapped:
        copy_bytes(target, source + side.first * step, side.count * step)
    elif step == 1:
        _sum_across(source, side, blocks, 1, 0, target)
    else:
        _sum_across(source, side, blocks, step, is_swapped, target)


@routine
def add_row(sums: Int32s, row: Bytes, size: int, taps: Int32s, tap: int, target: Bytes) -> None:
    """One term of a new row, which the last of its taps leaves in `target`."""
    weight, is_last = copies(taps[2 + tap]), tap == taps[1] - 1
    if taps[1] == 1 and taps[2] == ONE:
        copy_bytes(target, row, size)
        return
    for i in range(0, size, LANES):
        total = load_levels(sums + i) if tap else copies(ONE // 2)
        total = multiply_add(load_bytes(row + i), weight, total)
        if is_last:
            store_bytes(target + i, as_level(total, WEIGHT_BITS))
        else:
            store_levels(sums + i, total)
