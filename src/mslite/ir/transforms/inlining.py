"""Moving nodes between graphs: a graph into a builder, and outer values into a subgraph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from mslite.ir import dims
from mslite.ir.builder import Builder
from mslite.ir.dims import Atom
from mslite.ir.graph import Graph, Node, Port, Value
from mslite.ir.operator import Operator
from mslite.ir.types import TensorType

Emit = Callable[[Operator, Sequence[Value | None]], Sequence[Value]]


@contextmanager
def from_source(build: Builder, source: str) -> Iterator[None]:
    """Names the layer that the nodes built inside come from."""
    before, build.source = build.source, source or build.source
    try:
        yield
    finally:
        build.source = before


def inline(
    build: Builder, graph: Graph, inputs: Sequence[Value], emit: Emit | None = None
) -> list[Value]:
    """The graph's results for these inputs. Its nodes go through `emit`, or else `build.emit`."""
    new = {port.value: x for port, x in zip(graph.inputs, inputs, strict=True)}
    for node in graph.nodes:
        with from_source(build, node.source):
            results = (emit or build.emit)(node.op, [x and new.get(x, x) for x in node.inputs])
        new.update(zip(node.outputs, results, strict=True))
    return [new.get(port.value, port.value) for port in graph.outputs]


def record(build: Builder, graph: Graph, inputs: Sequence[Value]) -> tuple[list[Node], list[Value]]:
    """Inlines a graph, and gives the new nodes as well as the results."""
    nodes: list[Node] = []

    def emit(op: Operator, operands: Sequence[Value | None]) -> Sequence[Value]:
        nodes.append(Node(op, tuple(operands), tuple(build.emit(op, operands)), build.source))
        return nodes[-1].outputs

    return nodes, inline(build, graph, inputs, emit)


def same_inputs(build: Builder, graph: Graph) -> list[Value]:
    """Gives a new graph the inputs of an old one."""
    return [build.input(p.name, p.value.type, p.axis_names, p.state) for p in graph.inputs]


def rebuilt(
    graph: Graph, emit: Callable[..., Sequence[Value]], build: Builder | None = None
) -> Graph:
    """A graph with the same ports, in which each node is `emit(build, op, inputs)`."""
    build = build or Builder()
    results = inline(build, graph, same_inputs(build, graph), partial(emit, build))
    outputs = [replace(port, value=y) for port, y in zip(graph.outputs, results, strict=True)]
    return build.finish(outputs, graph.name)


def with_subgraphs(op: Any, change: Callable[[Graph], Graph]) -> Any:
    changed = {name: change(held) for name, held in vars(op).items() if isinstance(held, Graph)}
    return replace(op, **changed) if changed else op


class Subgraph(Builder):
    """Builds a graph inside another. An outer value that it reads becomes one more input.

    Sizes keep their outer names, so the tensors that they come from are captured too.
    """

    def __init__(self, outer: Builder) -> None:
        super().__init__()
        self.source = outer.source
        self.outer = outer
        self.captured: dict[Value, Value] = {}
        """Each outer value, and the input that stands for it."""
        self._own: set[Value] = set()

    def input(
        self, name: str, of: TensorType, axis_names: tuple[str, ...] = (), state: str = ""
    ) -> Value:
        value = super().input(name, of, axis_names, state)
        self._own.add(value)
        for size in (*of.shape, *(of.contents or ())):
            for atom in dims.unknowns(size or 0):
                self.origin(atom)
        return value

    def capture(self, outer: Value) -> Value:
        """The input that stands for an outer value, even for a constant."""
        if outer not in self.captured:
            self.captured[outer] = self.input(outer.name, outer.type)
        return self.captured[outer]

    def inside(self, value: Value) -> Value:
        """Any value, as this graph's nodes may read it."""
        if value in self._own or (value.data is not None and value not in self.captured):
            return value
        return self.capture(value)

    def emit(self, op: Operator, inputs: Sequence[Value | None]) -> Sequence[Value]:
        results = super().emit(op, [x and self.inside(x) for x in inputs])
        self._own.update(results)
        return results

    def origin(self, atom: Atom) -> tuple[Value, int]:
        if atom not in self._origins:
            self.capture(self.outer.origin(atom)[0])
        return super().origin(atom)

    def close(self, results: Sequence[Value]) -> Graph:
        """The graph, which takes its own inputs and then the values in `captured`."""
        (graph,) = close_together([self], [results])[0]
        return graph


def close_together(
    builders: Sequence[Subgraph], results: Sequence[Sequence[Value]]
) -> tuple[list[Graph], list[Value]]:
    """Graphs that all take the same captured values after their own inputs, and those values."""
    pairs = zip(builders, results, strict=True)
    outputs = [[Port(f"y{i}", build.inside(y)) for i, y in enumerate(ys)] for build, ys in pairs]
    for build in builders:  # A capture can bring an origin with it, so the first collects them all.
        for value in list(build.captured):
            builders[0].capture(value)
    shared = list(builders[0].captured)
    graphs = []
    for build, ports in zip(builders, outputs, strict=True):
        captured = dict.fromkeys([build.capture(value) for value in shared])
        graph = build.finish(ports)
        inputs = [*(port.value for port in graph.inputs if port.value not in captured), *captured]
        graphs.append(replace(graph, inputs=[Port(f"x{i}", x) for i, x in enumerate(inputs)]))
    return graphs, shared
