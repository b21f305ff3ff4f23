"""Which values differ between the examples of a batch."""

from collections.abc import Sequence
from itertools import compress

from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Node, Value

Flags = Sequence[bool]


def varying_values(graph: Graph, inputs_vary: Flags) -> set[Value]:
    found = {port.value for port in compress(graph.inputs, inputs_vary)}
    for node in graph.nodes:
        found.update(compress(node.outputs, results_vary(node, [x in found for x in node.inputs])))
    return found


def outputs_vary(graph: Graph, inputs_vary: Flags) -> list[bool]:
    found = varying_values(graph, inputs_vary)
    return [port.value in found for port in graph.outputs]


def results_vary(node: Node, inputs_vary: Flags) -> list[bool]:
    match node.op:
        case ops.Shape():
            return [False]
        case ops.Random():
            return [True]
        case ops.Region(body=body):
            return outputs_vary(body, inputs_vary)
        case ops.If() if not inputs_vary[0]:
            branches = (outputs_vary(branch, inputs_vary[1:]) for branch in node.subgraphs.values())
            return list(map(any, zip(*branches, strict=True)))
        case ops.Loop():
            return loop_varies(node.op, inputs_vary)[1:]
    return [any(inputs_vary)] * len(node.outputs)


def loop_varies(loop: ops.Loop, inputs_vary: Flags) -> list[bool]:
    """Whether the number of trips does, and then each result."""
    state, others = list(inputs_vary[2 : 2 + loop.carried]), inputs_vary[2 + loop.carried :]
    while True:
        trips, *results = outputs_vary(loop.body, [False, False, *state, *others])
        if trips or any(inputs_vary[:2]):
            return [True] * len(loop.body.outputs)
        following = [before or after for before, after in zip(state, results, strict=False)]
        if following == state:
            return [False, *state, *results[loop.carried :]]
        state = following
