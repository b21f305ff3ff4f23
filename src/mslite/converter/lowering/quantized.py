"""Between real numbers and quantized integers, and layers that stay in integers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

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


def limits_of(dtype: DType) -> tuple[int, int]:
    limits = np.iinfo(dtype.numpy)
    return int(limits.min), int(limits.max)


def saturate(build: Builder, steps: Value, zero: Value, limits: Range | None = None) -> Value:
    """Round a real number of steps, halves to even, and count them from `zero`, in its type."""
    low, high = limits or limits_of(zero.dtype)
    if zero.dtype.numpy.itemsize > 2:  # float32 cannot hold these limits.
        steps = build.cast(steps, DType.FLOAT64)
    moved = build(ops.Add(), build(ops.Round(), steps), build.cast(zero, steps.dtype))
    return build.cast(build(ops.Min(), build(ops.Max(), moved, low), high), zero.dtype)


def quantize(
    build: Builder, x: Value, scale: Value, zero: Value, limits: Range | None = None
) -> Value:
    return saturate(build, build(ops.Div(), build.cast(x, scale.dtype), scale), zero, limits)


def _before_narrowing(q: Value) -> Value:
    """The floats that `saturate` made `q` from, if it did: they hold the same numbers.

    Quantizing and dequantizing then fuse into one program, which stays on the vector kernel.
    """
    nodes, x = [], q
    for expected in ops.Cast, ops.Min, ops.Max, ops.Add, ops.Round:
        if not (x.producer and isinstance(x.producer.op, expected)):
            return q
        nodes.append(x.producer)
        x = x.producer.operands[0]
    whole, (high, low, zero) = nodes[0].operands[0], (node.operands[1] for node in nodes[1:4])
    widening = zero.producer
    is_whole = (
        widening and isinstance(widening.op, ops.Cast) and widening.operands[0].dtype.is_integer
    )
    if not (is_whole and q.dtype.is_integer) or low.data is None or high.data is None:
        return q
    bounds, (least, most) = np.append(low.data, high.data), limits_of(q.dtype)
    return whole if (bounds == np.clip(np.rint(bounds), least, most)).all() else q


def dequantize(build: Builder, q: Value, scale: Value, zero: Value | None) -> Value:
    steps = build.cast(_before_narrowing(q), scale.dtype)
    if zero is not None:
        steps = build(ops.Sub(), steps, build.cast(zero, scale.dtype))
    return build(ops.Mul(), steps, scale)


def fixed_point(factor: ArrayLike) -> tuple[Array, Array]:
    """The multipliers and shifts of `Requantize` that are nearest to these factors."""
    factors = np.asarray(factor, np.float64)
    if not np.isfinite(factors).all():
        raise Error("a quantization scale is zero or not finite")
    shift = np.clip(_MULTIPLIER_BITS - np.frexp(factors)[1], 0, ops.MAX_SHIFT)
    largest = 2**_MULTIPLIER_BITS - 1
    multiplier = np.clip(np.rint(np.ldexp(factors, shift)), -largest, largest)
    return np.asarray(multiplier, np.int32), np.asarray(shift, np.int32)


def requantize(
    build: Builder, sums: Value, scale: ArrayLike, to: Grid, clip: Range = UNBOUNDED
) -> Value:
    """int32 `sums`, in steps of `scale` (one, or one for each channel), moved to another grid."""
    # Other runtimes hold this ratio in float32; doing so too makes results agree more often.
    with np.errstate(all="ignore"):
        factor = np.divide(scale, to.scale, dtype=np.float32)
    multiplier, shift = map(build.constant, fixed_point(factor))
    op = ops.Requantize(low=to.nearest(clip[0]), high=to.nearest(clip[1]))
    return build(op, sums, multiplier, shift, to.zero_point(build))


def regrid(build: Builder, q: Value, grid: Grid, to: Grid, clip: Range = UNBOUNDED) -> Value:
    if grid == to and clip == UNBOUNDED:
        return q
    return requantize(build, grid.centred(build, q), grid.scale, to, clip)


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
    fine = [build(ops.Mul(), grid.centred(build, q), round(grid.scale / step)) for q, grid in terms]
    return requantize(build, build(op, *fine), step, to, clip)


def multiply(
    build: Builder, factors: Sequence[tuple[Value, Grid]], to: Grid, clip: Range = UNBOUNDED
) -> Value:
    product = build(ops.Mul(), *(grid.centred(build, q) for q, grid in factors))
    return requantize(build, product, math.prod(grid.scale for _, grid in factors), to, clip)


def look_up(build: Builder, q: Value, function: Callable[[Value], Value]) -> Value:
    """`function` of an 8-bit tensor, through a table that conversion folds to a constant."""
    # In this order a negative int8, which counts from the end, finds its own entry.
    every_byte = build.constant(np.arange(256, dtype=np.uint8).view(q.dtype.numpy))
    return build(ops.Gather(axis=0), function(every_byte), build.cast(q, DType.INT32))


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
