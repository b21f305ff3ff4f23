"""Convolution, and its gradients, which have its attributes. Channels come last."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.operators.linear import Linear
from mslite.ir.operators.window import Window, of_shape, require_alike
from mslite.ir.types import Array, TensorType, require

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term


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

    def product_gradients(self, dy: Term, x: Term, weight: Term) -> tuple[Term, Term]:
        return _input_gradient(self, dy, weight, x), _weight_gradient(self, x, dy, weight)

    def batched_product(self, examples: Dim, x: Term, weight: Term) -> Term | None:
        if weight.is_shared:
            y = x.merged(x.shape[0]).apply(self, weight.only())
            return y.split(x.shape[0], x.shape[1])
        if not (grouped := _with_group_for_each(self, examples)):
            return None
        y = _as_channels(x, examples).apply(grouped, weight.merged(examples))
        return _from_channels(y, examples, weight.shape[1])


class ConvGradient(Window):
    groups: int = 1

    def convolution(self) -> Conv:
        return Conv(**vars(self))

    def by_group(self, x: Array) -> Array:
        """[..., channels] as [groups, pixels, channels / groups]."""
        pixels, channels = math.prod(x.shape[:-1]), x.shape[-1] // self.groups
        return x.reshape(pixels, self.groups, channels).swapaxes(0, 1)


class ConvInputGradient(ConvGradient, opcode=41):
    """The gradient of a convolution's input, which has `shape`: a transposed convolution."""

    shape_operands = (2,)

    def infer(self, dy: TensorType, weight: TensorType, shape: TensorType) -> TensorType:
        x = of_shape(dy, shape)
        require_alike(dy, self.convolution().infer(x, weight))
        return x

    def reference(self, dy: Array, weight: Array, shape: Array) -> Array:
        filters, *kernel, depth = weight.shape
        cells = weight.reshape(self.groups, filters // self.groups, math.prod(kernel), depth)
        shares = [
            (self.by_group(dy) @ cell).swapaxes(0, 1).reshape(*dy.shape[:-1], self.groups * depth)
            for cell in cells.transpose(2, 0, 1, 3)
        ]
        return self.spread(shares, shape.tolist(), kernel)

    def gradient(self, ddx: Term, dx: Term, dy: Term, weight: Term, shape: Term) -> Gradients:
        return ddx.apply(self.convolution(), weight), _weight_gradient(self, ddx, dy, weight)

    def batched(self, examples: Dim, dy: Term, weight: Term, shape: Term) -> Term | None:
        ones = [1] * (dy.rank - 2)
        if weight.is_shared:
            dx = dy.merged(examples).apply(self, weight.only(), shape * dy.sizes(examples, *ones))
            return dx.split(examples, dy.shape[1])
        if not (grouped := _with_group_for_each(self, examples)):
            return None
        wide = shape * dy.sizes(*ones, examples)
        dx = _as_channels(dy, examples).apply(grouped, weight.merged(examples), wide)
        return _from_channels(dx, examples, weight.shape[-1] * self.groups)


class ConvWeightGradient(ConvGradient, opcode=42):
    """The gradient of a convolution's weights, which have `shape`."""

    shape_operands = (2,)

    def infer(self, x: TensorType, dy: TensorType, shape: TensorType) -> TensorType:
        weight = of_shape(dy, shape)
        require_alike(dy, self.convolution().infer(x, weight))
        return weight

    def reference(self, x: Array, dy: Array, shape: Array) -> Array:
        by_filter = self.by_group(dy).swapaxes(1, 2)
        cells = [by_filter @ self.by_group(seen) for seen in self.taps(x, shape[1:-1].tolist(), 0)]
        return np.stack(cells, 2).reshape(shape.tolist())

    def gradient(self, ddw: Term, dw: Term, x: Term, dy: Term, shape: Term) -> Gradients:
        return _input_gradient(self, dy, ddw, x), x.apply(self.convolution(), ddw)

    def batched(self, examples: Dim, x: Term, dy: Term, shape: Term) -> Term | None:
        if not (grouped := _with_group_for_each(self, examples)):
            return None
        long = shape * dy.sizes(examples, *[1] * (dy.rank - 2))
        dw = _as_channels(x, examples).apply(grouped, _as_channels(dy, examples), long)
        return dw.split(examples, dy.shape[-1])


def _input_gradient(op: Conv | ConvGradient, dy: Term, weight: Term, x: Term) -> Term:
    return dy.apply(op.as_operator(ConvInputGradient), weight, dy.sizes(*x.shape))


def _weight_gradient(op: Conv | ConvGradient, x: Term, dy: Term, weight: Term) -> Term:
    return x.apply(op.as_operator(ConvWeightGradient), dy, dy.sizes(*weight.shape))


def _with_group_for_each(op: Conv | ConvGradient, examples: Dim) -> Window | None:
    """Examples with weights of their own are groups, whose number is fixed."""
    if isinstance(examples, int) and examples > 0:
        return replace(op, groups=op.groups * examples)
    return None


def _as_channels(x: Term, examples: Dim) -> Term:
    beside = x.for_each(examples).move(0, x.rank - 2)
    return beside.reshape(*x.shape[1:-1], examples * x.shape[-1])


def _from_channels(y: Term, examples: Dim, channels: Dim) -> Term:
    return y.conform(*y.shape[:-1], examples, channels).move(y.rank - 1, 0)
