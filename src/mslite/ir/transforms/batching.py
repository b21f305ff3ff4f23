"""Runs the graph of one example on a batch: one walk along the nodes, by each operator's rule."""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from itertools import zip_longest
from typing import Any

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.operator import Operator
from mslite.ir.terms import Term, size_term, zeros
from mslite.ir.transforms.inlining import Subgraph, from_source
from mslite.ir.transforms.nesting import Branch, can_measure, choose, iterate, settled_shapes
from mslite.ir.transforms.variation import Flags, loop_varies, results_vary, varying_values

Inputs = Sequence[Any]  # Values, and None for an omitted one.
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
    new = {
        port.value: _rows(build, x, True, size).value if flag else x
        for port, x, flag in zip(graph.inputs, inputs, is_batched, strict=True)
    }
    for node in graph.nodes:
        operands, flags = (
            [x and new.get(x, x) for x in node.inputs],
            [x in varying for x in node.inputs],
        )
        with from_source(build, node.source):
            if any(flags) or not varying.isdisjoint(node.outputs):
                results = _batched(node.op, build, node, operands, flags, size)
            else:
                results = build.emit(node.op, operands)
        new.update(zip(node.outputs, results, strict=True))
    outputs = [port.value for port in graph.outputs]
    return [
        _rows(build, new.get(y, y), y in varying, size).value if flag else new.get(y, y)
        for y, flag in zip(outputs, wanted or [True] * len(outputs), strict=True)
    ]


def _lifted(build: Builder, x: Value, is_batched: bool) -> Term:
    """`x` with a first axis for the examples, of size one if they share it."""
    if is_batched:
        return Term(build, x)
    if x.data is not None:
        return Term(build, build.constant(x.data[None]))
    return Term(build, x).reshape(1, *x.shape)


def _rows(build: Builder, x: Value, is_batched: bool, size: Dim) -> Term:
    """`x` with a row for each example."""
    rows = _lifted(build, x, is_batched)
    return rows.conform(size, *x.shape[1:]) if is_batched else rows.for_each(size)


@singledispatch
def _batched(
    op: Operator, build: Builder, node: Node, inputs: Inputs, flags: Flags, size: Dim
) -> Sequence[Value]:
    if hasattr(op, "batched") and not any(flags[at] for at in op.shape_operands):
        terms = [
            x and _lifted(build, x, flag or at in op.shape_operands)
            for at, (x, flag) in enumerate(zip(inputs, flags, strict=True))
        ]
        if y := op.batched(size, *terms):
            return [y.conform(size, *y.shape[1:]).value]
    return _one_by_one(op, build, inputs, flags, size)


def _one_by_one(
    op: Operator, build: Builder, inputs: Inputs, flags: Flags, size: Dim
) -> list[Value]:
    def step(at: Term, state: list[Term]) -> tuple[None, list[Term], list[Term]]:
        pairs = zip(inputs, flags, strict=True)
        example = [Term(at.build, x).take(at).value if flag else x for x, flag in pairs]
        return None, state, [Term(at.build, y) for y in at.build.emit(op, example)]

    return [y.value for y in iterate(size_term(build, size), [], step)[1]]


@_batched.register
def _of_shape(
    op: ops.Shape, build: Builder, node: Node, inputs: Inputs, flags: Flags, size: Dim
) -> Sequence[Value]:
    return [build.sizes(inputs[0].shape[1:])]


@_batched.register
def _of_random(
    op: ops.Random, build: Builder, node: Node, inputs: Inputs, flags: Flags, size: Dim
) -> Sequence[Value]:
    shape, *key = inputs
    if not any(flags):
        return [build(op, Term(build, shape).preceded_by(size).value, *key)]
    if key:  # Keys that happen to be equal must still give each example its own numbers.
        keys = _rows(build, key[0], flags[1], size)
        key = [(keys + keys.positions(size).along(0, 2) * keys.sizes(_SEEDS_APART, 0)).value]
    return _one_by_one(op, build, [shape, *key], [flags[0], *[True] * len(key)], size)


@_batched.register
def _of_region(
    op: ops.Region, build: Builder, node: Node, inputs: Inputs, flags: Flags, size: Dim
) -> Sequence[Value]:
    inner, varies = Subgraph(build), results_vary(node, flags)
    body = inner.close(batch(inner, op.body, inputs, flags, size, varies))
    results = build.emit(replace(op, body=body), list(inner.captured))
    pairs = zip(results, varies, strict=True)
    return [_rows(build, y, True, size).value if flag else y for y, flag in pairs]


@_batched.register
def _of_custom_gradient(
    op: ops.CustomGradient, build: Builder, node: Node, inputs: Inputs, flags: Flags, size: Dim
) -> Sequence[Value]:
    count, inner = op.results + op.arguments, Subgraph(build)
    rows = [
        _rows(build, x, flag, size).value for x, flag in zip(inputs[:count], flags, strict=False)
    ]
    dys = [inner.input("", y.type.with_shape(y.shape)) for y in rows[: op.results]]
    given = [*[True] * op.results, *flags[count:]]
    backward = inner.close(batch(inner, op.backward, [*dys, *inputs[count:]], given, size))
    return build.emit(replace(op, backward=backward), [*rows, *inner.captured])


@_batched.register
def _of_if(
    op: ops.If, build: Builder, node: Node, inputs: Inputs, flags: Flags, size: Dim
) -> Sequence[Value]:
    condition, operands, varies = Term(build, inputs[0]), inputs[1:], results_vary(node, flags)

    def whole(graph: Graph) -> Branch:
        return lambda inner: batch(inner, graph, operands, flags[1:], size, varies)

    if not flags[0]:
        return [y.value for y in choose(condition, whole(op.then_branch), whole(op.else_branch))]
    taken = condition.conform(size)
    first = _for_some(taken, op.then_branch, operands, flags[1:])
    second = _for_some(taken.equals(False), op.else_branch, operands, flags[1:])
    for a, b in zip(first, second, strict=True):
        if not all(map(dims.may_equal, a.shape, b.shape)):
            raise Error(
                f"If '{node.source}': the examples of a batch can take different branches, whose "
                f"results differ in shape: {list(a.shape[1:])} and {list(b.shape[1:])}"
            )
    return [a.where(taken.along(0, a.rank), b).value for a, b in zip(first, second, strict=True)]


def _for_some(chosen: Term, graph: Graph, inputs: Inputs, flags: Flags) -> list[Term]:
    """The graph's results, which mean something only for the `chosen` examples.

    The others repeat a chosen one, as their own inputs could give an index out of range, a loop
    without end, or NaN in a gradient.
    """
    (size,), marks = chosen.shape, chosen.cast(DType.INT64)
    results: list[Value] = []

    def run(inner: Builder) -> Sequence[Value]:
        own = Term(inner, marks.value)
        stand_ins = own.positions(size).where(own.cast(DType.BOOL), own.apply(ops.ArgMax(axis=0)))
        pairs = zip(inputs, flags, strict=True)
        safe = [Term(inner, x).take(stand_ins).value if flag else x for x, flag in pairs]
        results.extend(batch(inner, graph, safe, flags, size))
        return results

    def skip(inner: Builder) -> Sequence[Value]:
        shapes = [[n if can_measure(inner, n) else 1 for n in y.shape] for y in results]
        pairs = zip(results, shapes, strict=True)
        return [zeros(inner, y.type.with_shape(shape)).value for y, shape in pairs]

    return choose(marks.sum(0) > 0, run, skip)


@_batched.register
def _of_loop(
    op: ops.Loop, build: Builder, node: Node, inputs: Inputs, flags: Flags, size: Dim
) -> Sequence[Value]:
    """Where the examples' trips differ, the rows past an example's last are zeros."""
    diverges, *varies = loop_varies(op, flags)
    count, others = op.carried, inputs[2 + op.carried :]
    given = [False, False, *varies[:count], *flags[2 + count :]]
    types = [
        x.type.with_shape(x.shape[1:]) if flag else x.type
        for x, flag in zip(inputs, flags, strict=True)
    ]
    shapes, state = settled_shapes(build, op, types[2:])[0], []
    for at, (x, flag) in enumerate(zip(inputs[2 : 2 + count], flags[2:], strict=False)):
        state.append(_rows(build, x, flag, size) if varies[at] else Term(build, x))
        shapes[at] = (size, *shapes[at]) if varies[at] else shapes[at]

    def operands(at: Term, current: Sequence[Term]) -> list[Value]:
        return [at.value, at.build.constant(True), *(x.value for x in current), *others]

    def together(at: Term, current: list[Term]) -> tuple[Term, list[Term], list[Term]]:
        results = batch(at.build, op.body, operands(at, current), given, size, [False, *varies])
        going, *terms = (Term(at.build, y) for y in results)
        return going, terms[:count], terms[count:]

    def apart(at: Term, current: list[Term]) -> tuple[Term, list[Term], list[Term]]:
        *old, live = current
        going, *terms = _for_some(live, op.body, operands(at, old), given)
        kept = [y.where(live.along(0, y.rank), x) for y, x in zip_longest(terms, old, fillvalue=0)]
        live = live & going.conform(size) & (at + 1 < limit)
        return _any(live), [*kept[:count], live], kept[count:]

    if diverges:
        limit, going = (_rows(build, inputs[i], flags[i], size).conform(size) for i in (0, 1))
        live, most = going & (limit > 0), limit.reduce(ops.Reduction.MAX, 0)
        (*finals, _), stacks = iterate(most, [*state, live], apart, going=_any(live))
    else:
        limit, going = (Term(build, x) for x in inputs[:2])
        finals, stacks = iterate(limit, state, together, going=going, shapes=shapes)
    moved = [y.move(1, 0) if flag else y for y, flag in zip(stacks, varies[count:], strict=True)]
    return [y.value for y in (*finals, *moved)]


def _any(flags: Term) -> Term:
    return flags.cast(DType.INT64).sum(0) > 0
