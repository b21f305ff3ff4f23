"""Runs a function on tensors that have only a type, and gives the graph of what it did."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from mslite.ir import operators as ops
from mslite.ir.dims import Atom
from mslite.ir.graph import Graph, Node, Port, Value
from mslite.ir.types import TensorType
from mslite.train.core import sizes  # noqa: F401 (a traced shape may hold dynamic sizes)
from mslite.train.core.context import Context, current, entered, is_known
from mslite.train.core.eager import escaped
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, wrap
from mslite.train.core.trees import Static, Structure, flatten, unflatten

Guards = dict[Hashable, tuple[Callable[[], object], object]]


@dataclass(frozen=True)
class Traced:
    """`graph` maps (arguments, free tensors) to (results, new contents of what was assigned).

    Free tensors are those that the function reached by itself, such as a cell's parameters. What
    was assigned is the `written` ones among them, then the arguments at `written_arguments`.
    """

    graph: Graph
    structure: Structure
    free: list[Tensor]
    written: list[Tensor]
    written_arguments: list[int]
    guards: Guards

    @property
    def result_count(self) -> int:
        return len(self.graph.outputs) - len(self.written) - len(self.written_arguments)

    def still_holds(self) -> bool:
        """Whether the Python values that the function read are unchanged."""
        for read, expected in self.guards.values():
            if (found := read()) is not expected and Static(found) != Static(expected):
                return False
        return True

    def inputs(self, arguments: Sequence[Tensor]) -> list[Value]:
        return list(map(current().read, (*arguments, *self.free)))

    def deliver(self, arguments: Sequence[Tensor], outputs: Sequence[Value]) -> Any:
        """Make the function's assignments, and give its result, from the graph's outputs."""
        context, count = current(), self.result_count
        targets = [*self.written, *(arguments[index] for index in self.written_arguments)]
        for index in self.written_arguments:
            if sum(x is arguments[index] for x in (*arguments, *self.free)) > 1:
                raise UsageError(
                    "a compiled function assigns to an argument that it also has by another name",
                    "pass a copy",
                )
        for tensor, value in zip(targets, outputs[count:], strict=True):
            context.write(tensor, value)
        return unflatten(self.structure, map(wrap, outputs[:count]))


class Trace(Context):
    is_tracing = True

    def __init__(self) -> None:
        super().__init__()
        outer = current()
        self._outer = outer if isinstance(outer, Trace) else None
        self.guards: Guards = self._outer.guards if self._outer else {}
        self.notes: dict[type, Any] = self._outer.notes if self._outer else {}
        """What `capture` remembers until the outermost trace ends."""
        self.arguments: list[Tensor] = []
        self.nodes: list[Node] = []
        # By id, because == on tensors compares their elements.
        self.free: dict[int, tuple[Tensor, Value]] = {}
        self.held: dict[int, Value] = {}

    def read(self, tensor: Tensor) -> Value:
        if tensor._owner is self:
            return tensor._value
        if id(tensor) not in self.free:
            if not is_known(tensor._value) and not self.is_within(tensor._owner):
                raise escaped()
            value = self.input("", tensor._value.type.with_shape(tensor._value.shape))
            self.free[id(tensor)], self.held[id(tensor)] = (tensor, value), value
        return self.held[id(tensor)]

    def write(self, tensor: Tensor, value: Value) -> None:
        if tensor._owner is self:
            tensor._value = value
        else:
            self.read(tensor)
            self.held[id(tensor)] = value

    def call(self, graph: Graph, inputs: Sequence[Value], device: str = "cpu") -> Sequence[Value]:
        return self.emit(ops.Region(body=graph), inputs)

    def guard(self, key: Hashable, read: Callable[[], object]) -> None:
        if key not in self.guards:
            self.guards[key] = read, read()

    def origin(self, atom: Atom) -> tuple[Value, int]:
        """A size of an enclosing trace comes in with the tensor that it is a size of."""
        if atom not in self._origins and self._outer:
            self.read(wrap(self._outer.origin(atom)[0], self._outer))
        return super().origin(atom)

    def is_within(self, owner: Context | None) -> bool:
        return self is owner or (self._outer is not None and self._outer.is_within(owner))

    def has_read(self, tensor: Tensor) -> bool:
        return id(tensor) in self.free or (self._outer is not None and self._outer.has_read(tensor))

    def written(self) -> list[Tensor]:
        """The free tensors that have been assigned to."""
        return [x for key, (x, first) in self.free.items() if self.held[key] is not first]

    def can_measure(self, atom: Atom) -> bool:
        return atom in self._origins or (self._outer is not None and self._outer.can_measure(atom))

    def _append(self, node: Node) -> None:
        super()._append(node)
        self.nodes.append(node)


def trace(function: Callable[..., Any], types: Sequence[TensorType]) -> Traced:
    """Call `function` with one tensor of each type. It returns tensors, in any containers."""
    context = Trace()
    inputs = [context.input("", of.with_shape(of.shape)) for of in types]
    with entered(context):
        arguments = context.arguments = list(map(wrap, inputs))
        results, structure = flatten(function(*arguments))
        outputs = list(map(context.read, results))
    written = context.written()
    written_arguments = [i for i, x in enumerate(arguments) if x._value is not inputs[i]]
    outputs += map(context.read, [*written, *(arguments[i] for i in written_arguments)])
    graph = context.finish([Port("", value) for value in outputs])
    free = [tensor for tensor, _ in context.free.values()]
    return Traced(graph, structure, free, written, written_arguments, context.guards)
