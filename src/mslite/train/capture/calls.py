"""Decides what a rewritten function calls: captured code, or a builtin that knows tensors."""

import copy
import functools
import inspect
import itertools
import random
from collections.abc import Callable, Iterator
from types import BuiltinMethodType
from typing import Any

import numpy as np

from mslite.ir.dims import Symbolic
from mslite.train import ops
from mslite.train.capture import access, counted, effects, guards, rows
from mslite.train.capture.frame import choose
from mslite.train.capture.functions import captured, is_users
from mslite.train.capture.numbers import Number, converted, is_traced, kind_of, truth
from mslite.train.capture.operations import binary, compare
from mslite.train.capture.rows import Rows
from mslite.train.core.context import current
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor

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
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def callee(function: Any) -> Any:
    if not current().is_tracing:
        return function
    if replacement := _BY_ID.get(id(function)):
        return replacement
    name = getattr(function, "__name__", "") if inspect.isroutine(function) else ""
    holder = getattr(function, "__self__", None) if name else None
    if isinstance(holder, _GENERATORS) and id(holder) not in effects.ledger().made:
        raise UsageError(
            "jit would draw these random numbers once, and use them on every call",
            "draw with ops.rand, ops.randn or ops.randint, or pass the numbers in",
        )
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


def _stack(tensors: Any, axis: int = 0) -> Tensor:
    if isinstance(tensors, Rows):
        return ops.moveaxis(tensors.stacked, 0, axis)
    return ops.stack(tensors, axis)


def _concatenate(tensors: Any, axis: int | None = 0) -> Tensor:
    if not isinstance(tensors, Rows):
        return ops.concatenate(tensors, axis)
    if axis is None:
        return ops.ravel(tensors.stacked)
    count, *shape = tensors.stacked.shape
    moved = ops.moveaxis(tensors.stacked, 0, axis - (axis < 0))
    shape[axis] *= count
    return ops.reshape(moved, shape)


def _converter(kind: type) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        return converted(args[0], kind) if len(args) == 1 and not kwargs else kind(*args, **kwargs)

    return convert


def _len(x: Any) -> Any:
    is_ours = isinstance(x, Tensor | Rows | counted.Counted) and (items := counted.counted(x))
    return items.count if is_ours and items else len(x)


def _abs(x: Any) -> Any:
    return abs(Number.of(x) if isinstance(x, Symbolic) else x)


def _sum(items: Any, /, start: Any = 0) -> Any:
    held = items.stacked if isinstance(items, Rows) else items
    if isinstance(held, Tensor) and held.ndim and kind_of(held) is float:
        return start + held.sum(0)
    return sum(items, start)


def _extreme(builtin: Any, comparison: str) -> Callable[..., Any]:
    def extreme(*args: Any, key: Any = None, **default: Any) -> Any:
        items = list(args[0] if len(args) == 1 else args)
        keys = items if key is None else list(map(callee(key), items))
        if not any(map(is_traced, keys)):
            return (
                items[builtin(range(len(keys)), key=keys.__getitem__)]
                if keys
                else builtin(items, **default)
            )

        def better(best: Any, other: Any) -> Any:
            return choose(compare((comparison,), other[0], best[0]), lambda: other, lambda: best)

        pairs = zip(keys, items, strict=True) if key else zip(items)
        return functools.reduce(better, pairs)[-1]

    return extreme


def _quantifier(decisive: bool) -> Callable[[Any], Any]:
    def quantify(items: Any) -> Any:
        found: Any = not decisive
        for known in map(truth, items):
            if known is decisive:
                return decisive
            found = binary("BitOr" if decisive else "BitAnd", found, known)
        return found

    return quantify


def _isinstance(x: Any, kinds: Any) -> bool:
    if isinstance(x, Number | Symbolic | Rows):
        return issubclass(list if isinstance(x, Rows) else kind_of(x), kinds)
    return isinstance(x, kinds)


def _getattr(holder: Any, name: str, *default: Any) -> Any:
    try:
        return access.read_attribute(holder, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


def _next(items: Iterator[Any], *default: Any) -> Any:
    effects.changing(items, "advancing an iterator")
    return next(items, *default)


def _applying(builtin: Any) -> Callable[..., Any]:
    return lambda function, *others: builtin(callee(function), *others)


_REPLACEMENTS: dict[Any, Any] = {
    **{kind: _converter(kind) for kind in (bool, int, float)},
    **{builtin: _applying(builtin) for builtin in (map, filter, functools.reduce)},
    abs: _abs,
    all: _quantifier(False),
    any: _quantifier(True),
    enumerate: counted.counted_enumerate,
    getattr: _getattr,
    hasattr: lambda x, name: _getattr(x, name, guards.MISSING) is not guards.MISSING,
    isinstance: _isinstance,
    itertools.count: counted.counted_count,
    len: _len,
    max: _extreme(max, "Gt"),
    min: _extreme(min, "Lt"),
    next: _next,
    ops.concatenate: _concatenate,
    ops.stack: _stack,
    range: counted.counted_range,
    reversed: counted.counted_reversed,
    setattr: access.write_attribute,
    sum: _sum,
    zip: counted.counted_zip,
}
# What is called may not be hashable.
_BY_ID = {id(builtin): replacement for builtin, replacement in _REPLACEMENTS.items()}
