"""Runs graphs on the native runtime, to see their results or the values inside them."""

from collections.abc import Sequence
from dataclasses import replace

from mslite.converter.passes import PASSES
from mslite.converter.pipeline import optimize
from mslite.ir.builder import Builder
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.transforms.inlining import inline
from mslite.ir.transforms.markers import drop_barriers
from mslite.ir.types import Array
from mslite.lite import Interpreter, Model


def simplified(graph: Graph) -> Graph:
    """Channels-last, with scales, shifts, residuals and activations fused into the products.

    Pointwise functions are still nodes of their own.
    """
    for run_pass in PASSES:
        graph = run_pass(graph)
        if run_pass.name == "fuse linear":
            break
    return graph


class Program:
    """A function from the graph's inputs, states included, to `values`, or else to its outputs."""

    def __init__(self, graph: Graph, values: Sequence[Value] | None = None) -> None:
        wanted = [port.value for port in graph.outputs] if values is None else values
        build = Builder()
        inputs = [build.input(str(n), port.value.type) for n, port in enumerate(graph.inputs)]
        results = inline(build, replace(graph, outputs=[Port("", y) for y in wanted]), inputs)
        part = build.finish([Port(f"y{n}", y) for n, y in enumerate(results)])
        model = Model._adopt(write_model([drop_barriers(optimize(part))], {}))
        self.interpreter = Interpreter(model)

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        return list(self.interpreter.run({str(n): x for n, x in enumerate(inputs)}).values())
