"""Turns a graph's constants into inputs, so that they can change, or keep from being folded."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Value
from mslite.ir.transforms.inlining import from_source, same_inputs


def weights_as_inputs(
    graph: Graph, is_chosen: Callable[[Value], bool]
) -> tuple[Graph, list[Value]]:
    """A graph that takes the chosen constants after its own inputs, and those constants.

    Branches and loops get theirs from outside.
    """
    weights = [x for x in constants_of(graph) if is_chosen(x)]
    return _taking(graph, weights), weights


def constants_of(graph: Graph) -> list[Value]:
    """Those of its branches and loops too, in the order of their first use."""
    used: list[Value] = []
    for node in graph.nodes:
        used += node.operands
        if isinstance(node.op, ops.If | ops.Loop):
            used += [x for inner in node.subgraphs.values() for x in constants_of(inner)]
    used += [port.value for port in graph.outputs]
    return [x for x in dict.fromkeys(used) if x.data is not None]


def _taking(graph: Graph, weights: list[Value]) -> Graph:
    build = Builder()
    new = dict(zip((p.value for p in graph.inputs), same_inputs(build, graph), strict=True))
    new |= {x: build.input(x.name, x.type) for x in weights}
    for node in graph.nodes:
        op: Any = node.op
        inputs = list(node.inputs)
        if isinstance(node.op, ops.If | ops.Loop):
            inside = {x for inner in node.subgraphs.values() for x in constants_of(inner)}
            inputs += (needed := [x for x in weights if x in inside])
            op = replace(op, **{k: _taking(inner, needed) for k, inner in node.subgraphs.items()})
        with from_source(build, node.source):
            results = build.emit(op, [x and new.get(x, x) for x in inputs])
        new.update(zip(node.outputs, results, strict=True))
    outputs = [replace(port, value=new.get(port.value, port.value)) for port in graph.outputs]
    return build.finish(outputs, graph.name)
