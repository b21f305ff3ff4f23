"""Finds a network's scores, the layers that lead to them, and those layers' stored weights."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.evaluate import apply_reference
from mslite.ir.graph import Graph, Node, Value, Weight
from mslite.ir.types import Array
from mslite.tuning.trunk import giving

_LARGEST_PARAMETER = 1e3  # Beyond this, a vector that is added is a mask.


class Parameter(NamedTuple):
    """An operand of a node. Its `role` is "weight", "bias", "scale" or "table"."""

    node: Node
    position: int
    role: str

    @property
    def value(self) -> Value:
        value = self.node.inputs[self.position]
        assert value
        return value


def scores_of(graph: Graph) -> Value:
    """What the loss is about: the first output that holds the network's numbers."""
    for port in graph.outputs:
        y = port.value
        if y.producer and isinstance(y.producer.op, ops.Quantize):
            y = y.producer.operands[0]
        if y.dtype.is_float and y.producer:
            return y
    raise Error(
        "the model has no output of floats, so no loss has a gradient",
        "if it is quantized, start from its float model; --quant int8 goes with --trainable",
    )


def is_stored(x: Value) -> bool:
    """Whether it is a constant, perhaps a quantized or a compressed one."""
    return x.data is not None or bool(
        x.producer
        and isinstance(x.producer.op, ops.Dequantize | ops.Compressed | ops.Transpose | ops.Reshape)
        and all(map(is_stored, x.producer.operands))
    )


def stored_data(x: Value) -> Array:
    if x.data is not None:
        return x.data
    assert x.producer
    operands = [stored_data(y) if y else None for y in x.producer.inputs]
    return apply_reference(x.producer.op, operands)[0]


def parameters_of(graph: Graph) -> list[Parameter]:
    """Those that the scores depend on, in the order of their use. The processing has none."""
    found: list[Parameter] = []
    for node in giving(graph, [scores_of(graph)]).all_nodes():
        if node.source.startswith("("):
            continue
        for position, role in _roles(node, is_inside=bool(found)):
            x = dict(enumerate(node.inputs)).get(position)
            if x and x.dtype == DType.FLOAT32 and x.type.size != 0 and is_stored(x):
                found.append(Parameter(node, position, role))
    return found


def _roles(node: Node, is_inside: bool) -> Iterator[tuple[int, str]]:
    op = node.op
    if isinstance(op, ops.MatMul):
        yield 0, "weight"
    if isinstance(op, ops.Linear | ops.ConvInputGradient):
        yield from [(1, "weight"), (2, "bias")]
    elif isinstance(op, ops.LayerNorm):
        yield from [(1, "scale"), (2, "bias")]
    elif isinstance(op, ops.Gather) and node.operands[0].rank > 1:
        yield 0, "table"
    elif isinstance(op, ops.Add | ops.Mul) and is_inside:  # Before that, it normalizes the input.
        for position, x in enumerate(node.operands):
            is_vector = x.data is not None and x.data.size > 1 and x.data.size in x.shape
            if is_vector and np.abs(stored_data(x)).max() < _LARGEST_PARAMETER:
                yield position, "bias" if isinstance(op, ops.Add) else "scale"


def head_of(graph: Graph) -> Node:
    """The last product with stored weights before the scores."""
    layers = [x.node for x in parameters_of(graph) if x.role == "weight"]
    if not layers:
        raise Error("the model has no layer with weights before its first output")
    return layers[-1]


def weight_names(graph: Graph) -> dict[str, set[str]]:
    """The source's own names for each layer's weights, from a graph that no pass has changed."""
    names: defaultdict[str, set[str]] = defaultdict(set)
    behind: dict[Value, set[str]] = {}
    for node in graph.all_nodes():
        known = [{x.name} if isinstance(x, Weight) else behind.get(x) for x in node.operands]
        own = set().union(*filter(None, known))
        names[node.source] |= own
        if all(
            y is not None or x.data is not None for x, y in zip(node.operands, known, strict=True)
        ):
            behind.update(dict.fromkeys(node.outputs, own))
    return names
