"""The weights with which ResizeImage sums pixels along one axis."""

import math

from mslite.ir.operators.images import WEIGHT_BITS, Filter, ResizeImage
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.kernel import attributes_of
from mslite.lite.kernels.language.memory import Bytes, Int32s, Struct, zero_bytes

ResizeAttributes = attributes_of(ResizeImage)
ONE = 1 << WEIGHT_BITS


class Side(Struct):
    """`old` pixels become `new`, of which the window holds `count`, from `first` and at `offset`.

    Each is a sum of at most `taps` neighbours.
    """

    old: int
    new: int
    first: int
    count: int
    offset: int
    taps: int


@inline
def _width(attributes: Bytes, side: Side) -> float:
    return max(side.old / side.new, 1.0) if ResizeAttributes(attributes).antialias else 1.0


@inline
def _reach(attributes: Bytes, side: Side) -> float:
    kind = ResizeAttributes(attributes).filter
    return (0.5 if kind == Filter.BOX else float(kind)) * _width(attributes, side)


@routine
def plan_side(attributes: Bytes, side: Side, old: int, new: int, corner: int, size: int) -> None:
    side.old, side.new, side.first = old, new, max(corner, 0)
    side.count, side.offset = max(min(corner + size, new) - side.first, 0), side.first - corner
    side.taps = min(int(2 * _reach(attributes, side)) + 2, old)


@routine
def _curve(attributes: Bytes, offset: float) -> float:
    op, x = ResizeAttributes(attributes), abs(offset)
    if op.filter == Filter.BOX:
        return 1.0 if -0.5 < offset <= 0.5 else 0.0
    if x >= op.filter:
        return 0.0
    if op.filter == Filter.BILINEAR:
        return 1 - x
    if op.filter == Filter.LANCZOS:
        x *= math.pi
        return math.sin(x) / x * math.sin(x / 3) / (x / 3) if x else 1.0
    a = -0.5 if op.antialias else -0.75
    return ((a + 2) * x - (a + 3)) * x * x + 1 if x < 1 else (((x - 5) * x + 8) * x - 4) * a


@routine
def list_taps(attributes: Bytes, side: Side, first: int, stop: int, table: Int32s) -> None:
    """For each new pixel, in `taps` + 2 numbers: its first old pixel, how many, their weights."""
    op, scale = ResizeAttributes(attributes), side.old / side.new
    zero_bytes(table, 4 * (stop - first) * (side.taps + 2))
    if op.filter == Filter.NEAREST:
        stepped = scale / 2
        for place in range(stop):
            if place >= first:
                table[0] = min(int(stepped if op.antialias else place * scale), side.old - 1)
                table[1], table[2] = 1, ONE
                table += side.taps + 2
            stepped += scale
        return
    reach, narrowing = _reach(attributes, side), 1 / _width(attributes, side)
    for place in range(first, stop):
        centre, total = (place + 0.5) * scale, 0.0
        low, high = math.floor(centre - reach + 0.5), math.floor(centre + reach + 0.5)
        if op.antialias:
            low, high = max(low, 0), min(high, side.old)
        for tap in range(low, high):
            total += _curve(attributes, (tap - centre + 0.5) * narrowing)
        start, count = min(max(low, 0), side.old - 1), 1
        for tap in range(low, high if total else low):
            weight = _curve(attributes, (tap - centre + 0.5) * narrowing) / total * ONE
            at = min(max(tap, 0), side.old - 1) - start
            table[2 + at] += int(weight + (0.5 if weight >= 0 else -0.5))
            count = at + 1 if table[2 + at] else count
        table[0], table[1] = start, count
        table += side.taps + 2
