"""A TFLite model to one graph for each signature, with nothing optimized."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mslite.converter.input_shapes import Shapes, check_input_names, input_shape
from mslite.converter.missing import refuse_missing
from mslite.converter.tflite.flatbuffer import MALFORMED
from mslite.converter.tflite.model import Signature, TfliteModel, read_model
from mslite.converter.tflite.node import IMPORTERS
from mslite.converter.tflite.schema import IDENTIFIER
from mslite.converter.tflite.scope import Scope
from mslite.converter.tflite.tensors import Tensor
from mslite.converter.tflite.variables import Variables
from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port
from mslite.ir.types import TensorType


def is_tflite(content: bytes) -> bool:
    return content.startswith(IDENTIFIER, 4)


def import_tflite(content: bytes, shapes: Shapes) -> list[Graph]:
    """`shapes` fixes the shapes of some inputs, in every signature that has them."""
    try:
        with np.errstate(all="ignore"):
            return _import(read_model(content), shapes)
    except MALFORMED:
        raise Error("the TFLite model is truncated or damaged") from None


def _import(model: TfliteModel, shapes: Shapes) -> list[Graph]:
    operations = (op for subgraph in model.subgraphs.values() for op in subgraph.operations)
    refuse_missing((op.name, op.source) for op in operations if op.name not in IMPORTERS)
    check_input_names(shapes, dict.fromkeys(n for s in model.signatures for n in s.inputs))
    imported = [_import_signature(model, signature, shapes) for signature in model.signatures]
    stateful = [pair for pair in imported if pair[1].states or pair[1].written]
    for (reader, own), (writer, other) in itertools.permutations(stateful, 2):
        for key in (key for key in own.states if isinstance(key, str) and key in other.written):
            raise Error(
                f"the signatures '{reader.name}' and '{writer.name}' share the variable '{key}', "
                "which is not supported",
                "export the variable as an input and an output",
            )
    return [graph for graph, _ in imported]


def _import_signature(
    model: TfliteModel, signature: Signature, shapes: Shapes
) -> tuple[Graph, Variables]:
    if not signature.outputs:
        raise Error(f"the signature '{signature.name}' has no outputs")
    build = Builder()
    variables = Variables(build, [*signature.inputs, *signature.outputs])
    scope, given = Scope(model, build, variables), {}
    for name, tensor in signature.inputs.items():
        build.source = name
        declared = TensorType(tensor.dtype, input_shape(name, tensor.shape_signature, shapes))
        given[tensor] = build.cast(build.input(name, declared), tensor.computed_dtype)
    scope.run(signature.subgraph, [given[tensor] for tensor in signature.subgraph.inputs])
    outputs = []
    for name, tensor in signature.outputs.items():
        build.source = name
        outputs.append(Port(name, build.cast(scope.stored(tensor), tensor.dtype)))
    graph = build.finish(
        _with_grids(outputs, signature.outputs) + variables.updates(), signature.name
    )
    return replace(graph, inputs=_with_grids(graph.inputs, signature.inputs)), variables


def _with_grids(ports: Sequence[Port], tensors: Mapping[str, Tensor]) -> list[Port]:
    grids = {name: (x.grid.scale, x.grid.zero) for name, x in tensors.items() if x.grid}
    return [replace(port, grid=grids.get(port.name)) for port in ports]
