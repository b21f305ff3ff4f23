"""Operators that combine the elements along an axis."""

from __future__ import annotations

from dataclasses import replace
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.operator import NO_FLOATS, Operator
from mslite.ir.operators.cumulative import Cumulative
from mslite.ir.operators.pointwise import Sqrt
from mslite.ir.types import Array, TensorType, require, require_axis

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term


class Reduction(IntEnum):
    SUM = 0
    MEAN = 1
    MAX = 2
    MIN = 3
    PRODUCT = 4


class Reduce(Operator, opcode=12):
    """Reduces the axes from `start` up to `stop` to size one. No elements give the identity."""

    kind: Reduction
    start: int
    stop: int

    def infer(self, x: TensorType) -> TensorType:
        require(0 <= self.start <= self.stop <= x.rank, "the axes do not exist")
        require(x.dtype != DType.BOOL, "it does not take booleans")
        ones = (1,) * (self.stop - self.start)
        result = x.with_shape(x.shape[: self.start] + ones + x.shape[self.stop :])
        if self.kind == Reduction.PRODUCT and x.contents and result.size == 1:
            factors = [size for size in x.contents if size is not None]
            if len(factors) == len(x.contents) and x.known_integers() is None:
                return TensorType(x.dtype, result.shape, (dims.product(factors),))
        return result

    def reference(self, x: Array) -> Array:
        axes = tuple(range(self.start, self.stop))
        is_float = x.dtype.kind == "f"
        wide = np.float64 if is_float else np.uint64 if x.dtype.kind == "u" else np.int64
        low, high = (
            (-np.inf, np.inf) if is_float else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        )
        match self.kind:
            case Reduction.MAX:
                result = x.max(axes, keepdims=True, initial=low)
            case Reduction.MIN:
                result = x.min(axes, keepdims=True, initial=high)
            case Reduction.PRODUCT:
                result = x.prod(axes, wide, keepdims=True)
            case _:
                result = x.sum(axes, wide, keepdims=True)
        if self.kind == Reduction.MEAN:
            count = wide(np.prod(x.shape[self.start : self.stop]))
            result = result / count if is_float else (result - np.fmod(result, count)) // count
        return np.asarray(result).astype(x.dtype)

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        axes = range(self.start, self.stop)
        count = dims.product(x.shape[self.start : self.stop])
        match self.kind:
            case Reduction.SUM:
                return dy.expand(*x.shape)
            case Reduction.MEAN:
                return (dy / dy.sizes(count).reshape().cast(dy.dtype)).expand(*x.shape)
            case Reduction.PRODUCT:
                # The product of the others, which y / x would not give at a zero.
                lines = x.reshape(*x.shape[: self.start], count, *x.shape[self.stop :])
                before, after = (
                    lines.apply(
                        Cumulative(axis=self.start, product=True, exclusive=True, reverse=reverse)
                    )
                    for reverse in (False, True)
                )
                return dy * (before * after).conform(*x.shape)
            case _:
                ties = x.equals(y)
                return (dy / ties.cast(dy.dtype).sum(*axes)).where(ties, 0)

    def batched(self, examples: Dim, x: Term) -> Term:
        return x.apply(replace(self, start=self.start + 1, stop=self.stop + 1))


class ArgMax(Operator, opcode=13):
    """Where the largest (or smallest) element lies along `axis`, which keeps size one."""

    axis: int
    smallest: bool = False
    last_of_ties: bool = False
    no_gradient = NO_FLOATS

    def infer(self, x: TensorType) -> TensorType:
        require_axis(self.axis, x)
        return TensorType(DType.INT64, (*x.shape[: self.axis], 1, *x.shape[self.axis + 1 :]))

    def reference(self, x: Array) -> Array:
        ordered = np.flip(x, self.axis) if self.last_of_ties else x
        find = ordered.argmin if self.smallest else ordered.argmax
        index = np.asarray(find(self.axis, keepdims=True), np.int64)
        return np.subtract(x.shape[self.axis] - 1, index) if self.last_of_ties else index

    def batched(self, examples: Dim, x: Term) -> Term:
        return x.apply(replace(self, axis=self.axis + 1))


class Softmax(Operator, opcode=14):
    """Exponentials normalized to sum to one along the last axis."""

    def infer(self, x: TensorType) -> TensorType:
        require(x.dtype.is_float and x.rank, "it takes floats with at least one axis")
        return x

    def reference(self, x: Array) -> Array:
        # A shift cancels in the ratio; shifting by the maximum prevents overflow.
        weights = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
        return np.asarray(weights / weights.sum(-1, keepdims=True))

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return y * (dy - (dy * y).sum(y.rank - 1))

    def batched(self, examples: Dim, x: Term) -> Term:
        return x.apply(self)


class LayerNorm(Operator, opcode=15):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias` along the last axis."""

    epsilon: float

    def infer(
        self, x: TensorType, scale: TensorType | None = None, bias: TensorType | None = None
    ) -> TensorType:
        require(x.dtype.is_float and x.rank, "it takes floats with at least one axis")
        for vector in filter(None, (scale, bias)):
            require(
                vector.dtype == x.dtype
                and vector.rank == 1
                and dims.may_equal(vector.shape[0], x.shape[-1]),
                "the scale and the bias need one element for each along the last axis",
            )
        return x

    def reference(self, x: Array, scale: Array | None = None, bias: Array | None = None) -> Array:
        count = max(x.shape[-1], 1)
        centred = x - x.sum(-1, np.float64, keepdims=True) / count
        y = centred / np.sqrt((centred * centred).sum(-1, keepdims=True) / count + self.epsilon)
        y = y if scale is None else y * scale
        return np.asarray(y if bias is None else y + bias, x.dtype)

    def gradient(
        self, dy: Term, y: Term, x: Term, scale: Term | None = None, bias: Term | None = None
    ) -> Gradients:
        *rows, last = range(x.rank)
        centred = x - x.mean(last)
        inverse = 1 / ((centred * centred).mean(last) + self.epsilon).apply(Sqrt())
        normal, scaled = centred * inverse, dy * scale if scale else dy
        dx = (scaled - scaled.mean(last) - normal * (scaled * normal).mean(last)) * inverse
        return dx, (dy * normal).sum(*rows), dy.sum(*rows)

    def batched(
        self, examples: Dim, x: Term, scale: Term | None = None, bias: Term | None = None
    ) -> Term:
        if all(vector.is_shared for vector in (scale, bias) if vector):
            return x.apply(self, scale and scale.only(), bias and bias.only())
        y = x.apply(self) * scale.widened(x.rank) if scale else x.apply(self)
        return y + bias.widened(x.rank) if bias else y
