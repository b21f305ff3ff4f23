"""Turning a few rows into vectors, with one row in each lane."""

from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import FloatRows, Floats, UInt32s, local
from mslite.lite.kernels.language.narrow import QUAD, load_columns
from mslite.lite.kernels.language.simd import LANES, store

new_lane_rows = local(FloatRows, LANES)


@inline
def transpose_lanes(rows: FloatRows, count: int, target: Floats, stride: int) -> None:
    """`target[k * stride + lane] = rows[lane][k]`, bit for bit."""
    if count < QUAD:
        _transpose_few(rows, count, target, stride)
        return
    for start in range(0, count, QUAD):
        k = min(start, count - QUAD)
        a, b, c, d = load_columns(rows, k)
        store(target + k * stride, a)
        store(target + (k + 1) * stride, b)
        store(target + (k + 2) * stride, c)
        store(target + (k + 3) * stride, d)


@routine
def _transpose_few(rows: FloatRows, count: int, target: Floats, stride: int) -> None:
    for k in range(count):
        for lane in range(LANES):
            UInt32s(target)[k * stride + lane] = UInt32s(rows[lane])[k]


@routine
def transpose_strided(x: Floats, stride: int, rows: int, count: int, target: Floats) -> None:
    """`count` vectors from up to `LANES` rows. The last row fills the lanes that are left."""
    table = new_lane_rows()
    for lane in range(LANES):
        table[lane] = x + min(lane, rows - 1) * stride
    transpose_lanes(table, count, target, LANES)


@routine
def transpose_listed(listed: FloatRows, rows: int, count: int, target: Floats, stride: int) -> None:
    """As `transpose_lanes`, for up to `LANES` rows."""
    table = new_lane_rows()
    for lane in range(LANES):
        table[lane] = listed[min(lane, rows - 1)]
    transpose_lanes(table, count, target, stride)
