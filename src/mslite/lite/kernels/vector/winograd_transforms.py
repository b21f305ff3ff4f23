"""Winograd's F(4x4, 3x3): 36 products stand for the 144 of a tile of four by four pixels.

The polynomials are evaluated at 0, +-A, +-B and infinity. With these points rounding errors are
several times smaller than with the usual 1 and 2. Their divisors are left to the last transform.
"""

import math

from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import FloatRows, Floats, local
from mslite.lite.kernels.language.simd import LANES, Vecs, fma, load, store
from mslite.lite.kernels.vector.lanes import load_first

TILE, SIDE = 4, 6
POINTS = SIDE * SIDE
_A, _B = math.sqrt(0.5), math.sqrt(2)
_OVER_A, _OVER_B = -1 / 1.5, 1 / 6
new_square = local(Vecs, POINTS)


@inline
def _mirror(v: Vecs, step: int, factor: float) -> None:
    """From a polynomial's even and odd parts to its values at a point and at the opposite one."""
    even, odd = v[0], v[step]
    v[0], v[step] = fma(odd, factor, even), fma(odd, -factor, even)


@inline
def _spread_pixels(v: Vecs, step: int) -> None:
    d1, d2, d3, d4 = v[step], v[2 * step], v[3 * step], v[4 * step]
    v[0], v[5 * step] = fma(d2, -2.5, v[0] + d4), fma(d3, -2.5, d1 + v[5 * step])
    v[step], v[2 * step] = fma(d2, -2.0, d4), fma(d1, -2.0, d3)
    v[3 * step], v[4 * step] = fma(d2, -0.5, d4), fma(d1, -0.5, d3)
    _mirror(v + step, step, _A)
    _mirror(v + 3 * step, step, _B)


@inline
def _spread_weights(v: Vecs, step: int) -> None:
    g0, g1, g2 = v[0], v[step], v[2 * step]
    v[step], v[2 * step], v[3 * step] = fma(g2, 0.5, g0), g1, fma(g2, 2.0, g0)
    v[4 * step], v[5 * step] = g1, g2
    _mirror(v + step, step, _A)
    _mirror(v + 3 * step, step, _B)


@inline
def _gather(v: Vecs, step: int) -> None:
    even_a, odd_a = v[step] + v[2 * step], v[step] - v[2 * step]
    even_b, odd_b = v[3 * step] + v[4 * step], v[3 * step] - v[4 * step]
    v[0] = fma(even_a, _OVER_A, fma(even_b, _OVER_B, v[0]))
    v[step] = fma(odd_a, _A * _OVER_A, odd_b * (_B * _OVER_B))
    v[2 * step] = fma(even_a, 0.5 * _OVER_A, even_b * (2 * _OVER_B))
    v[3 * step] = fma(odd_a, 0.5 * _A * _OVER_A, fma(odd_b, 2 * _B * _OVER_B, v[5 * step]))


@inline
def transform_pixels(pixels: FloatRows, channel: int, lanes: int, out: Floats, step: int) -> None:
    """One vector of channels of a square of pixels. Its points go `step` floats apart."""
    square = new_square()
    for j in range(SIDE):
        for i in range(SIDE):
            square[i * SIDE + j] = load_first(pixels[i * SIDE + j] + channel, lanes)
        _spread_pixels(square + j, SIDE)
    for i in range(SIDE):
        _spread_pixels(square + i * SIDE, 1)
        for j in range(SIDE):
            store(out, square[i * SIDE + j])
            out += step


@routine
def transform_weights(cells: Floats, cell_step: int, floats: int, out: Floats, step: int) -> None:
    """From nine runs of whole vectors to one run for each point."""
    square = new_square()
    for at in range(0, floats, LANES):
        for j in range(3):
            for i in range(3):
                square[i * SIDE + j] = load(cells + ((3 * i + j) * cell_step + at))
            _spread_weights(square + j, SIDE)
        target = out + at
        for i in range(SIDE):
            _spread_weights(square + i * SIDE, 1)
            for j in range(SIDE):
                store(target, square[i * SIDE + j])
                target += step


@inline
def transform_sums(sums: Floats, step: int, square: Vecs) -> None:
    """Leaves the tile's pixels in the top left of the square."""
    for i in range(SIDE):
        for j in range(SIDE):
            square[i * SIDE + j] = load(sums)
            sums += step
        _gather(square + i * SIDE, 1)
    for j in range(TILE):
        _gather(square + j, SIDE)
