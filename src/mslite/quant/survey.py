"""Runs the float graph on the calibration samples, and keeps statistics of a fixed size."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mslite._progress import tracked
from mslite.errors import Error
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.types import Array
from mslite.lossy.examples import Examples
from mslite.lossy.judge import run_example
from mslite.lossy.running import Program
from mslite.quant.layers import Layer
from mslite.quant.ranges import Histogram
from mslite.quant.rounding import MAX_BLOCK

# More samples change the ranges, and the fitted weights, too little to be worth their time.
MAX_SURVEYED, MAX_FITTED = 256, 64


@dataclass(frozen=True)
class Survey:
    histograms: Mapping[Value, Histogram]
    before_activation: Mapping[Layer, Histogram]
    means: Mapping[Layer, Array]
    """Of `sampled_rows` on the samples that are fitted to, as [groups, depth]."""
    sizes: Mapping[Value, float]
    """How many elements each layer's input and result, and each watched tensor, has on average."""

    @property
    def barred(self) -> set[Value]:
        return {x for x, seen in self.histograms.items() if not seen.is_usable}


def observed(
    graph: Graph, values: Sequence[Value], examples: Examples, title: str
) -> Iterator[dict[Value, Array]]:
    program = Program(graph, values)
    for example in tracked(examples, len(examples), title):
        yield dict(zip(values, run_example(program, example), strict=True))


def sampled_rows(layer: Layer, x: Array, index: int, samples: int) -> Array:
    """One sample's share of the rows that a layer is fitted to."""
    wanted = max(4 * min(layer.matrix.shape[2], MAX_BLOCK), 1024)
    return layer.rows(x, math.ceil(wanted / samples), index)


def take_survey(
    graph: Graph, layers: Collection[Layer], watched: Collection[Value], examples: Examples
) -> Survey:
    activated = [x for x in layers if x.y in watched and x.activation]
    graph, inner = _with_inner_values(graph, activated)
    histograms = {x: Histogram() for x in (*watched, *inner.values())}
    ends = [x for layer in layers for x in (layer.x, layer.y)]
    values = list(dict.fromkeys([*ends, *histograms]))
    examples, fitted = examples[:MAX_SURVEYED], min(len(examples), MAX_FITTED)
    sums: dict[Layer, Array] = {}
    counts, sizes = defaultdict[Layer, int](int), defaultdict[Value, float](float)
    for index, arrays in enumerate(observed(graph, values, examples, "Calibrating")):
        for x, array in arrays.items():
            sizes[x] += array.size / len(examples)
            if x in histograms:
                histograms[x].add(array)
        for layer in layers if index < fitted else ():
            rows = sampled_rows(layer, arrays[layer.x], index, fitted)
            with np.errstate(invalid="ignore"):
                sums[layer] = sums.get(layer, 0) + rows.sum(1, np.float64)
            counts[layer] += rows.shape[1]
    if histograms and not any(seen.is_usable for seen in histograms.values()):
        raise Error("the model computes NaN or infinity from the calibration samples")
    means = {layer: total / max(counts[layer], 1) for layer, total in sums.items()}
    return Survey(histograms, {x: histograms[y] for x, y in inner.items()}, means, sizes)


def _with_inner_values(graph: Graph, layers: list[Layer]) -> tuple[Graph, dict[Layer, Value]]:
    """The graph with these layers' activations as nodes of their own, and what goes into those."""
    by_node, nodes, inner = {layer.node: layer for layer in layers}, [], {}
    for node in graph.nodes:
        if (layer := by_node.get(node)) and (activation := layer.activation):
            inner[layer] = y = Value(layer.y.type)
            nodes.append(Node(layer.without_activation, node.inputs, (y,), node.source))
            node = Node(activation, (y,), node.outputs, node.source)
        nodes.append(node)
    return replace(graph, nodes=nodes), inner
