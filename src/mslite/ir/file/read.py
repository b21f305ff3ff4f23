"""The bytes of a file back to graphs."""

import json
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as _operators  # noqa: F401  (fills OPERATORS)
from mslite.ir.file import container
from mslite.ir.file import schema_generated as schema
from mslite.ir.graph import Graph, Node, Port, Role, Value
from mslite.ir.operator import OPERATORS, attribute_types
from mslite.ir.types import Array, TensorType


def read_model(content: Array) -> tuple[list[Graph], dict[str, Any]]:
    """The named graphs and the manifest. Constants are views of `content`."""
    if not container.is_msl(content[:12].tobytes()):
        raise Error("this is not an mslite model")
    body, stored = content[: -container.CHECKSUM_BYTES], content[-container.CHECKSUM_BYTES :]
    if len(body) % container.ALIGNMENT or container.checksum(body) != stored.tobytes():
        raise Error("the model is truncated or damaged")
    try:
        head_bytes = 4 + int(content[:4].view("<u4")[0])
        tables: Any = schema  # Generated without annotations.
        model = tables.ModelT.InitFromObj(tables.Model.GetRootAs(content[:head_bytes].tobytes(), 4))
        if model.version > container.FORMAT_VERSION:
            raise Error(f"the model needs format version {model.version}", "upgrade mslite")
        weights = _constants_in(body[container.aligned(head_bytes) :])
        graphs: dict[int, Graph] = {}
        for index in reversed(range(len(model.graphs))):
            graphs[index] = _graph(model.graphs[index], graphs, weights)
        named = [graphs[index] for index, table in enumerate(model.graphs) if table.name]
        return named, dict(json.loads(model.manifest or "{}"))
    except (struct.error, LookupError, TypeError, ValueError):
        raise Error("the model is damaged") from None


def _constants_in(weights: Array) -> Callable[..., Array]:
    """One array for each stored constant, so that graphs that share it go on sharing it."""
    return cache(lambda dtype, shape, offset: np.ndarray(shape, dtype.numpy, weights, offset))


def _listed(vector: Any) -> list[Any]:
    return [] if vector is None else vector.tolist() if isinstance(vector, np.ndarray) else vector


def _text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")


def _graph(table: Any, later: dict[int, Graph], weights: Callable[..., Array]) -> Graph:
    values = [_value(value, weights) for value in _listed(table.values)]

    def port(port: Any) -> Port:
        names = tuple(map(_text, _listed(port.axisNames)))
        return Port(_text(port.name), values[port.value], names, role=Role(port.role))

    nodes = [_node(node, values, later) for node in _listed(table.nodes)]
    inputs, outputs = (list(map(port, _listed(ports))) for ports in (table.inputs, table.outputs))
    for at in range(-table.stateCount, 0):
        inputs[at] = replace(inputs[at], state=outputs[at].name)
    return Graph(inputs, nodes, outputs, _text(table.name))


def _value(table: Any, weights: Callable[..., Array]) -> Value:
    dtype, shape = DType(table.dtype), _listed(table.shape)
    if table.dataOffset < 0:
        return Value(TensorType(dtype, tuple(n if n >= 0 else dims.unknown() for n in shape)))
    data = weights(dtype, tuple(shape), table.dataOffset)
    return Value(TensorType.of(data), data=data)


def _node(table: Any, values: list[Value], later: dict[int, Graph]) -> Node:
    operator: type = OPERATORS[table.opcode]
    stored = {_text(a.name): _listed(a.ints) + _listed(a.floats) for a in _listed(table.attributes)}
    subgraphs = [later[index] for index in _listed(table.subgraphs)]
    attributes: dict[str, Any] = {}
    for name, kind in attribute_types(operator).items():
        if kind is Graph:
            attributes[name] = subgraphs.pop(0)
        elif kind == tuple[int, ...]:
            attributes[name] = tuple(stored.get(name, ()))
        else:
            attributes[name] = kind(*stored.get(name, [0]))
    node = Node(
        operator(**attributes),
        tuple(values[index] if index >= 0 else None for index in _listed(table.inputs)),
        tuple(values[index] for index in _listed(table.outputs)),
        _text(table.source),
    )
    for value in node.outputs:
        value.producer = node
    return node
