"""The form that two values share, with a slot for each tensor in which they differ."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.ir.dims import Dim, Symbolic
from mslite.train.capture import effects
from mslite.train.capture.guards import is_same
from mslite.train.capture.numbers import DTYPES, Number, is_number, kind_of, rank_of
from mslite.train.core.tensor import Tensor
from mslite.train.core.trees import Branch, flatten, unflatten

ABSENT: Any = object()
"""In place of a value that no path will read."""


class MismatchError(Exception):
    """No graph can give the one value or the other."""


@dataclass(frozen=True)
class Slot:
    dtype: DType
    shape: tuple[Dim | None, ...]
    """None is a size that differs, where neither is known before the graph runs."""
    is_number: bool


@dataclass(frozen=True, eq=False)
class Group:
    """A container with slots inside it."""

    structure: Branch
    members: list[Any]


def shared_form(a: Any, b: Any, spreads_zero: bool) -> Any:
    """`a` may be a form already, and is given back itself if `b` fits it.

    With `spreads_zero`, the number 0 stands for zeros of any shape, as where a sum starts.
    """
    if is_same(a, b):
        return a
    if (first := _slot(a)) and (second := _slot(b)):
        spreads = spreads_zero and any(type(x) in (int, float) and x == 0 for x in (a, b))
        slot = _shared_slot(first, second, spreads) or _mismatch(a, b)
        return a if isinstance(a, Slot) and slot == a else slot
    one, other = _group(a), _group(b)
    if not (one and other and _keys(one) == _keys(other)):
        return _mismatch(a, b)
    pairs = zip(one.members, other.members, strict=True)
    members = [shared_form(x, y, spreads_zero) for x, y in pairs]
    is_kept = all(x is y for x, y in zip(members, one.members, strict=True))
    return a if is_kept and isinstance(a, Group | tuple) else Group(one.structure, members)


def lone_form(x: Any, is_inner: Callable[[Any], bool]) -> Any:
    """The form of a value that only one path has. What `is_inner` must be passed out."""
    if isinstance(x, Tensor | Symbolic):
        return _slot(x) if is_inner(x) else x
    if isinstance(x, Group) or not (group := _group(x)):
        return x
    members = [lone_form(member, is_inner) for member in group.members]
    is_kept = all(a is b for a, b in zip(members, group.members, strict=True))
    return x if is_kept else Group(group.structure, members)


def contents(form: Any, x: Any) -> Iterator[tuple[Slot, Any]]:
    """Each slot, and what `x` has there."""
    if isinstance(form, Slot):
        yield form, x
    elif isinstance(form, Group):
        for inner, member in zip(form.members, _members_in(form, x), strict=True):
            yield from contents(inner, member)


def filled(form: Any, tensors: Iterator[Tensor], sources: list[Any]) -> Any:
    """A value of this form, which eager code would know as one of `sources`."""
    if isinstance(form, Slot):
        value = next(tensors)
    elif isinstance(form, Group):
        rows = zip(form.members, *(_members_in(form, x) for x in sources), strict=True)
        members = [filled(inner, tensors, others) for inner, *others in rows]
        value = effects.made(unflatten(form.structure, members))
    else:
        return form
    if not isinstance(value, Number):
        effects.may_be(value, sources)
    return value


def _slot(x: Any) -> Slot | None:
    if isinstance(x, Slot):
        return x
    if is_number(x):
        return Slot(DTYPES[kind_of(x)], (), True)
    if isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biuf":
        x = Tensor(x)
    return Slot(DType.of(x.dtype), x.shape, False) if isinstance(x, Tensor) else None


def _shared_slot(a: Slot, b: Slot, spreads: bool) -> Slot | None:
    def width(slot: Slot) -> int:
        return rank_of(float if slot.dtype.is_float else int if slot.dtype.is_integer else bool)

    if a.is_number and b.is_number:
        return max(a, b, key=width)
    if a.is_number or b.is_number:
        number, tensor = (a, b) if a.is_number else (b, a)
        return tensor if width(number) <= width(tensor) and (spreads or not tensor.shape) else None
    if a.dtype != b.dtype or len(a.shape) != len(b.shape):
        return None
    sizes = list(zip(a.shape, b.shape, strict=True))
    if any(isinstance(m, int) and isinstance(n, int) and m != n for m, n in sizes):
        return None
    return Slot(a.dtype, tuple(m if m == n else None for m, n in sizes), False)


def _group(x: Any) -> Group | None:
    if isinstance(x, Group | Slot):
        return x if isinstance(x, Group) else None
    members, structure = flatten(x, lambda member: member is not x)
    return Group(structure, members) if isinstance(structure, Branch) else None


def _keys(group: Group) -> tuple[Any, ...]:
    """Their order counts, because a loop over a dict would show it."""
    return group.structure.kind, group.structure.keys, len(group.members)


def _members_in(form: Group, x: Any) -> list[Any]:
    group = _group(x)
    return group.members if group else [ABSENT] * len(form.members)


def _mismatch(a: Any, b: Any) -> Any:
    raise MismatchError(f"{_described(a)} on one path and {_described(b)} on another")


def _described(x: Any) -> str:
    if slot := _slot(x):
        sizes = ", ".join("?" if n is None else str(n) for n in slot.shape)
        return "a Python number" if slot.is_number else f"{slot.dtype}[{sizes}]"
    if group := _group(x):
        keys = group.structure.keys
        return f"a {group.structure.kind.__name__} of {list(keys) or len(group.members)}"
    return repr(x) if isinstance(x, str | None) else f"some {type(x).__name__}"
