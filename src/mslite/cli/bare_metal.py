"""What `mslite inspect --target` adds."""

import importlib.util
from dataclasses import asdict
from typing import Any

from mslite.cli import options
from mslite.cli.output import note, say, shapes_text
from mslite.errors import Error
from mslite.lite import Model


def bare_metal_facts(
    model: Model, graph: str | None, shapes: options.Shapes, target: str | None
) -> dict[str, Any]:
    """Nothing for a target with a heap."""
    if target is None:
        return {}
    if not importlib.util.find_spec("numba"):
        raise Error("--target needs the cross tools", 'in a clone, run: pip install ".[cross]"')
    from mslite.lite.builder.targets import builder_for, cortex_m

    builder_for(target)
    if target not in cortex_m.NAMES:
        note(f"{target} has a heap, and takes an arena like this machine's.")
        return {}
    note(f"Measuring on an emulated {target}. The first time takes a minute or two.")
    return {"target": target, "arena_can_grow": False} | asdict(
        cortex_m.measure(model, graph, shapes)
    )


def print_bare_metal(facts: dict[str, Any]) -> None:
    shapes = shapes_text(facts["input_shapes"])
    say(f"Arena: {facts['arena_bytes']} bytes on {facts['target']} for {shapes}, tables included")
    if facts["check_arena_bytes"]:
        say(f"Arena with the self-check: {facts['check_arena_bytes']} bytes")
