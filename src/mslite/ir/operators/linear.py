"""The matrix product, and the ending that it shares with convolution."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.operator import OPERATORS, Operator
from mslite.ir.types import Array, TensorType, broadcast_shapes, require

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term


class Ending(Operator):
    """A product that ends in `activation(clip(product + bias + residual, low, high))`.

    `activation` is the opcode of an `Activation`, or 0. The residual has the result's shape.
    """

    low: float = -math.inf
    high: float = math.inf
    activation: int = 0

    @property
    def is_affine(self) -> bool:
        return (self.low, self.high, self.activation) == (-math.inf, math.inf, 0)

    def check_ending(
        self, y: TensorType, bias: TensorType | None, residual: TensorType | None
    ) -> TensorType:
        for operand, shape in (bias, y.shape[-1:]), (residual, y.shape):
            require(
                operand is None
                or (
                    (operand.dtype, operand.rank) == (y.dtype, len(shape))
                    and all(map(dims.may_equal, operand.shape, shape))
                ),
                "the bias or the residual does not match the result",
            )
        return y

    def end(self, y: Array, bias: Array | None, residual: Array | None) -> Array:
        y = y if bias is None else y + bias
        y = y if residual is None else y + residual
        if not self.is_affine:
            y = np.clip(y, self.low, self.high)
        return OPERATORS[self.activation]().reference(y) if self.activation else y


class Linear(Ending):
    """A product of floats."""

    def gradient(self, dy: Term, y: Term, x: Term, weight: Term, *ending: Term | None) -> Gradients:
        if self.activation:
            clipped = x.apply(replace(self, activation=0), weight, *ending)
            dy, y = OPERATORS[self.activation]().gradient(dy, y, clipped), clipped
        if self.low > -math.inf:
            dy = dy.where(y > self.low, 0)
        if self.high < math.inf:
            dy = dy.where(y < self.high, 0)
        return *self.product_gradients(dy, x, weight), dy.sum(*range(y.rank - 1)), dy

    def product_gradients(self, dy: Term, x: Term, weight: Term) -> tuple[Term, Term]:
        raise NotImplementedError

    def batched(
        self,
        examples: Dim,
        x: Term,
        weight: Term,
        bias: Term | None = None,
        residual: Term | None = None,
    ) -> Term | None:
        """The ending is spelled out, and the passes fuse again what the examples share of it."""
        plain = replace(self, low=-math.inf, high=math.inf, activation=0)
        if not (y := plain.batched_product(examples, x, weight)):
            return None
        for addend in filter(None, (bias, residual)):
            y = y + addend.widened(y.rank)
        y = y.at_least(self.low) if self.low > -math.inf else y
        y = y.at_most(self.high) if self.high < math.inf else y
        return y.apply(OPERATORS[self.activation]()) if self.activation else y

    def batched_product(self, examples: Dim, x: Term, weight: Term) -> Term | None:
        raise NotImplementedError


class MatMul(Linear, opcode=18):
    """`a @ b` over broadcast leading axes.

    With `transpose_a`, `a` is [..., depth, rows]; with `transpose_b`, `b` is [..., columns, depth].
    """

    transpose_b: bool = False
    transpose_a: bool = False

    def infer(
        self,
        a: TensorType,
        b: TensorType,
        bias: TensorType | None = None,
        residual: TensorType | None = None,
    ) -> TensorType:
        require(a.dtype == b.dtype, "the inputs differ in type")
        require(min(a.rank, b.rank) >= 2, "the inputs need at least two dimensions")
        rows, features = a.shape[:-3:-1] if self.transpose_a else a.shape[-2:]
        depth, columns = b.shape[:-3:-1] if self.transpose_b else b.shape[-2:]
        require(
            dims.may_equal(features, depth),
            f"the input has {features} features, but the weights expect {depth}",
        )
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return self.check_ending(a.with_shape([*batch, rows, columns]), bias, residual)

    def reference(
        self, a: Array, b: Array, bias: Array | None = None, residual: Array | None = None
    ) -> Array:
        a = a.swapaxes(-1, -2) if self.transpose_a else a
        return self.end(a @ (b.swapaxes(-1, -2) if self.transpose_b else b), bias, residual)

    def product_gradients(self, dy: Term, a: Term, b: Term) -> tuple[Term, Term]:
        def product(left: Term, flips_left: bool, right: Term, flips_right: bool) -> Term:
            return left.apply(MatMul(transpose_a=flips_left, transpose_b=flips_right), right)

        flips_a, flips_b = self.transpose_a, self.transpose_b
        da = product(b, flips_b, dy, True) if flips_a else product(dy, False, b, not flips_b)
        da = da.sum_to(*a.shape)
        if all(size == 1 for size in b.shape[:-2]) and not flips_a:
            # One flat product sums over the batch as it goes.
            a, dy = (x.reshape(dims.product(x.shape[:-1]), x.shape[-1]) for x in (a, dy))
        db = product(dy, True, a, flips_a) if flips_b else product(a, not flips_a, dy, False)
        return da, db.sum_to(*b.shape)

    def batched_product(self, examples: Dim, a: Term, b: Term) -> Term:
        rank = max(a.rank, b.rank)
        if b.is_shared:
            return a.widened(rank).apply(self, b.only())
        return a.widened(rank).apply(self, b.widened(rank))
