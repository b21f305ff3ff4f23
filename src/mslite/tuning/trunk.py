"""Finds the network inside a graph: after the image is prepared, and before anything is decided."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.types import Array
from mslite.tuning.program import Feed, Program, giving, in_order

_DECIDING = (
    *(ops.Softmax, ops.Sigmoid, ops.ArgMax, ops.ArgSort, ops.Cast),
    *(ops.Gather, ops.Slice, ops.Reshape, ops.Transpose),
)


class Entry(NamedTuple):
    """The float image that the whole network reads, and the axis of its height."""

    value: Value
    height_axis: int


def answers(graph: Graph) -> list[Value]:
    """The floats that the outputs are read from: the logits, where there are probabilities."""
    layers = (node for node in graph.nodes if isinstance(node.op, ops.Linear) or node.subgraphs)
    computed = {y for node in layers for y in node.outputs}
    for node in graph.nodes:
        if not (isinstance(node.op, ops.Shape) or computed.isdisjoint(node.inputs)):
            computed.update(node.outputs)

    def behind(y: Value) -> Iterable[Value]:
        if y not in computed or not y.producer:
            return []
        if isinstance(y.producer.op, _DECIDING) or not y.dtype.is_float:
            return [found for x in y.producer.operands[:1] for found in behind(x)]
        return [y]

    return list(dict.fromkeys(y for port in graph.outputs for y in behind(port.value)))


def image_entry(graph: Graph) -> Entry | None:
    first = next((node for node in graph.nodes if isinstance(node.op, ops.Linear)), None)
    if not first or not isinstance(first.op, ops.Conv):
        return None
    image = x = first.operands[0]
    if image.rank != 4 or image.shape[3] not in (1, 3) or image.dtype != DType.FLOAT32:
        return None
    axes = [1, 2]
    while x.producer and isinstance(op := x.producer.op, ops.Transpose | ops.Pointwise):
        axes = [op.order[axis] for axis in axes] if isinstance(op, ops.Transpose) else axes
        x = next((y for y in x.producer.operands if y.data is None), x.producer.operands[0])
    if [x] == [port.value for port in graph.inputs] and (x.dtype, x.rank) == (image.dtype, 4):
        return Entry(x, axes[0]) if axes[1] == axes[0] + 1 else None
    rest = starting_at(giving(graph, answers(graph)), image).count_uses()
    return None if any(port.value in rest for port in graph.inputs) else Entry(image, 1)


def starting_at(graph: Graph, value: Value) -> Graph:
    """The graph with `value` as its one input."""
    nodes = [node for node in graph.nodes if value not in node.outputs]
    cut = replace(graph, inputs=[Port("image", value)], nodes=nodes)
    return giving(cut, [port.value for port in graph.outputs])


class Prepared(Sequence[list[Array]]):
    """Samples as the inputs of a graph, or as its image where it has an `entry`."""

    def __init__(self, graph: Graph, feeds: Sequence[Feed], entry: Entry | None) -> None:
        self._graph, self._feeds = graph, feeds
        self._front = entry and entry.value.producer and Program(giving(graph, [entry.value]))

    def __len__(self) -> int:
        return len(self._feeds)

    def __getitem__(self, index: int) -> list[Array]:  # type: ignore[override]
        arrays = in_order(self._graph, self._feeds[index])
        return self._front(arrays) if self._front else arrays
