"""Checks the arguments that are not tensors: axes, sizes and options."""

import operator
from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from mslite.errors import quoted
from mslite.ir.dims import Dim, Symbolic
from mslite.ir.terms import Term
from mslite.train.core.context import array_of
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, term

Axes: TypeAlias = int | Sequence[int] | None
Size: TypeAlias = Dim | Tensor
Sizes: TypeAlias = Size | Sequence[Size]


def whole(n: Any, what: str) -> int:
    try:
        return operator.index(n.reshape() if isinstance(n, Tensor) and n.size == 1 else n)
    except TypeError:
        found = "a dynamic size" if isinstance(n, Symbolic) else repr(n)
        raise UsageError(f"{what} must be a whole number, not {found}") from None


def real(n: Any, what: str) -> float:
    if not isinstance(n, Real):
        raise UsageError(f"{what} must be a number, not {n!r}")
    return float(n)


def choice(given: object, options: Collection[Any], what: str) -> None:
    if given not in list(options):
        raise UsageError(f"{what} must be one of {quoted(options)}, not {given!r}")


def listed(given: Any) -> list[Any]:
    """One item, or a sequence of them."""
    is_array = isinstance(given, np.ndarray | Tensor) and given.ndim
    return list(given) if is_array or isinstance(given, tuple | list | range) else [given]


def axis_of(x: Term, axis: Any, added: int = 0) -> int:
    """Counted from the front, in a result that has `added` more axes than `x`."""
    rank, index = x.rank + added, whole(axis, "an axis")
    if not -rank <= index < rank:
        raise UsageError(f"axis {index} is out of range for a tensor of shape {x.shape}")
    return index % rank


def axes_of(x: Term, axes: Axes, added: int = 0) -> list[int]:
    """None is all of them."""
    if axes is None:
        return list(range(x.rank))
    found = [axis_of(x, axis, added) for axis in listed(axes)]
    if len(set(found)) < len(found):
        raise UsageError(f"the axes {axes} name one axis twice, in a tensor of shape {x.shape}")
    return found


def line_of(x: Term, axis: int | None) -> tuple[Term, int]:
    """None means the one axis of the flattened tensor."""
    return (x.reshape(x.size), 0) if axis is None else (x, axis_of(x, axis))


def size_of(n: Any, what: str = "a size", least: int = 0) -> Dim:
    if isinstance(n, Symbolic):
        return n
    if is_traced(n) and n.size == 1 and n.dtype.kind in "iu":
        return term(n).count_up().shape[0]
    if not least <= (size := whole(n, what)) < 2**63:
        raise UsageError(f"{what} cannot be {size}")
    return size


def shape_of(sizes: Any, least: int = 0) -> tuple[Dim, ...]:
    """`sizes` may be a function's starred arguments: f(2, 3) and f((2, 3)) are the same."""
    given = listed(sizes)
    return tuple(size_of(n, least=least) for n in (listed(given[0]) if len(given) == 1 else given))


def is_traced(x: object) -> bool:
    return isinstance(x, Tensor) and array_of(term(x).value) is None


def require_rank(x: Term, least: int, function: str) -> None:
    if x.rank < least:
        raise UsageError(f"{function} needs {least} or more axes, and the shape is {x.shape}")
