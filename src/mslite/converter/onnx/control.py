"""If and Loop. An outer value that a subgraph reads becomes one more input of it."""

from collections.abc import Sequence

import numpy as np
import onnx

from mslite._dtypes import DType
from mslite.converter.onnx.node import NodeError, OnnxNode, importer
from mslite.converter.onnx.scope import Scope
from mslite.converter.onnx.structure import free_names
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.types import OperandError, TensorType


def _captures(outer: Scope, *graphs: onnx.GraphProto) -> dict[str, Value]:
    values = {name: outer.lookup(name) for graph in graphs for name in free_names(graph)}
    return {name: value for name, value in values.items() if value.data is None}


def _subgraph(
    outer: Scope, proto: onnx.GraphProto, inputs: Sequence[TensorType], captured: dict[str, Value]
) -> Graph:
    build = Builder()
    scope = Scope(outer.model, build, outer.lookup)
    for info, given in zip(proto.input, inputs, strict=True):
        scope.values[info.name] = build.input(info.name, given.detached())
    for name, value in captured.items():
        scope.values[name] = build.input(name, value.type.detached())
    results = zip(proto.output, scope.run(proto), strict=True)
    return build.finish([Port(info.name, value) for info, value in results])


@importer("If")
def if_node(build: Builder, node: OnnxNode) -> Sequence[Value]:
    outer, branches = node.scope, [node.attribute("then_branch"), node.attribute("else_branch")]
    known = node[0].type.known_integers()
    if known:  # The other branch need not even be valid for these shapes.
        return Scope(outer.model, build, outer.lookup).run(branches[not known[0]])
    captured = _captures(outer, *branches)
    first, second = (_subgraph(outer, branch, [], captured) for branch in branches)
    return build.emit(ops.If(then_branch=first, else_branch=second), [node[0], *captured.values()])


@importer("Loop")
def loop(build: Builder, node: OnnxNode) -> Sequence[Value]:
    proto = node.attribute("body")
    limit = node.optional(0) or build.constant(np.iinfo(np.int64).max)
    condition = node.optional(1) or build.constant(True)
    initial = [node[index] for index in range(2, len(node.inputs))]
    captured = _captures(node.scope, proto)
    counters = [TensorType(DType.INT64, ()), TensorType(DType.BOOL, ())]
    carried = [value.type for value in initial]
    while True:  # A size that the body changes becomes dynamic, which may change another.
        body = _subgraph(node.scope, proto, counters + carried, captured)
        results = (port.value.type for port in body.outputs[1:])
        try:
            widened = list(map(ops.either_type, carried, results))
        except OperandError as error:
            raise NodeError(f"a carried value changes its type or rank: {error}") from None
        if list(map(str, widened)) == list(map(str, carried)):
            break
        carried = widened
    if not node.optional(1) and node.optional(0):  # A plain for loop ignores the body's condition.
        body.outputs[0] = Port(body.outputs[0].name, condition)
    op = ops.Loop(body=body, carried=len(initial))
    return build.emit(op, [limit, condition, *initial, *captured.values()])
