"""Stands between a rewritten function and the attributes and items that it reads and writes."""

import inspect
from collections import deque
from typing import Any

import numpy as np

from mslite.train.capture import effects, guards
from mslite.train.capture.functions import captured, is_users
from mslite.train.capture.states import Partial
from mslite.train.core.location import UsageError

MUTABLE = (list, dict, set, deque, bytearray, np.ndarray)
_held = object.__getattribute__


def use(x: Any, only_adds: bool = False) -> Any:
    """`x`, unless a branch or a loop has left it without one certain value."""
    if isinstance(x, Partial):
        raise x.error()
    book = effects.ledger()
    if spoiled := book.spoiled.get(id(x)):
        is_collected = isinstance(x, list) and book.regions[-1].appended is not None
        if not (only_adds and is_collected):
            raise UsageError(*spoiled[1:])
    return x


def read_attribute(holder: Any, name: str, contents: bool = True) -> Any:
    stored = inspect.getattr_static(type(holder), name, None)
    if isinstance(stored, property) and stored.fget and is_users(stored.fget):
        return captured(stored.fget)(holder)
    place = guards.attribute(holder, name)
    if place and (value := place[1]()) is not guards.MISSING:
        return use(guards.watch(place, value, contents), not contents)
    if place:
        guards.watch(place, guards.MISSING)
    fallback = inspect.getattr_static(type(holder), "__getattr__", None)
    if is_users(fallback) and inspect.getattr_static(holder, name, fallback) is fallback:
        return captured(fallback)(holder, name)
    return use(getattr(holder, name), not contents)


def write_attribute(holder: Any, name: str, value: Any) -> None:
    # After `self.weight += 1`, Python stores the parameter where it already is.
    if inspect.getattr_static(holder, name, guards.MISSING) is not value:
        effects.changing(holder, f"assigning to the attribute '{name}'")
    setattr(holder, name, value)


def updating(old: Any, place: Any = None) -> Any:
    """`old` is about to meet `+=`. If it is read after that, the graph depends on it."""
    if place:
        effects.ledger().earlier.setdefault(place[0], old)
    if isinstance(old, MUTABLE):
        effects.changing(old, f"changing a {type(old).__name__}")
    return use(old)


class Reading:
    def __init__(self, holder: Any, contents: bool) -> None:
        _held(self, "__dict__").update(holder=holder, contents=contents)

    def __getattribute__(self, name: str) -> Any:
        return read_attribute(_held(self, "holder"), name, _held(self, "contents"))


class Writing:
    """Only an augmented assignment reads through it."""

    def __init__(self, holder: Any) -> None:
        _held(self, "__dict__").update(holder=holder)

    def __getattribute__(self, name: str) -> Any:
        holder = _held(self, "holder")
        place = guards.attribute(holder, name)
        old = place[1]() if place else guards.MISSING  # A cell would guard what getattr reads.
        return updating(getattr(holder, name) if old is guards.MISSING else old, place)

    def __setattr__(self, name: str, value: Any) -> None:
        write_attribute(_held(self, "holder"), name, value)

    def __delattr__(self, name: str) -> None:
        effects.changing(holder := _held(self, "holder"), f"deleting the attribute '{name}'")
        delattr(holder, name)

    def __getitem__(self, index: Any) -> Any:
        effects.remember(holder := _held(self, "holder"))
        return updating(holder[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        holder = use(_held(self, "holder"))
        if not _holds_already(holder, index, value):
            effects.changing(holder, f"assigning to an item of a {type(holder).__name__}")
        holder[index] = value

    def __delitem__(self, index: Any) -> None:
        holder = use(_held(self, "holder"))
        effects.changing(holder, f"deleting an item of a {type(holder).__name__}")
        del holder[index]


def _holds_already(holder: Any, index: Any, value: Any) -> bool:
    if isinstance(holder, dict):
        return holder.get(index, guards.MISSING) is value
    return isinstance(holder, list) and isinstance(index, int) and holder[index] is value
