"""Assembles the ONNX model: its graphs, its ports, and its weights, inside it or beside it."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import helper, numpy_helper

import mslite
from mslite._files import PathLike, replacing
from mslite.converter.passes import identities, layout, shapes
from mslite.converter.passes.rewriter import Pass, rules_of
from mslite.errors import Error
from mslite.export.onnx import batch_norm
from mslite.export.onnx.lowering import lower
from mslite.export.onnx.nodes import write_node
from mslite.export.onnx.writer import Names, Writer, element_type
from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Node, Port, Value, Weight
from mslite.ir.transforms.compressed import expanded
from mslite.ir.transforms.markers import drop_barriers, lower_markers
from mslite.ir.transforms.weights import weights_as_inputs
from mslite.ir.types import Array

OPSET, IR_VERSION = 18, 8
# A protocol buffer holds less than 2 GiB.
MAX_INLINE_BYTES = 2**31 - 2**20
_MIN_EXTERNAL_BYTES, _PAGE_BYTES = 1024, 4096
_MAX_NODE_BYTES = 1 << 24  # A larger constant may have to go beside the model.
_SIMPLIFY = Pass("simplify", defaultdict(list, rules_of(identities, shapes, batch_norm)))
_LAYOUT = Pass("layout", defaultdict(list, rules_of(identities, layout)))


@dataclass(frozen=True)
class OnnxModel:
    """The `constants` are not yet in `bare`, which may be unable to hold them."""

    bare: onnx.ModelProto
    constants: dict[str, Array]

    @property
    def fits_one_file(self) -> bool:
        stored = sum(len(name) + 128 + data.nbytes for name, data in self.constants.items())
        return int(self.bare.ByteSize()) + stored <= MAX_INLINE_BYTES

    def whole(self) -> onnx.ModelProto:
        return self._with([numpy_helper.from_array(x, name) for name, x in self.constants.items()])

    def save(self, path: PathLike) -> None:
        with replacing(path) as file:
            model = (
                self.whole()
                if self.fits_one_file
                else self._beside(Path(f"{os.fspath(path)}.data"))
            )
            file.write(model.SerializeToString(deterministic=True))

    def _beside(self, path: Path) -> onnx.ModelProto:
        with replacing(path) as file:
            return self._with(
                [_external(*item, file, path.name) for item in self.constants.items()]
            )

    def _with(self, initializers: Sequence[onnx.TensorProto]) -> onnx.ModelProto:
        model = onnx.ModelProto()
        model.CopyFrom(self.bare)
        model.graph.initializer.extend(initializers)
        return model


def _external(name: str, data: Array, file: BinaryIO, location: str) -> onnx.TensorProto:
    if data.nbytes < _MIN_EXTERNAL_BYTES:  # Shape inference reads only what is in the model.
        return numpy_helper.from_array(data, name)
    file.write(bytes(-file.tell() % _PAGE_BYTES))
    tensor = onnx.TensorProto(
        name=name,
        dims=data.shape,
        data_type=helper.np_dtype_to_tensor_dtype(data.dtype),
        data_location=onnx.TensorProto.EXTERNAL,
    )
    for key, value in ("location", location), ("offset", file.tell()), ("length", data.nbytes):
        tensor.external_data.add(key=key, value=str(value))
    file.write(np.ascontiguousarray(data).data)
    return tensor


def to_onnx(graph: Graph) -> OnnxModel:
    inputs, outputs = graph.inputs, graph.outputs
    given = {port.name: port.value for port in inputs}
    if both := [
        port.name for port in outputs if given.get(port.name, port.value) is not port.value
    ]:
        raise Error(
            f"'{both[0]}' names an input and another tensor, which ONNX does not allow",
            "give input_names or output_names",
        )
    # As inputs, weights stay whole and keep their names, where constants would be folded.
    graph, weights = weights_as_inputs(
        drop_barriers(lower_markers(graph)), lambda x: isinstance(x, Weight)
    )
    graph = _LAYOUT(_SIMPLIFY(lower(expanded(graph))))
    write = Writer(Names(port.name for port in (*inputs, *outputs)))
    stored = [write.names.weight(x.name, np.asarray(x.data)) for x in weights]
    results = _write_graph(write, graph, [*(port.name for port in inputs), *stored])
    _name_results(write, results, [port.name for port in outputs])
    # Whoever fine-tunes a model takes its float initializers for parameters.
    fixed = {
        name: helper.make_node("Constant", [], [name], name, value=numpy_helper.from_array(x))
        for name, x in write.names.constants.items()
        if name not in stored and x.dtype.kind == "f" and x.ndim and x.nbytes <= _MAX_NODE_BYTES
    }
    body = helper.make_graph(
        _needed([*fixed.values(), *write.nodes], [port.name for port in outputs]),
        graph.name,
        list(map(_declared, inputs)),
        list(map(_declared, outputs)),
    )
    model = helper.make_model(
        body,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="mslite",
        producer_version=mslite.__version__,
    )
    read = {name for node in body.node for name in _names_read(node)} - fixed.keys()
    return OnnxModel(model, {k: x for k, x in write.names.constants.items() if k in read})


def _write_graph(write: Writer, graph: Graph, inputs: Sequence[str]) -> list[str]:
    write.bound.update(zip((port.value for port in graph.inputs), inputs, strict=True))
    for node in graph.nodes:
        write.source = node.source
        if node.subgraphs:
            results = _write_control(write, node)
        else:
            results = [write_node(node.op, write, *node.inputs)]
        write.bound.update(zip(node.outputs, results, strict=True))
    return [write.name_of(port.value) for port in graph.outputs]


def _write_control(write: Writer, node: Node) -> list[str]:
    op, count = node.op, len(node.outputs)
    if isinstance(op, ops.If):
        condition, *others = map(write.name_of, node.inputs)
        branches = {k: _subgraph(write, held, 0, others) for k, held in node.subgraphs.items()}
        return write.several("If", count, condition, **branches)
    assert isinstance(op, ops.Loop)
    limit, going, *operands = node.operands
    others = list(map(write.name_of, operands[op.carried :]))
    body = _subgraph(write, op.body, 2 + op.carried, others)
    starts = write.shaped(limit), write.shaped(going), *operands[: op.carried]
    return write.several("Loop", count, *starts, body=body)


def _subgraph(outer: Writer, graph: Graph, own: int, others: Sequence[str]) -> onnx.GraphProto:
    """The inputs after its `own` ones are read from the outer graph, by name."""
    write, fresh = Writer(outer.names), outer.names.fresh
    inputs = [Port(fresh(f"{outer.source}/input"), port.value) for port in graph.inputs[:own]]
    results = _write_graph(write, graph, [*(port.name for port in inputs), *others])
    values = [port.value for port in graph.outputs]
    if own:  # A loop's condition goes back in as a scalar.
        results[0], values[0] = write.shaped(values[0]), inputs[1].value
    outputs = [Port(fresh(f"{outer.source}/output"), y) for y in values]
    _name_results(write, results, names := [port.name for port in outputs])
    return helper.make_graph(
        _needed(write.nodes, names),
        fresh(f"{outer.source}/graph"),
        [_declared(port, names_axes=False) for port in inputs],
        [_declared(port, names_axes=False) for port in outputs],
    )


def _name_results(write: Writer, results: Sequence[str], names: Sequence[str]) -> None:
    """A result that nothing else reads is renamed, and any other copied."""
    makers = {name: node for node in write.nodes for name in node.output}
    read = {name for node in write.nodes for name in _names_read(node)}
    for result, name in zip(results, names, strict=True):
        if result in makers and result not in read and results.count(result) == 1:
            outputs = makers[result].output
            outputs[list(outputs).index(result)] = name
        elif result != name:
            label = write.names.fresh(f"{name}/Identity")
            write.nodes.append(helper.make_node("Identity", [result], [name], label))


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for inner in (inner for attribute in node.attribute for inner in attribute.g.node):
        yield from _names_read(inner)


def _needed(nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[onnx.NodeProto]:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            kept.append(node)
            needed.update(_names_read(node))
    return kept[::-1]


def _declared(port: Port, names_axes: bool = True) -> onnx.ValueInfoProto:
    x: Value = port.value
    names = dict(enumerate(port.axis_names))
    sizes = [
        size
        if isinstance(size, int)
        else (names.get(axis) or f"{port.name}_{axis}")
        if names_axes
        else None
        for axis, size in enumerate(x.shape)
    ]
    return helper.make_tensor_value_info(port.name, element_type(x.dtype), sizes)
