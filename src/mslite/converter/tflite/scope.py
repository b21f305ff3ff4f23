"""Imports the operations of one subgraph, and resolves its tensors."""

from collections.abc import Sequence

from mslite.converter.missing import SUPPLIED
from mslite.converter.node_errors import NodeError
from mslite.converter.tflite.flatbuffer import MALFORMED, read_flat_map
from mslite.converter.tflite.model import Operation, Subgraph, TfliteModel
from mslite.converter.tflite.node import IMPORTERS, TfliteNode
from mslite.converter.tflite.tensors import Tensor
from mslite.converter.tflite.variables import Variables
from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.graph import Value, Weight
from mslite.ir.types import OperandError

MAX_NESTING = 15
# A subgraph may be imported many times, so each operation counts against the file's budget.
_OPERATION_BYTES = 1024


class Scope:
    """Inside a branch or a loop there are no `variables`."""

    def __init__(
        self, model: TfliteModel, build: Builder, variables: Variables | None, depth: int = 0
    ) -> None:
        if depth > MAX_NESTING:
            raise Error(f"the model nests subgraphs more than {MAX_NESTING} deep")
        self.model, self.build, self.depth, self._variables = model, build, depth, variables
        self.values: dict[Tensor, Value] = {}
        self.origins: dict[Value, Tensor] = {}
        """The tensor that each constant was read from."""

    @property
    def variables(self) -> Variables:
        if self._variables is None:
            raise NodeError("variables inside a branch or a loop are not supported")
        return self._variables

    def call(self, subgraph: Subgraph, inputs: Sequence[Value]) -> list[Value]:
        """Import another subgraph into this same graph."""
        return Scope(self.model, self.build, self._variables, self.depth + 1).run(subgraph, inputs)

    def run(self, subgraph: Subgraph, inputs: Sequence[Value]) -> list[Value]:
        self.model.budget.spend(_OPERATION_BYTES * (1 + len(subgraph.operations)))
        self.values.update(zip(subgraph.inputs, inputs, strict=True))
        for operation in subgraph.operations:
            self._import(operation)
        return [self.stored(tensor) for tensor in subgraph.outputs]

    def stored(self, tensor: Tensor) -> Value:
        if tensor not in self.values:
            if not tensor.is_constant:
                raise Error(f"the tensor '{tensor.name}' is used before any operator computes it")
            self.values[tensor] = Weight.of(tensor.name, tensor.stored)
            self.origins[self.values[tensor]] = tensor
        return self.values[tensor]

    def real(self, tensor: Tensor) -> Value:
        value = self.stored(tensor)
        if not tensor.is_quantized:
            return value
        if value.data is not None:
            real = Weight.of(tensor.name, tensor.dequantize(value.data))
            if tensor.is_constant:
                self.origins[real] = tensor
            return real
        if tensor.grid is None:
            raise NodeError(f"the quantization of '{tensor.name}' is supported only for constants")
        return tensor.grid.dequantize(self.build, value)

    def _import(self, operation: Operation) -> None:
        self.build.source = operation.source
        node, label = TfliteNode(operation, self), f"{operation.name} '{operation.source}'"
        try:
            run = _supplied if operation.name in SUPPLIED else IMPORTERS[operation.name]
            imported = run(self.build, node)
            results = [imported] if isinstance(imported, Value) else imported
            for tensor, value in zip(operation.outputs, results, strict=True):
                self._define(tensor, value)
        except (NodeError, OperandError) as error:
            raise Error(f"{label}: {error}") from None
        except MALFORMED as error:
            raise Error(f"{label} is malformed: {error}") from None

    def _define(self, tensor: Tensor, value: Value) -> None:
        if tensor.type_name != "RESOURCE":
            if value.dtype.is_float and tensor.grid:
                value = tensor.grid.quantize(self.build, value)
            if value.dtype != tensor.computed_dtype:
                raise NodeError(f"it gives {value.dtype}, where the model expects {tensor.dtype}")
        self.values[tensor], value.name = value, value.name or tensor.name


def _supplied(build: Builder, node: TfliteNode) -> list[Value]:
    """An operator that the user defined. Custom options that are no map arrive as bytes."""
    attributes, content = node.options, node.operation.custom_options.tobytes()
    if content:
        try:
            attributes = read_flat_map(content, node.scope.model.budget)
        except MALFORMED:
            attributes = {"options": content}
    inputs = [node.optional(index) for index in range(node.input_count)]
    return SUPPLIED[node.name](build, inputs, attributes)
