"""Brings operands to one element type: NumPy's rules, with float32 as the default float."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.ir.dims import Symbolic
from mslite.ir.terms import Term
from mslite.train.core.context import current
from mslite.train.core.location import UsageError, source_name
from mslite.train.core.tensor import Tensor, TensorLike, as_array, holds_tensors, term

# These adapt to the tensor beside them.
WEAK = (bool, int, float, Symbolic)


def promoted(*operands: TensorLike, to_float: bool = False) -> list[Term]:
    context = current()
    context.source = source_name()
    given = [x if isinstance(x, (Tensor, *WEAK)) else _strong(x) for x in operands]
    dtype = _common_type(tuple(map(_kind, given)), to_float)

    def converted(x: Any) -> Term:
        if isinstance(x, Tensor):
            return Term(context, context.cast(context.read(x), dtype))
        if isinstance(x, Symbolic):
            return term(x).cast(dtype)
        return Term(context, context.constant(fitted(x, dtype)))

    return list(map(converted, given))


def floating(x: TensorLike) -> Term:
    return promoted(x, to_float=True)[0]


def numeric(*operands: TensorLike) -> list[Term]:
    """Booleans count as int8, as in NumPy's functions that have no boolean form."""
    return [x.cast(DType.INT8) if x.dtype == DType.BOOL else x for x in promoted(*operands)]


def comparable(a: TensorLike, b: TensorLike) -> list[Term]:
    """A number that the tensor's integers cannot hold can still be compared with them."""
    return promoted(_widened(a, b), _widened(b, a))


def truth(x: TensorLike) -> Term:
    return term(x).cast(DType.BOOL)


def beside(x: Term, value: TensorLike) -> Term:
    """`value` in the type of `x`, as an assignment would convert it."""
    if isinstance(value, bool | int | float):
        return Term(x.build, x.build.constant(fitted(value, x.dtype)))
    return term(Tensor(value, x.dtype.numpy))


def _strong(x: Any) -> Any:
    """Data keeps its 64-bit floats until it is known whether a float64 tensor needs them."""
    if holds_tensors(x):
        return Tensor(x)
    array = as_array(x)
    return as_array(x, np.float64) if _had_doubles(x, array) else array


def _had_doubles(x: Any, array: Any) -> bool:
    return bool(array.dtype == np.float32 and getattr(x, "dtype", None) != np.float32)


def _kind(x: Any) -> Any:
    if isinstance(x, Tensor):
        return type(x.dtype.type().item()) if x._adapts else x._value.dtype
    if isinstance(x, np.ndarray):
        return DType.FLOAT32 if x.dtype == np.float64 else DType.of(x.dtype)
    return bool if isinstance(x, bool) else float if isinstance(x, float) else int


@cache
def _common_type(kinds: Sequence[Any], to_float: bool) -> DType:
    found = DType.of(np.result_type(*(k.numpy if isinstance(k, DType) else k() for k in kinds)))
    if found == DType.FLOAT64 and found not in kinds:
        return DType.FLOAT32
    return DType.FLOAT32 if to_float and not found.is_float else found


def fitted(x: Any, dtype: DType) -> Any:
    try:
        with np.errstate(over="ignore"):
            return np.asarray(x, dtype.numpy)
    except (OverflowError, ValueError):
        raise UsageError(f"{x} does not fit {dtype}", "cast the tensor to a wider type") from None


def _widened(x: Any, other: Any) -> Any:
    if isinstance(x, int) and isinstance(other, Tensor) and other.dtype.kind in "iu":
        limits = np.iinfo(other.dtype)
        if not limits.min <= x <= limits.max:
            return np.inf if x > 0 else -np.inf
    return x


def widened(x: Term) -> Term:
    """Float16 is for storing: few kernels take it, and sums in it lose too much."""
    return x.cast(DType.FLOAT32) if x.dtype == DType.FLOAT16 else x
