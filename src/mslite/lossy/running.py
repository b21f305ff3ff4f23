"""Runs graphs on the native runtime, to see their results or the values inside them."""

from collections.abc import Iterator, Sequence

from mslite._progress import tracked
from mslite.converter.passes import PASSES
from mslite.errors import Error
from mslite.ir.file.write import write_model
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.transforms.markers import drop_barriers
from mslite.ir.types import Array
from mslite.lite import Interpreter, Model
from mslite.lossy.examples import Example, Examples

_SIMPLIFYING = [run_pass.name for run_pass in PASSES].index("fuse linear") + 1


def simplified(graph: Graph) -> Graph:
    """Channels-last, with scales, shifts, residuals and activations fused into the products.

    Pointwise functions are still nodes of their own.
    """
    for run_pass in PASSES[:_SIMPLIFYING]:
        graph = run_pass(graph)
    return graph


class Program:
    """A function from the graph's inputs, states included, to `values`, or else to its outputs.

    A graph that `is_part` of a simplified one may have sizes whose origins lie outside it.
    """

    def __init__(
        self, graph: Graph, values: Sequence[Value] | None = None, is_part: bool = False
    ) -> None:
        wanted = [port.value for port in graph.outputs] if values is None else values
        inputs = [Port(str(n), port.value) for n, port in enumerate(graph.inputs)]
        graph = Graph(inputs, graph.nodes, [Port(f"y{n}", y) for n, y in enumerate(wanted)])
        for run_pass in PASSES[_SIMPLIFYING if is_part else 0 :]:
            graph = run_pass(graph)
        self.interpreter = Interpreter(Model._adopt(write_model([drop_barriers(graph)], {})))

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        return list(self.interpreter.run({str(n): x for n, x in enumerate(inputs)}).values())


def run_example(program: Program, example: Example) -> list[Array]:
    try:
        return program(example.inputs)
    except Error as error:
        raise Error(f"sample '{example.name}': {error}") from None


def observed(
    graph: Graph, values: Sequence[Value], examples: Examples, title: str
) -> Iterator[dict[Value, Array]]:
    program = Program(graph, values)
    for example in tracked(examples, len(examples), title):
        yield dict(zip(values, run_example(program, example), strict=True))
