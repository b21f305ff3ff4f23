"""An ONNX model to a graph, with nothing optimized."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from mslite._dtypes import MAX_RANK
from mslite.converter.onnx.functions import local_functions, versions_of
from mslite.converter.onnx.held import Held
from mslite.converter.onnx.scope import Budget, ModelFacts, Scope
from mslite.converter.onnx.structure import stored_names
from mslite.converter.onnx.survey import MAX_ADDED_NODES, survey
from mslite.converter.onnx.tensors import computed_dtype, declared_dtype
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Port, Value
from mslite.ir.types import TensorType

# The body of a loop is imported until its types settle, which takes a few rounds.
_IMPORTS_PER_NODE = 8


def import_onnx(
    model: onnx.ModelProto, path: Path | None, shapes: Mapping[str, Sequence[int]]
) -> Graph:
    """External data lies beside `path`. `shapes` fixes the shapes of some inputs."""
    budget = Budget(_IMPORTS_PER_NODE * survey(model) + MAX_ADDED_NODES)
    facts = ModelFacts(versions_of(model.opset_import), path, local_functions(model), budget)
    build = Builder()
    scope = Scope(facts, build)
    stored = stored_names(model.graph)
    inputs = [info for info in model.graph.input if info.name not in stored]
    for name in shapes.keys() - {info.name for info in inputs}:
        names = ", ".join(f"'{info.name}'" for info in inputs)
        raise Error(f"the model has no input '{name}'", f"name one of {names}")
    for info in inputs:
        build.source = info.name
        value = build.input(info.name, _input_type(info, shapes.get(info.name)), _axis_names(info))
        scope.values[info.name] = build.cast(value, computed_dtype(value.dtype))
    results = scope.run(model.graph)
    return build.finish(
        [_output(build, *pair) for pair in zip(model.graph.output, results, strict=True)]
    )


def _input_type(info: onnx.ValueInfoProto, fixed: Sequence[int] | None) -> TensorType:
    if not info.type.HasField("tensor_type"):
        raise Error(f"input '{info.name}' is not a tensor, which is not supported")
    tensor = info.type.tensor_type
    dtype = declared_dtype(tensor.elem_type)
    # Axes that share a name still get their own unknowns: exporters reuse names carelessly.
    declared = [
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else dims.unknown()
        for d in tensor.shape.dim
    ]
    if not tensor.HasField("shape"):
        if fixed is None:
            raise Error(f"input '{info.name}' has no declared shape", "give one with --input-shape")
    elif fixed is not None and not (
        len(fixed) == len(declared)
        and all(n < 0 or dims.may_equal(n, d) for n, d in zip(fixed, declared, strict=True))
    ):
        raise Error(
            f"input '{info.name}' has the shape {declared}, which {list(fixed)} does not fit"
        )
    if fixed is not None:
        declared += [dims.unknown() for _ in fixed[len(declared) :]]
        declared = [d if n < 0 else n for n, d in zip(fixed, declared, strict=True)]
    if len(declared) > MAX_RANK:
        raise Error(f"input '{info.name}' has more than {MAX_RANK} dimensions")
    return TensorType(dtype, tuple(declared))


def _axis_names(info: onnx.ValueInfoProto) -> tuple[str, ...]:
    return tuple(dim.dim_param for dim in info.type.tensor_type.shape.dim)


def _output(build: Builder, info: onnx.ValueInfoProto, value: Held) -> Port:
    if not isinstance(value, Value):
        raise Error(f"output '{info.name}' is not a tensor, which is not supported")
    if info.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16:
        build.source = info.name
        value = build.cast(value, declared_dtype(onnx.TensorProto.FLOAT16))
    return Port(info.name, value, _axis_names(info))
