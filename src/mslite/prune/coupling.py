"""Finds what can be removed from a graph: units, in groups whose members are alike."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mslite.ir.graph import Graph, Node, Value
from mslite.ir.types import Array
from mslite.lossy.answers import answers
from mslite.prune.layers import is_layer, loses_whole_groups
from mslite.prune.links import PINNED, Links
from mslite.prune.rules import link


class Channels(NamedTuple):
    """The axis that a tensor can shrink along, and the unit of each slice."""

    axis: int
    units: Array


@dataclass(frozen=True, eq=False)
class Group:
    """Each of the `units` has `widths[x]` slices in the tensor `x`."""

    units: Array
    widths: dict[Value, int]


@dataclass(frozen=True)
class Coupling:
    """`layers` are those whose weights may change."""

    channels: dict[Value, Channels]
    groups: list[Group]
    layers: list[Node]

    def readers(self, group: Group) -> list[Node]:
        """The layers that mix the group's units into other channels."""
        reading = (node for node in self.layers if node.inputs[0] in group.widths)
        return [node for node in reading if not loses_whole_groups(node)]

    def places(self, group: Group, x: Value) -> Array:
        """[units, width]: where each unit's slices lie in `x`."""
        units = self.channels[x].units
        places = np.flatnonzero(np.isin(units, group.units))
        return places[np.argsort(units[places], kind="stable")].reshape(len(group.units), -1)


def find_coupling(graph: Graph, is_pinned: Callable[[Node], bool] = lambda node: False) -> Coupling:
    """`graph` is simplified. Weights that several nodes share stay as they are."""
    links, uses, layers = Links(), graph.count_uses(), []
    for node in graph.nodes:
        is_fixed = is_pinned(node) or (is_layer(node) and uses[node.operands[1]] > 1)
        if is_fixed or (labels := link(node.op, links, node)) is None:
            links.pin(node.inputs)
        else:
            links.assign(node.outputs[0], labels)
            layers += [node] * is_layer(node)
    links.pin([*answers(graph), *(port.value for port in graph.outputs)])
    channels = _one_axis_each(links)
    return Coupling(channels, _groups(channels), layers)


def _one_axis_each(links: Links) -> dict[Value, Channels]:
    """A tensor stays a box only if it loses whole slices, so each keeps its most varied axis."""
    units, lines = links.units(), {}
    for x, labels in links.labels.items():
        own = units[labels]
        slices = (np.moveaxis(own, axis, 0).reshape(n, -1) for axis, n in enumerate(own.shape))
        axis = int(np.argmax([len(np.unique(each.max(1))) for each in slices]))
        lines[x] = axis, links.only_along(labels, axis).ravel()
    units = links.units()
    return {
        x: Channels(axis, units[line]) for x, (axis, line) in lines.items() if units[line].any()
    }


def _groups(channels: dict[Value, Channels]) -> list[Group]:
    places: defaultdict[int, list[tuple[Value, int]]] = defaultdict(list)
    for x, (_, units) in channels.items():
        for unit, width in zip(*np.unique(units, return_counts=True), strict=True):
            places[int(unit)].append((x, int(width)))
    members = defaultdict(list)
    for unit in sorted(places.keys() - {PINNED}):
        members[tuple(places[unit])].append(unit)
    return [Group(np.array(units), dict(key)) for key, units in members.items() if len(units) > 1]
