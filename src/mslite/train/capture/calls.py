"""Decides what a rewritten function calls: captured code, or a builtin that knows tensors."""

import bisect
import copy
import functools
import heapq
import inspect
import operator
import random
from types import BuiltinMethodType
from typing import Any

import numpy as np

from mslite.train.capture import access, effects, replacements, rows
from mslite.train.capture.functions import captured, is_users
from mslite.train.core.context import current
from mslite.train.core.location import UsageError

_CHANGING = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "extendleft", "fill", "insert"),
    *("pop", "popitem", "popleft", "put", "remove", "reverse", "rotate", "setdefault", "sort"),
    *("update", "__setitem__", "__delitem__"),
}
_MAKING = (
    copy.copy,
    copy.deepcopy,
    iter,
    sorted,
    np.random.default_rng,
    np.array,
    np.zeros,
    np.ones,
)
_APPLYING = (map, filter, functools.reduce)
_CHANGING_FIRST = (bisect.insort, delattr, heapq.heappop, heapq.heappush, operator.setitem)
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def callee(function: Any) -> Any:
    if not current().is_tracing:
        return function
    if replacement := replacements.BY_ID.get(id(function)):
        return replacement
    if any(function is x for x in _APPLYING):
        return lambda applied, *others: function(callee(applied), *others)
    if any(function is x for x in _CHANGING_FIRST):
        return functools.partial(_change, function)
    name = getattr(function, "__name__", "") if inspect.isroutine(function) else ""
    holder = getattr(function, "__self__", None) if name else None
    if isinstance(holder, _GENERATORS) and id(holder) not in effects.ledger().made:
        raise UsageError(
            "jit would draw these random numbers once, and use them on every call",
            "draw with ops.rand, ops.randn or ops.randint, or pass the numbers in",
        )
    if name == "set_train":
        effects.refuse_if_conditional("set_train")
    if isinstance(holder, list) and name == "append":
        return functools.partial(rows.append, holder)
    if isinstance(holder, access.MUTABLE) and name in _CHANGING:
        effects.changing(access.use(holder), f"{type(holder).__name__}.{name}")
        effects.remember(holder)
    elif isinstance(holder, _GENERATORS):
        effects.changing(holder, "drawing from a Python generator")
    is_copy = name == "copy" and isinstance(function, BuiltinMethodType)
    if is_copy or any(function is x for x in _MAKING) or _is_maker(function):
        return functools.partial(_make, function)
    return captured(function)


def _change(function: Any, changed: Any, /, *args: Any, **kwargs: Any) -> Any:
    effects.changing(changed, function.__name__)
    return function(changed, *args, **kwargs)


def _is_maker(function: Any) -> bool:
    """Whether it is a class that always gives a new object."""
    if not inspect.isclass(function):
        return False
    is_plain = function.__new__ is object.__new__ and type(function).__call__ is type.__call__
    return is_plain or issubclass(function, (*access.MUTABLE, *_GENERATORS))


def _make(maker: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_plain = inspect.isclass(maker) and maker.__new__ is object.__new__
    # A dataclass's __init__ is generated, and has no source.
    if is_plain and is_users(maker.__init__) and maker.__init__.__code__.co_filename != "<string>":
        made = effects.made(object.__new__(maker))
        captured(maker.__init__)(made, *args, **kwargs)
        return made
    made = maker(*args, **kwargs)
    return made if args and made is args[0] else effects.made(made)
