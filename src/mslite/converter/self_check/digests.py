"""A result's digest: its sums, and how far rounding may move them."""

import math
from collections.abc import Sequence

import numpy as np

from mslite._dtypes import is_discrete
from mslite.converter.agreement import FLOAT16_TOLERANCE, TOLERANCE
from mslite.ir.file.digests import sums_of, terms_of
from mslite.ir.types import Array

# Sums with random signs err like a normal variable, so this counts standard deviations.
_NOISE_MARGIN = 8
# Functions like erf are accurate to a share of 1, however small their result is.
_SMALLEST_SIZE = 1e-2
_ROUNDING_LEVELS = 2


def digest(y: Array, noisy: Sequence[Array], count: int, is_rounded: bool) -> list[float] | None:
    """The size, the tolerance and `count` sums. None if rounding alone changes `y` altogether.

    `noisy` are its values under noise, and `is_rounded` says that rounded floats came before it.
    """
    if any(other.shape != y.shape for other in noisy):
        return None
    with np.errstate(all="ignore"):
        terms, count = terms_of(y), min(count, y.size)
        size = _largest_norm(terms, count)
        spreads = (_largest_norm(terms_of(other) - terms, count) for other in noisy)
        tolerance = _NOISE_MARGIN * max(spreads, default=0)
        if not tolerance <= size < math.inf:
            return None
    if y.dtype.kind == "f":
        share = FLOAT16_TOLERANCE if y.dtype == np.float16 else TOLERANCE
        tolerance = max(tolerance, share * max(size, _SMALLEST_SIZE))
    elif is_rounded and not is_discrete(y):
        tolerance = max(tolerance, _ROUNDING_LEVELS)
    sums = sums_of(terms, count)
    if tolerance:  # The last bits, which the host's libm can decide, stay out of the file.
        tolerance = 2.0 ** math.frexp(tolerance)[1]
        sums = np.round(sums / (tolerance / 8)) * (tolerance / 8) + 0.0
    return [y.size, tolerance, *sums]


def _largest_norm(terms: Array, count: int) -> float:
    return math.sqrt(sums_of(terms * terms, count).max(initial=0))
