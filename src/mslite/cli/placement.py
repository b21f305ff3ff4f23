"""What `mslite inspect --device` shows."""

from collections import Counter
from contextlib import closing
from typing import Any

from mslite.cli.output import print_table, say
from mslite.ir.file.read import read_model
from mslite.lite import Model
from mslite.lite.devices.opening import open_backend
from mslite.lite.devices.partition import partition
from mslite.lite.devices.placement import Placement


def placement_facts(model: Model, name: str | None, device: str) -> dict[str, Any]:
    graph = next(x for x in read_model(model._content)[0] if name in (None, x.name))
    with closing(open_backend(device)) as backend:
        placement = Placement(graph, backend)
    return {
        "name": device,
        "hardware": backend.description,
        "parts": [part.place.name.lower() for part in partition(placement)],
        "layers": [
            {"name": node.source, "op": node.op.name, "on": "cpu" if why else device, "why": why}
            for node, why in placement.layers()
        ],
    }


def print_placement(facts: dict[str, Any]) -> None:
    layers = facts["layers"]
    taken = Counter(x["op"] for x in layers if not x["why"])
    say()
    say(f"On {facts['name']} ({facts['hardware']}): {taken.total()} of {len(layers)} layers")
    say(f"Parts, in turn: {', '.join(facts['parts'])}")
    if taken:
        say()
        print_table([f"On {facts['name']}", "Count>"], taken.most_common())
    if left := [(x["name"], x["op"], x["why"]) for x in layers if x["why"]]:
        say()
        print_table(["On the CPU", "Operator", "Why"], left)
