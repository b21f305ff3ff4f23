"""An ONNX model to a graph, with nothing optimized."""

from pathlib import Path

import onnx

from mslite.converter.input_shapes import Shapes, check_input_names, input_shape
from mslite.converter.onnx.functions import local_functions, versions_of
from mslite.converter.onnx.held import Held
from mslite.converter.onnx.scope import Budget, ModelFacts, Scope
from mslite.converter.onnx.structure import stored_names
from mslite.converter.onnx.survey import MAX_ADDED_NODES, survey
from mslite.converter.onnx.tensors import computed_dtype, declared_dtype
from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.types import TensorType

# The body of a loop is imported until its types settle, which takes a few rounds.
_IMPORTS_PER_NODE = 8


def import_onnx(model: onnx.ModelProto, path: Path | None, shapes: Shapes) -> Graph:
    """External data lies beside `path`. `shapes` fixes the shapes of some inputs."""
    budget = Budget(_IMPORTS_PER_NODE * survey(model) + MAX_ADDED_NODES)
    facts = ModelFacts(versions_of(model.opset_import), path, local_functions(model), budget)
    build = Builder()
    scope = Scope(facts, build)
    stored = stored_names(model.graph)
    inputs = [info for info in model.graph.input if info.name not in stored]
    check_input_names(shapes, [info.name for info in inputs])
    for info in inputs:
        build.source = info.name
        value = build.input(info.name, _input_type(info, shapes), _axis_names(info))
        scope.values[info.name] = build.cast(value, computed_dtype(value.dtype))
    results = scope.run(model.graph)
    return build.finish(
        [_output(build, *pair) for pair in zip(model.graph.output, results, strict=True)]
    )


def _input_type(info: onnx.ValueInfoProto, shapes: Shapes) -> TensorType:
    if not info.type.HasField("tensor_type"):
        raise Error(f"input '{info.name}' is not a tensor, which is not supported")
    tensor = info.type.tensor_type
    # Axes that share a name still get their own unknowns: exporters reuse names carelessly.
    sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
    shape = input_shape(info.name, sizes if tensor.HasField("shape") else None, shapes)
    return TensorType(declared_dtype(tensor.elem_type), shape)


def _axis_names(info: onnx.ValueInfoProto) -> tuple[str, ...]:
    return tuple(dim.dim_param for dim in info.type.tensor_type.shape.dim)


def _output(build: Builder, info: onnx.ValueInfoProto, value: Held) -> Port:
    if not isinstance(value, Value):
        raise Error(f"output '{info.name}' is not a tensor, which is not supported")
    if info.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16:
        build.source = info.name
        value = build.cast(value, declared_dtype(onnx.TensorProto.FLOAT16))
    return Port(info.name, value, _axis_names(info))
