"""A model's weight tensors, each once, with the nodes that read it and what they multiply it by."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mslite.ir.graph import Graph, Node
from mslite.ir.transforms.compressed import by_rows, weights_of
from mslite.ir.types import Array
from mslite.lossy.examples import Examples
from mslite.lossy.job import Job
from mslite.lossy.running import observed
from mslite.quant.layers import Layer
from mslite.quant.rounding import ROWS_WANTED, Nearest, round_adaptively

# The inputs of more layers than fit in this take another pass over the samples.
_HELD_FLOATS = 1 << 26
MAX_SAMPLES = 512
_IMAGE_CHANNELS = 4


@dataclass(eq=False)
class Tied:
    """`weights` are laid out `by_rows`."""

    weights: Array
    nodes: list[Node] = field(default_factory=list)

    @property
    def matrix(self) -> Array:
        return self.weights.reshape(len(self.weights), -1)

    @property
    def reads_image(self) -> bool:
        """Such a layer is small, and loses the most."""
        return self.weights.ndim == 4 and self.weights.shape[-1] <= _IMAGE_CHANNELS


@dataclass(frozen=True)
class Seen:
    """Some of a layer's inputs, as [groups, count, depth]."""

    layer: Layer
    rows: Array

    def strengths(self, filters: int) -> Array:
        """For each weight, the mean square of its input, up to a factor, and never quite zero."""
        rows = self.rows / np.maximum(np.abs(self.rows).max(), np.finfo(np.float32).tiny)
        squares = np.square(rows).mean(1)
        squares += 0.05 * squares.mean(1, keepdims=True) + 1e-12
        return np.repeat(squares, filters // len(rows), 0)

    def fitted(self, matrix: Array, nearest: Nearest) -> Array:
        grouped = matrix.reshape(len(self.rows), -1, matrix.shape[1])
        fitted = round_adaptively(grouped, self.rows, nearest, self.layer.channels)
        return fitted.reshape(matrix.shape)


def find_tensors(graph: Graph, job: Job) -> list[Tied]:
    """Those that are finite and that no pinned layer reads.

    They are told apart by content, as exporters write a tied table twice, and once transposed.
    """
    found: dict[tuple[tuple[int, ...], bytes], Tied] = {}
    for node in filter(weights_of, graph.all_nodes()):
        weights = by_rows(node)
        key = weights.shape, hashlib.sha256(np.ascontiguousarray(weights).data).digest()
        found.setdefault(key, Tied(weights)).nodes.append(node)
    free = (tied for tied in found.values() if not any(map(job.is_pinned, tied.nodes)))
    return [tied for tied in free if np.isfinite(tied.weights).all()]


def with_inputs(
    tensors: Sequence[Tied], graph: Graph, samples: Examples | None
) -> Iterator[tuple[Tied, Seen | None]]:
    """Inputs are known only where every reader is a layer of the graph itself, not of a loop."""
    outer, waiting, held = set(graph.nodes), dict[Tied, list[Layer]](), 0
    for tied in tensors:
        layers = [layer for node in tied.nodes if node in outer and (layer := Layer.of(node))]
        if not samples or len(layers) < len(tied.nodes) or len({x.groups for x in layers}) > 1:
            yield tied, None
            continue
        floats = ROWS_WANTED * tied.weights[0].size * layers[0].groups
        if waiting and held + floats > _HELD_FLOATS:
            yield from _observe(waiting, graph, samples)
            waiting, held = {}, 0
        waiting[tied], held = layers, held + floats
    if samples and waiting:
        yield from _observe(waiting, graph, samples)


def _observe(
    readers: dict[Tied, list[Layer]], graph: Graph, samples: Examples
) -> Iterator[tuple[Tied, Seen | None]]:
    samples = samples[:MAX_SAMPLES]
    values = list(dict.fromkeys(layer.x for layers in readers.values() for layer in layers))
    parts = {tied: list[Array]() for tied in readers}
    for seed, arrays in enumerate(observed(graph, values, samples, "Watching the layers' inputs")):
        for tied, layers in readers.items():
            most = -(-ROWS_WANTED // (len(samples) * len(layers)))
            parts[tied] += [x.rows(arrays[x.x], most, seed) for x in layers if arrays[x.x].size]
    for tied, layers in readers.items():
        some = parts.pop(tied)
        is_usable = some and np.isfinite(rows := np.concatenate(some, 1)).all()
        yield tied, Seen(layers[0], rows) if is_usable else None
