"""Graphs to the bytes of a file. The same graphs give the same bytes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np

from mslite.ir import dims
from mslite.ir.file import container, versions
from mslite.ir.file import schema_generated as schema
from mslite.ir.graph import Graph, Node, Port, Value, Weight
from mslite.ir.operator import attribute_types
from mslite.ir.types import Array


def write_model(
    graphs: Sequence[Graph],
    manifest: Mapping[str, Any],
    attachments: Mapping[str, bytes] | None = None,
) -> Array:
    """A .msl file."""
    return _write(graphs, manifest, attachments or {}, container.IDENTIFIER, 1)


def write_mir(graph: Graph, manifest: Mapping[str, Any]) -> Array:
    return _write([graph], manifest, {}, container.MIR_IDENTIFIER, versions.MIR_VERSION)


def stored_values(graph: Graph) -> list[Value]:
    """In the order of their indices in a file, which the self-check refers to."""
    inputs = sorted(graph.inputs, key=lambda port: bool(port.state))
    inner = (value for node in graph.nodes for value in (*node.operands, *node.outputs))
    values = [*(port.value for port in inputs), *inner, *(port.value for port in graph.outputs)]
    return list(dict.fromkeys(values))


def _write(
    graphs: Sequence[Graph],
    manifest: Mapping[str, Any],
    attachments: Mapping[str, bytes],
    identifier: bytes,
    oldest: int,
) -> Array:
    encoder = _Encoder(graphs)
    nodes = (node for graph in graphs for node in graph.all_nodes())
    model = _table(
        schema.ModelT,
        version=max([oldest, *map(versions.version_of, nodes)]),
        graphs=encoder.encode_graphs(),
        attachments=[encoder.attach(*pair) for pair in sorted(attachments.items())] or None,
        weightsBytes=encoder.weights_bytes,
        manifest=json.dumps(manifest, sort_keys=True),
    )
    builder = flatbuffers.Builder()
    builder.FinishSizePrefixed(model.Pack(builder), identifier)
    head = np.frombuffer(builder.Output(), np.uint8)

    start = container.aligned(len(head))
    end = start + encoder.weights_bytes
    content = np.zeros(end + container.CHECKSUM_BYTES, np.uint8)
    content[: len(head)] = head
    for offset, data in encoder.weights.values():
        np.ndarray(data.shape, data.dtype, content, start + offset)[...] = data
    content[end:] = list(container.checksum(content[:end]))
    return content


def _table(kind: type[Any], **fields: Any) -> Any:
    table = kind()
    vars(table).update(fields)
    return table


class _Encoder:
    def __init__(self, graphs: Sequence[Graph]) -> None:
        self._graphs = list(graphs)
        self.weights: dict[int, tuple[int, Array]] = {}
        self.weights_bytes = 0

    def encode_graphs(self) -> list[Any]:
        named = len(self._graphs)
        # Encoding a graph appends its subgraphs to the list.
        return [self._graph(graph, index < named) for index, graph in enumerate(self._graphs)]

    def attach(self, name: str, content: bytes) -> Any:
        offset = self._place(np.frombuffer(content, np.uint8))
        return _table(schema.AttachmentT, name=name, offset=offset, size=len(content))

    def _graph(self, graph: Graph, named: bool) -> Any:
        indices = {value: index for index, value in enumerate(stored_values(graph))}
        by_name = {port.name: port for port in graph.outputs}
        states = {port: by_name[port.state] for port in graph.inputs if port.state}
        inputs = [port for port in graph.inputs if not port.state]
        outputs = [port for port in graph.outputs if port not in states.values()]

        def index(value: Value | None) -> int:
            return -1 if value is None else indices[value]

        def port(port: Port) -> Any:
            return _table(
                schema.PortT,
                name=port.name,
                value=index(port.value),
                axisNames=list(port.axis_names),
                growingAxis=growing_axis(port, states[port]) if port in states else -1,
                role=int(port.role),
            )

        def node(node: Node) -> Any:
            first = len(self._graphs)
            self._graphs += node.subgraphs.values()
            return _table(
                schema.NodeT,
                opcode=versions.opcode_of(node.op),
                source=node.source,
                inputs=list(map(index, node.inputs)),
                outputs=list(map(index, node.outputs)),
                attributes=_attributes(node),
                subgraphs=list(range(first, len(self._graphs))),
            )

        return _table(
            schema.GraphT,
            name=graph.name if named else None,
            inputs=list(map(port, [*inputs, *states])),
            nodes=list(map(node, graph.nodes)),
            outputs=list(map(port, [*outputs, *states.values()])),
            stateCount=len(states),
            values=list(map(self._value, indices)),
        )

    def _value(self, value: Value) -> Any:
        shape = [size if isinstance(size, int) else -1 for size in value.shape]
        offset = -1 if value.data is None else self._place(value.data)
        table = _table(schema.ValueT, dtype=int(value.dtype), shape=shape, dataOffset=offset)
        if isinstance(value, Weight):
            table.name, table.trainable = value.name, value.trainable
        return table

    def _place(self, data: Array) -> int:
        if id(data) not in self.weights:
            self.weights[id(data)] = self.weights_bytes, data
            self.weights_bytes += container.aligned(data.nbytes)
        return self.weights[id(data)][0]


def growing_axis(state: Port, update: Port) -> int:
    sizes = enumerate(zip(state.value.shape, update.value.shape, strict=True))
    return next((i for i, (old, new) in sizes if new != old and dims.is_nonnegative(new - old)), -1)


def _attributes(node: Node) -> list[Any]:
    tables = []
    operator: type = type(node.op)
    for name, kind in attribute_types(operator).items():
        value = getattr(node.op, name)
        if not versions.is_stored(node.op, name):
            continue
        if kind is float:
            tables.append(_table(schema.AttributeT, name=name, floats=[value]))
        elif kind is not Graph:
            ints = value if isinstance(value, tuple) else [value]
            tables.append(_table(schema.AttributeT, name=name, ints=list(map(int, ints))))
    return tables
