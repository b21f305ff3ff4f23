"""Imports the nodes of one ONNX graph or function, and resolves its names."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from mslite.converter.missing import SUPPLIED
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx import functions
from mslite.converter.onnx.held import Absent, Held
from mslite.converter.onnx.node import IMPORTERS, OnnxNode, operator_name
from mslite.converter.onnx.structure import names_read, running_order, source_name
from mslite.converter.onnx.tensors import read_sparse_tensor, read_tensor
from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.graph import Value, Weight

# Graphs and functions together: each kind alone has a lower limit.
MAX_DEPTH = 64


class LimitError(Error):
    """The model asks for too much work. Nothing may catch this to try another way."""


Continuation = Callable[[Sequence[onnx.NodeProto], Mapping[str, int | None]], Sequence[Value]]


class NeedsLaterNodesError(Exception):
    """A node can be imported only together with those that depend on it.

    `finish` takes them, and the outputs to compute from them with their declared ranks.
    """

    def __init__(self, finish: Continuation) -> None:
        self.finish = finish


@dataclass
class Budget:
    """Counts imported nodes, since the body of a function or a loop may be imported many times."""

    limit: int
    spent: int = 0

    def spend(self, nodes: int) -> None:
        self.spent += nodes
        if self.spent > self.limit:
            raise LimitError(f"the model expands to more than {self.limit:,} nodes")


@dataclass(frozen=True)
class ModelFacts:
    """`opsets` holds each domain's version. `caller` names the calls that led to a function."""

    opsets: Mapping[str, int]
    path: Path | None
    functions: Mapping[functions.FunctionKey, onnx.FunctionProto]
    budget: Budget
    caller: str = ""
    depth: int = 0

    @property
    def opset(self) -> int:
        return self.opsets.get("", 0)


class Scope:
    """`outer` resolves the names that this graph does not define."""

    def __init__(
        self, model: ModelFacts, build: Builder, outer: Callable[[str], Held] | None = None
    ) -> None:
        if model.depth > MAX_DEPTH:
            raise LimitError(f"the model nests graphs and functions more than {MAX_DEPTH} deep")
        self.model, self.build, self._outer = replace(model, depth=model.depth + 1), build, outer
        self.values: dict[str, Held] = {}

    def lookup(self, name: str) -> Held:
        if name in self.values:
            return self.values[name]
        if self._outer is None:
            raise Error(f"the tensor '{name}' is used, but no node computes it")
        return self._outer(name)

    def run(self, graph: onnx.GraphProto) -> list[Held]:
        """Import a graph whose inputs are already in `values`, and give its outputs."""
        path = self.model.path
        for tensor in graph.initializer:
            if tensor.name not in self.values:
                self.values[tensor.name] = Weight.of(tensor.name, read_tensor(tensor, path))
        for sparse in graph.sparse_initializer:
            dense = Weight.of(sparse.values.name, read_sparse_tensor(sparse, path))
            self.values.setdefault(sparse.values.name, dense)
        self.run_nodes(graph.node, {info.name: _declared_rank(info) for info in graph.output})
        return [self.lookup(info.name) for info in graph.output]

    def run_nodes(
        self, nodes: Sequence[onnx.NodeProto], outputs: Mapping[str, int | None]
    ) -> list[Held]:
        self.model.budget.spend(len(nodes))
        # Nodes that wait for a `NeedsLaterNodesError` to be finished, and the names they compute.
        waiting: list[onnx.NodeProto] = []
        pending: set[str] = set()
        finish: Continuation | None = None
        for proto in running_order(nodes):
            if not (pending and pending.intersection(names_read(proto))):
                try:
                    self._import(proto)
                    continue
                except NeedsLaterNodesError as request:
                    finish = finish or request.finish
            waiting.append(proto)
            pending.update(filter(None, proto.output))
        wanted = {name: rank for name, rank in outputs.items() if name in pending}
        if finish and wanted:
            with self._blaming(waiting[0]):
                self.values.update(zip(wanted, finish(waiting[1:], wanted), strict=True))
        return [self.lookup(name) for name in outputs]

    @contextmanager
    def _blaming(self, proto: onnx.NodeProto) -> Iterator[None]:
        source = self.build.source = self.model.caller + source_name(proto)
        try:
            yield
        except NodeError as error:
            raise Error(f"{proto.op_type} '{source}': {error}") from None
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            raise Error(f"{proto.op_type} '{source}' is malformed: {error}") from None

    def _import(self, proto: onnx.NodeProto) -> None:
        with self._blaming(proto):
            node = OnnxNode(proto, self)
            name = operator_name(proto)
            run = _supplied if name in SUPPLIED else IMPORTERS.get(name, expand)
            imported = run(self.build, node)
            results = [imported] if isinstance(imported, Value) else imported
            if node.unread:
                raise NodeError(f"the attribute '{min(node.unread)}' is not supported")
            if any(node.output_names[len(results) :]):
                raise NodeError(f"output {len(results)} and later ones are not supported")
        for name, held in zip(node.output_names, results, strict=False):
            self.values[name] = held
            # The names inside a function repeat in every call.
            if isinstance(held, Value) and not self.model.caller:
                held.name = held.name or name


def _supplied(build: Builder, node: OnnxNode) -> list[Value]:
    """Import a node as the decomposition that the user registered."""
    attributes = {found.name: node.attribute(found.name) for found in node.proto.attribute}
    for name, listed in attributes.items():
        if isinstance(listed, list):
            attributes[name] = tuple(x.decode() if isinstance(x, bytes) else x for x in listed)
    return SUPPLIED[operator_name(node.proto)](build, node.inputs, attributes)


def _declared_rank(info: onnx.ValueInfoProto) -> int | None:
    tensor = info.type.tensor_type
    return len(tensor.shape.dim) if tensor.HasField("shape") else None


def expand(build: Builder, node: OnnxNode) -> list[Held]:
    """Import a node as the body of its function, which is the model's own or else ONNX's."""
    model, call = node.scope.model, node.proto
    function = model.functions.get(functions.called_by(call))
    function = function or functions.schema_function(call, node.inputs, model.opsets)
    if any(call.input[len(function.input) :]):
        raise NodeError(f"the function takes only {len(function.input)} inputs")
    node.unread.clear()
    opsets = {**model.opsets, **functions.versions_of(function.opset_import)}
    scope = Scope(replace(model, opsets=opsets, caller=f"{build.source}/"), build)
    scope.values.update((name, node.held(index)) for index, name in enumerate(function.input))
    # An output that the call omits may have no node.
    wanted = [name for name, actual in zip(function.output, call.output, strict=False) if actual]
    scope.run_nodes(functions.bound_nodes(function, call), dict.fromkeys(wanted))
    return [scope.values.get(name, Absent()) for name in function.output]
