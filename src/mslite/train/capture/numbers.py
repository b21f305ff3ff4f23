"""Python numbers whose values are known only when the graph runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.dims import Symbolic
from mslite.ir.graph import Value
from mslite.train.core.context import array_of, current
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, term, wrap

# From the narrowest to the widest, with the precision that Python computes in.
DTYPES = {bool: DType.BOOL, int: DType.INT64, float: DType.FLOAT64}
_BITWISE = ("and", "or", "xor", "lshift", "rshift")


class Number(Tensor):
    """Computes as a bool, an int or a float does, and takes the type of a tensor that it meets."""

    _adapts = True
    is_natural = False
    """Whether it is known to be a whole number, and not negative."""
    __hash__ = None  # type: ignore[assignment]

    @staticmethod
    def of(x: Any, kind: type | None = None) -> Number:
        held = Tensor(x, DTYPES[kind or kind_of(x)].numpy)
        return as_number(term(held).reshape().value)

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return Number.of(abs(wrap(term(self + 0))))

    def __round__(self, digits: int | None = None) -> Any:
        rounded = round(Tensor(self, np.float64), digits or 0)
        return Number.of(rounded, int if digits is None else kind_of(self))

    def __format__(self, specification: str) -> str:
        raise UsageError(
            "this number depends on a tensor, so it has no text inside jit", "return it instead"
        )


def as_number(value: Value) -> Number:
    number = Number.__new__(Number)
    vars(number).update(vars(wrap(value)))
    return number


def is_number(x: object) -> bool:
    return isinstance(x, Number | Symbolic | int | float)


def kind_of(x: Any) -> type:
    if isinstance(x, Tensor):
        return {"b": bool, "f": float}.get(x.dtype.kind, int)
    return bool if isinstance(x, bool) else float if isinstance(x, float) else int


def rank_of(kind: type) -> int:
    return list(DTYPES).index(kind)


def is_traced(x: object) -> bool:
    if isinstance(x, Tensor):
        return array_of(current().read(x)) is None
    return isinstance(x, Symbolic)


def converted(x: Any, kind: type) -> Any:
    """`bool(x)`, `int(x)` or `float(x)`."""
    if not is_traced(x):
        return kind(x)
    if isinstance(x, Symbolic) and kind is int:
        return x
    if isinstance(x, Tensor):
        if x.size != 1:
            raise UsageError(
                f"a tensor of shape {x.shape} is not one number",
                "reduce it first, with sum(), any() or all(), or choose with ops.where",
            )
        if kind is float:  # No gradient passes through a Python number.
            x = wrap(term(x).apply(ops.StopGradient()))
    return Number.of(x, kind)


def truth(x: Any) -> bool | Number:
    found: bool | Number = converted(x, bool)
    return found


def _is_natural(x: Any) -> bool:
    return x.is_natural if isinstance(x, Number) else isinstance(x, int) and x >= 0


def _binary(name: str, is_reflected: bool = False) -> Callable[[Number, Any], Any]:
    on_tensors = getattr(Tensor, f"__{'r' * is_reflected}{name}__")
    least = float if name == "truediv" else bool if name in _BITWISE[:3] else int

    def method(self: Number, other: Any) -> Any:
        if not is_number(other):
            return on_tensors(self, other)
        # A whole number to a negative power is a float.
        is_fraction = name == "pow" and not _is_natural(self if is_reflected else other)
        kind = max(float if is_fraction else least, kind_of(self), kind_of(other), key=rank_of)
        result = Number.of(on_tensors(*(Tensor(x, DTYPES[kind].numpy) for x in (self, other))))
        result.is_natural = name in ("add", "mul") and self.is_natural and _is_natural(other)
        return result

    return method


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", *_BITWISE:
    setattr(Number, f"__{_name}__", _binary(_name))
    setattr(Number, f"__r{_name}__", _binary(_name, is_reflected=True))
for _name in "eq", "ne", "lt", "le", "gt", "ge":
    setattr(Number, f"__{_name}__", _binary(_name))
