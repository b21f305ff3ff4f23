"""Runs a graph's parts in turn, and steps through the control flow between them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Node, Value
from mslite.lite.devices.backend import Backend, require_memory
from mslite.lite.devices.partition import partition
from mslite.lite.devices.parts import CpuPart, DevicePart
from mslite.lite.devices.placement import Place, Placement, is_heavy


@dataclass
class Resources:
    """What the schedules of one interpreter share."""

    backend: Backend
    threads: int
    is_cancelled: bool = False


class Schedule:
    def __init__(self, placement: Placement, resources: Resources) -> None:
        self._graph, self._resources = placement.graph, resources
        self._children: list[CpuPart | DevicePart | Schedule] = []
        self._steps = [
            (self._step(place, graph, placement), _values(graph.inputs), _values(graph.outputs))
            for place, graph in partition(placement)
        ]
        self._inputs, self._outputs = _values(self._graph.inputs), _values(self._graph.outputs)

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        arrays = dict(zip(self._inputs, inputs, strict=True))
        for step, read, made in self._steps:
            if self._resources.is_cancelled:
                raise Error("the run was cancelled")
            arrays.update(zip(made, step([arrays[x] for x in read]), strict=True))
        return [arrays.get(y, y.data) for y in self._outputs]

    def prepare(self, inputs: Sequence[Any]) -> None:
        """Compile the parts that read nothing but the inputs. Other shapes are not known yet."""
        arrays = dict(zip(self._inputs, inputs, strict=True))
        for step, read, _ in self._steps:
            if isinstance(step, DevicePart) and all(x in arrays for x in read):
                step.prepare([arrays[x] for x in read])

    def parts(self) -> Iterator[CpuPart | DevicePart]:
        for child in self._children:
            yield from child.parts() if isinstance(child, Schedule) else [child]

    def _step(self, place: Place, graph: Graph, placement: Placement) -> Callable[..., list[Any]]:
        backend = self._resources.backend
        if place is Place.CONTROL:
            (node,) = graph.nodes
            inner = [Schedule(each, self._resources) for each in placement.inner[node]]
            self._children += inner
            run = _branch if isinstance(node.op, ops.If) else partial(_loop, node, backend)
            return partial(_control, graph, partial(run, *inner))
        limit, profile = backend.request.memory_limit or 0, backend.request.profile
        self._children.append(
            part := CpuPart(graph, self._resources.threads, limit, profile)
            if place is Place.CPU
            else DevicePart(graph, placement.folded, backend)
        )
        return part


def schedule_on(device: str, graph: Graph, resources: Resources) -> Schedule:
    """Whoever asks for a device is told when the CPU would do the work."""
    placement = Placement(graph, resources.backend)
    layers = list(placement.layers())
    left = [(node, f"{node.op.name} '{node.source}': {why}") for node, why in layers if why]
    heavy = [text for node, text in left if is_heavy(node) or any(map(is_heavy, _inside(node)))]
    if left and len(left) == len(layers):
        cause = heavy[0] if heavy else left[0][1]
        raise Error(f"no layer can run on '{device}' ({cause})", "run it on 'cpu'")
    if heavy:
        message = f"{len(heavy)} of the heavy layers run on the CPU, not on '{device}' ({heavy[0]})"
        warnings.warn(message, stacklevel=4)
    return Schedule(placement, resources)


def _inside(node: Node) -> list[Node]:
    return [inner for graph in node.subgraphs.values() for inner in graph.all_nodes()]


def _values(ports: Sequence[Any]) -> list[Value]:
    return [port.value for port in ports]


def _control(graph: Graph, run: Callable[..., list[Any]], inputs: Sequence[Any]) -> list[Any]:
    (node,), arrays = graph.nodes, dict(zip(_values(graph.inputs), inputs, strict=True))
    results = run(*(arrays.get(x, x.data) for x in node.operands))
    return [results[node.outputs.index(y)] for y in _values(graph.outputs)]


def _number(x: Any) -> Any:
    if (array := np.asarray(x)).size != 1:
        raise Error(f"a condition or a trip count has {array.size} elements, and needs one")
    return array.item()


def _branch(first: Schedule, second: Schedule, condition: Any, *operands: Any) -> list[Any]:
    return (first if _number(condition) else second)(operands)


def _loop(
    node: Node, backend: Backend, body: Schedule, limit: Any, condition: Any, *operands: Any
) -> list[Any]:
    op = node.op
    assert isinstance(op, ops.Loop)
    state, others = operands[: op.carried], list(map(backend.hold, operands[op.carried :]))
    rows: list[list[Any]] = []
    trips, going = _number(limit), np.array(True)
    while len(rows) < trips and _number(condition):
        condition, *results = body([np.array(len(rows), np.int64), going, *state, *others])
        state = tuple(results[: op.carried])
        rows.append(list(map(np.asarray, results[op.carried :])))
        require_memory(len(rows) * sum(y.nbytes for y in rows[-1]), backend.request.memory_limit)
    if not rows:
        scans = node.outputs[op.carried :]
        shapes = ([n if isinstance(n, int) else 0 for n in y.shape[1:]] for y in scans)
        empties = zip(shapes, scans, strict=True)
        return [*state, *(np.empty([0, *shape], y.dtype.numpy) for shape, y in empties)]
    try:
        return [*state, *map(np.stack, zip(*rows, strict=True))]
    except ValueError:
        raise Error(f"Loop '{node.source}': the shapes do not match") from None
