"""Finds what a network has computed, before anything is decided from it."""

from collections.abc import Iterable

from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Value

_DECIDING = (
    *(ops.Softmax, ops.Sigmoid, ops.ArgMax, ops.ArgSort, ops.Cast),
    *(ops.Gather, ops.Slice, ops.Reshape, ops.Transpose),
)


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
