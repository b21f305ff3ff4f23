"""Ranks each group's units by how much the answers would change without them.

With samples, this is the optimal brain surgeon on channels: a unit costs what the others cannot
predict of it, weighted by the answers' gradient, in each layer that reads it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mslite._dtypes import DType
from mslite._progress import tracked
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Port, Value
from mslite.ir.terms import Term
from mslite.ir.transforms.autodiff import pull_back
from mslite.ir.transforms.inlining import same_inputs
from mslite.ir.transforms.markers import lower_markers
from mslite.ir.types import Array
from mslite.lossy.answers import answers
from mslite.lossy.examples import Examples
from mslite.lossy.running import Program
from mslite.prune.choosing import Ranking
from mslite.prune.coupling import Coupling, Group
from mslite.prune.layers import bias_of, filters_of, loses_whole_groups

_ROWS_PER_SAMPLE, _BUFFERED_ROWS, _MAX_COLUMNS = 512, 1024, 4096
_ROUNDS, _CANDIDATES_PER_PICK = 24, 3


def rank_by_weights(coupling: Coupling, group: Group) -> Ranking:
    """A unit's harm is its share of the group's signal, judged by the weights on both sides."""
    written, read = np.zeros((2, len(group.units)))
    for node in coupling.layers:
        if (y := node.outputs[0]) in group.widths and not loses_whole_groups(node):
            squares = np.square(filters_of(node), dtype=np.float64)
            energy = squares.reshape(len(squares), -1).sum(1)
            if (bias := bias_of(node)) and bias.data is not None:
                energy += np.square(bias.data.clip(0), dtype=np.float64)
            written += _shares(energy)[coupling.places(group, y)].sum(1)
    for node in (readers := coupling.readers(group)):
        squares = np.square(filters_of(node), dtype=np.float64)
        energy = squares.reshape(-1, squares.shape[-1]).sum(0)
        places = coupling.places(group, node.operands[0])
        read += _shares(energy)[places % len(energy)].sum(1)
    shares = _shares(np.sqrt(written * read))
    order = np.argsort(shares, kind="stable")
    # What is lost, over what is left: it rises steeply, which spreads the cut over the layers.
    lost = np.cumsum(np.append(0, shares[order]))
    return Ranking(order, np.diff(lost / np.maximum(1 - lost, 1e-3) ** 2) * len(readers))


def _shares(x: Array) -> Array:
    x = np.nan_to_num(x, posinf=0)
    return np.asarray(x / (x.sum() or 1))


def rank_by_samples(graph: Graph, coupling: Coupling, examples: Examples) -> list[Ranking]:
    watched = [
        {node: _Watch(coupling.places(group, node.operands[0])) for node in coupling.readers(group)}
        for group in coupling.groups
    ]
    readers = list(dict.fromkeys(node for watches in watched for node in watches))
    program, random = Program(_probe(graph, readers)), np.random.default_rng(0)
    for example in tracked(examples, len(examples), "Ranking channels"):
        results = program(example.inputs)
        seen = dict(zip(readers, zip(results[::2], results[1::2], strict=True), strict=True))
        for watches in watched:
            for node, watch in watches.items():
                watch.add(*seen[node], random)
    return [
        _rank([watches.pop(node).finish() for node in list(watches)], len(group.units))
        for group, watches in zip(coupling.groups, watched, strict=True)
    ]


def _probe(graph: Graph, readers: Sequence[Node]) -> Graph:
    """Gives each reader's input, and a gradient of the answers that flows through it alone."""
    build, nodes, taps = Builder(), [], dict.fromkeys(readers)
    new = dict(zip((port.value for port in graph.inputs), same_inputs(build, graph), strict=True))
    for node in graph.nodes:
        build.source = node.source
        inputs: list[Any] = [x and new.get(x, x) for x in node.inputs]
        if node in taps:
            taps[node] = inputs[0] = build(ops.Identity(), inputs[0])
            nodes.append(inputs[0].producer)
        results = build.emit(node.op, inputs)
        nodes.append(Node(node.op, tuple(inputs), tuple(results), node.source))
        new.update(zip(node.outputs, results, strict=True))
    seeds = {}
    for answer in answers(graph):
        y = Term(build, new[answer]).cast(DType.FLOAT32)
        size = ((y * y).sum(*range(y.rank)) + 1e-12).apply(ops.Sqrt())
        # A random direction, of whatever shape the answer has: its own low digits.
        direction = (y / size * 1e5).apply(ops.Sin()) / size
        seeds[new[answer]] = direction.cast(answer.dtype).value
    sources: list[Value] = list(filter(None, taps.values()))
    pairs = zip(sources, pull_back(build, nodes, seeds, sources), strict=True)
    return lower_markers(build.finish([Port("", x) for pair in pairs for x in pair]))


class _Surgery(NamedTuple):
    """One reader's view of some units, each `width` neighbouring columns of the matrices."""

    precision: Array
    """The inverse covariance of the input."""
    curvature: Array
    """The second moment of the gradient."""
    width: int

    def harms(self) -> Array:
        count = len(self.precision) // self.width
        own = np.arange(count)
        precision, curvature = (
            x.reshape(count, self.width, count, self.width)[own, :, own]
            for x in (self.precision, self.curvature)
        )
        return np.asarray(np.trace(np.linalg.solve(precision, curvature), axis1=1, axis2=2))

    def among(self, units: Array) -> "_Surgery":
        box = np.ix_(*[self._columns(units)] * 2)
        return _Surgery(self.precision[box], self.curvature[box], self.width)

    def without(self, units: Array) -> "_Surgery":
        """The others take over what they can predict of these units, and so their gradient."""
        others = np.delete(np.arange(len(self.precision) // self.width), units)
        gone, rest = self.among(units), self.among(others)
        across = np.ix_(self._columns(units), self._columns(others))
        mixing = -np.linalg.solve(gone.precision, self.precision[across])
        half = self.curvature[across] + gone.curvature @ mixing / 2
        rest.precision[...] += self.precision[across].T @ mixing
        rest.curvature[...] += np.vstack([mixing, half]).T @ np.vstack([half, mixing])
        return rest

    def _columns(self, units: Array) -> Array:
        return np.ravel(units[:, None] * self.width + np.arange(self.width))


def _rank(readers: list[_Surgery], count: int) -> Ranking:
    """Picks one unit at a time among a few candidates, and updates the rest once for each round."""
    left, order, harms = np.arange(count), [], []
    while readers and len(left):
        picks = min(-(-count // _ROUNDS), len(left))
        cheapest = np.argsort(sum(x.harms() for x in readers), kind="stable")
        candidates, picked = cheapest[: picks * _CANDIDATES_PER_PICK], []
        few = [x.among(candidates) for x in readers]
        for _ in range(picks):
            own = np.sum([x.harms() for x in few], 0)
            best = own.argmin(keepdims=True)
            harms.append(max(own[best[0]], 0))
            picked.append(candidates[best[0]])
            candidates, few = np.delete(candidates, best), [x.without(best) for x in few]
        order += left[picked].tolist()
        left, readers = np.delete(left, picked), [x.without(np.array(picked)) for x in readers]
    return Ranking(np.array([*order, *left]), np.array(harms + [0] * len(left)))


class _Watch:
    """Streams the moments of one group's part of a reader's input, and of its gradient."""

    def __init__(self, places: Array) -> None:
        self._places, self._width = places, 0
        self._buffers: tuple[list[Array], list[Array]] = [], []
        self._moments: list[Any] = [0, 0]
        self._origin: Any = None
        self._sum, self._rows = np.zeros(()), 0
        self._gates: list[Array] = []

    def add(self, x: Array, dx: Array, random: np.random.Generator) -> None:
        x, dx = (
            y.reshape(-1, y.shape[-1])[:, self._places].astype(np.float32, copy=False)
            for y in (x, dx)
        )
        if not (x.size and np.isfinite(x).all() and np.isfinite(dx).all()):
            return
        if not self._width:
            # In a flattened map, a unit's columns are its pixels, which are better seen as rows.
            is_map = len(x) == 1 or self._places.size > _MAX_COLUMNS
            self._width = 1 if is_map else self._places.shape[1]
        if self._width == 1:
            x, dx = x.swapaxes(1, 2), dx.swapaxes(1, 2)
        x, dx = (y.reshape(-1, len(self._places) * self._width) for y in (x, dx))
        # Measuring from near the mean keeps the covariance from cancelling in float32.
        self._origin = x.mean(0) if self._origin is None else self._origin
        x = x - self._origin
        self._gates.append(np.stack([np.einsum("rc,rc->c", x, dx), dx.sum(0)]))
        rows = random.permutation(len(x))[:_ROWS_PER_SAMPLE]
        self._sum, self._rows = self._sum + x[rows].sum(0), self._rows + len(rows)
        self._buffers[0].append(x[rows])
        self._buffers[1].append(dx[rows] * np.float32(np.sqrt(len(x) / len(rows))))
        if sum(map(len, self._buffers[0])) >= _BUFFERED_ROWS:
            self._flush()

    def finish(self) -> _Surgery:
        if not self._rows:
            return _Surgery(np.eye(len(self._places)), np.eye(len(self._places)), 1)
        self._flush()
        mean = self._sum / self._rows
        covariance = self._moments[0] / self._rows - np.outer(mean, mean)
        curvature = self._moments[1].astype(np.float64) / len(self._gates)
        variances = np.diag(covariance).clip(0)
        # The two matrices treat pixels as independent. Switching whole channels shows how far off
        # that is in this layer.
        products, sums = np.stack(self._gates, 1)
        assumed = variances @ np.diag(curvature)
        curvature *= np.square(products - sums * mean).mean(0).sum() / (assumed or 1)
        # With few rows, every unit would seem predictable.
        doubt = 1e-4 + min(0.25 * (len(mean) / self._rows) ** 3, 0.5)
        covariance[np.diag_indices(len(mean))] += doubt * variances + 1e-7 * (variances.mean() or 1)
        return _Surgery(np.linalg.inv(covariance), curvature, self._width)

    def _flush(self) -> None:
        for at, buffer in enumerate(self._buffers):
            if buffer:
                rows = np.concatenate(buffer)
                self._moments[at] += rows.T @ rows
                buffer.clear()
