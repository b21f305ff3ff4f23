"""Moves constants into the subgraphs that read them, where they can fold, and be packed once."""

from dataclasses import replace

from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Node, Value


def move_constants_inside(
    node: Node, inputs: list[Value | None]
) -> tuple[dict[str, Graph], list[Value | None]]:
    """The subgraphs of an If or a Loop, and the `inputs` that they still need."""
    # A loop's body has an input for each of the node's; a branch has none for the condition.
    first, shift = (2 + node.op.carried, 0) if isinstance(node.op, ops.Loop) else (1, 1)
    known = {i: x for i, x in enumerate(inputs) if i >= first and x and x.data is not None}
    subgraphs = {
        name: _with_constants(held, {held.inputs[i - shift].value: x for i, x in known.items()})
        for name, held in node.subgraphs.items()
    }
    return subgraphs, [x for i, x in enumerate(inputs) if i not in known]


def _with_constants(graph: Graph, constants: dict[Value, Value]) -> Graph:
    return replace(
        graph,
        inputs=[port for port in graph.inputs if port.value not in constants],
        nodes=[
            replace(node, inputs=tuple(x and constants.get(x, x) for x in node.inputs))
            for node in graph.nodes
        ],
        outputs=[replace(p, value=constants.get(p.value, p.value)) for p in graph.outputs],
    )
