"""Runs the graph of one example on a batch: one walk along the nodes, by each operator's rule."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any

from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.operator import Operator
from mslite.ir.terms import Term, size_term
from mslite.ir.transforms.inlining import Subgraph, from_source, inline
from mslite.ir.transforms.nesting import iterate
from mslite.ir.transforms.variation import Flags, results_vary, varying_values

Inputs = Sequence[Any]  # Values, and None for an omitted one.
Emitter = Callable[[Builder, Inputs], Sequence[Value]]
_SEEDS_APART = 1 << 40


def batch(
    build: Builder,
    graph: Graph,
    inputs: Sequence[Value],
    is_batched: Flags,
    size: Dim,
    wanted: Flags | None = None,
) -> list[Value]:
    """The graph's results for `size` examples, which lie along axis 0 of the batched inputs.

    Each result has that axis too, except that shared ones lack it where it is not `wanted`.
    """
    varying = varying_values(graph, is_batched)
    wanted = wanted or [True] * len(graph.outputs)
    if _shapes_vary(graph, varying):
        stacks = _one_by_one(
            build, lambda inner, xs: inline(inner, graph, xs), inputs, is_batched, size
        )
        pairs = zip(stacks, wanted, strict=True)
        return [y if flag else Term(build, y).slice(0, 0, 1).only().value for y, flag in pairs]
    new = {
        port.value: rows_of(build, x, True, size).value if flag else x
        for port, x, flag in zip(graph.inputs, inputs, is_batched, strict=True)
    }
    for node in graph.nodes:
        operands = [x and new.get(x, x) for x in node.inputs]
        flags = [x in varying for x in node.inputs]
        with from_source(build, node.source):
            if any(flags) or not varying.isdisjoint(node.outputs):
                results = batched_results(node.op, build, node, operands, flags, size)
            else:
                results = build.emit(node.op, operands)
        new.update(zip(node.outputs, results, strict=True))
    outputs = [port.value for port in graph.outputs]
    return [
        rows_of(build, new.get(y, y), y in varying, size).value if flag else new.get(y, y)
        for y, flag in zip(outputs, wanted, strict=True)
    ]


def _shapes_vary(graph: Graph, varying: set[Value]) -> bool:
    """Whether a value on the way can have another shape for each example, and cannot be stacked."""
    # One example at a time, a key would give them all the same numbers.
    if any(isinstance(node.op, ops.Random) for node in graph.all_nodes()):
        return False
    return any(node.inputs[at] in varying for node in graph.nodes for at in node.op.shape_operands)


def _lifted(build: Builder, x: Value, is_batched: bool) -> Term:
    """`x` with a first axis for the examples, of size one if they share it."""
    if is_batched:
        return Term(build, x)
    if x.data is not None:
        return Term(build, build.constant(x.data[None]))
    return Term(build, x).reshape(1, *x.shape)


def rows_of(build: Builder, x: Value, is_batched: bool, size: Dim) -> Term:
    """`x` with a row for each example."""
    rows = _lifted(build, x, is_batched)
    return rows.conform(size, *x.shape[1:]) if is_batched else rows.for_each(size)


@singledispatch
def batched_results(
    op: Operator, build: Builder, node: Node, inputs: Inputs, flags: Flags, size: Dim
) -> Sequence[Value]:
    if hasattr(op, "batched") and not any(flags[at] for at in op.shape_operands):
        terms = [
            x and _lifted(build, x, flag or at in op.shape_operands)
            for at, (x, flag) in enumerate(zip(inputs, flags, strict=True))
        ]
        if y := op.batched(size, *terms):
            return [y.conform(size, *y.shape[1:]).value]
    return _one_by_one(build, lambda inner, xs: inner.emit(op, xs), inputs, flags, size)


def _one_by_one(
    build: Builder, emit: Emitter, inputs: Inputs, flags: Flags, size: Dim
) -> list[Value]:
    def step(at: Term, state: list[Term]) -> tuple[None, list[Term], list[Term]]:
        pairs = zip(inputs, flags, strict=True)
        example = [Term(at.build, x).take(at).value if flag else x for x, flag in pairs]
        return None, state, [Term(at.build, y) for y in emit(at.build, example)]

    return [y.value for y in iterate(size_term(build, size), [], step)[1]]


@batched_results.register
def _of_shape(
    op: ops.Shape, build: Builder, node: Node, inputs: Inputs, flags: Flags, size: Dim
) -> Sequence[Value]:
    return [build.sizes(inputs[0].shape[1:])]


@batched_results.register
def _of_random(
    op: ops.Random, build: Builder, node: Node, inputs: Inputs, flags: Flags, size: Dim
) -> Sequence[Value]:
    shape, *key = inputs
    if not any(flags):
        return [build(op, Term(build, shape).preceded_by(size).value, *key)]
    if key:  # Keys that happen to be equal must still give each example its own numbers.
        keys = rows_of(build, key[0], flags[1], size)
        key = [(keys + keys.positions(size).along(0, 2) * keys.sizes(_SEEDS_APART, 0)).value]
    return _one_by_one(
        build,
        lambda inner, xs: inner.emit(op, xs),
        [shape, *key],
        [flags[0], *[True] * len(key)],
        size,
    )


@batched_results.register
def _of_region(
    op: ops.Region, build: Builder, node: Node, inputs: Inputs, flags: Flags, size: Dim
) -> Sequence[Value]:
    inner, varies = Subgraph(build), results_vary(node, flags)
    body = inner.close(batch(inner, op.body, inputs, flags, size, varies))
    results = build.emit(replace(op, body=body), list(inner.captured))
    pairs = zip(results, varies, strict=True)
    return [rows_of(build, y, True, size).value if flag else y for y, flag in pairs]


@batched_results.register
def _of_custom_gradient(
    op: ops.CustomGradient, build: Builder, node: Node, inputs: Inputs, flags: Flags, size: Dim
) -> Sequence[Value]:
    count, inner = op.results + op.arguments, Subgraph(build)
    rows = [
        rows_of(build, x, flag, size).value for x, flag in zip(inputs[:count], flags, strict=False)
    ]
    dys = [inner.input("", y.type.with_shape(y.shape)) for y in rows[: op.results]]
    given = [*[True] * op.results, *flags[count:]]
    backward = inner.close(batch(inner, op.backward, [*dys, *inputs[count:]], given, size))
    return build.emit(replace(op, backward=backward), [*rows, *inner.captured])
