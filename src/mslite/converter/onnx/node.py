"""An ONNX node as its importer sees it, and the table of importers."""

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import onnx
from onnx import AttributeProto, helper

from mslite._dtypes import DType
from mslite.converter.node_errors import NodeError, normal_axis
from mslite.converter.onnx.held import Absent, Held
from mslite.converter.onnx.tensors import read_sparse_tensor, read_tensor
from mslite.ir.builder import Builder
from mslite.ir.graph import Value

if TYPE_CHECKING:
    from mslite.converter.onnx.scope import Scope

Importer = Callable[[Builder, "OnnxNode"], Value | Sequence[Held]]
IMPORTERS: dict[str, Importer] = {}
F = TypeVar("F", bound=Importer)
_REQUIRED: Any = object()


def domain_of(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def operator_name(proto: onnx.NodeProto) -> str:
    return f"{proto.domain}.{proto.op_type}" if domain_of(proto.domain) else str(proto.op_type)


def importer(*op_types: str) -> Callable[[F], F]:
    """Registers an importer. An operator outside the default domain is named "domain.Op"."""

    def register(function: F) -> F:
        IMPORTERS.update(dict.fromkeys(op_types, function))
        return function

    return register


class OnnxNode:
    """An attribute that the importer never asks for is refused, so none is silently ignored."""

    def __init__(self, proto: onnx.NodeProto, scope: "Scope") -> None:
        self.op_type, self.scope, self.opset = proto.op_type, scope, scope.model.opset
        self.proto, self.output_names = proto, list(proto.output)
        self._held = [scope.lookup(name) if name else Absent() for name in proto.input]
        self.inputs = [held if isinstance(held, Value) else None for held in self._held]
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self.unread = set(self._attributes)

    def recast(self, op_type: str, x: Value) -> "OnnxNode":
        """Another operator on one input. Reading its attributes counts as reading this node's."""
        other = copy.copy(self)
        other.op_type, other._held, other.inputs = op_type, [x], [x]
        return other

    def __getitem__(self, index: int) -> Value:
        value = self.optional(index)
        if value is None:
            raise NodeError(f"input {index} is missing")
        return value

    def optional(self, index: int) -> Value | None:
        held = self.held(index)
        if not isinstance(held, Value | Absent):
            raise NodeError(f"input {index} is a sequence, but must be a tensor")
        return held if isinstance(held, Value) else None

    def held(self, index: int) -> Held:
        """An input that need not be a tensor."""
        return self._held[index] if index < len(self._held) else Absent()

    @property
    def operands(self) -> list[Value]:
        return [self[index] for index in range(len(self.inputs))]

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        self.unread.discard(name)
        proto = self._attributes.get(name)
        if proto is None:
            if default is _REQUIRED:
                raise NodeError(f"the attribute '{name}' is missing")
            return default
        if proto.type == AttributeProto.TENSOR:
            return read_tensor(proto.t, self.scope.model.path)
        if proto.type == AttributeProto.SPARSE_TENSOR:
            return read_sparse_tensor(proto.sparse_tensor, self.scope.model.path)
        value = helper.get_attribute_value(proto)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def ignore(self, *names: str) -> None:
        self.unread.difference_update(names)

    def vector(self, name: str, index: int) -> Value | None:
        """An int64 vector that older opsets hold in an attribute, and newer ones in an input."""
        build, listed, value = self.scope.build, self.attribute(name, None), self.optional(index)
        if listed is not None:
            return build.constant(listed, DType.INT64)
        return value and build.cast(build.with_rank(value, 1), DType.INT64)

    def integers(self, name: str, index: int) -> list[int] | None:
        """As `vector`, for one that must be known at conversion."""
        value = self.vector(name, index)
        known = known_integers(value) if value else None
        if value and known is None:
            raise NodeError(f"'{name}' is computed at run time, which is not supported")
        return known

    def axes(self, index: int) -> list[int] | Value | None:
        """The axes as numbers if they are known, else as a vector of known length."""
        value = self.vector("axes", index)
        if value is None:
            return None
        if not value.type.is_trackable:
            raise NodeError("the number of axes must be small, and known at conversion")
        known = known_integers(value)
        return value if known is None else known

    def axis(self, rank: int, default: int = _REQUIRED) -> int:
        return normal_axis(self.attribute("axis", default), rank)


def known_integers(vector: Value) -> list[int] | None:
    if vector.data is not None:
        return list(vector.data.tolist())
    return [] if vector.shape == (0,) else vector.type.known_integers()
