"""Runs any graph on the native runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mslite.converter.passes import PASSES
from mslite.converter.pipeline import optimize
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.transforms.markers import drop_barriers, lower_markers
from mslite.ir.types import Array
from mslite.lite import Interpreter, Model

Feed = Mapping[str, Array]
"""One sample, as a model's inputs by name."""


class Program:
    """Maps arrays for the graph's inputs to its outputs. A streaming state is a plain input here.

    A `fragment` of an optimized graph may have sizes whose origins lie outside it.
    """

    def __init__(self, graph: Graph, fragment: bool = False) -> None:
        graph = replace(graph, inputs=_numbered(graph.inputs), outputs=_numbered(graph.outputs))
        graph = PASSES[-1](graph) if fragment else drop_barriers(optimize(lower_markers(graph)))
        self._interpreter = Interpreter(Model._adopt(write_model([graph], {})))

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        return list(self._interpreter.run({str(i): x for i, x in enumerate(arrays)}).values())


def giving(graph: Graph, values: Sequence[Value]) -> Graph:
    """The graph with these values as its outputs, and only the nodes that they need."""
    needed, nodes = set(values), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            nodes.append(node)
            needed.update(node.operands)
    inputs = [replace(port, state="") for port in graph.inputs]
    return Graph(inputs, nodes[::-1], [Port(str(i), y) for i, y in enumerate(values)], graph.name)


def in_order(graph: Graph, feed: Feed) -> list[Array]:
    """A sample as the graph's inputs. A streaming state is fresh."""

    def fresh(x: Value) -> Array:
        return np.zeros([n if isinstance(n, int) else 1 for n in x.shape], x.dtype.numpy)

    return [feed[port.name] if port.name in feed else fresh(port.value) for port in graph.inputs]


def _numbered(ports: Sequence[Port]) -> list[Port]:
    return [Port(str(i), port.value, port.axis_names) for i, port in enumerate(ports)]
