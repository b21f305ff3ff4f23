"""Turns what a caller passes into the arrays that the runtime reads."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mslite._dtypes import MAX_RANK
from mslite.errors import Error, quoted

# Integers never become floats unasked: they are usually pixels that nobody normalized.
_ACCEPTED_KINDS = {"f": "f", "i": "iub", "u": "iub", "b": "iub"}


def wrong_names(given: Collection[str], expected: Collection[str]) -> Error:
    unknown = [name for name in given if name not in expected]
    missing = [name for name in expected if name not in given]
    causes = [f"the model has no input {quoted(unknown)}"] if unknown else []
    causes += [f"input {quoted(missing)} is missing"] if missing else []
    return Error(", and ".join(causes), f"give exactly these inputs: {quoted(expected)}")


def as_input(name: str, given: ArrayLike, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`given` as a dense array of `dtype`, converted only where its meaning survives."""
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise Error(f"input '{name}' is not an array: {error}") from None
    if array.ndim > MAX_RANK:
        raise Error(f"input '{name}' has {array.ndim} dimensions, and the limit is {MAX_RANK}")
    if array.dtype != dtype:
        is_literal = isinstance(given, list | tuple | int) and array.dtype.kind in "iu"
        # NumPy gives an empty list a float type.
        is_literal |= array.size == 0 and array.dtype.kind in "fiub"
        if array.dtype.kind not in _ACCEPTED_KINDS[dtype.kind] and not is_literal:
            raise Error(
                f"input '{name}' has type {array.dtype}, but the model expects {dtype}",
                f"if these are the values that the model should see, use .astype('{dtype}')",
            )
        with np.errstate(all="ignore"):
            converted = array.astype(dtype, order="C")
        if dtype.kind != "f" and not np.array_equal(converted, array):
            raise Error(f"input '{name}' has values that do not fit the model's type, {dtype}")
        return converted
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()
