"""Builds a graph node by node, inferring types on the way."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mslite._dtypes import MAX_RANK, DType
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.dims import Atom, Dim, Symbolic
from mslite.ir.graph import Graph, Node, Port, Value
from mslite.ir.operator import Operator, as_tuple
from mslite.ir.types import OperandError, TensorType, require

Operand = Value | float | None
MAX_ELEMENTS = 1 << 32


class Builder:
    """`build(ops.Mul(), x, 2)` adds a node. A plain number takes the last tensor's type."""

    def __init__(self) -> None:
        self.source = ""
        """The layer of the user's model that new nodes come from."""
        self._inputs: list[Port] = []
        self._nodes: dict[Any, int] = {}  # Each node, and its position.
        self._origins: dict[Atom, tuple[Value, int]] = {}
        self._measured: dict[Dim, Value] = {}

    def input(
        self, name: str, of: TensorType, axis_names: tuple[str, ...] = (), state: str = ""
    ) -> Value:
        if excess := _excess(of):
            raise Error(f"input '{name}': {excess}")
        value = Value(of, name)
        self._inputs.append(Port(name, value, axis_names, state))
        self._note_origins(value)
        return value

    def constant(self, data: ArrayLike, dtype: DType | None = None) -> Value:
        array = np.asarray(data, None if dtype is None else dtype.numpy)
        return Value(TensorType.of(array), data=array)

    def __call__(self, op: Operator, *operands: Operand) -> Value:
        dtypes = [operand.dtype for operand in operands if isinstance(operand, Value)]
        inputs = [
            x if x is None or isinstance(x, Value) else self.constant(x, dtypes[-1])
            for x in operands
        ]
        (result,) = self.emit(op, inputs)
        return result

    def emit(self, op: Operator, inputs: Sequence[Value | None]) -> Sequence[Value]:
        node = self._infer(op, inputs)
        self._append(node)
        return node.outputs

    def finish(self, outputs: Sequence[Port], name: str = "main") -> Graph:
        """The graph, without the nodes that no output needs."""
        needed = {port.value for port in outputs}
        kept = []
        for node in reversed(self._nodes):
            if needed.intersection(node.outputs):
                kept.append(node)
                needed.update(node.operands)
        return Graph(self._inputs, kept[::-1], list(outputs), name)

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self(ops.Cast(to=dtype), x)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        order = tuple(int(axis) for axis in order)
        return x if order == tuple(range(x.rank)) else self(ops.Transpose(order=order), x)

    def reshape(self, x: Value, shape: Sequence[Dim]) -> Value:
        if tuple(shape) == x.shape:
            return x
        dynamic = [size for size in shape if isinstance(size, Symbolic)]
        if len(dynamic) == 1 and not {0, -1}.intersection(shape):
            shape = [size if isinstance(size, int) else -1 for size in shape]
        return self(ops.Reshape(), x, self.sizes(shape))

    def with_rank(self, x: Value, rank: int) -> Value:
        """`x` with the leading axes that broadcasting would give it."""
        return self.reshape(x, (1,) * (rank - x.rank) + x.shape)

    def reduce(self, x: Value, kind: ops.Reduction, axes: Sequence[int]) -> Value:
        """Reduce any axes to size one, a run of neighbours at a time."""
        for start in sorted((a for a in set(axes) if a - 1 not in axes), reverse=True):
            stop = next(a for a in range(start, x.rank + 1) if a not in axes)
            x = self(ops.Reduce(kind=kind, start=start, stop=stop), x)
        return x

    def sizes(self, shape: Sequence[Dim]) -> Value:
        """An int64 vector of these sizes, computed from the tensors where they first appear."""
        if all(isinstance(size, int) for size in shape):
            return self.constant(np.array(shape, np.int64))
        parts = [self._measure(size) for size in shape]
        return self(ops.Concat(axis=0), *parts) if len(parts) > 1 else parts[0]

    def introduces_size(self, value: Value) -> bool:
        """Whether one of the sizes of `value` can be learned from nothing earlier."""
        atoms = [size.atom for size in value.shape if isinstance(size, Symbolic)]
        return any(atom in self._origins and self._origins[atom][0] is value for atom in atoms)

    def origin(self, atom: Atom) -> tuple[Value, int]:
        """The first tensor that has this unknown as a size, and the axis."""
        return self._origins[atom]

    def _infer(self, op: Operator, inputs: Sequence[Value | None]) -> Node:
        inputs = list(inputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        node = Node(op, tuple(inputs), (), self.source)
        try:
            types = as_tuple(op.infer(*(value and value.type for value in inputs)))
            for excess in map(_excess, types):
                require(not excess, excess)
        except OperandError as error:
            given = ", ".join(str(value.type) for value in node.operands)
            raise Error(f"{op.name} '{self.source}': {error} (inputs: {given})") from None
        node.outputs = tuple(Value(result, producer=node) for result in types)
        return node

    def _append(self, node: Node) -> None:
        self._nodes[node] = len(self._nodes)
        for value in node.outputs:
            self._note_origins(value)

    def _note_origins(self, value: Value) -> None:
        for axis, size in enumerate(value.shape):
            if isinstance(size, Symbolic) and size.atom and size.atom.kind == "unknown":
                self._origins.setdefault(size.atom, (value, axis))

    def _measure(self, size: Dim) -> Value:
        """`size` as a vector of one element."""
        if isinstance(size, int):
            return self.constant([size], DType.INT64)
        if size not in self._measured:
            if size.atom:
                self._measured[size] = self._measure_atom(size.atom)
            else:
                terms = [self._measure_term(factors, n) for factors, n in size.terms.items()]
                self._measured[size] = self._combine(ops.Add(), terms)
            # Inference cannot tell that a difference of sizes is not negative.
            self._measured[size].type = TensorType(DType.INT64, (1,), (size,))
        return self._measured[size]

    def _measure_term(self, factors: dims.Monomial, coefficient: int) -> Value:
        parts: list[Dim] = [Symbolic({(atom,): 1}) for atom in factors]
        if coefficient != 1 or not parts:
            parts.append(coefficient)
        return self._combine(ops.Mul(), [self._measure(part) for part in parts])

    def _measure_atom(self, atom: Atom) -> Value:
        if atom.kind == "unknown":
            value, axis = self.origin(atom)
            return self(ops.Gather(axis=0), self(ops.Shape(), value), self._measure(axis))
        op = {
            "quotient": ops.Div(),
            "minimum": ops.Min(),
            "maximum": ops.Max(),
            "broadcast": ops.BroadcastSize(),
        }[atom.kind]
        return self._combine(op, [self._measure(operand) for operand in atom.operands])

    def _combine(self, op: Operator, values: list[Value]) -> Value:
        return reduce(lambda a, b: self(op, a, b), values)


def _excess(tensor: TensorType) -> str:
    """Which limit the tensor is beyond, if any."""
    if tensor.rank > MAX_RANK:
        return f"a tensor can have at most {MAX_RANK} dimensions"
    if math.prod(size for size in tensor.shape if isinstance(size, int) and size) > MAX_ELEMENTS:
        return f"a tensor can have at most {MAX_ELEMENTS} elements, and {tensor} has more"
    return ""
