"""Decides where each node runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto

from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Node, Value
from mslite.lite.devices.backend import Backend
from mslite.lite.devices.cut import smallest_side

_PRODUCTS = ops.Linear, ops.Attention, ops.IntegerProduct, ops.ByteProduct, ops.ConvGradient


class Place(Enum):
    DEVICE = auto()
    CPU = auto()
    CONTROL = auto()
    """An `If` or a `Loop` that the host steps through, because the device has work inside it."""


def is_heavy(node: Node) -> bool:
    return isinstance(node.op, _PRODUCTS)


class Placement:
    def __init__(self, graph: Graph, backend: Backend) -> None:
        self.graph = graph
        self.folded: set[Node] = set()
        """Nodes that depend on sizes and constants alone. The host runs them once for a shape."""
        self.free: set[Node] = set()
        """Those, and nodes that expand weights. Each part that needs one has its own copy."""
        self.places: dict[Node, Place] = {}
        self.reasons: dict[Node, str] = {}
        """Why each of the CPU's nodes is there."""
        self.inner: dict[Node, list[Placement]] = {}
        for node in graph.nodes:
            self._place(node, backend)
        if {Place.CPU, Place.CONTROL}.intersection(self.places.values()) and self.has_heavy_work:
            self._save_copies()

    @property
    def has_heavy_work(self) -> bool:
        """On the device."""
        placed = self.places.items()
        return bool(self.inner) or any(at is Place.DEVICE and is_heavy(n) for n, at in placed)

    def layers(self) -> Iterator[tuple[Node, str | None]]:
        """Each node that works on tensors, subgraphs included, and why it is on the CPU, if so."""
        for node, place in self.places.items():
            if place is not Place.CONTROL:
                yield node, self.reasons.get(node)
            for inner in self.inner.get(node, ()):
                yield from inner.layers()

    def _is_known(self, value: Value | None) -> bool:
        return value is None or value.data is not None or value.producer in self.folded

    def _place(self, node: Node, backend: Backend) -> None:
        can_fold = not node.subgraphs and not isinstance(node.op, ops.Random) and not is_heavy(node)
        if isinstance(node.op, ops.Shape) or (can_fold and all(map(self._is_known, node.inputs))):
            self.free.add(node)
            are_weights = all(x.data is not None for x in node.operands)
            if not (are_weights and node.outputs[0].dtype.is_float) or backend.declines(node):
                self.folded.add(node)
            return
        place, reason = Place.DEVICE, None
        shape_operands = (x for i, x in enumerate(node.inputs) if i in node.op.shape_operands)
        if node.subgraphs:
            inner = [Placement(subgraph, backend) for subgraph in node.subgraphs.values()]
            if any(placement.has_heavy_work for placement in inner):
                place, self.inner[node] = Place.CONTROL, inner
            else:
                reason = "the device takes no product or convolution inside it"
        elif not all(map(self._is_known, shape_operands)):
            reason = "its shape depends on the data"
        else:
            reason = backend.declines(node)
        self.places[node] = Place.CPU if reason else place
        if reason:
            self.reasons[node] = reason

    def _save_copies(self) -> None:
        """Products stay on the device. Its other nodes go where the fewest tensors must cross."""
        touching: dict[Value, list[Node]] = defaultdict(list)
        for node, place in self.places.items():
            # The host reads the conditions of control flow, and passes the rest along.
            steering = node.operands[: 1 + isinstance(node.op, ops.Loop)]
            for x in steering if place is Place.CONTROL else (*node.operands, *node.outputs):
                if x.data is None and x.producer not in self.free:
                    touching[x].append(node)
        on_host = [node for node, place in self.places.items() if place is not Place.DEVICE]
        on_device = set(self.places).difference(on_host)
        heavy = {node for node in on_device if is_heavy(node)}
        moved = smallest_side(touching.values(), on_host, heavy)
        for node in on_device.intersection(moved):
            self.places[node] = Place.CPU
            self.reasons[node] = "that saves a copy between the device and the CPU"
