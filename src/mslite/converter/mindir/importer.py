"""A MindIR file to a graph, with nothing optimized. Calls between its graphs are inlined."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from mslite._dtypes import DType
from mslite.converter.input_shapes import Shapes, check_input_names, input_shape
from mslite.converter.mindir.messages import Kind, Message, Model, text
from mslite.converter.mindir.primitive import PRIMITIVES, Item, apply, tensor
from mslite.converter.mindir.stored import MONAD, declared_dtype, read_attribute, read_tensor
from mslite.converter.mindir.structure import Choice, Closure, bind, is_data, leaves, make_tuple
from mslite.converter.missing import SUPPLIED, refuse_missing
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.calls import OnnxCalls
from mslite.converter.onnx.tensors import computed_dtype
from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port, Value, Weight
from mslite.ir.types import TensorType

MAX_CALL_DEPTH = 32
# Inlining may add this many nodes to those that the file spells out.
MAX_ADDED_NODES = 200_000
_REFERENCE = b"REF::"
_UNKNOWN_RANK = [-2]
# MindSpore's notes to itself, which a user's decomposition should not have to accept.
_BOOKKEEPING = re.compile(r"(in|out)put_names|side_effect_.*|cust_aicpu|primitive_target|_.*")


def is_mindir(content: bytes) -> bool:
    """The first field is the format's version as text. ONNX's first field is a number."""
    return re.match(rb"\n[\x01-\x10]\d[\d.]*\x12", content) is not None


def import_mindir(content: bytes, folder: Path | None, shapes: Shapes) -> list[Graph]:
    """`folder` holds split weights. `shapes` fixes the shapes of some inputs."""
    try:
        model = Model.FromString(content)
    except (DecodeError, RecursionError):
        model = Model()
    if not model.graph.output:
        raise Error("the MindIR model is truncated or damaged")
    if model.HasField("little_endian") and not model.little_endian:
        raise Error("the MindIR model is big-endian, which is not supported")
    program, build = _Program(model, folder), Builder()
    names = [text(port.name).rpartition(":")[2] for port in model.graph.input]
    if len(set(names)) < len(names) or not all(names):
        names = [f"input_{index}" for index in range(len(names))]
    check_input_names(shapes, names)
    inputs = [_input(build, *pair, shapes) for pair in zip(names, model.graph.input, strict=True)]
    result = program.run(build, model.graph, inputs)
    results = list(filter(is_data, leaves(result)))
    declared = [declared.data_type for declared in _declared_outputs(model.graph)]
    outputs = []
    for index, y in enumerate(results):
        build.source = name = f"output_{index}"
        value = tensor(OnnxCalls(build), y)
        if len(declared) == len(results) and declared_dtype(declared[index]) == DType.FLOAT16:
            value = build.cast(value, DType.FLOAT16)
        outputs.append(Port(name, value))
    if not outputs:
        raise Error("the model has no outputs")
    return [build.finish(outputs)]


def _input(build: Builder, name: str, port: Message, shapes: Shapes) -> Value:
    if len(port.tensor) != 1:
        raise Error(f"input '{name}' is not a tensor, which is not supported")
    declared, build.source = port.tensor[0], name
    sizes = None if declared.dims == _UNKNOWN_RANK else list(declared.dims)
    dtype = declared_dtype(declared.data_type)
    value = build.input(name, TensorType(dtype, input_shape(name, sizes, shapes)))
    return build.cast(value, computed_dtype(dtype))


def _declared_outputs(graph: Message) -> list[Message]:
    port = graph.output[0]
    return list(port.tensor) or list(_declared_tensors(port.attr_info))


def _declared_tensors(attribute: Message) -> Iterator[Message]:
    yield from attribute.tensors
    for element in attribute.values:
        yield from _declared_tensors(element)


def _is_declaration(attribute: Message) -> bool:
    """Whether this attribute of a node is the type of its result."""
    return attribute.ref_attr_name.startswith(b"shape:") or (
        attribute.name == b"shape" and not attribute.ref_attr_name
    )


def _source(node: Message) -> str:
    return text(node.domain or node.name)


class _Program:
    """Weights, constants and graphs have names that hold in every graph of the file."""

    def __init__(self, model: Message, folder: Path | None) -> None:
        self._folder, self._depth = folder, 0
        self._primitives: dict[bytes, Message] = {
            _REFERENCE + found.name: found for found in model.primitives
        }
        graphs = [model.graph, *model.functions]
        nodes = [node for graph in graphs for node in graph.node]
        self._budget = len(nodes) + MAX_ADDED_NODES
        uses = ((self._primitive_name(node), _source(node)) for node in nodes)
        known = {*PRIMITIVES, "Constant", ""}
        refuse_missing(use for use in uses if use[0] not in known)
        self._globals: dict[bytes, Item] = {graph.name: Closure(graph) for graph in graphs}
        for stored in (stored for graph in graphs for stored in graph.parameter):
            name = text(stored.name).rpartition(":")[2]
            self._globals[stored.name] = Weight.of(name, read_tensor(stored, folder))
        for node in nodes:
            if node.op_type == b"Constant" and node.output and node.attribute:
                self._globals[node.output[0]] = _as_item(read_attribute(node.attribute[0], folder))

    def run(self, build: Builder, graph: Message, arguments: Sequence[Item]) -> Item:
        self._budget -= len(graph.node) + 1
        if self._budget < 0:
            raise Error(f"the model's calls expand to more than {MAX_ADDED_NODES:,} nodes")
        if self._depth >= MAX_CALL_DEPTH:
            raise Error(
                f"the model has a loop, or nests calls more than {MAX_CALL_DEPTH} deep",
                "export a model whose loops run a fixed number of times",
            )
        if len(arguments) != len(graph.input) or not graph.output:
            raise NodeError(f"the graph '{text(graph.name)}' does not fit its call")
        given = {port.name: x for port, x in zip(graph.input, arguments, strict=True)}
        items = ChainMap(given, self._globals)
        self._depth += 1
        for node in graph.node:
            if node.op_type != b"Constant" and node.output:
                items[node.output[0]] = self._import(build, node, items)
        self._depth -= 1
        return _lookup(items, graph.output[0].name)

    def _primitive_name(self, node: Message) -> str:
        """Empty for a call. MindSpore 1 has the primitive in the node, and 2 in a table."""
        op_type = (self._primitives.get(node.op_type) or node).op_type
        return "" if op_type.startswith(_REFERENCE) else text(op_type) or "?"

    def _import(self, build: Builder, node: Message, items: Mapping[bytes, Item]) -> Item:
        name, source = self._primitive_name(node), _source(node)
        inputs = [_lookup(items, operand) for operand in node.input]
        build.source = source
        try:
            if not name:
                callee = _lookup(items, node.op_type.removeprefix(_REFERENCE))
                return self._call(build, callee, inputs)
            attributes = self._attributes(node)
            # A tuple and a closure keep their tokens, since their items count by position.
            holds_items = PRIMITIVES.get(name) in (make_tuple, bind)
            while len(inputs) > 1 and inputs[-1] is MONAD and not holds_items:
                inputs.pop()
            if name in SUPPLIED:
                kept = {key: x for key, x in attributes.items() if not _BOOKKEEPING.fullmatch(key)}
                results = SUPPLIED[name](build, inputs, kept)
                result = results[0] if len(results) == 1 else tuple(results)
            else:
                result = apply(build, name, inputs, attributes)
            for declaration in filter(_is_declaration, node.attribute):
                result = _as_declared(build, result, declaration)
        except NodeError as error:
            raise Error(f"{name or 'the call'} '{source}': {error}") from None
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            raise Error(f"{name or 'the call'} '{source}' is malformed: {error}") from None
        if isinstance(result, Value) and self._depth == 1:  # Names repeat in every call.
            result.name = result.name or text(node.output[0])
        return result

    def _attributes(self, node: Message) -> dict[str, Any]:
        if node.op_type in self._primitives:
            listed = self._primitives[node.op_type].attribute
        else:
            listed = [attribute for attribute in node.attribute if not _is_declaration(attribute)]
        return {text(found.name): read_attribute(found, self._folder) for found in listed}

    def _call(self, build: Builder, callee: Closure | Choice, arguments: Sequence[Item]) -> Item:
        if isinstance(callee, Closure):
            return self.run(build, callee.graph, [*callee.bound, *arguments])
        source, used = build.source, leaves((*callee.branches, *arguments))
        captured = list(dict.fromkeys(x for x in used if isinstance(x, Value) and x.data is None))
        graphs = []
        for branch in callee.branches:
            inner = Builder()
            inputs = {x: inner.input(str(i), x.type.detached()) for i, x in enumerate(captured)}
            result = self.run(inner, branch.graph, _replaced((*branch.bound, *arguments), inputs))
            results = list(filter(is_data, leaves(result)))
            ports = [Port(str(i), tensor(OnnxCalls(inner), y)) for i, y in enumerate(results)]
            graphs.append(inner.finish(ports))
        build.source = source
        op = ops.If(then_branch=graphs[0], else_branch=graphs[1])
        return _shaped_like(result, iter(build.emit(op, [callee.condition, *captured])))


def _lookup(items: Mapping[bytes, Item], name: bytes) -> Item:
    if name not in items:
        raise Error(f"'{text(name)}' is used, but the model does not define it before")
    return items[name]


def _as_item(stored: Any) -> Item:
    if isinstance(stored, tuple):
        return tuple(map(_as_item, stored))
    return Builder().constant(stored) if isinstance(stored, np.ndarray) else stored


def _replaced(item: Item, values: Mapping[Value, Value]) -> Item:
    if isinstance(item, Choice):
        raise NodeError("a choice between graphs is passed into a branch, which is not supported")
    if isinstance(item, Closure):
        return Closure(item.graph, _replaced(item.bound, values))
    if isinstance(item, tuple):
        return tuple(_replaced(element, values) for element in item)
    return values.get(item, item) if isinstance(item, Value) else item


def _shaped_like(item: Item, values: Iterator[Value]) -> Item:
    if isinstance(item, tuple):
        return tuple(_shaped_like(element, values) for element in item)
    return next(values) if is_data(item) else item


def _as_declared(build: Builder, result: Item, declaration: Message) -> Item:
    """MindSpore's own inference gives the element type, and catches a setting that was misread."""
    if isinstance(result, tuple):
        if len(declaration.values) < len(result):
            # MindSpore 1 lists the tensors flat, which is certain only without nesting.
            flat = declaration.tensors
            if len(flat) < len(result) or not all(isinstance(y, Value) for y in result):
                return result
            return tuple(_as_tensor(build, *pair) for pair in zip(result, flat, strict=False))
        pairs = zip(result, declaration.values, strict=False)
        return tuple(_as_declared(build, *pair) for pair in pairs)
    if isinstance(result, Value) and declaration.type in (0, Kind.TENSORS) and declaration.tensors:
        return _as_tensor(build, result, declaration.tensors[0])
    return result


def _as_tensor(build: Builder, y: Value, declared: Message) -> Value:
    sizes = list(declared.dims)
    # MindSpore 1 declares a scalar as [1].
    is_checked = sizes != _UNKNOWN_RANK and (sizes, y.rank) != ([1], 0)
    if is_checked and not (
        len(sizes) == y.rank
        and all(
            size < 0 or size == found or not isinstance(found, int)
            for size, found in zip(sizes, y.shape, strict=True)
        )
    ):
        raise NodeError(f"the result is {y.type}, but the model declares the shape {sizes}")
    return build.cast(y, computed_dtype(declared_dtype(declared.data_type)))
