"""Scaled dot-product attention, kept whole for speed."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.operator import Operator
from mslite.ir.operators.linear import MatMul
from mslite.ir.operators.reduction import Reduction, Softmax
from mslite.ir.types import Array, TensorType, broadcast_shapes, require

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term


class Attention(Operator, opcode=20):
    """`softmax(q @ k.T * scale + mask) @ v` for each head.

    `head_axes` says for q, k, v and the result which axis holds the heads: 1 in [batch, heads,
    tokens, features], 2 in [batch, tokens, heads, features]. The mask is [batch, heads, queries,
    keys]. Batches, heads, queries and the mask's keys broadcast. With `clears_nan`, weights that
    are NaN, as those of a query that may see no key are, count as zero.
    """

    scale: float
    head_axes: tuple[int, ...] = (1, 1, 1, 1)
    clears_nan: bool = False
    broadcasts = True

    def infer(
        self, q: TensorType, k: TensorType, v: TensorType, mask: TensorType | None = None
    ) -> TensorType:
        given = [x for x in (q, k, v, mask) if x]
        require(
            q.dtype.is_float and all((x.dtype, x.rank) == (q.dtype, 4) for x in given),
            "it takes floats of one type with four dimensions",
        )
        q, k, v = (
            _heads_first(x, axis) for x, axis in zip((q, k, v), self.head_axes, strict=False)
        )
        require(dims.may_equal(q.shape[3], k.shape[3]), "queries and keys differ in features")
        require(dims.may_equal(k.shape[2], v.shape[2]), "keys and values differ in length")
        rows = [q.shape[:3], (*k.shape[:2], 1), (*v.shape[:2], 1), mask.shape[:3] if mask else ()]
        return _heads_first(q.with_shape([*broadcast_shapes(*rows), v.shape[3]]), self.head_axes[3])

    def reference(self, q: Array, k: Array, v: Array, mask: Array | None = None) -> Array:
        q, k, v = (x.swapaxes(1, axis) for x, axis in zip((q, k, v), self.head_axes, strict=False))
        scores = q @ k.swapaxes(2, 3) * self.scale
        weights = Softmax().reference(scores if mask is None else scores + mask)
        if self.clears_nan:
            weights = np.where(np.isnan(weights), 0, weights)
        return np.swapaxes(weights @ v, 1, self.head_axes[3])

    def gradient(
        self, dy: Term, y: Term, q: Term, k: Term, v: Term, mask: Term | None = None
    ) -> Gradients:
        def swapped(*terms: Term) -> list[Term]:
            return [x.move(axis, 1) for x, axis in zip(terms, self.head_axes, strict=False)]

        q, k, v, dy = swapped(q, k, v, dy)
        plain, by_rows, by_columns = MatMul(), MatMul(transpose_b=True), MatMul(transpose_a=True)
        scores = q.apply(by_rows, k) * self.scale
        scores = scores + mask if mask else scores
        if self.clears_nan:
            # Clearing the scores too keeps NaN out of the derivatives of this rule.
            sees_any = abs(scores.reduce(Reduction.MAX, 3)) < math.inf
            weights = scores.where(sees_any, 0).apply(Softmax()).where(sees_any, 0)
        else:
            weights = scores.apply(Softmax())
        dweights = dy.apply(by_rows, v)
        dscores = weights * (dweights - (dweights * weights).sum(3))
        dq, dk = dscores.apply(plain, k) * self.scale, dscores.apply(by_columns, q) * self.scale
        return *swapped(dq, dk, weights.apply(by_columns, dy)), dscores

    def batched(self, examples: Dim, *inputs: Term) -> Term:
        (batch,) = broadcast_shapes(*(x.shape[1:2] for x in inputs))

        def merged(x: Term) -> Term:
            if x.shape[:2] == (1, 1):
                return x.only()
            return x.expand(examples, batch, *x.shape[2:]).merged(examples)

        q, *others = map(merged, inputs)
        return q.apply(self, *others).split(examples, batch)


def _heads_first(x: TensorType, head_axis: int) -> TensorType:
    return x.with_shape([x.shape[0], x.shape[head_axis], x.shape[3 - head_axis], x.shape[3]])
