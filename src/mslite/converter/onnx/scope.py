"""Imports the nodes of one ONNX graph, and resolves its names."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx

from mslite.converter.onnx.node import IMPORTERS, NodeError, OnnxNode
from mslite.converter.onnx.tensors import read_tensor
from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


@dataclass(frozen=True)
class ModelFacts:
    opset: int
    folder: Path | None


class Scope:
    """`outer` resolves the names that this graph does not define."""

    def __init__(
        self, model: ModelFacts, build: Builder, outer: Callable[[str], Value] | None = None
    ) -> None:
        self.model, self.build, self._outer = model, build, outer
        self.values: dict[str, Value] = {}

    def lookup(self, name: str) -> Value:
        if name in self.values:
            return self.values[name]
        if self._outer is None:
            raise Error(f"the tensor '{name}' is used before any node computes it")
        return self._outer(name)

    def run(self, graph: onnx.GraphProto) -> list[Value]:
        """Import a graph whose inputs are already in `values`, and give its outputs."""
        for tensor in graph.initializer:
            if tensor.name not in self.values:
                self.values[tensor.name] = self.build.constant(
                    read_tensor(tensor, self.model.folder)
                )
        for proto in graph.node:
            self._import(proto)
        return [self.lookup(output.name) for output in graph.output]

    def _import(self, proto: onnx.NodeProto) -> None:
        source = self.build.source = source_name(proto)
        node = OnnxNode(proto, self)
        try:
            imported = IMPORTERS[proto.op_type](self.build, node)
            results = [imported] if isinstance(imported, Value) else imported
            if node.unread:
                raise NodeError(f"the attribute '{min(node.unread)}' is not supported")
            if any(node.output_names[len(results) :]):
                raise NodeError(f"output {len(results)} and later ones are not supported")
        except NodeError as error:
            raise Error(f"{proto.op_type} '{source}': {error}") from None
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            raise Error(f"{proto.op_type} '{source}' is malformed: {error}") from None
        for name, value in zip(node.output_names, results, strict=False):
            self.values[name], value.name = value, value.name or name


def source_name(proto: onnx.NodeProto) -> str:
    return str(proto.name or next(iter(proto.output), ""))
