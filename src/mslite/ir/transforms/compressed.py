"""Replaces a graph's constant weights by compressed ones, and the other way round."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.evaluate import apply_reference
from mslite.ir.graph import Graph, Node, Value, Weight
from mslite.ir.transforms.inlining import from_source, same_inputs, with_subgraphs
from mslite.ir.types import Array

# For fewer weights, the description of a compressed form takes much of what it saves.
MIN_WEIGHTS = 1024


@dataclass(frozen=True, eq=False)
class Stored:
    """An operator, and its constant inputs."""

    op: ops.Compressed
    inputs: tuple[Array | None, ...]

    @property
    def size_bytes(self) -> int:
        return sum(x.nbytes for x in self.inputs if x is not None)

    def emit(self, build: Builder, name: str = "") -> Value:
        first, *others = (None if x is None else build.constant(x) for x in self.inputs)
        assert first
        first.name = name
        return build(self.op, first, *others)


def weights_of(node: Node) -> Value | None:
    """The operand that kernels can read compressed: a product's weights, or a table."""
    op = node.op
    if isinstance(op, ops.Gather) and op.axis == 0 and node.operands[0].rank > 1:
        weights = node.operands[0]
    elif isinstance(op, ops.Conv):
        weights = node.operands[1]
        if op.groups > 1 and op.groups == weights.shape[0]:  # Depthwise weights are few.
            return None
    elif isinstance(op, ops.MatMul) and not op.transpose_a and node.operands[1].rank == 2:
        weights = node.operands[1]
    else:
        return None
    is_large = weights.data is not None and weights.data.size >= MIN_WEIGHTS
    return weights if is_large and weights.dtype == DType.FLOAT32 else None


def is_by_columns(node: Node) -> bool:
    return isinstance(node.op, ops.MatMul) and not node.op.transpose_b


def by_rows(node: Node) -> Array:
    """The data of `weights_of`, with one index of the first axis for each channel of the result."""
    weights: Any = weights_of(node)
    return np.asarray(weights.data.T if is_by_columns(node) else weights.data)


def with_weights(graph: Graph, make: Callable[[Builder, Node], Value | None]) -> Graph:
    """`make` gives other weights, laid out `by_rows`, for a node that has `weights_of`."""

    def change(build: Builder, node: Node, op: Any, inputs: list[Any]) -> Sequence[Value]:
        if weights_of(node) and (made := make(build, node)):
            inputs[0 if isinstance(op, ops.Gather) else 1] = made
            op = replace(op, transpose_b=True) if isinstance(op, ops.MatMul) else op
        return build.emit(op, inputs)

    return _rebuilt(graph, change)


def compressed(graph: Graph, choose: Callable[[Node], Stored | None]) -> Graph:
    """Nodes that get the same `Stored` share it."""
    made: dict[Hashable, Value] = {}

    def make(build: Builder, node: Node) -> Value | None:
        if (stored := choose(node)) and (build, stored) not in made:
            made[build, stored] = stored.emit(build)
        return made.get((build, stored))

    return with_weights(graph, make)


def expanded(graph: Graph, is_chosen: Callable[[ops.Compressed], bool] = lambda op: True) -> Graph:
    """With compressed weights as plain constants, which other steps can read and change."""
    arrays: dict[Hashable, Array] = {}

    def change(build: Builder, node: Node, op: Any, inputs: list[Any]) -> Sequence[Value]:
        is_stored = isinstance(op, ops.Compressed) and is_chosen(op)
        if not is_stored or any(x.data is None for x in node.operands):
            return build.emit(op, inputs)
        operands, name = [x and x.data for x in inputs], inputs[0].name
        if (key := (op, *map(id, operands))) not in arrays:
            (arrays[key],) = apply_reference(op, operands)
        return [Weight.of(name, arrays[key]) if name else build.constant(arrays[key])]

    has_any = any(isinstance(node.op, ops.Compressed) for node in graph.all_nodes())
    return _rebuilt(graph, change) if has_any else graph


def _rebuilt(graph: Graph, change: Callable[..., Sequence[Value]]) -> Graph:
    build = Builder()
    new = dict(zip((port.value for port in graph.inputs), same_inputs(build, graph), strict=True))
    for node in graph.nodes:
        op = with_subgraphs(node.op, lambda held: _rebuilt(held, change))
        with from_source(build, node.source):
            results = change(build, node, op, [x and new.get(x, x) for x in node.inputs])
        for old, value in zip(node.outputs, results, strict=True):
            new[old], value.name = value, value.name or old.name
    outputs = [replace(port, value=new.get(port.value, port.value)) for port in graph.outputs]
    return build.finish(outputs, graph.name)
