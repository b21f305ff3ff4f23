"""Partial vectors, and the comparisons that keep NaN."""

from mslite.lite.kernels.language.functions import inline
from mslite.lite.kernels.language.isa import ISA
from mslite.lite.kernels.language.memory import Floats
from mslite.lite.kernels.language.simd import (
    LANES,
    Vec,
    equal,
    load,
    load_masked,
    select,
    store,
    store_masked,
)

# Elsewhere a masked access is slow, or is one branch for each lane.
MASKS_ARE_FREE = ISA.name == "avx512"


@inline
def load_first(source: Floats, count: int) -> Vec:
    """Up to `count` elements, then zeros."""
    if not MASKS_ARE_FREE and count >= LANES:
        return load(source)
    return load_masked(source, min(count, LANES))


@inline
def store_first(target: Floats, x: Vec, count: int) -> None:
    if not MASKS_ARE_FREE and count >= LANES:
        store(target, x)
    else:
        store_masked(target, x, min(count, LANES))


@inline
def clamp(x: Vec, low: Vec | float, high: Vec | float) -> Vec:
    """Two instructions, ordered so that a NaN in `x` survives."""
    x = select(x < low, low, x)
    return select(x > high, high, x)


@inline
def maximum(a: Vec, b: Vec) -> Vec:
    return select(equal(a, a), select(a > b, a, b), a)


@inline
def minimum(a: Vec, b: Vec) -> Vec:
    return select(equal(a, a), select(a < b, a, b), a)
