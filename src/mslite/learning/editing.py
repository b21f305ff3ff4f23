"""Builds a graph again with some nodes changed, those in its branches and loops too."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.transforms.inlining import from_source, same_inputs

Edit = Callable[[Builder, Node, Any, list[Any]], Sequence[Value]]
"""Emits an old node, given its operator and its inputs in the new graph."""


def edited(graph: Graph, edit: Edit) -> Graph:
    build = Builder()
    new = dict(zip((port.value for port in graph.inputs), same_inputs(build, graph), strict=True))
    for node in graph.nodes:
        op: Any = node.op
        if inner := {name: edited(held, edit) for name, held in node.subgraphs.items()}:
            op = replace(op, **inner)
        with from_source(build, node.source):
            results = edit(build, node, op, [x and new.get(x, x) for x in node.inputs])
        new.update(zip(node.outputs, results, strict=True))
    outputs = [replace(port, value=new.get(port.value, port.value)) for port in graph.outputs]
    return build.finish(outputs, graph.name)


def unfused(graph: Graph) -> Graph:
    """A converted model's element-wise programs, as the functions that they were made of."""

    def edit(build: Builder, node: Node, op: Any, inputs: list[Any]) -> Sequence[Value]:
        if not isinstance(op, ops.Elementwise):
            return build.emit(op, inputs)
        for step in op.steps:
            inputs.append(build(step.op, *(inputs[i] for i in step.operands)))
        return inputs[-1:]

    has_programs = any(isinstance(node.op, ops.Elementwise) for node in graph.all_nodes())
    return edited(graph, edit) if has_programs else graph
