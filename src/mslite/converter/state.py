"""Binds outputs to inputs, so that a recurrent state or a cache stays inside the interpreter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mslite.errors import Error, quoted, unknown_input
from mslite.ir import dims
from mslite.ir.graph import Graph, Port


def bind_state(graphs: Sequence[Graph], bindings: Mapping[str, str]) -> list[Graph]:
    """`bindings` maps an input to the output that feeds it. `*` is the same text in both."""
    if not isinstance(bindings, Mapping) or not all(
        isinstance(name, str) for pair in bindings.items() for name in pair
    ):
        raise Error(f"{bindings!r} is no state", "map inputs to outputs, as in {'h': 'next_h'}")
    for pattern in bindings:
        names = [port.name for graph in graphs for port in graph.inputs]
        if all(_wildcard(pattern, name) is None for name in names):
            raise unknown_input(pattern, names)
    return [replace(g, inputs=[_bound(port, g, bindings) for port in g.inputs]) for g in graphs]


def _wildcard(pattern: str, name: str) -> str | None:
    """What the pattern's `*` stands for in `name`, or None if they do not match."""
    head, star, tail = pattern.partition("*")
    middle = name[len(head) : len(name) - len(tail)] if star else ""
    return middle if head + middle + tail == name else None


def _bound(port: Port, graph: Graph, bindings: Mapping[str, str]) -> Port:
    outputs = {output.name: output.value for output in graph.outputs}
    for pattern, target in bindings.items():
        middle = _wildcard(pattern, port.name)
        if middle is None:
            continue
        name = target.replace("*", middle, 1)
        if name not in outputs:
            raise Error(f"the model has no output '{name}'", f"name one of {quoted(outputs)}")
        old, new = port.value, outputs[name]
        if (old.dtype, old.rank) != (new.dtype, new.rank) or not all(
            map(dims.may_equal, old.shape, new.shape)
        ):
            raise Error(f"output '{name}', {new.type}, cannot feed input '{port.name}', {old.type}")
        return replace(port, state=name)
    return port
