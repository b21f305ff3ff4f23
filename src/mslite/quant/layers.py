"""A convolution or a dense layer with constant weights, seen as rows of inputs times a matrix."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.graph import Node, Value
from mslite.ir.operator import OPERATORS, Operator
from mslite.ir.types import Array


@dataclass(frozen=True, eq=False)
class Layer:
    node: Node
    x: Value
    weight: Array

    @staticmethod
    def of(node: Node) -> "Layer | None":
        """None unless the weights are finite float32 constants."""
        op: Any = node.op
        if not isinstance(op, ops.Conv | ops.MatMul):
            return None
        x, weight = node.operands[:2]
        if weight.data is None or weight.dtype != DType.FLOAT32 or x.data is not None:
            return None
        if isinstance(op, ops.MatMul) and (op.transpose_a or weight.rank != 2):
            return None
        is_usable = weight.data.size and np.isfinite(weight.data).all()
        return Layer(node, x, weight.data) if is_usable else None

    @property
    def y(self) -> Value:
        return self.node.outputs[0]

    @property
    def bias(self) -> Value | None:
        return (*self.node.inputs, None)[2]

    @property
    def residual(self) -> Value | None:
        return (*self.node.inputs, None, None)[3]

    @property
    def activation(self) -> Operator | None:
        opcode = getattr(self.node.op, "activation", 0)
        return OPERATORS[opcode]() if opcode else None

    @property
    def without_activation(self) -> Operator:
        op: Any = self.node.op
        return cast(Operator, replace(op, activation=0))

    @property
    def is_dense(self) -> bool:
        return isinstance(self.node.op, ops.MatMul)

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.weight.shape[-1] == 1

    @property
    def groups(self) -> int:
        return getattr(self.node.op, "groups", 1)

    @property
    def filter_axis(self) -> int:
        return int(isinstance(op := self.node.op, ops.MatMul) and not op.transpose_b)

    @property
    def matrix(self) -> Array:
        """[groups, filters in a group, depth]. The depth counts window cells, then channels."""
        by_filter = self.weight.swapaxes(0, self.filter_axis)
        return by_filter.reshape(self.groups, len(by_filter) // self.groups, -1)

    @property
    def channels(self) -> int:
        """The input's channels in one group."""
        return int(self.weight.swapaxes(0, self.filter_axis).shape[-1])

    def as_weight(self, matrix: Array) -> Array:
        shape = self.weight.swapaxes(0, self.filter_axis).shape
        return np.ascontiguousarray(matrix.reshape(shape).swapaxes(0, self.filter_axis))

    def with_inputs_scaled(self, factors: Array) -> Array:
        """The weights, times one factor for each of the input's channels."""
        cells = self.matrix.shape[2] // self.channels
        return self.as_weight(self.matrix * np.tile(factors.reshape(self.groups, 1, -1), cells))

    def rows(self, x: Array, most: int, seed: int) -> Array:
        """What the matrix multiplies at some positions, as [groups, positions, depth].

        The same shape and seed pick the same positions.
        """
        op = self.node.op
        cells = list(op.taps(x, self.weight.shape[1:-1], 0)) if isinstance(op, ops.Conv) else [x]
        shape = cells[0].shape[:-1]
        chosen = positions(int(np.prod(shape)), most, seed)
        places = np.unravel_index(chosen, shape)
        seen = np.stack([cell[places] for cell in cells], 1)
        by_group = seen.reshape(len(chosen), len(cells), self.groups, self.channels)
        return by_group.transpose(2, 0, 1, 3).reshape(self.groups, -1, len(cells) * self.channels)


def positions(count: int, most: int, seed: int) -> Array:
    return np.random.default_rng(seed).choice(count, min(count, most), replace=False)
