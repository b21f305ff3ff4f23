"""Operators made of matrix products."""

import math

import numpy as np

from mslite.ir import dims
from mslite.ir.operator import OPERATORS, Operator
from mslite.ir.operators.reduction import Softmax
from mslite.ir.operators.window import Window
from mslite.ir.types import Array, TensorType, broadcast_shapes, require


class Linear(Operator):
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


class Conv(Linear, Window, opcode=19):
    """Convolves [batch, *spatial, channels] by weights [filters, *window, channels / groups]."""

    groups: int = 1

    def infer(
        self,
        x: TensorType,
        weight: TensorType,
        bias: TensorType | None = None,
        residual: TensorType | None = None,
    ) -> TensorType:
        require(x.dtype == weight.dtype and x.dtype.is_float, "it takes floats of one type")
        positions = self.positions(x, weight.shape[1:-1])
        filters, expected = weight.shape[0], weight.shape[-1] * self.groups
        require(
            dims.may_equal(x.shape[-1], expected),
            f"the input has {x.shape[-1]} channels, but the weights expect {expected}",
        )
        require(
            self.groups > 0 and (not isinstance(filters, int) or filters % self.groups == 0),
            f"{filters} filters do not make {self.groups} groups",
        )
        return self.check_ending(x.with_shape([x.shape[0], *positions, filters]), bias, residual)

    def reference(
        self, x: Array, weight: Array, bias: Array | None = None, residual: Array | None = None
    ) -> Array:
        filters, *kernel, depth = weight.shape
        if x.shape[-1] != depth * self.groups:
            raise ValueError("the input's channels do not match the weights")
        # For each cell of the window, a [depth, filters] matrix for each group.
        by_group = weight.reshape(self.groups, filters // self.groups, math.prod(kernel), depth)
        matrices = np.ascontiguousarray(by_group.transpose(2, 0, 3, 1))

        def product(seen: Array, matrix: Array) -> Array:
            pixels = seen.reshape(math.prod(seen.shape[:-1]), self.groups, depth)
            if depth == 1:  # Thousands of tiny matrix products would be slow.
                return np.multiply(pixels, matrix[:, 0]).reshape(*seen.shape[:-1], filters)
            rows = np.matmul(np.ascontiguousarray(pixels.swapaxes(0, 1)), matrix)
            return np.reshape(rows.swapaxes(0, 1), (*seen.shape[:-1], filters))

        y = sum(map(product, self.taps(x, kernel, 0), matrices))
        return self.end(np.asarray(y), bias, residual)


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


def _heads_first(x: TensorType, head_axis: int) -> TensorType:
    return x.with_shape([x.shape[0], x.shape[head_axis], x.shape[3 - head_axis], x.shape[3]])
