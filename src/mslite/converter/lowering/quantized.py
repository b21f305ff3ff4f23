"""Between real numbers and quantized integers, and layers that stay in integers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.types import Array

Range = tuple[float, float]
UNBOUNDED: Range = (-math.inf, math.inf)
_MULTIPLIER_BITS = 31
# Two terms of 8 bits each, times 2**21, still fit an int32.
_SUM_FRACTION_BITS = 21
# So many bytes cannot overflow an int32 sum.
MAX_SUMMED_BYTES = 1 << 23
_EXPONENTIAL_BITS, _PROBABILITY_BITS = 30, 24


@dataclass(frozen=True)
class Grid:
    """An integer `q` of this type stands for `(q - zero) * scale`."""

    dtype: DType
    scale: float
    zero: int

    def __post_init__(self) -> None:
        low, high = limits_of(self.dtype)
        if not (0 < self.scale < math.inf and low <= self.zero <= high):
            raise Error(f"the scale {self.scale} or the zero point {self.zero} is not valid")

    def nearest(self, real: float) -> int:
        return int(np.clip(np.rint(real / self.scale) + self.zero, *limits_of(self.dtype)))

    def zero_point(self, build: Builder) -> Value:
        return build.constant(self.zero, self.dtype)

    def quantize(self, build: Builder, x: Value) -> Value:
        return quantize(build, x, build.constant(self.scale, x.dtype), self.zero_point(build))

    def dequantize(self, build: Builder, q: Value) -> Value:
        scale = build.constant(self.scale, DType.FLOAT32)
        return dequantize(build, q, scale, self.zero_point(build))

    def centred(self, build: Builder, q: Value) -> Value:
        """`q - zero`, as int32."""
        return build(ops.Sub(), build.cast(q, DType.INT32), self.zero)

    def ending(self, clip: Range) -> dict[str, Any]:
        """The attributes of a `ToBytes` that clips real numbers, and puts them on this grid."""
        low, high = map(self.nearest, clip)
        return {"to": self.dtype, "zero": self.zero, "low": low, "high": high}


def limits_of(dtype: DType) -> tuple[int, int]:
    limits = np.iinfo(dtype.numpy)
    return int(limits.min), int(limits.max)


def quantize(
    build: Builder, x: Value, scale: Value, zero: Value, limits: tuple[int, int] | None = None
) -> Value:
    low, high = limits or limits_of(zero.dtype)
    return build(ops.Quantize(low=low, high=high), build.cast(x, scale.dtype), scale, zero)


def dequantize(build: Builder, q: Value, scale: Value, zero: Value | None) -> Value:
    return build(ops.Dequantize(), q, scale, zero or build.constant(0, q.dtype))


def fixed_point(factor: ArrayLike) -> tuple[Array, Array]:
    """The multipliers and shifts of `Requantize` that are nearest to these factors."""
    factors = np.asarray(factor, np.float64)
    if not np.isfinite(factors).all():
        raise Error("a quantization scale is zero or not finite")
    shift = np.clip(_MULTIPLIER_BITS - np.frexp(factors)[1], 0, ops.MAX_SHIFT)
    largest = 2**_MULTIPLIER_BITS - 1
    multiplier = np.clip(np.rint(np.ldexp(factors, shift)), -largest, largest)
    return np.asarray(multiplier, np.int32), np.asarray(shift, np.int32)


def _scaling(scale: ArrayLike, to: Grid) -> tuple[Array, Array]:
    # Other runtimes hold this ratio in float32; doing so too makes results agree more often.
    with np.errstate(all="ignore"):
        return fixed_point(np.divide(scale, to.scale, dtype=np.float32))


def requantize(
    build: Builder, sums: Value, scale: ArrayLike, to: Grid, clip: Range = UNBOUNDED
) -> Value:
    """int32 `sums`, in steps of `scale` (one, or one for each channel), moved to another grid."""
    multiplier, shift = map(build.constant, _scaling(scale, to))
    op = ops.Requantize(low=to.nearest(clip[0]), high=to.nearest(clip[1]))
    return build(op, sums, multiplier, shift, to.zero_point(build))


def regrid(build: Builder, q: Value, grid: Grid, to: Grid, clip: Range = UNBOUNDED) -> Value:
    if grid == to and clip == UNBOUNDED:
        return q

    def moved(x: Value) -> Value:
        return requantize(build, grid.centred(build, x), grid.scale, to, clip)

    return look_up(build, q, moved) if q.dtype in ops.BYTE_DTYPES else moved(q)


def add(
    build: Builder,
    op: ops.Add | ops.Sub,
    terms: Sequence[tuple[Value, Grid]],
    to: Grid,
    clip: Range = UNBOUNDED,
) -> Value:
    """The sum or the difference of two 8-bit tensors, taken on a much finer common grid."""
    # A power of two apart from the result's, so that the last step is a shift.
    _, exponent = math.frexp(max(grid.scale for _, grid in terms) / to.scale)
    step = math.ldexp(to.scale, exponent - _SUM_FRACTION_BITS)
    (a, first), (b, second), shift = *terms, _SUM_FRACTION_BITS - exponent
    if 0 < shift <= ops.MAX_SUM_SHIFT:
        sign = -1 if isinstance(op, ops.Sub) else 1
        left: Any = {"a_zero": first.zero, "a_factor": round(first.scale / step)}
        right: Any = {"b_zero": second.zero, "b_factor": sign * round(second.scale / step)}
        return build(ops.QuantizedAdd(sum_shift=shift, **left, **right, **to.ending(clip)), a, b)
    fine = [build(ops.Mul(), grid.centred(build, q), round(grid.scale / step)) for q, grid in terms]
    return requantize(build, build(op, *fine), step, to, clip)


def multiply(
    build: Builder, factors: Sequence[tuple[Value, Grid]], to: Grid, clip: Range = UNBOUNDED
) -> Value:
    (a, first), (b, second) = factors
    multiplier, shift = _scaling(first.scale * second.scale, to)
    op = ops.QuantizedMul(
        a_zero=first.zero, b_zero=second.zero, shift=int(shift), **to.ending(clip)
    )
    return build(op, a, b, build.constant(multiplier))


def look_up(build: Builder, q: Value, function: Callable[[Value], Value]) -> Value:
    """`function` of an 8-bit tensor, through a table that conversion folds to a constant."""
    # In this order a negative int8, which counts from the end, finds its own entry.
    every_byte = build.constant(np.arange(256, dtype=np.uint8).view(q.dtype.numpy))
    table = function(every_byte)
    if table.dtype in ops.BYTE_DTYPES:
        return build(ops.LookUp(), q, table)
    return build(ops.Gather(axis=0), table, build.cast(q, DType.INT32))


def softmax(build: Builder, q: Value, scale: float, to: Grid) -> Value:
    """Softmax of an 8-bit tensor along its last axis, from a table of exponentials."""
    table = np.rint(np.exp(-scale * np.arange(256)) * 2**_EXPONENTIAL_BITS)
    wide, last = build.cast(q, DType.INT32), [q.rank - 1]
    below_top = build(ops.Sub(), build.reduce(wide, ops.Reduction.MAX, last), wide)
    weights = build(ops.Gather(axis=0), build.constant(table, DType.INT32), below_top)
    weights = build.cast(weights, DType.INT64)
    total = build.reduce(weights, ops.Reduction.SUM, last)
    shares = build(ops.Div(), build(ops.Mul(), weights, 2**_PROBABILITY_BITS), total)
    return requantize(build, build.cast(shares, DType.INT32), 2.0**-_PROBABILITY_BITS, to)


def covering_grid(build: Builder, x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    """The scale and zero point, both floats, of a uint8 grid over 0 and `x` along `axes`."""
    low = build(ops.Min(), build.reduce(x, ops.Reduction.MIN, axes), 0)
    high = build(ops.Max(), build.reduce(x, ops.Reduction.MAX, axes), 0)
    scale = build(ops.Div(), build(ops.Sub(), high, low), 255)
    scale = build(ops.Where(), build(ops.Less(), 0, scale), scale, 1)
    zero = build(ops.Round(), build(ops.Div(), build(ops.Abs(), low), scale))
    return scale, build(ops.Min(), zero, 255)
