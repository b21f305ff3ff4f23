"""Functions that combine the elements along axes. An `axis` of None is all of them."""

import math
from collections.abc import Sequence

from numpy.typing import DTypeLike

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.operators import Reduction
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, TensorLike, term, wrap
from mslite.train.ops._arguments import Axes, axes_of, line_of, real, whole
from mslite.train.ops._promotion import floating, truth

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum",
    "logsumexp", "max", "mean", "min", "norm", "prod", "std", "sum", "var",
]  # fmt: skip


def sum(
    x: TensorLike, axis: Axes = None, keepdims: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    return _reduced(_accumulating(x, dtype), Reduction.SUM, axis, keepdims)


def prod(
    x: TensorLike, axis: Axes = None, keepdims: bool = False, *, dtype: DTypeLike | None = None
) -> Tensor:
    return _reduced(_accumulating(x, dtype), Reduction.PRODUCT, axis, keepdims)


def mean(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduced(floating(x), Reduction.MEAN, axis, keepdims)


def max(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Equal largest elements share the gradient."""
    y = term(x)
    return _reduced(y, Reduction.MAX, _filled(y, axes_of(y, axis)), keepdims)


def min(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Equal smallest elements share the gradient."""
    y = term(x)
    return _reduced(y, Reduction.MIN, _filled(y, axes_of(y, axis)), keepdims)


def all(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduced(truth(x), Reduction.MIN, axis, keepdims)


def any(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduced(truth(x), Reduction.MAX, axis, keepdims)


def count_nonzero(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduced(truth(x).cast(DType.INT64), Reduction.SUM, axis, keepdims)


def argmax(x: TensorLike, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return _place_of_extreme(term(x), axis, keepdims, smallest=False)


def argmin(x: TensorLike, axis: int | None = None, keepdims: bool = False) -> Tensor:
    return _place_of_extreme(term(x), axis, keepdims, smallest=True)


def var(x: TensorLike, axis: Axes = None, keepdims: bool = False, *, ddof: int = 0) -> Tensor:
    """The squared deviations' sum, divided by their number less `ddof`."""
    y = floating(x)
    axes = axes_of(y, axis)
    return _finished(_variance(y, axes, ddof), axes, keepdims)


def std(x: TensorLike, axis: Axes = None, keepdims: bool = False, *, ddof: int = 0) -> Tensor:
    y = floating(x)
    axes = axes_of(y, axis)
    return _finished(_root(_variance(y, axes, ddof), 2), axes, keepdims)


def norm(
    x: TensorLike, ord: float | str | None = 2, axis: Axes = None, keepdims: bool = False
) -> Tensor:
    """The vector norm of the elements along the axes: Frobenius's, for a matrix and order 2."""
    y, order = floating(x), 2 if ord in (None, "fro") else real(ord, "ord")
    axes = axes_of(y, axis)
    if order == 2:
        result = _root((y * y).sum(*axes), 2)
    elif order == 1:
        result = abs(y).sum(*axes)
    elif order == 0:
        result = y.cast(DType.BOOL).cast(y.dtype).sum(*axes)
    elif math.isinf(order):
        result = abs(y).reduce(Reduction.MAX if order > 0 else Reduction.MIN, *_filled(y, axes))
    else:
        result = _root(abs(y).apply(ops.Pow(), order).sum(*axes), order)
    return _finished(result, axes, keepdims)


def logsumexp(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Without overflow. Where every element is -inf, so is the result, and the gradient is 0."""
    y = floating(x)
    axes = axes_of(y, axis)
    peak = y.apply(ops.StopGradient()).reduce(Reduction.MAX, *axes)
    shift = peak.unless(abs(peak).equals(math.inf))
    total = (y - shift).apply(ops.Exp()).sum(*axes)
    return _finished(
        y.like(1).where(total.equals(0), total).apply(ops.Log()) + peak, axes, keepdims
    )


def cumsum(x: TensorLike, axis: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    y, axis = line_of(_accumulating(x, dtype), axis)
    return wrap(y.apply(ops.Cumulative(axis=axis)))


def cumprod(x: TensorLike, axis: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    y, axis = line_of(_accumulating(x, dtype), axis)
    return wrap(y.apply(ops.Cumulative(axis=axis, product=True)))


def _accumulating(x: TensorLike, dtype: DTypeLike | None) -> Term:
    if dtype is not None:
        return term(Tensor(x, dtype))
    y = term(x)
    is_unsigned = y.dtype.numpy.kind == "u"
    return y if y.dtype.is_float else y.cast(DType.UINT64 if is_unsigned else DType.INT64)


def _reduced(x: Term, kind: Reduction, axis: Axes, keepdims: bool) -> Tensor:
    axes = axes_of(x, axis)
    numbers = x.cast(DType.UINT8) if x.dtype == DType.BOOL else x
    return _finished(numbers.reduce(kind, *axes).cast(x.dtype), axes, keepdims)


def _finished(x: Term, axes: Sequence[int], keepdims: bool) -> Tensor:
    return wrap(x if keepdims else x.reshape(*(n for a, n in enumerate(x.shape) if a not in axes)))


def _filled(x: Term, axes: Sequence[int]) -> Sequence[int]:
    if 0 in [x.shape[axis] for axis in axes]:
        raise UsageError(f"an empty axis has no largest or smallest element: shape {x.shape}")
    return axes


def _place_of_extreme(x: Term, axis: int | None, keepdims: bool, smallest: bool) -> Tensor:
    lines, along = line_of(x.cast(DType.UINT8) if x.dtype == DType.BOOL else x, axis)
    _filled(lines, [along])
    places = lines.apply(ops.ArgMax(axis=along, smallest=smallest))
    if axis is None and keepdims:
        return wrap(places.reshape(*[1] * x.rank))
    return _finished(places, [along], keepdims)


def _variance(x: Term, axes: Sequence[int], ddof: int) -> Term:
    centred = x - x.mean(*axes)
    variance = (centred * centred).mean(*axes)
    if whole(ddof, "ddof"):
        count = x.sizes(dims.product(x.shape[axis] for axis in axes)).reshape().cast(DType.FLOAT64)
        variance *= (count / (count - ddof).at_least(0)).cast(x.dtype)
    return variance


def _root(x: Term, degree: float) -> Term:
    """With a gradient of 0 at 0, where it would be infinite and then turn into NaN."""
    is_zero = x.equals(0)
    safe = x.like(1).where(is_zero, x)
    root = safe.apply(ops.Sqrt()) if degree == 2 else safe.apply(ops.Pow(), 1 / degree)
    return root.unless(is_zero)


amax, amin = max, min
