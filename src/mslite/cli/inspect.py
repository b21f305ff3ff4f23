"""mslite inspect"""

import json
from collections import Counter
from typing import Any

import click

from mslite.cli import options
from mslite.cli.bare_metal import bare_metal_facts, print_bare_metal
from mslite.cli.output import print_json, print_table, say, shape_text, shapes_text, size_text
from mslite.cli.placement import placement_facts, print_placement
from mslite.errors import Error, quoted
from mslite.ir.file import attachments, records
from mslite.ir.file.read import read_model
from mslite.lite import Interpreter, Model, Port
from mslite.lite._trial import made_up_inputs

_SHOWN_LABELS = 3


@click.command()
@click.argument("model")
@options.input_shape
@options.threads
@options.device
@options.graph
@click.option("--target", metavar="TARGET", help="Give the arena for this one, such as cortex-m4.")
@options.as_json
def inspect(
    model: str,
    shapes: options.Shapes,
    device: str,
    target: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Show a model's inputs, outputs, operators, sizes and attachments.

    With --device, also which layers run there, and why the others do not.
    """
    interpreter = Interpreter(options.open_model(model, shapes), **settings)
    facts = _contents(interpreter.model, settings["graph"])
    on_target = bare_metal_facts(interpreter.model, settings["graph"], shapes, target)
    facts |= on_target or _arena(interpreter, shapes)
    facts["inputs"], facts["outputs"] = (
        list(map(_port, p)) for p in (interpreter.inputs, interpreter.outputs)
    )
    facts["training"] = _training(interpreter, shapes)
    if device not in ("cpu", "cpu,float16"):
        facts["device"] = placement_facts(interpreter.model, settings["graph"], device)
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
    _print_attached(facts)
    say(f"File: {size_text(facts['file_bytes'])}")
    say(f"Weights: {size_text(facts['weight_bytes'])}")
    if on_target:
        print_bare_metal(on_target)
    elif facts["arena_bytes"] is None:
        say("Arena: give --input-shape to see its size")
    else:
        more = ", or more: some shapes depend on the data" if facts["arena_can_grow"] else ""
        say(f"Arena: {facts['arena_bytes']} bytes for {shapes_text(facts['input_shapes'])}{more}")
    if facts["training"]:
        _print_training(facts["training"])
    if device not in ("cpu", "cpu,float16"):
        print_placement(facts["device"])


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
        **_attached(model, graphs.index(graph)),
    }


def _attached(model: Model, graph: int) -> dict[str, Any]:
    from mslite.samples.runner import read_processing

    found = attachments.read_attachments(model._content)
    processing, self_check, replay = (
        bytes(found.get(name, b""))
        for name in (attachments.PROCESSING, attachments.SELF_CHECK, attachments.REPLAY)
    )
    lack: str | None = "convert it again to add one"
    try:
        for record in list(records.split(self_check))[graph:][:1]:
            notes = (x.data.tobytes() for x in records.decode(record) if x.name == "none")
            lack = next(notes, b"").decode(errors="replace") or None
    except ValueError:
        raise Error("the model's self-check is damaged") from None
    return {
        "labels": model.labels,
        "processing": read_processing(processing),
        "self_check": lack is None,
        "self_check_lack": lack,
        "embedded_samples": len(list(records.split(replay))[1:]),
    }


def _print_attached(facts: dict[str, Any]) -> None:
    if labels := facts["labels"]:
        more = ", ..." * (len(labels) > _SHOWN_LABELS)
        say(f"Labels: {len(labels)} ({quoted(labels[:_SHOWN_LABELS])}{more})")
    for name, section in facts["processing"].items():
        given = (f"{key} = {json.dumps(x)}" for key, x in section.items() if x is not None)
        say(f"Processing: [{name}] {', '.join(given)}")
    say("Self-check: " + ("yes" if facts["self_check"] else f"none ({facts['self_check_lack']})"))
    say(f"Embedded samples: {facts['embedded_samples'] or 'none'}")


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


def _training(interpreter: Interpreter, shapes: options.Shapes) -> dict[str, Any] | None:
    if attachments.TRAINING not in attachments.read_attachments(interpreter.model._content):
        return None
    from mslite.learning.sizing import training_facts

    return training_facts(interpreter.model, shapes, interpreter.threads)


def _print_training(facts: dict[str, Any]) -> None:
    say(f"Trainable: {facts['weights']} weights in {len(facts['tensors'])} tensors")
    if facts["memory_bytes"] is None:
        say("Training memory: give --input-shape to see its size")
        return
    say(
        f"Training memory: {facts['memory_bytes']} bytes beside the model, and "
        f"{facts['sample_bytes']} for each sample, for {shapes_text(facts['input_shapes'])}"
    )
