"""mslite inspect"""

from collections import Counter
from typing import Any

import click

from mslite.cli import options
from mslite.cli.output import print_json, print_table, say, shape_text, shapes_text, size_text
from mslite.errors import Error
from mslite.ir.file.read import read_model
from mslite.lite import Interpreter, Model, Port
from mslite.lite._trial import made_up_inputs


@click.command()
@click.argument("model")
@options.input_shape
@options.threads
@options.graph
@options.as_json
def inspect(model: str, shapes: options.Shapes, as_json: bool, **settings: Any) -> None:
    """Show a model's inputs, outputs, operators and sizes."""
    interpreter = Interpreter(options.open_model(model, shapes), **settings)
    facts = _contents(interpreter.model, settings["graph"]) | _arena(interpreter, shapes)
    facts["inputs"], facts["outputs"] = (
        list(map(_port, p)) for p in (interpreter.inputs, interpreter.outputs)
    )
    if as_json:
        print_json(facts)
        return
    for title, ports in ("Input", interpreter.inputs), ("Output", interpreter.outputs):
        print_table(
            [title, "Type", "Shape"], ((p.name, p.dtype, shape_text(p.shape)) for p in ports)
        )
        say()
    print_table(["Operator", "Count>"], facts["operators"].items())
    say()
    say(f"File: {size_text(facts['file_bytes'])}")
    say(f"Weights: {size_text(facts['weight_bytes'])}")
    if facts["arena_bytes"] is None:
        say("Arena: give --input-shape to see its size")
    else:
        more = ", or more: some shapes depend on the data" if facts["arena_can_grow"] else ""
        say(f"Arena: {facts['arena_bytes']} bytes for {shapes_text(facts['input_shapes'])}{more}")


def _port(port: Port) -> dict[str, Any]:
    return {"name": port.name, "dtype": str(port.dtype), "shape": port.shape}


def _contents(model: Model, name: str | None) -> dict[str, Any]:
    graphs, manifest = read_model(model._content)
    graph = next(graph for graph in graphs if name in (None, graph.name))
    nodes = list(graph.all_nodes())
    constants = [x.data for node in nodes for x in node.operands if x.data is not None]
    return {
        "graphs": [graph.name for graph in graphs],
        "operators": dict(Counter(node.op.name for node in nodes).most_common()),
        "file_bytes": len(model._content),
        "weight_bytes": sum({data.ctypes.data: data.nbytes for data in constants}.values()),
        "manifest": manifest,
    }


def _arena(interpreter: Interpreter, shapes: options.Shapes) -> dict[str, Any]:
    try:
        inputs = made_up_inputs(interpreter, shapes, interpreter.prepare)
    except Error:
        if shapes:
            raise
        return {"arena_bytes": None}
    return {
        "arena_bytes": interpreter.memory.arena_bytes,
        "arena_can_grow": interpreter.memory.can_grow,
        "input_shapes": {name: x.shape for name, x in inputs.items()},
    }
