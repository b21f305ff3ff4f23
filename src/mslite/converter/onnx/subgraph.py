"""Importing into a graph of its own. An outer value that it reads becomes one more input."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx

from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.held import Held, map_tensors
from mslite.converter.onnx.scope import Scope
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.types import TensorType


class Subgraph:
    def __init__(self, outer: Scope) -> None:
        self.build = Builder()
        self.build.source = outer.build.source
        self._outer = outer
        self.scope = Scope(outer.model, self.build, self.outer_lookup)
        self.captured: dict[Value, Value] = {}
        self._own: list[Value] = []

    def input(self, of: TensorType) -> Value:
        self._own.append(self.build.input("", of.detached()))
        return self._own[-1]

    def outer_lookup(self, name: str) -> Held:
        return map_tensors(self._outer.lookup(name), self.capture)

    def capture(self, outer: Value) -> Value:
        if outer.data is not None:
            return outer
        known = outer.type.known_integers()
        if known is not None:
            return self.build.constant(np.reshape(known, outer.type.elements().shape), outer.dtype)
        if outer not in self.captured:
            self.captured[outer] = self.build.input(outer.name, outer.type.detached())
        return self.captured[outer]

    def run(self, proto: onnx.GraphProto, inputs: Sequence[Held] = ()) -> list[Held]:
        if len(inputs) != len(proto.input):
            raise NodeError(f"its graph takes {len(proto.input)} inputs, but gets {len(inputs)}")
        self.scope.values.update(zip((info.name for info in proto.input), inputs, strict=True))
        return self.scope.run(proto)

    def finish(self, results: Sequence[Value], captured: Sequence[Value]) -> Graph:
        """The graph, which takes its own inputs and then `captured`: at least all that it reads."""
        inputs = [*self._own, *map(self.capture, captured)]
        graph = self.build.finish([Port(f"y{i}", y) for i, y in enumerate(results)])
        return replace(graph, inputs=[Port(f"x{i}", x) for i, x in enumerate(inputs)])

    def inline(self, build: Builder, results: Sequence[Value]) -> list[Value]:
        """Add the nodes behind `results` to the outer graph, with nothing around them."""
        outer = {inner: value for value, inner in self.captured.items()}
        for node in self.finish(results, []).nodes:
            build.source = node.source
            made = build.emit(node.op, [x and outer.get(x, x) for x in node.inputs])
            outer.update(zip(node.outputs, made, strict=True))
        return [outer.get(y, y) for y in results]


def tensors(results: Sequence[Held]) -> list[Value]:
    values = [result for result in results if isinstance(result, Value)]
    if len(values) < len(results):
        raise NodeError("a sequence or an optional as this graph's result is not supported")
    return values
