"""Predicts the time of the layers, and of what lies between them, for a choice of modes."""

from mslite.ir import operators as ops
from mslite.ir.graph import Value
from mslite.quant.emission import Calibrated
from mslite.quant.layers import Layer
from mslite.quant.placement import Mode, Modes, place, readers_of
from mslite.quant.targets import Target

_BYTES_AT_ONCE = 4
_NODE_NANOSECONDS = 100


class Costs:
    """Operators that are in float whatever is chosen, such as attention, are left out."""

    def __init__(self, calibrated: Calibrated, target: Target) -> None:
        assert calibrated.survey
        self._graph, self._layers, self._plain = calibrated.equalized
        self._sizes, self._barred, self._target = calibrated.survey.sizes, calibrated.barred, target
        self._readers, results = readers_of(self._graph), {layer.y for layer in self._layers}
        widest = place(self._graph, self._layers, self._barred)
        self._between = [
            y
            for node in self._graph.nodes
            for y in node.outputs
            if y not in results and (y in widest.made or y in widest.moved)
            if not isinstance(node.op, ops.Reshape)
        ]

    def __call__(self, modes: Modes) -> float:
        target, sizes = self._target, self._sizes
        placement = place(self._graph, modes, self._barred)
        in_bytes = placement.made | placement.moved
        static = {layer.node for layer, mode in modes.items() if mode is Mode.STATIC}

        def is_widened(y: Value) -> bool:
            others = [node for node in self._readers[y] if node not in static]
            return any(
                node is None
                or (not isinstance(node.op, ops.Pointwise) and in_bytes.isdisjoint(node.outputs))
                for node in others
            )

        total = sum(self._layer(x, x in modes, x.y in in_bytes) for x in self._layers)
        total += sum(sizes[y] * target.pointwise[y in in_bytes] for y in self._between)
        total += sum(sizes[x.x] * target.pointwise[0] for x in self._plain if x in modes)
        rounded = [x.x for x, mode in modes.items() if mode is Mode.DYNAMIC]
        rounded += [*placement.entering, *filter(is_widened, in_bytes)]
        # Sorted, because the order of a set must not reach the last bits.
        return total + sum(sorted(target.rounding * sizes[x] + _NODE_NANOSECONDS for x in rounded))

    def _layer(self, layer: Layer, is_integer: bool, gives_bytes: bool) -> float:
        target, results = self._target, self._sizes[layer.y]
        depth = layer.weight.size // layer.weight.shape[layer.filter_axis]
        if is_integer and not layer.is_depthwise:
            depth += depth // layer.channels * (-layer.channels % _BYTES_AT_ONCE)
        each = (target.depthwise if layer.is_depthwise else target.dense)[is_integer]
        total = max(results * depth * each, layer.weight.size * target.weight[is_integer])
        has_table = gives_bytes and layer.activation is not None
        return total + results * (target.result[gives_bytes] + has_table * target.table)
