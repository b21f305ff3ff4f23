"""New tensors: constants, ranges and random numbers. Floats are float32 unless `dtype` says."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.dims import Symbolic
from mslite.ir.terms import Term
from mslite.train.core.location import UsageError
from mslite.train.core.randomness import next_key
from mslite.train.core.tensor import Tensor, TensorLike, as_tensor, element_type, term, wrap
from mslite.train.ops._arguments import Size, Sizes, choice, is_traced, shape_of, size_of, whole
from mslite.train.ops._promotion import WEAK, beside, fitted, floating, promoted
from mslite.train.ops.shapes import spread

__all__ = [
    "arange", "eye", "full", "full_like", "linspace", "meshgrid", "ones", "ones_like", "rand",
    "rand_like", "randint", "randn", "randn_like", "randperm", "zeros", "zeros_like",
]  # fmt: skip


def full(shape: Sizes, fill_value: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    value = term(fill_value) if dtype is None else beside(term(Tensor(0, dtype)), fill_value)
    return wrap(spread(value, shape_of(shape)))


def zeros(shape: Sizes, dtype: DTypeLike | None = None) -> Tensor:
    return full(shape, 0.0, _checked(dtype))


def ones(shape: Sizes, dtype: DTypeLike | None = None) -> Tensor:
    return full(shape, 1.0, _checked(dtype))


def full_like(x: TensorLike, fill_value: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    y = term(x)
    return full(y.shape, fill_value, y.dtype.numpy if dtype is None else dtype)


def zeros_like(x: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    return full_like(x, 0, dtype)


def ones_like(x: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    return full_like(x, 1, dtype)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None) -> Tensor:
    """From `start`, or 0, up to but not including `stop`. Whole numbers give int64."""
    if stop is None:
        start, stop = 0, start
    bounds = start, stop, step
    tensors = [as_tensor(x) for x in bounds]
    if any(x.size != 1 for x in tensors) or (not is_traced(tensors[2]) and not tensors[2]):
        raise UsageError("arange takes single numbers, and a step that is not 0")
    is_float = any(x.dtype.kind == "f" for x in tensors)
    wide = np.float64 if is_float else np.int64
    first, last, stride = (term(Tensor(x, wide)).reshape() for x in bounds)
    if all(isinstance(x, int | Symbolic) for x in bounds) and isinstance(step, int):
        span = stop - start if step > 0 else start - stop
        count = first.sizes((dims.maximum(span, 0) + abs(step) - 1) // abs(step))
    else:
        count = ((last - first).cast(DType.FLOAT64) / stride.cast(DType.FLOAT64)).ceil().at_least(0)
    values = count.count_up().cast(first.dtype)
    values = values if isinstance(step, int) and step == 1 else values * stride
    values = values if isinstance(start, int) and start == 0 else values + first
    default = DType.FLOAT32 if is_float else DType.INT64
    return wrap(values.cast(default if dtype is None else element_type(dtype)))


def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: Size = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """`num` evenly spaced points, along a new first axis."""
    count, default = size_of(num, "num"), promoted(start, stop, to_float=True)[0].dtype
    first, last = (term(Tensor(x, np.float64)) for x in (start, stop))
    steps = first.positions(count).cast(DType.FLOAT64).along(0, 1 + max(first.rank, last.rank))
    gaps = first.sizes(count - bool(endpoint)).cast(DType.FLOAT64).at_least(1)
    points = last.where(steps.equals(gaps), first + steps * ((last - first) / gaps))
    wanted = default if dtype is None else element_type(dtype)
    return wrap((points.floor() if wanted.is_integer else points).cast(wanted))


def eye(n: Size, m: "Size | None" = None, k: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """Ones on the diagonal that lies `k` above the main one."""
    height = size_of(n)
    offsets = diagonal_offsets(term(0), height, height if m is None else size_of(m))
    return Tensor(wrap(offsets.equals(whole(k, "k"))), np.float32 if dtype is None else dtype)


def diagonal_offsets(x: Term, height: dims.Dim, width: dims.Dim) -> Term:
    """How far above the main diagonal each element of a matrix lies."""
    return x.positions(width) - x.positions(height).along(0, 2)


def meshgrid(*vectors: TensorLike, indexing: str = "xy") -> list[Tensor]:
    """With "ij", vector `i` runs along axis `i`. With "xy", the first two change places."""
    choice(indexing, ("xy", "ij"), "indexing")
    xs, axes = list(map(term, vectors)), list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = [xs[axis].size for axis in axes]
    lines = (x.reshape(x.size).along(axis, len(xs)) for x, axis in zip(xs, axes, strict=True))
    return [wrap(line.expand(*shape)) for line in lines]


def rand(*shape: Sizes, dtype: DTypeLike = np.float32) -> Tensor:
    """Uniform from 0 up to 1. Under `jit` too, each call gives new numbers."""
    return wrap(_random(shape, dtype, normal=False))


def randn(*shape: Sizes, dtype: DTypeLike = np.float32) -> Tensor:
    """Standard normal."""
    return wrap(_random(shape, dtype, normal=True))


def rand_like(x: TensorLike) -> Tensor:
    y = floating(x)
    return rand(y.shape, dtype=y.dtype.numpy)


def randn_like(x: TensorLike) -> Tensor:
    y = floating(x)
    return randn(y.shape, dtype=y.dtype.numpy)


def randint(low: Size, high: Size, size: Sizes = (), dtype: DTypeLike = np.int64) -> Tensor:
    """Uniform from `low` up to but not including `high`."""
    if any(as_tensor(x).dtype.kind not in "iu" for x in (low, high)):
        raise UsageError(f"randint takes two whole numbers and a shape, not {low!r} and {high!r}")
    if isinstance(low, int) and isinstance(high, int):
        if not 0 < high - low <= 2**53:
            raise UsageError(f"randint needs from 1 to 2**53 numbers between {low} and {high}")
        for end in low, high - 1:
            fitted(end, element_type(dtype))
    first, last = (term(Tensor(x, np.int64)) for x in (low, high))
    steps = _random(size, np.float64, normal=False) * (last - first).cast(DType.FLOAT64)
    return wrap((steps.cast(DType.INT64) + first).cast(element_type(dtype)))


def randperm(n: Size) -> Tensor:
    """The numbers from 0 up to `n`, shuffled."""
    keys = _random(size_of(n), np.float64, normal=False)
    return wrap(keys.apply(ops.ArgSort(), keys.sizes(keys.size)))


def _checked(dtype: Any) -> Any:
    if isinstance(dtype, WEAK):
        raise UsageError("the shape is one argument", "write it as a tuple, as in zeros((2, 3))")
    return dtype


def _random(shape: Any, dtype: DTypeLike, normal: bool) -> Term:
    wanted, sizes = element_type(dtype), shape_of(shape)
    if not wanted.is_float:
        raise UsageError(f"rand and randn give floats, not {wanted}", "use randint")
    key = term(next_key())
    drawn = wanted if wanted == DType.FLOAT64 else DType.FLOAT32
    numbers = key.sizes(*sizes).apply(ops.Random(dtype=drawn, normal=normal), key)
    if wanted == DType.FLOAT16 and not normal:
        numbers = (numbers * 2048).floor() / 2048  # Else the cast could round up to 1.
    return numbers.cast(wanted)
