"""TFLite's branches, loops, composite operators and resource variables."""

from collections.abc import Sequence

import numpy as np

from mslite._dtypes import DType
from mslite.converter.node_errors import NodeError, widened
from mslite.converter.tflite.node import TfliteNode, importer
from mslite.converter.tflite.scope import Scope
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.types import TensorType


def _operands(node: TfliteNode, first: int = 0) -> list[Value]:
    return [node.stored(index) for index in range(first, node.input_count)]


def _enter(node: TfliteNode, inputs: Sequence[TensorType]) -> tuple[Scope, list[Value]]:
    build = Builder()
    values = [build.input(f"x{index}", of.detached()) for index, of in enumerate(inputs)]
    return Scope(node.scope.model, build, None, node.scope.depth), values


def _call(node: TfliteNode, scope: Scope, option: str, inputs: Sequence[Value]) -> list[Value]:
    return scope.call(scope.model.subgraphs[node.options[option]], inputs)


def _leave(scope: Scope, results: Sequence[Value]) -> Graph:
    return scope.build.finish([Port(f"y{index}", y) for index, y in enumerate(results)])


@importer("STABLEHLO_COMPOSITE")
def composite(build: Builder, node: TfliteNode) -> list[Value]:
    return _call(node, node.scope, "subgraph", _operands(node))


@importer("IF")
def if_node(build: Builder, node: TfliteNode) -> Sequence[Value]:
    operands, branches = _operands(node, 1), []
    for option in "then_subgraph", "else_subgraph":
        scope, inputs = _enter(node, [x.type for x in operands])
        # A constant stays one, since the branch may need to know it at conversion.
        given = [x if x.data is not None else own for x, own in zip(operands, inputs, strict=True)]
        branches.append(_leave(scope, _call(node, scope, option, given)))
    build.source = node.operation.source
    op = ops.If(then_branch=branches[0], else_branch=branches[1])
    return build.emit(op, [node.stored(0), *operands])


@importer("WHILE")
def while_node(build: Builder, node: TfliteNode) -> Sequence[Value]:
    initial, source = _operands(node), node.scope.model.subgraphs[node.options["body_subgraph"]]
    # Weights pass through a loop unchanged. They stay constants, to be packed only once.
    tensors = zip(initial, source.inputs, source.outputs, strict=True)
    fixed = {i: x for i, (x, old, new) in enumerate(tensors) if x.data is not None and old is new}
    changing = [index for index in range(len(initial)) if index not in fixed]

    def complete(values: Sequence[Value]) -> list[Value]:
        merged = fixed | dict(zip(changing, values, strict=True))
        return [merged[index] for index in range(len(initial))]

    counters = [TensorType(DType.INT64, ()), TensorType(DType.BOOL, ())]
    carried = [initial[index].type for index in changing]
    while True:  # A size that the body changes becomes dynamic, which may change another.
        scope, (_, _, *inputs) = _enter(node, counters + carried)
        results = _call(node, scope, "body_subgraph", complete(inputs))
        if not (wider := widened(carried, (results[i] for i in changing))):
            break
        carried = wider
    (goes_on,) = _call(node, scope, "cond_subgraph", results)
    (starts,) = _call(node, node.scope, "cond_subgraph", initial)
    body = _leave(scope, [scope.build.reshape(goes_on, ()), *(results[i] for i in changing)])
    build.source = node.operation.source
    limits = [build.constant(np.iinfo(np.int64).max), build.reshape(starts, ())]
    op = ops.Loop(body=body, carried=len(changing))
    return complete(build.emit(op, limits + [initial[index] for index in changing]))


@importer("CALL_ONCE")
def call_once(build: Builder, node: TfliteNode) -> list[Value]:
    variables = node.scope.variables
    variables.is_initializing = True
    _call(node, node.scope, "subgraph", [])
    variables.is_initializing = False
    return []


@importer("VAR_HANDLE")
def var_handle(build: Builder, node: TfliteNode) -> Value:
    """A handle is known at conversion: an empty constant that carries the variable's name."""
    handle = build.constant(np.empty(0, np.int32))
    name = "/".join(filter(None, (node.options["container"], node.options["shared_name"])))
    handle.name = name or "variable"
    return handle


def _variable_name(node: TfliteNode) -> str:
    handle = node.stored(0)
    if handle.data is None or node.tensor(0).type_name != "RESOURCE":
        raise NodeError("its variable is not known at conversion")
    return handle.name


@importer("READ_VARIABLE")
def read_variable(build: Builder, node: TfliteNode) -> Value:
    name, tensor = _variable_name(node), node.outputs[0]
    shape = tuple(size if size >= 0 else dims.unknown() for size in tensor.shape_signature)
    return node.scope.variables.read(name, name, TensorType(tensor.computed_dtype, shape))


@importer("ASSIGN_VARIABLE")
def assign_variable(build: Builder, node: TfliteNode) -> list[Value]:
    node.scope.variables.write(_variable_name(node), node.stored(1))
    return []
