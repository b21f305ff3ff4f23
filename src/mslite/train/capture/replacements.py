"""Builtins and library functions, in forms that take traced tensors, numbers and lists."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mslite.ir.dims import Symbolic
from mslite.train import ops
from mslite.train.capture import access, counted, effects, guards
from mslite.train.capture.frame import choose
from mslite.train.capture.functions import captured
from mslite.train.capture.numbers import Number, converted, is_traced, kind_of, truth
from mslite.train.capture.operations import binary, compare
from mslite.train.capture.rows import Rows
from mslite.train.core.tensor import Tensor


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
        keys = items if key is None else list(map(captured(key), items))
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
    return issubclass(_type(x), kinds) if _type(x) is not type(x) else isinstance(x, kinds)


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


def _str(*args: Any, **kwargs: Any) -> str:
    return format(args[0]) if args and isinstance(args[0], Number) else str(*args, **kwargs)


def _type(x: Any, *others: Any) -> Any:
    if isinstance(x, Number | Symbolic | Rows):
        return list if isinstance(x, Rows) else kind_of(x)
    return type(x, *others)


def _math(name: str, kind: type) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        if len(args) != 1 or not is_traced(args[0]):
            return getattr(math, name)(*args)
        return Number.of(getattr(ops, name)(Tensor(converted(args[0], float), np.float64)), kind)

    return function


_MATH = {
    **dict.fromkeys(("cos", "exp", "log", "sin", "sqrt", "tanh"), float),
    **dict.fromkeys(("ceil", "floor"), int),
    **dict.fromkeys(("isfinite", "isinf", "isnan"), bool),
}
_REPLACEMENTS: dict[Any, Any] = {
    **{kind: _converter(kind) for kind in (bool, int, float)},
    **{getattr(math, name): _math(name, kind) for name, kind in _MATH.items()},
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
    str: _str,
    sum: _sum,
    type: _type,
    zip: counted.counted_zip,
}
# What is called may not be hashable.
BY_ID = {id(builtin): replacement for builtin, replacement in _REPLACEMENTS.items()}
