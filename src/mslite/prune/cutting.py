"""Builds the graph without some of its units."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.terms import Term, join
from mslite.ir.transforms.inlining import same_inputs
from mslite.ir.types import Array
from mslite.prune.coupling import Coupling
from mslite.prune.layers import bias_of, filters_of, is_by_columns, loses_whole_groups, residual_of


@dataclass(frozen=True)
class Cut:
    """By the original's values: `counterparts` in `graph`, and masks of the slices `kept`."""

    graph: Graph
    counterparts: dict[Value, Value]
    kept: dict[Value, Array]

    def kept_channels(self, x: Value) -> Array:
        """Indices, for a tensor whose channels come last."""
        count: Any = x.shape[-1]
        return np.flatnonzero(self.kept[x]) if x in self.kept else np.arange(count)

    def fill(self, fitted: Mapping[Value, Array]) -> None:
        """Sets the data of the layers' own weights and biases, which no other graph shares."""
        for x, data in fitted.items():
            x.data = data


def cut(graph: Graph, coupling: Coupling, removed: Array) -> Cut:
    """Each of the coupling's layers gets weights and a bias of its own, for recovery to change."""
    masks = {x: ~np.isin(units, removed) for x, (_, units) in coupling.channels.items()}
    cutter = _Cutter(coupling, {x: mask for x, mask in masks.items() if not mask.all()})
    build, new, layers = cutter.build, cutter.new, set(coupling.layers)
    new.update(zip((port.value for port in graph.inputs), same_inputs(build, graph), strict=True))
    for node in graph.nodes:
        build.source = node.source
        results = [cutter.layer(node)] if node in layers else cutter.other(node)
        for old, y in zip(node.outputs, results, strict=True):
            new[old], y.name = y, old.name
    outputs = [replace(port, value=new.get(port.value, port.value)) for port in graph.outputs]
    return Cut(build.finish(outputs, graph.name), new, cutter.kept)


class _Cutter:
    def __init__(self, coupling: Coupling, kept: dict[Value, Array]) -> None:
        self.build, self.kept = Builder(), kept
        self.new: dict[Value, Value] = {}
        self._axes = {x: coupling.channels[x].axis for x in kept}

    def layer(self, node: Node) -> Value:
        op: Any = node.op
        x, (y,) = node.operands[0], node.outputs
        data = filters_of(node)
        filters = data[self.kept.get(y, slice(None))]
        if loses_whole_groups(node):
            op = replace(op, groups=op.groups * len(filters) // len(data))
        elif x in self.kept:
            filters = filters[..., self.kept[x][: filters.shape[-1]]]
        weight = self.build.constant(
            np.ascontiguousarray(filters.T if is_by_columns(node) else filters)
        )
        bias = self._fitted(bias_of(node), y)
        if not bias or bias.data is not None:
            shifts: Any = bias.data if bias else np.zeros(len(filters), data.dtype)
            bias = self.build.constant(shifts)
        return self.build(op, self.new.get(x, x), weight, bias, self._fitted(residual_of(node), y))

    def other(self, node: Node) -> list[Value]:
        inputs: list[Any] = [x and self.new.get(x, x) for x in node.inputs]
        if self.kept.keys().isdisjoint([*node.inputs, *node.outputs]):
            return list(self.build.emit(node.op, inputs))
        op, x, (y,) = node.op, node.operands[0], node.outputs
        match op:
            case ops.Shape():
                original = {self._axes[x]: len(self.kept[x])}
                return [self._with_sizes(self.build(op, *inputs), original)]
            case ops.Reshape() | ops.Expand():
                listed: Any = inputs[1].shape[0]
                if y in self.kept and (at := self._axes[y] - y.rank + listed) >= 0:
                    inputs[1] = self._with_sizes(inputs[1], {at: self.kept[y].sum()})
            case ops.Slice() if x in self.kept and self._axes[x] in op.axes:
                at = op.axes.index(self._axes[x])
                for which in 1, 2:
                    bound = inputs[which].type.elements()[at]
                    inputs[which] = self._with_sizes(
                        inputs[which], {at: self.kept[x][:bound].sum()}
                    )
            case ops.Gather() if x in self.kept and self._axes[x] == op.axis:
                indices, mask = inputs[1].data, self.kept[x]
                indices = indices[mask[indices]] if indices.ndim else indices
                inputs[1] = self.build.constant((np.cumsum(mask) - 1)[indices])
            case ops.Pad():
                axis, mask = self._axes[y], self.kept[y]
                before, after = inputs[1].type.elements()[axis :: y.rank]
                pads = {axis: mask[:before].sum(), axis + y.rank: mask[len(mask) - after :].sum()}
                inputs[1] = self._with_sizes(inputs[1], pads)
            case ops.Attention():
                for at, (each, axis) in enumerate(
                    zip(inputs, (*op.head_axes[:3], 1), strict=False)
                ):
                    inputs[at] = self._sliced(each, axis, self.kept[y])
            case ops.Concat() if self._axes[y] == op.axis:
                pass
            case ops.Broadcasting() | ops.Concat() | ops.MatMul():
                inputs = [self._fitted(each, y) for each in node.inputs]
        return list(self.build.emit(op, inputs))

    def _fitted(self, x: Value | None, y: Value) -> Value | None:
        """An operand that broadcasts to `y`."""
        if x is None or y not in self.kept:
            return x and self.new.get(x, x)
        return self._sliced(self.new.get(x, x), self._axes[y] - y.rank + x.rank, self.kept[y])

    def _sliced(self, x: Value, axis: int, mask: Array) -> Value:
        if x.data is None or axis < 0 or x.shape[axis] == 1:
            return x
        return self.build.constant(x.data.compress(mask, axis))

    def _with_sizes(self, vector: Value, changed: dict[int, Any]) -> Value:
        """A list of sizes, with some of them replaced."""
        whole = Term(self.build, vector)
        parts = [
            whole.sizes(int(changed[at])) if at in changed else whole.slice(0, at, at + 1)
            for at in range(len(vector.type.elements()))
        ]
        joined = join(parts, 0).value
        known = joined.type.known_integers()
        return joined if known is None else self.build.sizes(known)
