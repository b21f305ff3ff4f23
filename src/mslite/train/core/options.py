"""Checks of the numbers that layers, optimizers, datasets and `fit` take as options."""

import math
from numbers import Integral, Real
from typing import Any

from mslite.train.core.location import UsageError


def whole(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def require_number(
    name: str, value: object, *, positive: bool = False, below: float = math.inf
) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < below and (value or not positive)):
        bounds = ("above 0" if positive else "from 0") + f" to below {below}" * (below < math.inf)
        raise UsageError(f"{name} must be a number {bounds}, not {value!r}")
