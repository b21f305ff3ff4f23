"""Runs each operation at once, as a model of one node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.evaluate import apply_reference
from mslite.ir.graph import Graph, Node, Port, Value
from mslite.ir.operator import Operator
from mslite.ir.transforms.fingerprint import Fingerprinted
from mslite.ir.transforms.inlining import inline
from mslite.ir.types import Array, TensorType
from mslite.train.core.context import Computed, Context, array_of, current, entered, is_known
from mslite.train.core.location import UsageError
from mslite.train.core.program import Program

if TYPE_CHECKING:
    from mslite.train.core.tensor import Tensor

Observer = Callable[[Node], None]

_VIEWS = (ops.Reshape, ops.Identity, ops.StopGradient, ops.CustomGradient, ops.Barrier)
# Below this, threads cost more than they give, and an arena is cheap to keep.
_SMALL_ELEMENTS = 1 << 16
_programs: WeakKeyDictionary[Graph, Program] = WeakKeyDictionary()


class Eager(Context):
    def __init__(self, observer: Observer | None = None) -> None:
        super().__init__()
        self.observer = observer

    def read(self, tensor: Tensor) -> Value:
        if not is_known(tensor._value):
            raise escaped()
        return tensor._value

    def write(self, tensor: Tensor, value: Value) -> None:
        tensor._value = value

    def emit(self, op: Operator, inputs: Sequence[Value | None]) -> Sequence[Value]:
        if isinstance(op, ops.Region):
            return self.call(op.body, [x for x in inputs if x])
        inputs = [
            self.constant(x.array) if i in op.shape_operands and isinstance(x, Computed) else x
            for i, x in enumerate(inputs)
        ]
        node = self._infer(op, inputs)
        first = node.outputs[0].type
        if len(node.outputs) == 1 and (known := first.known_integers()) is not None:
            return [self.constant(np.reshape(known, first.elements().shape), first.dtype)]
        node.outputs = tuple(map(Computed.of, _run(node)))
        self._append(node)
        return node.outputs

    def call(self, graph: Graph, inputs: Sequence[Value], device: str = "cpu") -> Sequence[Value]:
        if self.observer:
            return inline(self, graph, inputs)
        if graph not in _programs:
            _programs[graph] = Program(graph)
        if device == "cpu":
            arrays = _programs[graph].run(list(map(array_of, inputs)))
        else:
            held = [x.held if isinstance(x, Computed) else x.data for x in inputs]
            arrays = _programs[graph].run_on(device, held)
        outputs = tuple(map(Computed.of, arrays))
        self._append(Node(ops.Region(body=graph), tuple(inputs), outputs, self.source))
        return outputs

    def _append(self, node: Node) -> None:
        if self.observer:
            self.observer(node)


class Tape(Eager):
    """Also records the nodes that depend on a marked value, for a gradient to walk back."""

    def __init__(self, observer: Observer | None) -> None:
        super().__init__(observer)
        self.nodes: list[Node] = []
        self._followed: set[Value] = set()

    def follows(self, value: Value) -> bool:
        return value in self._followed and not self.is_in_custom_gradient

    def _append(self, node: Node) -> None:
        super()._append(node)
        if isinstance(node.op, ops.StopGradient):
            return
        if isinstance(node.op, ops.Identity) or not self._followed.isdisjoint(node.inputs):
            self.nodes.append(node)
            self._followed.update(y for y in node.outputs if y.dtype.is_float)


@contextmanager
def observed(observer: Observer) -> Iterator[None]:
    """Run everything node by node, jitted functions too, and show each node to `observer`."""
    if current().is_tracing:
        raise UsageError("operations cannot be observed inside jit")
    with entered(Eager(observer)):
        yield


def escaped() -> UsageError:
    return UsageError(
        "a tensor from inside jit, vmap or a captured branch or loop is used after that has ended",
        "return it, or assign it to a Parameter, and do not keep it in a list or an attribute",
    )


def _run(node: Node) -> list[Array]:
    op = node.op
    arrays: list[Any] = [array_of(x) if x else None for x in node.inputs]
    # A slice's bounds are part of its model, and a loop over batches has new ones each time.
    if isinstance(op, (*_VIEWS, ops.Slice)):
        return apply_reference(op, arrays)
    fixed = {i for i in op.shape_operands if i < len(arrays)}
    signature = tuple(
        x and (TensorType(x.dtype, x.shape), tuple(arrays[i].flat) if i in fixed else None)
        for i, x in enumerate(node.inputs)
    )
    given = [x for i, x in enumerate(arrays) if x is not None and i not in fixed]
    if node.subgraphs:
        program = _control_program_of(Fingerprinted.of(op), signature)
    else:
        program = _program_of(op, signature)
    size = sum(x.type.size for x in (*node.operands, *node.outputs))
    if isinstance(size, int) and size < _SMALL_ELEMENTS:
        return program.run(given, threads=1)
    return program.run_and_release(given)


@lru_cache(maxsize=64)  # Few, as their subgraphs can hold large constants.
def _control_program_of(key: Fingerprinted, signature: tuple[Any, ...]) -> Program:
    return _program_of.__wrapped__(key.op, signature)


@lru_cache(maxsize=2048)
def _program_of(op: Operator, signature: tuple[Any, ...]) -> Program:
    build = Builder()

    def operand(of: TensorType, elements: tuple[int, ...] | None) -> Value:
        if elements is None:
            return build.input("", of)
        return build.constant(np.reshape(elements, of.elements().shape), of.dtype)

    outputs = build.emit(op, [entry and operand(*entry) for entry in signature])
    return Program(build.finish([Port("", y) for y in outputs]))
