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
_COMPARED_ROWS = 512


@dataclass(frozen=True)
class Survey:
    histograms: Mapping[Value, Histogram]
    before_activation: Mapping[Layer, Histogram]
    products: Mapping[Layer, Array]
    """Of the `compared_rows` of the samples that are fitted to, as [groups, rows, filters]."""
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


def compared_rows(rows: Array, samples: int) -> Array:
    """Those of a sample's rows at which the float network's products are kept."""
    return rows[:, : math.ceil(_COMPARED_ROWS / samples)]


def take_survey(
    graph: Graph, layers: Collection[Layer], watched: Collection[Value], examples: Examples
) -> Survey:
    activated = [x for x in layers if x.y in watched and x.activation]
    graph, inner = _with_inner_values(graph, activated)
    histograms = {x: Histogram() for x in (*watched, *inner.values())}
    ends = [x for layer in layers for x in (layer.x, layer.y)]
    values = list(dict.fromkeys([*ends, *histograms]))
    examples, fitted = examples[:MAX_SURVEYED], min(len(examples), MAX_FITTED)
    parts, sizes = defaultdict[Layer, list[Array]](list), defaultdict[Value, float](float)
    for index, arrays in enumerate(observed(graph, values, examples, "Calibrating")):
        for x, array in arrays.items():
            sizes[x] += array.size / len(examples)
            if x in histograms:
                histograms[x].add(array)
        for layer in layers if index < fitted else ():
            rows = compared_rows(sampled_rows(layer, arrays[layer.x], index, fitted), fitted)
            with np.errstate(all="ignore"):
                parts[layer].append(rows @ layer.matrix.swapaxes(1, 2))
    if histograms and not any(seen.is_usable for seen in histograms.values()):
        raise Error("the model computes NaN or infinity from the calibration samples")
    products = {layer: np.concatenate(parts.pop(layer), 1) for layer in layers}
    return Survey(histograms, {x: histograms[y] for x, y in inner.items()}, products, sizes)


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
