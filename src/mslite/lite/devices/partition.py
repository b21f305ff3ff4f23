"""Cuts a placed graph into parts that run in turn, with few copies between them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mslite.ir.graph import Graph, Node, Port, Value
from mslite.lite.devices.placement import Place, Placement

_TURNS = (Place.DEVICE, Place.CPU, Place.CONTROL), (Place.CPU, Place.DEVICE, Place.CONTROL)


class Part(NamedTuple):
    place: Place
    graph: Graph
    """Its values are those of the whole graph."""


def partition(placement: Placement) -> list[Part]:
    places = _with_exposed_free_nodes(placement)
    stages = min((_stages(placement.graph, places, turns) for turns in _TURNS), key=len)
    order = {node: index for index, node in enumerate(placement.graph.nodes)}
    parts, needed = [], {port.value for port in placement.graph.outputs}
    for stage in reversed(stages):
        place = places[stage[0]]
        # Control flow gets the results of free nodes from a part before it.
        copied = set() if place is Place.CONTROL else _free_sources(stage, placement.free)
        nodes = sorted({*stage, *copied}, key=order.__getitem__)
        made = {y for node in nodes for y in node.outputs}
        read = (x for node in nodes for x in node.operands if x.data is None and x not in made)
        inputs = list(dict.fromkeys(read))
        outputs = [y for node in stage for y in node.outputs if y in needed]
        if outputs:
            parts.append(Part(place, Graph(_ports(inputs), nodes, _ports(outputs))))
            needed.update(inputs)
    return parts[::-1]


def _with_exposed_free_nodes(placement: Placement) -> dict[Node, Place]:
    """A free node needs a part of its own only if its result is read outside every part."""
    exposed = [port.value for port in placement.graph.outputs]
    exposed += (x for node in placement.inner for x in node.operands)
    sources = (x.producer for x in exposed if x.producer)
    return placement.places | {node: Place.DEVICE for node in sources if node in placement.free}


def _stages(graph: Graph, places: dict[Node, Place], turns: Sequence[Place]) -> list[list[Node]]:
    """The places take turns, and each runs all that it can. That gives the fewest turns."""
    ready: dict[Value, int] = {}
    stages: dict[tuple[int, int], list[Node]] = defaultdict(list)
    for index, node in enumerate(graph.nodes):
        turn = max((ready.get(x, 0) for x in node.operands), default=0)
        if place := places.get(node):
            turn += (turns.index(place) - turn) % len(turns)
            stages[turn, index * (place is Place.CONTROL)].append(node)
        ready.update(dict.fromkeys(node.outputs, turn))
    return [stages[key] for key in sorted(stages)]


def _free_sources(nodes: Sequence[Node], free: set[Node]) -> set[Node]:
    found, pending = set(), list(nodes)
    while pending:
        for source in (x.producer for x in pending.pop().operands):
            if source and source in free and source not in found:
                found.add(source)
                pending.append(source)
    return found


def _ports(values: Sequence[Value]) -> list[Port]:
    return [Port(str(index), value) for index, value in enumerate(values)]
