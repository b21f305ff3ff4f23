"""Inputs from a seed, and a few sums that stand for a result. A device computes both again."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mslite.converter.agreement import FLOAT16_TOLERANCE, TOLERANCE
from mslite.ir.types import Array
from mslite.samples.decisions import is_discrete

POSITIVE, BYTES_AS_FLAGS = 1, 2
"""The low bits of a seed."""

# Sums with random signs err like a normal variable, so this counts standard deviations.
_NOISE_MARGIN = 8
# Functions like erf are accurate to a share of 1, however small their result is.
_SMALLEST_SIZE = 1e-2
_ROUNDING_LEVELS = 2


def seeded(seed: int, position: int, dtype: np.dtype[Any], shape: Sequence[int]) -> Array:
    """Bytes are pixels. Other integers are 0 or 1, for indices and masks. Rows start at 1."""
    start = _mix(_mix(np.array([seed], np.uint32)) + np.uint32(position + 1))
    bits = _mix(start + np.arange(math.prod(shape), dtype=np.uint32))
    x: Array
    if dtype.kind == "f":
        share = ((bits >> 8) + 1) * 2.0**-24
        x = share if seed & POSITIVE else 4 * share - 2
    elif dtype.kind != "b" and dtype.itemsize == 1 and not seed & BYTES_AS_FLAGS:
        x = bits >> 24
    else:
        x = bits >> 30 != 0
        x[:: max([1, *shape[-1:]])] = True
    return np.asarray(x.astype(dtype).reshape(shape))


def digest(y: Array, noisy: Sequence[Array], count: int, is_rounded: bool) -> list[float] | None:
    """The size, the tolerance and `count` sums. None if rounding alone changes `y` altogether.

    `noisy` are its values under noise, and `is_rounded` says that rounded floats came before it.
    """
    if any(other.shape != y.shape for other in noisy):
        return None
    with np.errstate(all="ignore"):
        terms, count = _terms(y), min(count, y.size)
        size = _largest_norm(terms, count)
        spreads = (_largest_norm(_terms(other) - terms, count) for other in noisy)
        tolerance = _NOISE_MARGIN * max(spreads, default=0)
        if not tolerance <= size < math.inf:
            return None
    if y.dtype.kind == "f":
        share = FLOAT16_TOLERANCE if y.dtype == np.float16 else TOLERANCE
        tolerance = max(tolerance, share * max(size, _SMALLEST_SIZE))
    elif is_rounded and not is_discrete(y):
        tolerance = max(tolerance, _ROUNDING_LEVELS)
    sums = _sums(terms, count)
    if tolerance:  # The last bits, which the host's libm can decide, stay out of the file.
        tolerance = 2.0 ** math.frexp(tolerance)[1]
        sums = np.round(sums / (tolerance / 8)) * (tolerance / 8) + 0.0
    return [y.size, tolerance, *sums]


def _terms(y: Array) -> Array:
    bits = _mix(np.arange(1, y.size + 1, dtype=np.uint32))
    if is_discrete(y):
        low, high = y.ravel().astype("<i8").view("<u4").reshape(-1, 2).T
        return np.asarray((_mix(_mix(bits + low) + high) >> 16) - 32768.0)
    numbers = np.nan_to_num(y.ravel().astype(np.float64), nan=1, posinf=1, neginf=1)
    return np.where(bits >> 31, -numbers, numbers)


def _sums(terms: Array, count: int) -> Array:
    return np.bincount(np.arange(len(terms)) % max(count, 1), terms)


def _largest_norm(terms: Array, count: int) -> float:
    return math.sqrt(_sums(terms * terms, count).max(initial=0))


def _mix(x: Array) -> Array:
    """MurmurHash3's finalizer."""
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        x = (x ^ x >> shift) * np.uint32(factor)
    return x
