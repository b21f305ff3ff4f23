"""Notes the Python values that a function reads, so that jit traces again when they change."""

import inspect
import operator
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from io import IOBase
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from mslite.ir.dims import Symbolic
from mslite.ir.graph import Value
from mslite.train.capture import effects
from mslite.train.capture.functions import is_library, is_users
from mslite.train.capture.source import code_objects
from mslite.train.core.context import array_of, current
from mslite.train.core.tensor import Tensor, type_of
from mslite.train.core.tracing import Trace
from mslite.train.core.trees import MAX_NESTING

Place = tuple[Hashable, Callable[[], Any]]
"""A key for a variable or an attribute, and how to read it."""
MISSING: Any = object()
_PLAIN = (int, str, bytes, range, np.dtype, Symbolic)
# The first tensor that a graph found in each place. Another there means that it gets replaced.
_first_seen: WeakValueDictionary[Hashable, Tensor] = WeakValueDictionary()


def is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, float | complex | np.generic):
        return repr(a) == repr(b)  # NaN equals NaN, and 0.0 differs from -0.0.
    if type(a) is tuple:
        return len(a) == len(b) and all(map(is_same, a, b))
    return isinstance(a, _PLAIN) and bool(a == b)


def watch(place: Place, value: Any, contents: bool = True, may_follow: bool = True) -> Any:
    """Guard the place where `value` was found, and give what the function should compute with."""
    context, book, (key, read) = current(), effects.ledger(), place
    is_traced = isinstance(value, Tensor) and array_of(value._value) is None
    if not isinstance(context, Trace) or (is_traced and context.is_within(value._owner)):
        return value
    if type(value) is Tensor and may_follow and not is_traced:
        if key in book.stand_ins and book.stand_ins[key].latest is value:
            return book.stand_ins[key]
        is_replaced = _first_seen.setdefault(key, value) is not value
        if is_replaced and key not in context.guards and not context.has_read(value):
            stand_in = book.stand_ins[key] = _StandIn(value)
            context.guard(key, lambda: stand_in.follow(read()))
            return stand_in
    expected = book.earlier.get(key, value)
    context.guards.setdefault(
        key, (lambda: (x := read()) is expected or is_same(x, expected), True)
    )
    if contents:
        watch_contents(value)
    return value


class _StandIn(Tensor):
    """Whichever tensor a variable holds when the graph is called."""

    def __init__(self, first: Tensor) -> None:
        self.latest, self._owner, self._type = first, None, type_of(first)

    @property
    def _value(self) -> Value:
        return self.latest._value

    @_value.setter
    def _value(self, value: Value) -> None:
        self.latest._value = value

    def follow(self, found: Any) -> bool:
        if fits := type(found) is Tensor and type_of(found) == self._type:
            self.latest = found
        return fits


def watch_contents(x: Any, depth: int = 0) -> None:
    context, key = current(), (id(x), effects.CONTENTS)
    if isinstance(x, Iterator) and not isinstance(x, IOBase) and id(x) not in effects.ledger().made:
        context.guard(key, object)  # It may give something else on each call.
    if not isinstance(x, list | tuple | dict | set | deque | np.ndarray) or depth > MAX_NESTING:
        return
    if not isinstance(context, Trace) or key in context.guards or id(x) in effects.ledger().made:
        return
    if isinstance(x, np.ndarray):
        context.guard(key, x.tobytes)
        return

    def holds() -> bool:
        found = effects.items_of(x)
        return len(found) == len(expected) and (
            all(map(operator.is_, found, expected)) or all(map(is_same, found, expected))
        )

    expected = effects.ledger().earlier.get(key, effects.items_of(x))
    if not isinstance(x, tuple):
        context.guards[key] = holds, True
    for item in effects.items_of(x):
        watch_contents(item, depth + 1)


def variable(function: FunctionType, name: str) -> Place | None:
    """The place of a global or closure variable. Builtins have none."""
    if name in (free := function.__code__.co_freevars) and function.__closure__:
        cell = function.__closure__[free.index(name)]

        def read() -> Any:
            try:
                return cell.cell_contents
            except ValueError:
                return MISSING

        return id(cell), read
    names = function.__globals__
    return ((id(names), name), lambda: names.get(name, MISSING)) if name in names else None


def attribute(holder: Any, name: str) -> Place | None:
    """The place of an attribute that is stored, in an object that outlives the trace."""
    if isinstance(holder, Tensor | np.ndarray | super) or id(holder) in effects.ledger().made:
        return None
    if isinstance(holder, ModuleType) and is_library(getattr(holder, "__file__", "") or "<frozen"):
        return None
    key, stored = (id(holder), name), inspect.getattr_static(holder, name, MISSING)
    names = getattr(holder, "__dict__", None)
    if isinstance(names, dict) and name in names and names[name] is stored:
        return key, lambda: vars(holder).get(name, MISSING)
    if isinstance(stored, MemberDescriptorType) or not hasattr(stored, "__get__"):
        is_computed = stored is MISSING and hasattr(type(holder), "__getattr__")
        return None if is_computed else (key, lambda: getattr(holder, name, MISSING))
    return None


def guard_names(function: FunctionType) -> None:
    """Without its source, guard whatever the names in a function's code could reach."""
    names = {name for code in code_objects(function.__code__) for name in code.co_names}
    pending = [variable(function, name) for name in (*names, *function.__code__.co_freevars)]
    context = current()
    while pending and isinstance(context, Trace):
        place = pending.pop()
        if place and place[0] not in context.guards and (value := place[1]()) is not MISSING:
            watch(place, value, may_follow=False)
            if is_users(value):
                guard_names(value)
            elif hasattr(value, "__dict__"):
                pending += (attribute(value, name) for name in names)
