"""A .mir or a .msl file to graphs. Building them anew checks them, and relates their sizes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.converter.input_shapes import Shapes, check_input_names, input_shape
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.file.read import damaged, read_model
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.operator import Operator
from mslite.ir.transforms.inlining import inline, with_subgraphs
from mslite.ir.types import TensorType


def import_stored(content: bytes, shapes: Shapes) -> list[Graph]:
    graphs, _ = read_model(np.frombuffer(content, np.uint8))
    check_input_names(shapes, [port.name for graph in graphs for port in graph.inputs])
    groups: list[Sequence[Graph | Port]] = [graphs]
    groups += [ports for graph in graphs for ports in (graph.inputs, graph.outputs)]
    for group in groups:
        if len({member.name for member in group}) < len(group):
            raise damaged("two graphs, inputs or outputs have the same name")
    if not all(graph.outputs for graph in graphs):
        raise Error("the model has no outputs")
    try:
        return [_rebuilt(graph, shapes) for graph in graphs]
    except (LookupError, TypeError, ValueError, ArithmeticError):
        raise damaged("a node does not fit its operator") from None


def _rebuilt(graph: Graph, shapes: Shapes) -> Graph:
    build = Builder()

    def declare(port: Port) -> Value:
        sizes = [n if isinstance(n, int) else -1 for n in port.value.shape]
        of = TensorType(port.value.dtype, input_shape(port.name, sizes, shapes))
        return build.input(port.name, of, port.axis_names, port.state)

    def emit(op: Any, inputs: Sequence[Any]) -> Sequence[Value]:
        op = with_subgraphs(op, lambda held: _rebuilt(held, {}))
        if not _fits_subgraphs(op, inputs):
            raise damaged(f"{op.name} '{build.source}' does not match its subgraphs")
        return build.emit(op, inputs)

    results = inline(build, graph, list(map(declare, graph.inputs)), emit)
    outputs = [replace(port, value=y) for port, y in zip(graph.outputs, results, strict=True)]
    return build.finish(outputs, graph.name)


def _fits_subgraphs(op: Operator, inputs: Sequence[Value]) -> bool:
    if isinstance(op, ops.If):
        return _takes(op.then_branch, inputs[1:]) and _takes(op.else_branch, inputs[1:])
    if isinstance(op, ops.Loop):
        counters = (Value(TensorType(dtype, ())) for dtype in (DType.INT64, DType.BOOL))
        most = min(len(inputs) - 2, len(op.body.outputs) - 1)
        return 0 <= op.carried <= most and _takes(op.body, [*counters, *inputs[2:]])
    if isinstance(op, ops.CustomGradient):
        given = [*inputs[: op.results], *inputs[op.results + op.arguments :]]
        return 0 <= op.results <= len(inputs) - op.arguments and _takes(op.backward, given)
    return True


def _takes(graph: Graph, given: Sequence[Value]) -> bool:
    return len(graph.inputs) == len(given) and all(
        (port.value.dtype, port.value.rank) == (x.dtype, x.rank)
        and all(map(dims.may_equal, port.value.shape, x.shape))
        for port, x in zip(graph.inputs, given, strict=True)
    )
