"""Tells a model's weights from its other constants, by how each is used.

No format but .mir says which is which.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mslite.converter.passes.patterns import scalar_of
from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Node, Precomputed, Value, Weight
from mslite.ir.transforms.inlining import with_subgraphs

_VIEWS = (ops.Reshape, ops.Transpose, ops.Cast, ops.Expand)
_LAYERS = (ops.Linear, ops.LayerNorm, ops.ConvGradient)
# The passes merge equal constants up to this size, such as the biases of untrained layers.
_MAX_MERGED_BYTES = 4096


def find_weights(graph: Graph) -> Graph:
    """The graph, where just the constants that are to be parameters are `Weight`s."""
    uses = _Uses(graph := _unfolded(graph))
    floats = [x for x in uses.of if x.data is not None and x.dtype.is_float]
    # Some exporters store nothing under a name, but write every weight as a node.
    stored: list[Value] = [x for x in floats if isinstance(x, Weight)]
    stored = stored or [x for x in floats if x.name]
    if not stored:
        return _named_after_layers(graph, uses)
    inner = (held for node in graph.all_nodes() for held in node.subgraphs.values())
    results = [port.value for held in (graph, *inner) for port in held.outputs]
    found: dict[Value, Value] = {
        x: Value(x.type, data=x.data) for x in (*uses.of, *results) if x.data is not None
    }
    found |= {x: uses.weight(x.name or "weight", x) for x in stored if uses.is_parameter(x)}
    return _replaced(graph, lambda x, node, slot: found.get(x, x))


def _unfolded(graph: Graph) -> Graph:
    """The graph, where what an importer has computed from a weight is computed by nodes again."""
    nodes: list[Node] = []
    for node in graph.nodes:
        folded = {x: x.steps for x in node.operands if isinstance(x, Precomputed)}
        nodes += (step for steps in folded.values() for step in steps)
        inputs = tuple(folded[x][-1].outputs[0] if x in folded else x for x in node.inputs)
        nodes.append(replace(node, op=with_subgraphs(node.op, _unfolded), inputs=inputs))
    return replace(graph, nodes=nodes)


def _named_after_layers(graph: Graph, uses: "_Uses") -> Graph:
    """A converted model's constants have lost their names."""
    found: dict[object, Value] = {}

    def named(x: Value, node: Node | None, slot: int) -> Value:
        if node is None or x.data is None or not (x.dtype.is_float and uses.is_parameter(x)):
            return Value(x.type, data=x.data) if isinstance(x, Weight) else x
        role = "bias" if isinstance(node.op, _LAYERS) and slot == 2 else "weight"
        key = id(x.data) if x.data.nbytes > _MAX_MERGED_BYTES else (id(x.data), node.source, slot)
        return found.setdefault(key, uses.weight(f"{node.source}.{role}", x))

    return _replaced(graph, named)


def _replaced(graph: Graph, change: Callable[[Value, Node | None, int], Value]) -> Graph:
    def changed(node: Node) -> Node:
        op = with_subgraphs(node.op, lambda held: _replaced(held, change))
        inputs = tuple(x and change(x, node, slot) for slot, x in enumerate(node.inputs))
        return replace(node, op=op, inputs=inputs)

    outputs = [replace(port, value=change(port.value, None, 0)) for port in graph.outputs]
    return replace(graph, nodes=list(map(changed, graph.nodes)), outputs=outputs)


class _Uses:
    def __init__(self, graph: Graph) -> None:
        self.of: defaultdict[Value, list[tuple[Node, int]]] = defaultdict(list)
        for node in graph.all_nodes():
            for slot, x in enumerate(node.inputs):
                if x:
                    self.of[x].append((node, slot))

    def weight(self, name: str, x: Value) -> Weight:
        trainable = not any(self._is_statistic(*use) for use in self._beyond_views(x))
        return Weight.of(name, np.asarray(x.data), trainable)

    def is_parameter(self, x: Value) -> bool:
        """A single number is part of a formula, unless a layer has it. A mask is not finite."""
        uses = [(node, slot) for node, slot in self._beyond_views(x) if not node.op.no_gradient]
        if not uses or any(_scales_integers(node) for node, _ in uses):
            return False
        if x.type.size == 1:
            return x.rank > 0 and any(_belongs_to_layer(node) for node, _ in uses)
        return bool(x.type.size and np.isfinite(np.asarray(x.data)).all())

    def _beyond_views(self, x: Value) -> Iterator[tuple[Node, int]]:
        waiting = list(self.of.get(x, ()))
        for node, slot in waiting:  # It grows meanwhile.
            if not _passes_on(node):
                yield node, slot
            elif node.outputs[0].dtype.is_float:
                waiting += self.of.get(node.outputs[0], ())

    def _is_statistic(self, node: Node, slot: int) -> bool:
        """A mean is subtracted, a deviation divides, and a variance has its root taken."""
        if isinstance(node.op, ops.Add) and any(x.type.size == 1 for x in node.operands):
            later = self._beyond_views(node.outputs[0])
            return any(isinstance(user.op, ops.Sqrt | ops.Pow) for user, _ in later)
        return isinstance(node.op, ops.Sqrt) or (
            isinstance(node.op, ops.Sub | ops.Div) and slot == 1
        )


def _passes_on(node: Node) -> bool:
    """Whether the result is still the first operand, as it is after Gemm's factors of one."""
    is_neutral = isinstance(node.op, ops.Mul) and scalar_of(node.operands[1]) == 1
    return isinstance(node.op, _VIEWS) or (is_neutral and not node.operands[1].name)


def _origin(x: Value, skips: Callable[[Node], bool] = _passes_on) -> Value:
    while x.producer and skips(x.producer):
        x = x.producer.operands[0]
    return x


def _belongs_to_layer(node: Node) -> bool:
    """Such as the bias of a layer with one output."""
    is_sum = isinstance(node.op, ops.Add)
    makers = [_origin(x).producer for x in node.operands] if is_sum else [node]
    return any(maker and isinstance(maker.op, _LAYERS) for maker in makers)


def _scales_integers(node: Node) -> bool:
    """The scales of quantized weights go with those integers, which cannot be trained."""

    def is_steps(x: Value) -> bool:
        if x.data is None or x.dtype.is_integer:
            return x.dtype.is_integer and x.data is not None
        # An importer may have widened them already.
        return not x.name and x.data.size > 1 and bool((x.data == x.data.round()).all())

    def skips(maker: Node) -> bool:
        return isinstance(maker.op, (*_VIEWS, ops.Sub))

    is_scaling = isinstance(node.op, ops.Mul | ops.Dequantize)
    return is_scaling and any(is_steps(_origin(x, skips)) for x in node.operands)
