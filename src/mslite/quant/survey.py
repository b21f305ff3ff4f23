"""Runs the float graph on the calibration samples, and keeps statistics of a fixed size."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.types import Array
from mslite.lossy.examples import Examples
from mslite.lossy.running import observed
from mslite.quant.layers import Layer, positions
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
    """Of the `compared_rows` of the samples that are fitted to, as [groups, rows, filters].

    They are NaN where a clip hides them, and infinite where they are no numbers.
    """
    sizes: Mapping[Value, float]
    """How many elements each layer's input and result, and each watched tensor, has on average."""

    @property
    def barred(self) -> set[Value]:
        return {x for x, seen in self.histograms.items() if not seen.is_usable}


def sampled_rows(layer: Layer, x: Array, index: int, samples: int) -> Array:
    """One sample's share of the rows that a layer is fitted to."""
    return layer.rows(x, _rows_of_each(layer, samples), index)


def _rows_of_each(layer: Layer, samples: int) -> int:
    return math.ceil(max(4 * min(layer.matrix.shape[2], MAX_BLOCK), 1024) / samples)


def _visible_products(layer: Layer, x: Array, y: Array, index: int, samples: int) -> Array:
    rows = compared_rows(sampled_rows(layer, x, index, samples), samples)
    with np.errstate(all="ignore"):
        products = rows @ layer.matrix.swapaxes(1, 2)
    results, op = y.reshape(-1, layer.groups, products.shape[2]), cast(ops.Linear, layer.node.op)
    chosen = positions(len(results), _rows_of_each(layer, samples), index)[: rows.shape[1]]
    results = results[chosen].swapaxes(0, 1)
    is_hidden = (results == 0) | (results == op.low) | (results == op.high)
    return np.where(np.isfinite(products), np.where(is_hidden, np.nan, products), np.inf)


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
            x_and_y = arrays[layer.x], arrays[layer.y]
            parts[layer].append(_visible_products(layer, *x_and_y, index, fitted))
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
