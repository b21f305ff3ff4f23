"""Setting parameters from arrays by name: all of them, or none."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mslite._text import abridged
from mslite.ir.types import Array
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Parameter, Tensor

# PyTorch's BatchNorm counts its batches, and has no use for the count once it has a momentum.
_IGNORED = "num_batches_tracked"
_MAX_LISTED = 8


def load_state(
    parameters: Mapping[str, Parameter], state: Mapping[str, Any], strict: bool
) -> tuple[list[str], list[str]]:
    """The missing and the unexpected names. A shared parameter needs only one of its names."""
    if not isinstance(state, Mapping):
        raise UsageError(f"a state is a dict of arrays by name, not {type(state).__name__}")
    given = [name for name in parameters if name in state]
    covered = {id(parameters[name]) for name in given}
    missing = [name for name, x in parameters.items() if id(x) not in covered]
    unexpected = [n for n in state if n not in parameters and not str(n).endswith(_IGNORED)]
    if strict and (missing or unexpected):
        faults = {"lacks": missing, "has the unexpected": unexpected}
        raise UsageError(
            "the state "
            + " and ".join(f"{how} {abridged(n, _MAX_LISTED)}" for how, n in faults.items() if n),
            "rename the entries, or pass strict=False to load those that match",
        )
    arrays: dict[int, tuple[str, Array]] = {}
    for name in given:
        array = _checked(name, state[name], parameters[name])
        first, earlier = arrays.setdefault(id(parameters[name]), (name, array))
        if first != name and not np.array_equal(array, earlier, equal_nan=True):
            raise UsageError(f"'{first}' and '{name}' are one parameter, but differ in the state")
    for name, array in arrays.values():
        parameters[name].assign(array)
    return missing, unexpected


def _checked(name: str, entry: Any, parameter: Parameter) -> Array:
    try:
        array = entry.numpy() if isinstance(entry, Tensor) else np.asarray(entry)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"'{name}' in the state is no array: {error}") from None
    if not np.can_cast(array.dtype, parameter.dtype, "same_kind"):
        raise UsageError(f"'{name}' is {array.dtype} in the state, and {parameter.dtype} here")
    if array.shape != parameter.shape:
        raise UsageError(
            f"'{name}' has shape {array.shape} in the state, and {parameter.shape} here"
        )
    return array
