"""The self-check's inputs from a seed, and a few sums that stand for a result."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mslite._dtypes import is_discrete
from mslite.ir.types import Array

MAGIC = b"MSLCHECK"
POSITIVE, BYTES_AS_FLAGS = 1, 2
"""The low bits of a seed."""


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


def terms_of(y: Array) -> Array:
    bits = _mix(np.arange(1, y.size + 1, dtype=np.uint32))
    if is_discrete(y):
        low, high = y.ravel().astype("<i8").view("<u4").reshape(-1, 2).T
        return np.asarray((_mix(_mix(bits + low) + high) >> 16) - 32768.0)
    numbers = np.nan_to_num(y.ravel().astype(np.float64), nan=1, posinf=1, neginf=1)
    return np.where(bits >> 31, -numbers, numbers)


def sums_of(terms: Array, count: int) -> Array:
    return np.bincount(np.arange(len(terms)) % max(count, 1), terms)


def _mix(x: Array) -> Array:
    """MurmurHash3's finalizer."""
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        x = (x ^ x >> shift) * np.uint32(factor)
    return x
