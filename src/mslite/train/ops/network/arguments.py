"""Checks of the options and the tensors that layers are given."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from numbers import Real
from typing import Any

import numpy as np

from mslite._dtypes import MAX_RANK, DType
from mslite.converter.lowering.guards import unless
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.dims import Dim
from mslite.ir.terms import Term
from mslite.train.core.context import array_of
from mslite.train.core.location import UsageError
from mslite.train.core.options import whole as whole
from mslite.train.core.tensor import Tensor, TensorLike, term
from mslite.train.ops import _arguments

Sizes = int | Sequence[int]


def axis(value: Any, name: str) -> int:
    return whole(value, name, -MAX_RANK)


def number(value: Any, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        span = f" from {low} to {high}" if high < math.inf else f" of at least {low}"
        raise UsageError(f"{name} must be a number{span * (low > -math.inf)}, not {value!r}")
    return float(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise UsageError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(value: Any, name: str, among: Collection[str]) -> str:
    _arguments.choice(value, among, name)
    return str(value)


def each_axis(value: Any, name: str, rank: int) -> tuple[Any, ...]:
    values = tuple(value) if isinstance(value, tuple | list) else (value,) * rank
    if len(values) != rank:
        raise UsageError(
            f"{name} must be one number, or one for each of {rank} axes, not {value!r}"
        )
    return values


def sizes(value: Any, name: str, rank: int, least: int = 1) -> tuple[int, ...]:
    return tuple(whole(size, name, least) for size in each_axis(value, name, rank))


def require_divisible(count: int, name: str, parts: int, parts_name: str) -> None:
    if count % parts:
        raise UsageError(f"{name} ({count}) must be a multiple of {parts_name} ({parts})")


def operand(x: TensorLike, who: str) -> Term:
    if x is None or (isinstance(x, tuple) and any(isinstance(part, Tensor) for part in x)):
        raise UsageError(
            f"{who} expects a tensor, but got {'None' if x is None else 'a tuple'}",
            "recurrent and attention layers return a pair, whose first part is the output"
            if x
            else "check that each construct returns its result",
        )
    return term(x)


def floats(x: TensorLike, who: str) -> Term:
    if not (found := operand(x, who)).dtype.is_float:
        raise UsageError(f"{who} expects floats, but got {found.dtype}", "use astype('float32')")
    return found


def fits(shape: Sequence[Dim], expected: Sequence[Dim | str]) -> bool:
    """A string stands for any size."""
    return len(shape) == len(expected) and all(
        isinstance(want, str) or dims.may_equal(size, want)
        for size, want in zip(shape, expected, strict=True)
    )


def mismatch(
    who: str, role: str, expected: Sequence[Dim | str], x: Term, remedy: str | None = None
) -> UsageError:
    listed = ", ".join(map(str, expected)) + "," * (len(expected) == 1)
    return UsageError(f"{who} expects {role} of shape ({listed}), but got {x.shape}", remedy)


def shaped(x: Term, who: str, role: str, *expected: Dim | str) -> Term:
    """`x`, checked. Where a size is dynamic, the check happens as the model runs."""
    if not fits(x.shape, expected):
        raise mismatch(who, role, expected, x)
    pairs = zip(x.shape, expected, strict=True)
    return x.conform(*(size if isinstance(want, str) else want for size, want in pairs))


def weights(w: TensorLike, x: Term, who: str, role: str, *expected: Dim | str) -> Term:
    """Weights of a layer whose input is `x`."""
    found = shaped(floats(w, who), who, role, *expected)
    if found.dtype != x.dtype:
        raise UsageError(
            f"{who} has {role} of {found.dtype}, but the input is {x.dtype}", "cast the input"
        )
    return found


def optional(w: TensorLike | None, x: Term, who: str, role: str, *expected: Dim) -> Term | None:
    return None if w is None else weights(w, x, who, role, *expected)


def integers(x: TensorLike, who: str, role: str) -> Term:
    if (found := operand(x, who)).dtype.is_float:
        raise UsageError(
            f"{who} expects {role} that are integers, but got {found.dtype}", "use astype('int64')"
        )
    return found if found.dtype == DType.INT32 else found.cast(DType.INT64)


def refuse(x: Term, is_wrong: Callable[[Term], Term], rule: str) -> Term:
    """`x`, unless an element breaks the rule. A graph checks that each time that it runs."""
    wrong = is_wrong(x)
    if (known := array_of(wrong.value)) is None:
        failure = wrong.cast(DType.INT32).reduce(ops.Reduction.SUM, *range(x.rank)) > 0
        return Term(x.build, unless(x.build, x.value, failure.value, rule))
    if known.any():
        raise UsageError(f"{rule}, but one is {array_of(x.value)[known][0]!s}")
    return x


def broadcasts_to(shape: Sequence[Dim], target: Sequence[Dim]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(n == 1 or dims.may_equal(n, m) for n, m in pairs)
