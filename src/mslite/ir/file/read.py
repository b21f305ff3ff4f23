"""The bytes of a file back to graphs. None of its indices, sizes or offsets is trusted.

The types of results are as the file states them. Building the graph anew checks those too.
"""

import json
import struct
from dataclasses import replace
from typing import Any

import numpy as np

from mslite._dtypes import MAX_RANK, DType
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.file import container
from mslite.ir.file import schema_generated as schema
from mslite.ir.file.versions import MARKER_OPCODES
from mslite.ir.graph import Graph, Node, Port, Role, Value, Weight
from mslite.ir.operator import OPERATORS, Operator, attribute_types, input_counts
from mslite.ir.types import Array, TensorType

MAX_NESTING = 16
MAX_ATTRIBUTE = 1 << 22
_MARKERS = {opcode: marker for marker, opcode in MARKER_OPCODES.items()}
_MALFORMED = (struct.error, LookupError, TypeError, ValueError, OverflowError, RecursionError)


def read_model(content: Array) -> tuple[list[Graph], dict[str, Any]]:
    """The named graphs and the manifest of a .msl or a .mir. Constants are views of `content`."""
    head = content[:12].tobytes()
    if not (container.is_msl(head) or container.is_mir(head)):
        raise Error("this is not an mslite model")
    body, stored = content[: -container.CHECKSUM_BYTES], content[-container.CHECKSUM_BYTES :]
    if len(body) % container.ALIGNMENT or container.checksum(body) != stored.tobytes():
        raise Error("the model is truncated or damaged", "copy, export or convert it again")
    try:
        head_bytes = 4 + int(content[:4].view("<u4")[0])
        tables: Any = schema  # Generated without annotations.
        model = tables.Model.GetRootAs(body[:head_bytes].tobytes(), 4)
        if model.Version() > container.FORMAT_VERSION:
            raise Error(f"the model needs format version {model.Version()}", "upgrade mslite")
        decoder = _Decoder(model, body[container.aligned(head_bytes) :], min(head_bytes, len(body)))
        return decoder.named_graphs(), dict(json.loads(model.Manifest() or "{}"))
    except _MALFORMED:
        raise damaged("its structure is not valid") from None


def damaged(cause: str) -> Error:
    return Error(f"the model is damaged: {cause}", "copy, export or convert it again")


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise damaged(cause)


class _Decoder:
    def __init__(self, model: Any, weights: Array, head_bytes: int) -> None:
        # Tables can be shared, so a small file could describe a huge graph.
        self._items_left = 4 * head_bytes
        self._weights = weights
        self._arrays: dict[object, Array] = {}
        self._unread = dict(enumerate(self._list(model, "Graphs")))

    def named_graphs(self) -> list[Graph]:
        named = [index for index, table in self._unread.items() if table.Name()]
        graphs = [self._graph(index, 0) for index in named]
        _require(graphs, "it holds no graph")
        return graphs

    def _spend(self, items: int) -> None:
        self._items_left -= items
        _require(self._items_left >= 0, "its structure is not valid")

    def _list(self, table: Any, field: str) -> list[Any]:
        self._spend(length := getattr(table, f"{field}Length")())
        return list(map(getattr(table, field), range(length)))

    def _text(self, string: bytes | None) -> str:
        self._spend(len(string or b""))
        # The runtime ends a name at its first zero byte.
        return (string or b"").partition(b"\0")[0].decode(errors="replace")

    def _graph(self, index: int, depth: int) -> Graph:
        _require(index in self._unread, "a subgraph is used twice, or does not exist")
        _require(depth <= MAX_NESTING, f"its graphs nest more than {MAX_NESTING} deep")
        table = self._unread.pop(index)
        values = _Values(list(map(self._value, self._list(table, "Values"))))
        inputs = [self._port(p, values.define(p.Value())) for p in self._list(table, "Inputs")]
        nodes = [self._node(node, values, depth) for node in self._list(table, "Nodes")]
        outputs = [self._port(p, values.use(p.Value())) for p in self._list(table, "Outputs")]
        states = table.StateCount()
        _require(0 <= states <= min(len(inputs), len(outputs)), "a state lacks a port")
        for at in range(-states, 0):
            inputs[at] = replace(inputs[at], state=outputs[at].name)
        return Graph(inputs, nodes, outputs, self._text(table.Name()))

    def _port(self, table: Any, value: Value) -> Port:
        names = tuple(map(self._text, self._list(table, "AxisNames")))
        return Port(self._text(table.Name()), value, names, role=Role(table.Role()))

    def _value(self, table: Any) -> Value:
        dtype, shape = DType(table.Dtype()), tuple(self._list(table, "Shape"))
        _require(len(shape) <= MAX_RANK, "a tensor has too many dimensions")
        if (offset := table.DataOffset()) < 0:
            return Value(TensorType(dtype, tuple(n if n >= 0 else dims.unknown() for n in shape)))
        _require(min(shape, default=0) >= 0, "a constant has no fixed shape")
        # One array for each stored constant, so that graphs that share it go on sharing it.
        data = self._arrays.setdefault(
            (dtype, shape, offset), np.ndarray(shape, dtype.numpy, self._weights, offset)
        )
        if name := self._text(table.Name()):
            return Weight.of(name, data, table.Trainable())
        return Value(TensorType.of(data), data=data)

    def _node(self, table: Any, values: "_Values", depth: int) -> Node:
        op = self._operator(table, depth)
        inputs = [None if at == -1 else values.use(at) for at in self._list(table, "Inputs")]
        outputs = tuple(map(values.define, self._list(table, "Outputs")))
        least, most = input_counts(type(op))  # type: ignore[arg-type]
        _require(
            least <= len(inputs) <= (most or len(inputs))
            and all(inputs[:least] if most else inputs)
            and op.output_count in (-1, len(outputs)),
            f"{op.name} has the wrong number of inputs or outputs",
        )
        node = Node(op, tuple(inputs), outputs, self._text(table.Source()))
        for value in outputs:
            value.producer = node
        return node

    def _operator(self, table: Any, depth: int) -> Operator:
        operator: type | None = OPERATORS.get(table.Opcode()) or _MARKERS.get(table.Opcode())
        if operator is None:
            raise Error(f"the model has the unknown opcode {table.Opcode()}", "upgrade mslite")
        stored = {
            self._text(entry.Name()): self._list(entry, "Ints") + self._list(entry, "Floats")
            for entry in self._list(table, "Attributes")
        }
        subgraphs = self._list(table, "Subgraphs")
        attributes: dict[str, Any] = {}
        for name, kind in attribute_types(operator).items():
            numbers = stored.pop(name, [])
            _require(
                kind is float or all(type(n) is int and abs(n) <= MAX_ATTRIBUTE for n in numbers),
                f"the attribute '{name}' is beyond the limit of {MAX_ATTRIBUTE}",
            )
            if kind is Graph:
                attributes[name] = self._graph(subgraphs.pop(0), depth + 1)
            elif kind == tuple[int, ...]:
                attributes[name] = tuple(numbers)
            else:
                attributes[name] = kind(*numbers or [0])
        _require(not stored and not subgraphs, "an attribute is unknown")
        op: Operator = operator(**attributes)
        _require(_has_valid_functions(op), f"{op.name} names a function that it cannot apply")
        return op


def _has_valid_functions(op: Operator) -> bool:
    if isinstance(op, ops.Linear) and op.activation:
        return issubclass(OPERATORS[op.activation], ops.Activation)
    if isinstance(op, ops.Elementwise):
        return min(op.program) >= 0 and all(isinstance(s.op, ops.Pointwise) for s in op.steps)
    return True


class _Values:
    """A graph's tensors by index. Each is defined once, and before it is used."""

    def __init__(self, values: list[Value]) -> None:
        self._defined = {at: x for at, x in enumerate(values) if x.data is not None}
        self._pending = {at: x for at, x in enumerate(values) if x.data is None}

    def define(self, index: int) -> Value:
        _require(index in self._pending, "a tensor is defined twice, or does not exist")
        return self._defined.setdefault(index, self._pending.pop(index))

    def use(self, index: int) -> Value:
        _require(index in self._defined, "a tensor is used before it is defined")
        return self._defined[index]
