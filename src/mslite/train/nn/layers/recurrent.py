"""LSTM and GRU. Each layer and direction is one loop in the graph, so any length exports."""

from typing import Any

from mslite.converter.lowering.recurrent import Cell as Step
from mslite.converter.lowering.recurrent import GruCell, LstmCell, recur
from mslite.ir import operators as ops
from mslite.ir.dims import Dim
from mslite.ir.terms import Term, join
from mslite.train.core.location import UsageError
from mslite.train.core.tensor import Tensor, wrap
from mslite.train.nn.layers.options import Layer, uniform
from mslite.train.ops.network import arguments as check
from mslite.train.ops.network.basic import drop, project


class _Recurrent(Layer):
    _gates: tuple[int, ...]
    """Where in PyTorch's order each gate of the graph's cell lies."""
    _state_names: tuple[str, ...]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        has_bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        self.input_size = check.whole(input_size, "input_size")
        self.hidden_size = hidden = check.whole(hidden_size, "hidden_size")
        self.num_layers = check.whole(num_layers, "num_layers")
        self.has_bias = check.flag(has_bias, "has_bias")
        self.batch_first = check.flag(batch_first, "batch_first")
        self.dropout = check.number(dropout, "dropout", 0, 1)
        self.bidirectional = check.flag(bidirectional, "bidirectional")
        self._directions = ("", "_reverse")[: 1 + self.bidirectional]
        for layer in range(self.num_layers):
            width = hidden * len(self._directions) if layer else self.input_size
            columns = {"weight_ih": [width], "weight_hh": [hidden]}
            columns |= {"bias_ih": [], "bias_hh": []} if has_bias else {}
            for direction in self._directions:
                for name, rest in columns.items():
                    weights = uniform(hidden**-0.5, len(self._gates) * hidden, *rest)
                    setattr(self, f"{name}_l{layer}{direction}", weights)

    def construct(
        self, x: Tensor, hx: Any = None, lengths: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        who = type(self).__name__
        y = check.floats(x, who)
        has_batch = y.rank != 2
        axes = ["batch", "steps"] if self.batch_first else ["steps", "batch"]
        y = check.shaped(y, who, "an input", *(axes if has_batch else ["steps"]), self.input_size)
        if not has_batch:
            y = y.reshape(y.shape[0], 1, self.input_size)
        elif self.batch_first:
            y = y.transpose(1, 0, 2)
        steps, batch, _ = y.shape
        if steps == 0:
            raise UsageError(f"{who} expects at least one step, but got none")
        initial = self._initial(hx, y, has_batch)
        limits = None if lengths is None else _checked_lengths(who, lengths, steps, batch)

        finals: list[list[Term]] = []
        for layer in range(self.num_layers):
            y = drop(y, self.dropout, y.shape) if layer and self.training else y
            outputs = []
            for direction in self._directions:
                row = len(finals)
                state = [s.slice(0, row, row + 1).reshape(batch, self.hidden_size) for s in initial]
                step, projected = self._prepare(y, f"l{layer}{direction}")
                final, output = recur(step, projected, state, limits, backward=bool(direction))
                finals.append([part.reshape(1, batch, self.hidden_size) for part in final])
                outputs.append(output)
            y = join(outputs, 2)

        results = [y, *(join(parts, 0) for parts in zip(*finals, strict=True))]
        if not has_batch:
            results = [part.reshape(part.shape[0], part.shape[2]) for part in results]
        elif self.batch_first:
            results[0] = y.transpose(1, 0, 2)
        result, *last = map(wrap, results)
        return result, tuple(last) if len(last) > 1 else last[0]

    def _initial(self, hx: Any, x: Term, has_batch: bool) -> list[Term]:
        who, names = type(self).__name__, self._state_names
        shape = self.num_layers * len(self._directions), x.shape[1], self.hidden_size
        if hx is None:
            return [x.like(0).expand(*shape)] * len(names)
        parts = hx if isinstance(hx, tuple | list) else [hx]
        if len(parts) != len(names):
            raise UsageError(f"{who} expects its initial state as ({', '.join(names)})")
        expected = shape if has_batch else shape[::2]
        return [
            check.weights(part, x, who, f"an initial {name}", *expected).reshape(*shape)
            for part, name in zip(parts, names, strict=True)
        ]

    def _prepare(self, x: Term, suffix: str) -> tuple[Step, Term]:
        """One direction's cell, and the product with its input for all steps at once."""

        def own(name: str) -> Term | None:
            if (weights := getattr(self, f"{name}_{suffix}", None)) is None:
                return None
            w = check.weights(weights, x, type(self).__name__, "weights", *weights.shape)
            by_gate = w.reshape(len(self._gates), w.size // len(self._gates))
            return by_gate.take(w.sizes(*self._gates)).reshape(*w.shape)

        return self._step(x, *map(own, ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]))

    def _step(self, x: Term, *weights: Any) -> tuple[Step, Term]:
        raise NotImplementedError


class LSTM(_Recurrent):
    """Maps (steps, batch, features) and an optional `(h, c)` to `outputs, (h, c)`.

    Past its entry in `lengths`, a sequence's state stands still and its outputs are zero.
    """

    _gates, _state_names = (0, 3, 1, 2), ("h", "c")

    def _step(self, x: Term, *weights: Any) -> tuple[Step, Term]:
        of_input, of_state, bias, state_bias = weights
        return LstmCell(of_state), project(x, of_input, bias and bias + state_bias)


class GRU(_Recurrent):
    """As `LSTM`, with the state `h` alone."""

    _gates, _state_names = (1, 0, 2), ("h",)

    def _step(self, x: Term, *weights: Any) -> tuple[Step, Term]:
        of_input, of_state, bias, state_bias = weights
        return GruCell(of_state, state_bias), project(x, of_input, bias)


def _checked_lengths(who: str, lengths: Tensor, steps: Dim, batch: Dim) -> Term:
    given = check.shaped(check.integers(lengths, who, "lengths"), who, "lengths", batch)
    most = given.sizes(steps).reshape().cast(given.dtype)
    rule = f"{who} expects lengths from 0 to its number of steps"
    return check.refuse(given, lambda n: (n < 0).apply(ops.Or(), n > most), rule)
