"""Evens out the channels of a layer's input, which share a grid: x W == (x / s) (s W).

The division goes into the layer before where it can, which is cross-layer equalization, or into a
normalization, which smooths a transformer's outliers. Where it cannot, it is a node of its own.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.transforms.inlining import from_source, same_inputs
from mslite.ir.types import Array
from mslite.lossy.examples import Examples
from mslite.lossy.running import observed
from mslite.quant.layers import Layer
from mslite.quant.placement import Mode, Modes, readers_of

_SAMPLES = 32
# On the samples that the divisors come from, all channels peak alike. Ranges from those alone clip
# the channels that were quiet by chance, which made resnet18's error four times as large.
_ONE_SAMPLE_IN = 3
_STRENGTHS = 0, 0.25, 0.5, 0.75, 1
# A channel that is quiet on these samples may not be on others.
_QUIETEST = 1 / 32
# By how much the rounding noise must fall. A node of its own costs a static layer a pass in float.
_WORTH_FOLDING, _WORTH_A_NODE = 1.1, {Mode.DYNAMIC: 2, Mode.STATIC: 6}


class Equalized(NamedTuple):
    graph: Graph
    modes: dict[Layer, Mode]
    plain: dict[Layer, tuple[Value, Array]]
    """The input without its division, and the divisors, for a layer that ends up in float."""


class _Channels(NamedTuple):
    peak: Array
    power: Array


def equalize(graph: Graph, modes: Modes, examples: Examples) -> Equalized:
    readers, groups = readers_of(graph), defaultdict[Value, list[Layer]](list)
    for layer in modes:
        groups[layer.x].append(layer)
    owners = Counter(id(x.data) for node in graph.all_nodes() for x in node.operands)
    groups = defaultdict(
        list, {x: xs for x, xs in groups.items() if all(owners[id(y.weight)] == 1 for y in xs)}
    )
    times: dict[Layer, Array] = {}
    folded: dict[Node, Array] = {}
    divided: dict[Value, Array] = {}
    count = len(examples) // _ONE_SAMPLE_IN if Mode.STATIC in modes.values() else len(examples)
    for x, channels in _measure(graph, list(groups), examples[: min(count, _SAMPLES)]).items():
        layers = groups[x]
        gain, divisors = _best_divisors(layers, channels)
        home = _home(x, readers, owners) if len(readers[x]) == len(layers) else None
        if home and gain > _WORTH_FOLDING:
            folded[home] = divisors
        elif gain > _WORTH_A_NODE[modes[layers[0]]]:
            divided[x] = divisors
        else:
            continue
        times |= dict.fromkeys(layers, divisors)
    return _rebuilt(graph, modes, times, folded, divided)


def _measure(graph: Graph, values: list[Value], examples: Examples) -> dict[Value, _Channels]:
    found: dict[Value, _Channels] = {}
    for arrays in observed(graph, values, examples, "Equalizing") if values else ():
        for x, array in arrays.items():
            rows = array.reshape(-1, array.shape[-1])
            peak, power = found.get(x, (0, 0))
            with np.errstate(all="ignore"):
                squares = np.einsum("ij,ij->j", rows, rows) / max(len(rows), 1) / len(examples)
            found[x] = _Channels(np.maximum(peak, np.abs(rows).max(0, initial=0)), power + squares)
    return {x: seen for x, seen in found.items() if 0 < seen.power.sum() < np.inf}


def _best_divisors(layers: Sequence[Layer], channels: _Channels) -> tuple[float, Array]:
    """Also by what factor they lower the noise."""
    # The largest of a few values is chance, and says too little.
    peak = np.maximum(channels.peak, 3 * np.sqrt(channels.power)).astype(np.float64)
    sizes = np.maximum(peak / peak.max(), _QUIETEST)
    weights = [np.abs(x.matrix).reshape(*x.matrix.shape[:2], -1, x.channels) for x in layers]
    summaries = [
        (w.max(2), np.square(w, dtype=np.float64).sum((1, 2)), w.shape[2]) for w in weights
    ]

    def noise(divisors: Array) -> float:
        """Of both roundings, in the layers' results, in units of a step's variance."""
        total, step = 0.0, (peak / divisors).max()
        for largest, squares, cells in summaries:
            each = divisors.reshape(len(squares), -1)
            steps = (largest * each[:, None].astype(np.float32)).max(2).astype(np.float64)
            power = cells * (channels.power / divisors**2).reshape(each.shape).sum(1)
            total += step**2 * (squares * each**2).sum() + 4 * np.square(steps).sum(1) @ power
        return total + 1e-300

    noises = {strength: noise(sizes**strength) for strength in _STRENGTHS}
    best = min(noises, key=noises.__getitem__)
    return noises[0] / noises[best], (sizes**best).astype(np.float32)


def _home(x: Value, readers: dict[Value, list[Node | None]], owners: Counter[int]) -> Node | None:
    """The node that can make `x` with each channel scaled, for nobody else to see."""
    while (node := x.producer) and isinstance(node.op, ops.MaxPool | ops.AveragePool):
        x = node.operands[0]
        if len(readers[x]) > 1:
            return None
    if not node or any(y.data is None for y in node.operands[1:]):
        return None
    if isinstance(node.op, ops.LayerNorm):
        return node if node.inputs[1:2] and node.inputs[1] else None
    op: Any = node.op
    if not (layer := Layer.of(node)) or layer.residual or owners[id(layer.weight)] > 1:
        return None
    return node if op.low in (0, -math.inf) and op.high == math.inf and not op.activation else None


def _rebuilt(
    graph: Graph,
    modes: Modes,
    times: dict[Layer, Array],
    folded: dict[Node, Array],
    divided: dict[Value, Array],
) -> Equalized:
    build, by_node = Builder(), {layer.node: layer for layer in modes}
    new = dict(zip((p.value for p in graph.inputs), same_inputs(build, graph), strict=True))
    smooth: dict[Value, Value] = {}
    result = Equalized(graph, {}, {})
    for node in graph.nodes:
        inputs, layer = [x and new.get(x, x) for x in node.inputs], by_node.get(node)
        with from_source(build, node.source):
            if layer in times:
                inputs[1] = build.constant(layer.with_inputs_scaled(times[layer]))
                if (x := layer.x) in divided:
                    if x not in smooth:
                        smooth[x] = build(ops.Mul(), new[x], build.constant(1 / divided[x]))
                    inputs[0] = smooth[x]
            if node in folded:
                inputs[1:] = [_divided(build, node, x, folded[node]) for x in inputs[1:]]
            outputs = build.emit(node.op, inputs)
        new.update(zip(node.outputs, outputs, strict=True))
        if layer and (made := outputs[0].producer) and (rebuilt := Layer.of(made)):
            result.modes[rebuilt] = modes[layer]
            if layer in times and layer.x in divided:
                result.plain[rebuilt] = new[layer.x], times[layer]
    ports = [replace(port, value=new.get(port.value, port.value)) for port in graph.outputs]
    return result._replace(graph=build.finish(ports, graph.name))


def _divided(build: Builder, node: Node, x: Value | None, divisors: Array) -> Value | None:
    """A weight, a bias or a normalization's vector, with each of the result's channels divided."""
    if x is None or x.data is None:
        return x
    layer = Layer.of(node) if x.rank > 1 else None
    trailing = x.rank - 1 - layer.filter_axis if layer else 0
    return build.constant(x.data / divisors.reshape(-1, *[1] * trailing))
