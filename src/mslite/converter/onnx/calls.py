"""ONNX's operators as functions of values, in which other operators can be spelled out."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from mslite._dtypes import DType
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx import functions
from mslite.converter.onnx.node import IMPORTERS, OnnxNode
from mslite.converter.onnx.scope import Budget, ModelFacts, Scope, expand
from mslite.converter.onnx.survey import MAX_ADDED_NODES
from mslite.converter.onnx.tensors import computed_dtype
from mslite.ir.builder import Builder
from mslite.ir.graph import Value

# Users' decompositions are written against this opset, so it can never change.
OPSET = 23


class OnnxCalls:
    """`op.Softmax(x, axis=1)` adds what the ONNX importer makes of that node."""

    def __init__(self, build: Builder) -> None:
        self.build = build

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        composite = functions.composite_schema(onnx.NodeProto(op_type=op_type), {"": OPSET})
        if not (composite or (op_type in IMPORTERS and onnx.defs.has(op_type, OPSET))):
            raise AttributeError(f"'{op_type}' is not a supported operator of ONNX opset {OPSET}")
        return partial(self._call, op_type)

    def _call(self, op_type: str, *operands: Any, outputs: int = 0, **attributes: Any) -> Any:
        """One value, or a tuple if there are several or `outputs` asks for a number of them."""
        schema = onnx.defs.get_schema(op_type, OPSET)
        if not schema.min_input <= len(operands) <= schema.max_input:
            raise NodeError(f"{op_type} does not take {len(operands)} inputs")
        count = outputs or attributes.get("num_outputs") or max(schema.min_output, 1)
        scope = Scope(ModelFacts({"": OPSET}, None, {}, Budget(MAX_ADDED_NODES)), self.build)
        proto = onnx.NodeProto(op_type=op_type, output=[f"y{index}" for index in range(count)])
        for index, value in enumerate(self._values(schema, operands)):
            proto.input.append(f"x{index}" if value else "")
            if value:
                scope.values[f"x{index}"] = value
        proto.attribute.extend(_attribute(schema, *pair) for pair in attributes.items())
        node = OnnxNode(proto, scope)
        imported = IMPORTERS.get(op_type, expand)(self.build, node)
        results = (imported,) if isinstance(imported, Value) else tuple(imported)
        if node.unread:
            raise NodeError(f"the attribute '{min(node.unread)}' of {op_type} is not supported")
        if len(results) < count:
            raise NodeError(f"{op_type} does not give {count} outputs")
        return results[:count] if outputs or count > 1 else results[0]

    def _values(self, schema: onnx.defs.OpSchema, operands: Sequence[Any]) -> list[Value | None]:
        """A constant takes the type of a tensor that ONNX requires it to match."""
        formals = schema.inputs
        kinds = [formals[min(index, len(formals) - 1)].type_str for index in range(len(operands))]
        pairs = list(zip(operands, kinds, strict=True))
        dtypes = {kind: x.dtype for x, kind in pairs if isinstance(x, Value)}
        for kind in {kind for x, kind in pairs if x is not None} - dtypes.keys():
            found = [constant(self.build, x) for x, of in pairs if of == kind and x is not None]
            dtypes[kind] = _type_of_constants(schema, kind, [value.dtype for value in found])
        return [
            x if x is None or isinstance(x, Value) else constant(self.build, x, dtypes.get(kind))
            for x, kind in pairs
        ]


def constant(build: Builder, data: Any, dtype: DType | None = None) -> Value:
    """Without `dtype`, Python's floats are float32, and NumPy's keep their type."""
    array = np.array(data)
    if array.dtype.kind not in "biuf":
        raise NodeError(f"{data!r} is neither a tensor nor a number")
    if dtype is None:
        is_plain_float = array.dtype.kind == "f" and not hasattr(data, "dtype")
        dtype = DType.FLOAT32 if is_plain_float else computed_dtype(DType.of(array.dtype))
    with np.errstate(all="ignore"):
        converted = array.astype(dtype.numpy)
    if not dtype.is_float and not np.array_equal(converted, array):
        raise NodeError(f"{data!r} does not fit the type {dtype}")
    return build.constant(converted)


def _type_of_constants(schema: onnx.defs.OpSchema, kind: str, found: list[DType]) -> DType:
    """For constants that must match each other, but no tensor."""
    rules = {rule.type_param_str: rule.allowed_type_strs for rule in schema.type_constraints}
    allowed = rules.get(kind, [kind])
    if allowed == ["tensor(int64)"]:
        return DType.INT64
    needs_floats = "tensor(float)" in allowed and "tensor(int64)" not in allowed
    floats = [dtype for dtype in found if dtype.is_float]
    return floats[0] if floats else DType.FLOAT32 if needs_floats else found[0]


def _attribute(schema: onnx.defs.OpSchema, name: str, value: Any) -> AttributeProto:
    if name not in schema.attributes:
        raise NodeError(f"{schema.name} has no attribute '{name}'")
    kind = int(cast(Any, schema.attributes[name].type))
    if kind == AttributeProto.TENSOR:
        value = numpy_helper.from_array(np.asarray(value))
    elif kind == AttributeProto.FLOAT:
        value = float(value)
    elif kind == AttributeProto.INT and isinstance(value, np.dtype | type):
        value = helper.np_dtype_to_tensor_dtype(np.dtype(value))
    return helper.make_attribute(name, value, attr_type=cast(Any, kind))
