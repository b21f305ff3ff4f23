"""Checks a converted model, on the native runtime, against the unoptimized graph's reference."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mslite._samples import made_up_shapes, seeded_inputs
from mslite.converter.agreement import agrees, distance, relative_error, run_natively
from mslite.converter.blame import culprit
from mslite.errors import CheckError, Error
from mslite.ir import operators as ops
from mslite.ir.dims import Symbolic
from mslite.ir.evaluate import EvaluationError, apply_reference, evaluate
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.operator import Operator
from mslite.ir.transforms.inlining import with_subgraphs
from mslite.ir.types import Array, TensorType
from mslite.lite import Model

# A few units in the last place: about what reordering a layer's arithmetic does to its result.
_ROUNDING_NOISE = 1e-6
# In steps of a grid. Integer layers round their bias and their residual more finely than this.
_GRID_NOISE = 1 / 16
_NOISE_SEEDS = 3
_NOISE_MARGIN = 8
_SUMMING = ops.Linear | ops.Reduce | ops.AveragePool | ops.LayerNorm | ops.Softmax
_ARITHMETIC = ops.Add | ops.Sub | ops.Mul | ops.Div | ops.Pow
_FUNCTIONS = ops.Exp | ops.Log | ops.Erf | ops.Sin | ops.Cos | ops.Activation
# (batch, other dynamic sizes), tried in turn: no one size suits every network's windows.
_SIZES = ((2, 7), (1, 32), (1, 64), (1, 224), (1, 1), (1, 16000), (12, 32))


@dataclass(frozen=True)
class Verdict:
    """`skipped` says why nothing was compared. `error` is relative to the largest output."""

    error: float = 0.0
    skipped: str = ""


def verify(original: Graph, model: Model) -> Verdict:
    original = without_random(original)
    if not original.outputs:
        return Verdict(skipped="every output depends on random numbers")
    reason = ""
    for inputs in candidate_inputs(original):
        try:
            expected = evaluate(original, inputs)
        except EvaluationError as error:
            reason = reason or f"no made-up input fits it ({error}); --input-shape may help"
            continue
        if any(y.size for y in expected) and all(np.isnan(y).all() for y in expected):
            reason = "its outputs are NaN for made-up inputs"
            continue
        try:
            found = run_natively(model, original, inputs)
        except Error as error:
            cause = f"the converted model fails where its source runs: {error}"
            raise CheckError(f"{cause}; {culprit(original, inputs)}") from None
        error_ratio = max(map(relative_error, found, expected))
        if difference := first_difference(original, inputs, found, expected):
            raise CheckError(
                f"{difference}; {culprit(original, inputs)}",
                "this is a fault in mslite, so please report it; --no-verify skips the check",
            )
        if error_ratio == np.inf:
            return Verdict(skipped="rounding alone changes an output's shape, or its finiteness")
        return Verdict(error_ratio)
    return Verdict(skipped=reason or "its inputs are too large")


def candidate_inputs(graph: Graph) -> Iterator[list[Array]]:
    dtypes = [port.value.dtype.numpy for port in graph.inputs]
    for shapes in candidate_shapes(graph, _SIZES):
        yield from seeded_inputs(list(zip(dtypes, shapes, strict=True)), [(0, 0)])


def candidate_shapes(graph: Graph, sizes: Sequence[tuple[int, int]]) -> Iterator[list[list[int]]]:
    # A decoder's mask is as long as its cache and its new tokens together. An output's axis of
    # the same name gives that away.
    sums = {
        name
        for port in graph.outputs
        for name, size in zip(port.axis_names, port.value.shape, strict=False)
        if name and isinstance(size, Symbolic) and list(size.terms.values()) == [1, 1]
    }
    for batch, other in sizes:
        types = []
        for port in graph.inputs:
            axes = itertools.zip_longest(port.value.shape, port.axis_names[: port.value.rank])
            shape = [
                2 * other if name in sums and isinstance(n, Symbolic) else n for n, name in axes
            ]
            types.append((port.value.dtype.numpy, shape))
        yield from made_up_shapes(types, [(batch, other)])
        if all(isinstance(port.value.type.size, int) for port in graph.inputs):
            return


def without_random(graph: Graph) -> Graph:
    """The part of the graph that gives the same results on every run."""
    random: set[Value] = set()
    for node in graph.nodes:
        inner = [held for subgraph in node.subgraphs.values() for held in subgraph.all_nodes()]
        draws = any(isinstance(each.op, ops.Random) for each in [node, *inner])
        if draws or random.intersection(node.operands):
            random.update(node.outputs)
    nodes = [node for node in graph.nodes if random.isdisjoint(node.outputs)]
    return replace(graph, nodes=nodes, outputs=[p for p in graph.outputs if p.value not in random])


def first_difference(
    graph: Graph, inputs: list[Array], found: list[Array], expected: list[Array]
) -> str:
    """How two runs of `graph` differ, beyond what rounding does to it: ties and cancellation."""
    if all(map(agrees, found, expected)):
        return ""
    slacks = [0.0] * len(expected)
    try:
        reference = evaluate(graph, inputs)
    except EvaluationError:
        reference = []
    for noisy in _noisy_results(graph, inputs) if reference else ():
        for index, (moved, exact) in enumerate(zip(noisy, reference, strict=True)):
            spread = distance(moved, exact).max(initial=0) if moved.shape == exact.shape else np.inf
            slacks[index] = max(slacks[index], _NOISE_MARGIN * spread)
        if all(map(agrees, found, expected, slacks)):
            return ""
    return next(
        f"output '{port.name}' changed by {relative_error(y, exact):.2g} of its largest value"
        for port, y, exact, slack in zip(graph.outputs, found, expected, slacks, strict=True)
        if not agrees(y, exact, slack)
    )


class _Noisy(Operator):
    """`op`, as another correct implementation might compute it."""

    op: Operator
    random: np.random.Generator
    sign: int

    def infer(self, *inputs: TensorType | None) -> Any:
        return self.op.infer(*inputs)

    def reference(self, *inputs: Array | None) -> tuple[Array, ...]:
        if isinstance(self.op, _SUMMING):  # A sum's error goes with its terms, which may cancel.
            inputs = tuple(x if x is None else self._disturb(x) for x in inputs)
        if isinstance(self.op, ops.Quantize | ops.RoundRows):
            inputs = (self._tip_ties(*inputs), *inputs[1:])
        results = apply_reference(self.op, inputs)
        if isinstance(self.op, _SUMMING | _ARITHMETIC | _FUNCTIONS):
            return tuple(map(self._disturb, results))
        if isinstance(self.op, ops.Cast) and inputs[0] is not None:
            return (self._where_undefined(inputs[0], results[0]),)
        return tuple(results)

    def _disturb(self, x: Array) -> Array:
        if x.dtype.kind != "f":
            return x
        noise = self.sign * _ROUNDING_NOISE * self.random.standard_normal(x.shape)
        return np.asarray(x * (1 + noise), x.dtype)

    def _tip_ties(self, x: Any, scale: Any = None, zero: Any = None) -> Array:
        step = ops.RoundRows.steps_and_scale(x)[1] if scale is None else scale
        noise = self.sign * _GRID_NOISE * self.random.uniform(-1, 1, x.shape).astype(x.dtype)
        return np.asarray(x + noise * step, x.dtype)

    def _where_undefined(self, x: Array, y: Array) -> Array:
        """A float that the integer type cannot hold may become any integer."""
        if x.dtype.kind != "f" or y.dtype.kind not in "iu":
            return y
        limits = np.iinfo(y.dtype)
        return np.where(np.trunc(x) == y, y, limits.max if self.sign > 0 else limits.min)


def _noisy_results(graph: Graph, inputs: list[Array]) -> Iterator[list[Array]]:
    # Each noise is tried with both signs, so that one of the two is sure to tip a tie.
    for seed, sign in itertools.product(range(_NOISE_SEEDS), (1, -1)):
        try:
            yield evaluate(_with_noise(graph, np.random.default_rng(seed), sign), inputs)
        except EvaluationError:
            continue


def _with_noise(graph: Graph, random: np.random.Generator, sign: int) -> Graph:
    def noisy(node: Node) -> Node:
        op = with_subgraphs(node.op, lambda held: _with_noise(held, random, sign))
        return replace(node, op=_Noisy(op=op, random=random, sign=sign))

    return replace(graph, nodes=list(map(noisy, graph.nodes)))
