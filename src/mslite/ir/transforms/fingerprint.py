"""Tells that two operators with subgraphs, built apart, compute the same."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from mslite.ir.dims import Symbolic
from mslite.ir.graph import Graph, Value
from mslite.ir.operator import Operator


@dataclass(frozen=True)
class Fingerprinted:
    """Equal to another whose operator gives the same results, for inputs of the same types."""

    op: Operator = field(compare=False)
    fingerprint: tuple[object, ...]

    @staticmethod
    def of(op: Operator) -> "Fingerprinted":
        held = (_of_graph(x) if isinstance(x, Graph) else x for x in vars(op).values())
        return Fingerprinted(op, (type(op), *held))


def _of_graph(graph: Graph) -> Hashable:
    numbers: dict[object, int] = {}

    def number(x: object) -> int:
        return numbers.setdefault(x, len(numbers))

    def describe(x: Value) -> Hashable:
        if x.data is not None:
            return x.dtype, x.shape, x.data.tobytes()
        sizes = (*x.shape, "holding", *(x.type.contents or ()))
        return number(x), x.dtype, *((number(n),) if isinstance(n, Symbolic) else n for n in sizes)

    inputs = tuple(describe(port.value) for port in graph.inputs)
    nodes = tuple(
        (
            Fingerprinted.of(node.op).fingerprint,
            node.source,  # Errors name it.
            *(x and describe(x) for x in (*node.inputs, *node.outputs)),
        )
        for node in graph.nodes
    )
    return inputs, nodes, tuple(describe(port.value) for port in graph.outputs)
