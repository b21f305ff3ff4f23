"""The table of the operators that a GPU runs."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Node
from mslite.lite.gpu.drivers.driver import Hardware
from mslite.lite.gpu.recording import Recording, Target
from mslite.lite.gpu.tensors import Tensor

Lowering = Callable[[Recording, Node, Any], Tensor | None]
"""Takes a node and its operator, and gives the result, unless it has noted that itself."""
Objection = Callable[[Node, Hardware], str | None]

FLOAT32 = frozenset([DType.FLOAT32])
EVERY_TYPE = frozenset(DType)
ARITHMETIC = EVERY_TYPE - {DType.FLOAT16, DType.FLOAT64}


class _Rule(NamedTuple):
    lowering: Lowering
    dtypes: Collection[DType]
    objection: Objection | None


_RULES: dict[type, _Rule] = {}


def lowers(
    *operators: type, dtypes: Collection[DType] = EVERY_TYPE, unless: Objection | None = None
) -> Callable[[Lowering], Lowering]:
    """`dtypes` are those of the first input."""

    def register(lowering: Lowering) -> Lowering:
        _RULES.update(dict.fromkeys(operators, _Rule(lowering, dtypes, unless)))
        return lowering

    return register


def declines(node: Node, hardware: Hardware) -> str | None:
    if not (rule := _RULES.get(type(node.op))):
        return "it has no GPU kernel"
    if (dtype := node.operands[0].dtype) not in rule.dtypes:
        return f"its GPU kernel takes no {dtype}"
    return rule.objection(node, hardware) if rule.objection else None


def lower(graph: Graph, target: Target) -> Recording:
    recording = Recording(graph, target)
    for node in graph.nodes:
        recording.node, (y,) = node, node.outputs
        if y in recording.tensors:  # An earlier node's launch has computed it too.
            continue
        if not y.type.size and not isinstance(node.op, ops.Scatter):  # That one can still fail.
            recording.tensors[y] = recording.like(y)
        elif result := _RULES[type(node.op)].lowering(recording, node, node.op):
            recording.tensors[y] = result
    return recording
