"""Python's operators, for operands that may be traced numbers or dynamic sizes."""

import operator
from collections.abc import Callable
from typing import Any

from mslite.ir import dims
from mslite.ir.dims import Symbolic
from mslite.train.capture import access, effects
from mslite.train.capture.frame import choose
from mslite.train.capture.numbers import Number, is_traced, truth
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor

# By the names of Python's syntax nodes.
_NAMES = {
    **{name: name.lower() for name in ("Add", "Sub", "Mod", "Pow", "FloorDiv", "LShift", "RShift")},
    "Mult": "mul",
    "MatMult": "matmul",
    "Div": "truediv",
    "BitAnd": "and",
    "BitOr": "or",
    "BitXor": "xor",
    "Eq": "eq",
    "NotEq": "ne",
    "Lt": "lt",
    "LtE": "le",
    "Gt": "gt",
    "GtE": "ge",
}


def binary(name: str, a: Any, b: Any, prefix: str = "") -> Any:
    if isinstance(a, Symbolic) or isinstance(b, Symbolic):
        are_sizes = isinstance(a, int | Symbolic) and isinstance(b, int | Symbolic)
        is_quotient = are_sizes and name == "FloorDiv" and all(map(dims.is_nonnegative, (a, b)))
        if not (is_quotient or (are_sizes and name in ("Add", "Sub", "Mult"))):
            a, b = (Number.of(x) if isinstance(x, Symbolic) else x for x in (a, b))
    result = getattr(operator, f"__{prefix}{_NAMES[name]}__")(a, b)
    return (
        effects.made(result) if isinstance(result, access.MUTABLE) and result is not a else result
    )


def in_place(name: str, a: Any, b: Any) -> Any:
    return binary(name, access.updating(a), b, "i")


def negate(x: Any) -> Any:
    return known ^ True if isinstance(known := truth(x), Number) else not known


def both(first: Any, second: Callable[[], Any]) -> Any:
    return choose(first, second, lambda: first)


def either(first: Any, second: Callable[[], Any]) -> Any:
    return choose(first, lambda: first, second)


def compare(names: tuple[str, ...], a: Any, b: Any, *others: Callable[[], Any]) -> Any:
    result = _compare(names[0], a, b)
    if not others:
        return result
    return both(result, lambda: compare(names[1:], b, others[0](), *others[1:]))


def _compare(name: str, a: Any, b: Any) -> Any:
    if name in ("Is", "IsNot"):
        is_flag = {type(a), type(b)} == {Number, bool} and all(map(_is_flag, (a, b)))
        if is_flag:
            return binary("Eq" if name == "Is" else "NotEq", a, b)
        if effects.may_be_same(a, b):
            raise UsageError("whether these are one object depends on a tensor", "compare values")
        return (a is b) == (name == "Is")
    if name in ("In", "NotIn"):
        return _contains(b, a) if name == "In" else negate(_contains(b, a))
    are_sequences = type(a) is type(b) and type(a) in (tuple, list)
    if name in ("Eq", "NotEq") and are_sequences and any(map(is_traced, a + b)):
        equal: Any = len(a) == len(b)
        for x, y in zip(a, b, strict=False):
            equal = equal & truth(x is y or _compare("Eq", x, y)) if equal is not False else False
        return equal if name == "Eq" else negate(equal)
    if isinstance(a, Symbolic) or isinstance(b, Symbolic):
        are_sizes = isinstance(a, int | Symbolic) and isinstance(b, int | Symbolic)
        if are_sizes and isinstance(difference := a - b, int):
            a, b = difference, 0
    return binary(name, a, b)


def _is_flag(x: Any) -> bool:
    return isinstance(x, bool) or x.dtype.kind == "b"


def _contains(items: Any, x: Any) -> Any:
    is_listed = isinstance(items, tuple | list | range)
    if not (is_traced(x) and (is_listed or (isinstance(items, set) and type(x) is not Tensor))):
        return x in items
    found: Any = False
    for item in items:
        found = found | truth(x is item or _compare("Eq", x, item))
    return found
