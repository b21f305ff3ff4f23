"""Which values a gradient reaches. Giving the others zeros would not do, as 0 * inf is NaN."""

from collections.abc import Sequence
from itertools import compress

from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Node


def inputs_reached(node: Node, seeded: Sequence[bool]) -> list[bool]:
    """For each of a node's inputs, whether a gradient comes to it from the `seeded` results."""
    match node.op:
        case ops.Region(body=body):
            return _through(body, seeded)
        case ops.If():
            branches = (_through(branch, seeded) for branch in node.subgraphs.values())
            return [False, *map(any, zip(*branches, strict=True))]
        case ops.Loop(body=body, carried=count):
            state = list(seeded[:count])
            while True:
                found = _through(body, [False, *state, *seeded[count:]])
                earlier = [a or b for a, b in zip(state, found[2:], strict=False)]
                if earlier == state:
                    return [False, False, *state, *found[2 + count :]]
                state = earlier
    passes = any(seeded) and not node.op.no_gradient
    return [passes and x is not None and x.dtype.is_float for x in node.inputs]


def _through(graph: Graph, seeded: Sequence[bool]) -> list[bool]:
    found = {port.value for port in compress(graph.outputs, seeded)}
    for node in reversed(graph.nodes):
        flags = inputs_reached(node, [y in found for y in node.outputs])
        found.update(filter(None, compress(node.inputs, flags)))
    return [port.value in found for port in graph.inputs]
