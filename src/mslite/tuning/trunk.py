"""Finds the network inside a graph: what comes after its image is prepared."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.types import Array
from mslite.lossy.answers import answers
from mslite.lossy.examples import Examples
from mslite.lossy.running import Program


class Entry(NamedTuple):
    """The float image that the whole network reads, and the axis of its height."""

    value: Value
    height_axis: int


def image_entry(graph: Graph) -> Entry | None:
    first = next((node for node in graph.nodes if isinstance(node.op, ops.Linear)), None)
    if not first or not isinstance(first.op, ops.Conv):
        return None
    image = x = first.operands[0]
    if image.rank != 4 or image.shape[3] not in (1, 3) or image.dtype != DType.FLOAT32:
        return None
    axes = [1, 2]
    while x.producer and isinstance(
        op := x.producer.op, ops.Transpose | ops.Pointwise | ops.StopGradient
    ):
        axes = [op.order[axis] for axis in axes] if isinstance(op, ops.Transpose) else axes
        x = next((y for y in x.producer.operands if y.data is None), x.producer.operands[0])
    if [x] == [port.value for port in graph.inputs] and (x.dtype, x.rank) == (image.dtype, 4):
        return Entry(x, axes[0]) if axes[1] == axes[0] + 1 else None
    rest = starting_at(giving(graph, answers(graph)), image).count_uses()
    return None if any(port.value in rest for port in graph.inputs) else Entry(image, 1)


def giving(graph: Graph, values: Sequence[Value]) -> Graph:
    """The graph with these values as its outputs, and only the nodes that they need."""
    needed, nodes = set(values), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            nodes.append(node)
            needed.update(node.operands)
    inputs = [replace(port, state="") for port in graph.inputs]
    return Graph(inputs, nodes[::-1], [Port(str(i), y) for i, y in enumerate(values)], graph.name)


def starting_at(graph: Graph, value: Value) -> Graph:
    """The graph with `value` as its one input."""
    nodes = [node for node in graph.nodes if value not in node.outputs]
    cut = replace(graph, inputs=[Port("image", value)], nodes=nodes)
    return giving(cut, [port.value for port in graph.outputs])


class Prepared:
    """Samples as the inputs of a graph, or as its image where it has an `entry`."""

    def __init__(self, graph: Graph, examples: Examples, entry: Entry | None) -> None:
        self._examples = examples
        self._front = entry and entry.value.producer and Program(graph, [entry.value])

    def __getitem__(self, index: int) -> list[Array]:
        arrays = self._examples[index].inputs
        return self._front(arrays) if self._front else arrays
