"""Operators that steer differentiation. They have no opcode, and are gone before a file is made."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from mslite.ir import dims
from mslite.ir.dims import Dim
from mslite.ir.evaluate import evaluate
from mslite.ir.graph import Graph
from mslite.ir.operator import Operator
from mslite.ir.operators.pointwise import Broadcasting, Max, Min
from mslite.ir.types import Array, TensorType, require

if TYPE_CHECKING:
    from mslite.ir.terms import Gradients, Term


class Unchanged(Operator):
    def infer(self, x: TensorType) -> TensorType:
        return x

    def reference(self, x: Array) -> Array:
        return x

    def batched(self, examples: Dim, x: Term) -> Term:
        return x.apply(self)


class Identity(Unchanged):
    """`x` as a new value, so that a gradient can be taken of this use of it alone."""

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy


class StopGradient(Unchanged):
    """`x`, which counts as a constant."""

    no_gradient = "that is its purpose"


class Barrier(Unchanged):
    """`x`, disguised, so that the passes do not merge what is computed from it with the like."""

    def gradient(self, dy: Term, y: Term, x: Term) -> Gradients:
        return dy


class Extremum(Broadcasting):
    """`Max` or `Min`, whose gradient gives `a` the share `of_tie` where `a` equals `b`."""

    largest: bool
    of_tie: float

    @property
    def plain(self) -> Max | Min:
        return Max() if self.largest else Min()

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        return self.plain.infer(a, b)

    def reference(self, a: Array, b: Array) -> Array:
        return self.plain.reference(a, b)

    def gradient(self, dy: Term, y: Term, a: Term, b: Term) -> Gradients:
        wins, loses = (a > b, a < b) if self.largest else (a < b, a > b)
        return (
            dy.where(wins, (dy * self.of_tie).unless(loses)),
            dy.where(loses, (dy * (1 - self.of_tie)).unless(wins)),
        )


class CustomGradient(Operator):
    """The first inputs unchanged. The inputs are (*ys, *xs, *captured).

    There are `results` ys and `arguments` xs. `backward` maps (*dys, *captured) to the gradients
    of the xs, and none flows to the other inputs.
    """

    backward: Graph
    results: int
    arguments: int
    output_count = -1

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        given = len(self.backward.outputs)
        require(given == self.arguments, f"it has {given} gradients for {self.arguments} arguments")
        for x, port in zip(inputs[self.results :], self.backward.outputs, strict=False):
            require(
                not x.dtype.is_float or dims.may_equal(x.size, port.value.type.size),
                f"the gradient of {x} is {port.value.type}",
            )
        return inputs[: self.results]

    def reference(self, *inputs: Array) -> tuple[Array, ...]:
        return inputs[: self.results]


class Region(Operator):
    """A call of `body`, whose gradient keeps nothing from the forward pass but the inputs.

    That gradient is a region too, and one that `recomputes`.
    """

    body: Graph
    recomputes: bool = False
    output_count = -1

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        outside: defaultdict[Dim, Dim] = defaultdict(dims.unknown)
        for port, x in zip(self.body.inputs, inputs, strict=True):
            outside.update(zip(port.value.shape, x.shape, strict=True))
        return tuple(
            y.with_shape([n if isinstance(n, int) else outside[n] for n in y.shape])
            for y in (port.value.type for port in self.body.outputs)
        )

    def reference(self, *inputs: Array) -> tuple[Array, ...]:
        return tuple(evaluate(self.body, inputs))
