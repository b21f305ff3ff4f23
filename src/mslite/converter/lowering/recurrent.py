"""Recurrent layers, as a Loop around a cell.

What does not depend on the state, the product with the input, is done for all steps at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mslite._dtypes import DType
from mslite.converter.lowering.loops import Capture, repeat
from mslite.ir import operators as ops
from mslite.ir.terms import Term, size_term

Activation = Callable[[Term], Term]


def sigmoid(x: Term) -> Term:
    return x.apply(ops.Sigmoid())


def tanh(x: Term) -> Term:
    return x.apply(ops.Tanh())


def dense(x: Term, weight: Term) -> Term:
    """`x @ weight.T`."""
    return x.apply(ops.MatMul(transpose_b=True), weight)


def split_gates(x: Term, count: int, axis: int) -> list[Term]:
    width = x.shape[axis] // count
    return [x.slice(axis, width * i, width * (i + 1)) for i in range(count)]


@dataclass(frozen=True)
class Cell(ABC):
    """`weight` is [gates * hidden, hidden]. The first part of the state is the cell's output."""

    weight: Term

    @abstractmethod
    def step(self, x: Term, state: list[Term], capture: Capture) -> list[Term]:
        """The next state, from this step's projected input, [batch, gates * hidden]."""


@dataclass(frozen=True)
class PlainCell(Cell):
    activation: Activation = tanh

    def step(self, x: Term, state: list[Term], capture: Capture) -> list[Term]:
        return [self.activation(dense(state[0], capture(self.weight)) + x)]


@dataclass(frozen=True)
class LstmCell(Cell):
    """The gates are input, output, forget and candidate; the state is the output and the memory.

    `peepholes` weigh the memory for the first three. `is_coupled` forgets as much as it takes in.
    """

    gate: Activation = sigmoid
    candidate: Activation = tanh
    output: Activation = tanh
    peepholes: Sequence[Term] = ()
    is_coupled: bool = False

    def step(self, x: Term, state: list[Term], capture: Capture) -> list[Term]:
        hidden, memory = state
        sums = split_gates(dense(hidden, capture(self.weight)) + x, 4, axis=1)

        def gate(index: int, seen: Term) -> Term:
            if not self.peepholes:
                return self.gate(sums[index])
            return self.gate(sums[index] + capture(self.peepholes[index]) * seen)

        taken = gate(0, memory)
        kept = 1 - taken if self.is_coupled else gate(2, memory)
        memory = kept * memory + taken * self.candidate(sums[3])
        return [gate(1, memory) * self.output(memory), memory]


@dataclass(frozen=True)
class GruCell(Cell):
    """The gates are update, reset and candidate.

    The reset gate scales the state's product, `bias` included, or with `resets_first` the state.
    """

    bias: Term | None = None
    gate: Activation = sigmoid
    candidate: Activation = tanh
    resets_first: bool = False

    def step(self, x: Term, state: list[Term], capture: Capture) -> list[Term]:
        (hidden,) = state
        width = self.weight.shape[1]

        def product(source: Term, start: int, stop: int) -> Term:
            rows = 0, start * width, stop * width
            y = dense(source, capture(self.weight.slice(*rows)))
            return y + capture(self.bias.slice(*rows)) if self.bias else y

        own = product(hidden, 0, 2 if self.resets_first else 3)
        gates = self.gate(own.slice(1, 0, 2 * width) + x.slice(1, 0, 2 * width))
        update, reset = split_gates(gates, 2, axis=1)
        if self.resets_first:
            recalled = product(reset * hidden, 2, 3)
        else:
            recalled = reset * own.slice(1, 2 * width, 3 * width)
        candidate = self.candidate(recalled + x.slice(1, 2 * width, 3 * width))
        return [candidate + update * (hidden - candidate)]


def recur(
    cell: Cell,
    projected: Term,
    initial: Sequence[Term],
    lengths: Term | None = None,
    backward: bool = False,
) -> tuple[list[Term], Term]:
    """The last state, and each step's output in the input's order, [steps, batch, hidden].

    `projected` is [steps, batch, gates * hidden]: the input times its weights, plus the bias. Past
    a sequence's own length, its state stands still and its output is zero.
    """
    build, (steps, batch, _) = projected.build, projected.shape
    last = size_term(build, steps) - 1
    limits = lengths and lengths.cast(DType.INT64).reshape(batch, 1)

    def step(iteration: Term, state: list[Term], capture: Capture) -> tuple[list[Term], Term]:
        time = (capture(last) - iteration).reshape() if backward else iteration
        following = cell.step(capture(projected).take(time), state, capture)
        if limits is None:
            return following, following[0]
        is_live = time < capture(limits)
        held = [new.where(is_live, old) for new, old in zip(following, state, strict=True)]
        return held, following[0].where(is_live, 0)

    final, outputs = repeat(build, steps, initial, step, initial[0].shape)
    return final, outputs.take(last - size_term(build, steps).count_up()) if backward else outputs
