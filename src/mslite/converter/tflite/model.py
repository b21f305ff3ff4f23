"""The structure of a TFLite file: subgraphs of operations, and the signatures that call them."""

from dataclasses import dataclass
from typing import Any

from mslite.converter.tflite.flatbuffer import Budget, Table
from mslite.converter.tflite.schema import OPERATOR_NAMES, OPTION_FIELDS
from mslite.converter.tflite.tensors import Tensor, buffer_content
from mslite.errors import Error
from mslite.ir.types import Array


@dataclass(frozen=True)
class Operation:
    """An omitted input is None. `source` is the name of the first output."""

    name: str
    source: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: dict[str, Any]
    custom_options: Array


@dataclass(frozen=True, eq=False)
class Subgraph:
    inputs: list[Tensor]
    outputs: list[Tensor]
    operations: list[Operation]


@dataclass(frozen=True)
class Signature:
    name: str
    subgraph: Subgraph
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


@dataclass(frozen=True)
class TfliteModel:
    subgraphs: dict[int, Subgraph]
    signatures: list[Signature]
    budget: Budget


def read_model(content: bytes) -> TfliteModel:
    """Lists are held as dicts, in which a negative index finds nothing."""
    root = Table.root(content)
    names = dict(enumerate(map(_operator_name, root.tables(1))))
    buffers = [buffer_content(buffer) for buffer in root.tables(4)]
    subgraphs, tensors = {}, {}
    for index, table in enumerate(root.tables(2)):
        own = tensors[index] = dict(enumerate(Tensor(t, buffers) for t in table.tables(0)))
        inputs, outputs = ([own[i] for i in table.integers(slot)] for slot in (1, 2))
        operations = [_operation(operator, names, own) for operator in table.tables(3)]
        subgraphs[index] = Subgraph(inputs, outputs, operations)
    signatures = [
        _signature(table, subgraphs[table.scalar(4)], tensors[table.scalar(4)])
        for table in root.tables(7)
    ]
    if len({signature.name for signature in signatures}) < len(signatures):
        raise Error("two of the model's signatures have the same name")
    main = subgraphs[0]
    unsigned = Signature("main", main, _named(main.inputs, {}), _named(main.outputs, {}))
    return TfliteModel(subgraphs, signatures or [unsigned], root.budget)


def _operator_name(table: Table) -> str:
    # Codes outgrew their first field, which then holds 127.
    code = max(table.scalar(0, "b"), table.scalar(3))
    name = OPERATOR_NAMES.get(code, f"builtin operator {code}")
    return table.text(1) if name == "CUSTOM" else name


def _operation(table: Table, names: dict[int, str], tensors: dict[int, Tensor]) -> Operation:
    name = names[table.scalar(0)]
    inputs = [None if index == -1 else tensors[index] for index in table.integers(1)]
    outputs = [tensors[index] for index in table.integers(2)]
    options = _options(table.table(4) or table.table(12), OPTION_FIELDS.get(name, []))
    source = next((tensor.name for tensor in outputs), "") or name
    return Operation(name, source, inputs, outputs, options, table.array(5, "u1"))


def _options(table: Table | None, fields: list[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for slot, field in enumerate(fields):
        name, kind, default = [*field.replace("=", ":").split(":"), "0"][:3]
        if kind == "s":
            options[name] = table.text(slot) if table else ""
        elif kind == "v":
            options[name] = table.integers(slot) if table else []
        else:
            options[name] = table.scalar(slot, kind, int(default)) if table else int(default)
    return options


def _signature(table: Table, subgraph: Subgraph, tensors: dict[int, Tensor]) -> Signature:
    inputs, outputs = (
        {entry.text(0): tensors[entry.scalar(1)] for entry in table.tables(slot)} for slot in (0, 1)
    )
    named = _named(subgraph.inputs, inputs), _named(subgraph.outputs, outputs)
    return Signature(table.text(2) or "main", subgraph, *named)


def _named(tensors: list[Tensor], aliases: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors in the subgraph's order, each under a name of its own."""
    names: dict[Tensor, list[str]] = {tensor: [] for tensor in tensors}
    for name, tensor in aliases.items():
        names.setdefault(tensor, []).append(name)
    named: dict[str, Tensor] = {}
    for tensor, given in names.items():
        for name in given or [tensor.name]:
            named[name if name and name not in named else f"{name}:{len(named)}"] = tensor
    return named
