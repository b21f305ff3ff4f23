"""The error that every format's operators raise, and the checks that they share."""

from collections.abc import Iterable, Sequence

from mslite.errors import Error
from mslite.ir.graph import Value
from mslite.ir.operators import either_type
from mslite.ir.types import OperandError, TensorType


class NodeError(Error):
    """Names no node: the importer adds that."""


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise NodeError(f"axis {axis} does not exist in {rank} dimensions")
    return axis % rank


def widened(carried: Sequence[TensorType], results: Iterable[Value]) -> list[TensorType] | None:
    """The types that also fit what a loop's body makes of them, or None if these already do."""
    try:
        wider = list(map(either_type, carried, (y.type for y in results)))
    except OperandError as error:
        raise NodeError(f"a carried value changes its type or rank: {error}") from None
    if len(wider) < len(carried):
        raise NodeError("the body gives too few results")
    # As text, any two dynamic sizes are alike.
    return None if list(map(str, wider)) == list(map(str, carried)) else wider
