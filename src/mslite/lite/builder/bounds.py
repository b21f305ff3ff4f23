"""Whether a graph takes the same memory on every run, as a fixed arena needs."""

from collections.abc import Iterable

from mslite.errors import Error
from mslite.ir.file.attachments import read_growing_axes
from mslite.ir.file.read import read_model
from mslite.ir.graph import Graph, Value
from mslite.ir.operators import If, Loop, Random, Shape
from mslite.lite._model import Model

_REMEDY = "build without --for, run your largest inputs, and read msl_arena_peak()"


def require_fixed_memory(model: Model, name: str | None) -> None:
    """Given its inputs' shapes."""
    graph = next(x for x in read_model(model._content)[0] if name in (None, x.name))
    for port, axis in zip(graph.inputs, read_growing_axes(model._content, name), strict=True):
        if axis >= 0:
            raise Error(f"no arena bounds the model: its state '{port.name}' grows", _REMEDY)
    _varying(graph, [True] * len(graph.inputs))


def _varying(graph: Graph, inputs: Iterable[bool]) -> list[bool]:
    """Which outputs depend on the elements of the model's inputs, given which inputs do."""
    found: set[Value] = {x.value for x, varies in zip(graph.inputs, inputs, strict=True) if varies}
    for node in graph.nodes:
        flags, op = [x in found for x in node.inputs], node.op
        decides = [flags[index] for index in op.shape_operands if index < len(flags)]
        if isinstance(op, If):
            decides.append(flags[0])
            _varying(op.then_branch, flags[1:])
            _varying(op.else_branch, flags[1:])
        elif isinstance(op, Loop):
            inner = [2 <= index < 2 + op.carried or x for index, x in enumerate(flags)]
            decides += *flags[:2], _varying(op.body, inner)[0]
        if any(decides):
            cause = f"what {op.name} '{node.source}' takes depends on the data"
            raise Error(f"no arena bounds the model: {cause}", _REMEDY)
        if isinstance(op, Random) or (any(flags) and not isinstance(op, Shape)):
            found.update(node.outputs)
    return [port.value in found for port in graph.outputs]
