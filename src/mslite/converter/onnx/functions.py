"""The bodies of functions: a model's own, and those that define ONNX's composite operators."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx
from onnx import defs, helper

from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.node import domain_of
from mslite.converter.onnx.structure import all_nodes
from mslite.ir.graph import Value

# The stubs of `defs.OpSchema` lack the members that give functions by opset.
_Schema = Any
FunctionKey = tuple[str, str, str]


def local_functions(model: onnx.ModelProto) -> dict[FunctionKey, onnx.FunctionProto]:
    return {(domain_of(f.domain), f.name, f.overload): f for f in model.functions}


def called_by(node: onnx.NodeProto) -> FunctionKey:
    return domain_of(node.domain), node.op_type, node.overload


def versions_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    ordered = sorted(imports, key=lambda entry: entry.version)
    return {domain_of(entry.domain): entry.version for entry in ordered}


def schema_of(node: onnx.NodeProto, opsets: Mapping[str, int]) -> _Schema | None:
    domain = domain_of(node.domain)
    try:
        return defs.get_schema(node.op_type, opsets.get(domain, 0), domain)
    except (defs.SchemaError, TypeError):
        return None


def composite_schema(node: onnx.NodeProto, opsets: Mapping[str, int]) -> _Schema | None:
    """The node's schema, if that defines it in terms of other operators."""
    schema = schema_of(node, opsets)
    return schema if schema and _body_versions(schema) else None


def _body_versions(schema: _Schema) -> list[int]:
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]


def schema_function(
    node: onnx.NodeProto, inputs: Sequence[Value | None], opsets: Mapping[str, int]
) -> onnx.FunctionProto:
    """The body that ONNX gives for this node, with the schema's defaults as its own."""
    schema = composite_schema(node, opsets)
    if schema is None:
        raise NodeError("the operator is not supported")
    versions = _body_versions(schema)
    version = max((v for v in versions if v <= opsets[schema.domain]), default=min(versions))
    try:
        _check_against_schema(node, opsets)
        if version in schema.context_dependent_function_opset_versions:
            types = [_type_proto(value).SerializeToString() for value in inputs]
            content = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        else:
            content = schema.get_function_with_opset_version(version)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError) as e:
        raise NodeError(str(e).partition("\n")[0]) from None
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(content)
    if not function.node:
        raise NodeError("ONNX does not define it for these attributes and inputs")
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.type)
    return function


def _check_against_schema(node: onnx.NodeProto, opsets: Mapping[str, int]) -> None:
    """ONNX's native builders of bodies trust the node that they are given."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {**opsets, "ai.onnx": opsets[""]}
    onnx.checker.check_node(node, context)


def _type_proto(value: Value | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    sizes = [size if isinstance(size, int) else None for size in value.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype.numpy), sizes)


def bound_nodes(function: onnx.FunctionProto, call: onnx.NodeProto) -> Sequence[onnx.NodeProto]:
    """A copy of the body with the call's attributes."""
    body = onnx.GraphProto(node=function.node)
    attributes = {a.name: a for a in (*function.attribute_proto, *call.attribute)}
    for node in list(all_nodes(body.node)):  # Listed first: a graph passed in is already bound.
        for attribute in [a for a in node.attribute if a.ref_attr_name]:
            name, actual = attribute.name, attributes.get(attribute.ref_attr_name)
            if actual is None:
                node.attribute.remove(attribute)
            else:
                attribute.CopyFrom(actual)
                attribute.name = name
    return list(body.node)
