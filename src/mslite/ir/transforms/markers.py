"""Removes the markers: most before the passes, and the barriers after them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Value
from mslite.ir.operator import Operator
from mslite.ir.transforms.history import merge_reruns
from mslite.ir.transforms.inlining import inline, rebuilt, with_subgraphs


def lower_markers(graph: Graph) -> Graph:
    """The graph with regions inlined, and with no marker but the barriers that they need."""
    return rebuilt(merge_reruns(graph), _lower)


def drop_barriers(graph: Graph) -> Graph:
    """The graph without barriers. No pass may follow, as it would undo the recomputation."""
    if not any(isinstance(node.op, ops.Barrier) for node in graph.all_nodes()):
        return graph
    return rebuilt(graph, _drop)


def _lower(build: Builder, op: Operator, inputs: Sequence[Any]) -> Sequence[Value]:
    if isinstance(op, ops.Identity | ops.StopGradient):
        return inputs
    if isinstance(op, ops.Extremum):
        return build.emit(op.plain, inputs)
    if isinstance(op, ops.CustomGradient):
        return inputs[: op.results]
    if isinstance(op, ops.Region):
        if op.recomputes:
            inputs = [build(ops.Barrier(), x) if x.data is None else x for x in inputs]
        return inline(build, merge_reruns(op.body), inputs, partial(_lower, build))
    return build.emit(with_subgraphs(op, lower_markers), inputs)


def _drop(build: Builder, op: Operator, inputs: Sequence[Any]) -> Sequence[Value]:
    if isinstance(op, ops.Barrier):
        return inputs
    return build.emit(with_subgraphs(op, drop_barriers), inputs)
