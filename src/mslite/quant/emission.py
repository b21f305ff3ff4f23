"""Builds the quantized graph layer after layer, fitting each to what the earlier ones now give."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite._progress import tracked
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.transforms.inlining import from_source, same_inputs
from mslite.ir.types import Array
from mslite.lossy.examples import Examples
from mslite.quant import tables
from mslite.quant.equalization import Equalized
from mslite.quant.fitting import FULL, Rounded, bias_correction, round_weights
from mslite.quant.layers import Layer
from mslite.quant.placement import Mode, Modes, place, readers_of
from mslite.quant.ranges import STEPS, Grid
from mslite.quant.survey import MAX_FITTED, Survey, compared_rows, sampled_rows
from mslite.quant.sweep import Sweep

# Beyond these, each function is constant to well within a step of its result.
_MATTERS: dict[type, tuple[float, float]] = {
    ops.HardSwish: (-3.05, math.inf),
    ops.Silu: (-9, math.inf),
    ops.Gelu: (-4, math.inf),
    ops.GeluTanh: (-4, math.inf),
    ops.Sigmoid: (-7, 7),
    ops.Tanh: (-3.5, 3.5),
}


@dataclass(frozen=True)
class Calibrated:
    """A float graph, with all that is known of it. Without samples there is no survey."""

    equalized: Equalized
    survey: Survey | None
    examples: Examples | None
    calibrator: str
    is_pinned: Callable[[Node], bool]
    weight_limit: Callable[[Layer], int] = lambda layer: FULL

    @property
    def barred(self) -> set[Value]:
        pinned = {y for x in self.equalized.graph.nodes if self.is_pinned(x) for y in x.outputs}
        return pinned | (self.survey.barred if self.survey else set())

    def grid(self, x: Value) -> Grid:
        assert self.survey
        return self.survey.histograms[x].grid(self.calibrator)

    def inner_grid(self, layer: Layer) -> Grid:
        assert self.survey
        within = _MATTERS.get(type(layer.activation), (-math.inf, math.inf))
        return self.survey.before_activation[layer].grid(self.calibrator, within)


def on_grid(build: Builder, x: Value, grid: Grid) -> Value:
    scale, zero = build.constant(grid.scale, DType.FLOAT32), build.constant(grid.zero, DType.UINT8)
    return build(
        ops.Dequantize(), build(ops.Quantize(low=0, high=STEPS), x, scale, zero), scale, zero
    )


def stored(build: Builder, layer: Layer, rounded: Rounded) -> list[Value]:
    """The operands of the weights' `Dequantize`."""
    shape = [-1 if axis == layer.filter_axis else 1 for axis in range(layer.weight.ndim)]
    parts = layer.as_weight(rounded.integers), rounded.scales.reshape(shape), np.zeros((), np.int8)
    return [build.constant(part) for part in parts]


def emit(calibrated: Calibrated, modes: Modes, rounds_tables: bool = True) -> Graph:
    return _Emitter(calibrated, modes, rounds_tables).run()


class _Emitter:
    def __init__(self, calibrated: Calibrated, modes: Modes, rounds_tables: bool) -> None:
        self._calibrated, self._modes, self._rounds_tables = calibrated, modes, rounds_tables
        self._graph, candidates, self._plain = calibrated.equalized
        self._layers = {layer.node: layer for layer in candidates}
        self._placement = place(self._graph, modes, calibrated.barred)
        self._readers, self._uses = readers_of(self._graph), self._graph.count_uses()
        self._uses.update(x for layer, (x, _) in self._plain.items() if layer not in modes)
        self._build = Sweep()
        self._new: dict[Value, Value] = {}
        self._grids: dict[Value, Grid] = {}
        self._rounded_inputs: dict[tuple[Value, Mode], Value] = {}
        self._weights: dict[tuple[int, int, int], tuple[Rounded, list[Value]]] = {}
        self._tables: dict[int, tuple[Value, Value]] = {}
        self._sharers = Counter(id(layer.weight) for layer in modes)

    def run(self) -> Graph:
        build, graph, new = self._build, self._graph, self._new
        new.update(zip((p.value for p in graph.inputs), same_inputs(build, graph), strict=True))
        if examples := self._calibrated.examples:
            build.start(list(new.values()), examples[:MAX_FITTED])
        for node in tracked(graph.nodes, len(graph.nodes), "Quantizing"):
            with from_source(build, node.source):
                for y, value in zip(node.outputs, self._emit(node), strict=True):
                    if y in self._placement.moved:
                        self._grids[y] = self._grids[node.operands[0]]
                    new[y] = on_grid(build, value, self._grid(y)) if self._is_made(y) else value
            self._uses.subtract(node.operands)
        ports = [replace(port, value=new.get(port.value, port.value)) for port in graph.outputs]
        return build.finish(ports, graph.name)

    def _is_made(self, y: Value) -> bool:
        return y in self._placement.made

    def _grid(self, x: Value) -> Grid:
        if x not in self._grids:
            reader, *others = self._readers[x]
            # What only goes into a concatenation is made on the result's grid.
            joins = reader and not others and isinstance(reader.op, ops.Concat)
            if reader and joins and self._is_made(reader.outputs[0]):
                self._grids[x] = self._grid(reader.outputs[0])
            else:
                self._grids[x] = self._calibrated.grid(x)
        return self._grids[x]

    def _emit(self, node: Node) -> Sequence[Value]:
        build, layer = self._build, self._layers.get(node)
        inputs: list[Any] = [x and self._new.get(x, x) for x in node.inputs]
        if layer and layer in self._modes:
            return [self._quantized(layer, inputs)]
        if layer in self._plain:
            x, divisors = self._plain[layer]
            inputs[:2] = self._new[x], build.constant(layer.with_inputs_scaled(1 / divisors))
            self._uses[x] -= 1
        if self._calibrated.is_pinned(node):
            return build.emit(node.op, inputs)
        if self._rounds_tables and tables.is_lookup(node):
            table = inputs[0].data
            if id(table) not in self._tables:
                self._tables[id(table)] = tables.rounded_table(build, table)
            return [tables.look_up(build, *self._tables[id(table)], inputs[1])]
        return build.emit(node.op, inputs)

    def _quantized(self, layer: Layer, inputs: list[Any]) -> Value:
        build, mode, survey = self._build, self._modes[layer], self._calibrated.survey
        inputs += [None] * (4 - len(inputs))
        x, _, bias, residual = inputs
        if (layer.x, mode) not in self._rounded_inputs:
            if mode is Mode.DYNAMIC:
                x = build(ops.RoundRows(), x)
            elif layer.x in self._placement.entering:
                x = on_grid(build, x, self._grid(layer.x))
            self._rounded_inputs[layer.x, mode] = x
        x = self._rounded_inputs[layer.x, mode]
        rows, compared = self._rows(layer, x)

        key = id(layer.weight), layer.filter_axis, layer.groups
        if key not in self._weights:
            scale = self._grid(layer.x).scale if mode is Mode.STATIC else None
            own_rows = rows if self._sharers[id(layer.weight)] == 1 else None
            rounded = round_weights(layer, self._calibrated.weight_limit(layer), scale, own_rows)
            self._weights[key] = rounded, stored(build, layer, rounded)
        rounded, operands = self._weights[key]
        if survey and compared is not None and (bias is None or bias.data is not None):
            correction = bias_correction(layer, rounded, compared, survey.products[layer])
            bias = build.constant(correction if bias is None else bias.data + correction)
        if self._sharers[id(layer.weight)] == 1:
            del self._weights[key]

        inputs = [x, build(ops.Dequantize(), *operands), bias, residual]
        if not (layer.activation and self._is_made(layer.y)):
            return build(layer.node.op, *inputs)
        # With bytes on both sides the activation is a table, the same on every processor.
        product = build(layer.without_activation, *inputs)
        return build(layer.activation, on_grid(build, product, self._calibrated.inner_grid(layer)))

    def _rows(self, layer: Layer, x: Value) -> tuple[Array, Array] | tuple[None, None]:
        """The layer's inputs at the positions that it is fitted to, and at those compared."""
        if not (examples := self._calibrated.examples):
            return None, None
        needed = {new for old, new in self._new.items() if self._uses[old] > 0}
        needed.update(new for (old, _), new in self._rounded_inputs.items() if self._uses[old] > 0)
        count, arrays = len(examples[:MAX_FITTED]), self._build.values(x, needed.__contains__)
        parts = [sampled_rows(layer, y, n, count) for n, y in enumerate(arrays)]
        rows = np.concatenate(parts, 1)
        if not (rows.size and np.isfinite(rows).all()):
            return None, None
        return rows, np.concatenate([compared_rows(part, count) for part in parts], 1)
