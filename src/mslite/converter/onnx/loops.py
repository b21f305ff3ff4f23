"""Loop, and Scan on top of it."""

from collections.abc import Callable, Sequence

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering.guards import unless
from mslite.converter.node_errors import NodeError, normal_axis, widened
from mslite.converter.onnx.held import Growing, Held
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.converter.onnx.scope import Scope
from mslite.converter.onnx.sequences import extended, stack
from mslite.converter.onnx.subgraph import Subgraph, tensors
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.types import TensorType

Turn = Callable[[Subgraph, Value, Value, list[Value]], list[Value]]
"""(body, iteration, condition, carried) to [condition, *carried, *scanned]."""


def _loop(
    outer: Scope, limit: Value, condition: Value, initial: Sequence[Value], turn: Turn
) -> list[Value]:
    carried = [value.type for value in initial]
    while True:  # A size that the body changes becomes dynamic, which may change another.
        body = Subgraph(outer)
        iteration, going = (body.input(TensorType(t, ())) for t in (DType.INT64, DType.BOOL))
        results = turn(body, iteration, going, [body.input(of) for of in carried])
        if not (wider := widened(carried, results[1:])):
            break
        carried = wider
    captured = list(body.captured)
    op = ops.Loop(body=body.finish(results, captured), carried=len(initial))
    return list(outer.build.emit(op, [limit, condition, *initial, *captured]))


@importer("Loop")
def loop(build: Builder, node: OnnxNode) -> Sequence[Held]:
    """A carried sequence can only be appended to, which makes it one more scanned value."""
    proto = node.attribute("body")
    limit = node.optional(0) or build.constant(np.iinfo(np.int64).max)
    condition = node.optional(1) or build.constant(True)
    initial = [node.held(index) for index in range(2, len(node.inputs))]
    sequences = [index for index, held in enumerate(initial) if not isinstance(held, Value)]
    grown: list[int] = []

    def turn(body: Subgraph, iteration: Value, going: Value, carried: list[Value]) -> list[Value]:
        inputs: list[Held] = [*carried]
        for index in sequences:
            inputs.insert(index, Growing(index))
        again, *results = body.run(proto, [iteration, going, *inputs])
        if not node.optional(1) and node.optional(0):  # A plain for loop ignores the condition.
            again = condition
        appended = {index: _appended(results[index], index) for index in sequences}
        grown[:] = [index for index in sequences if appended[index]]
        others = [held for index, held in enumerate(results) if index not in appended]
        return tensors([again, *others, *(stack(body.build, appended[i]) for i in grown)])

    carried = [held for held in initial if isinstance(held, Value)]
    made = _loop(node.scope, limit, condition, carried, turn)
    additions = {index: made.pop() for index in reversed(grown)}
    results: list[Held] = [*made]
    for index in sequences:
        whole = initial[index]
        if index in additions:
            turns, each, *shape = additions[index].shape
            whole = extended(build, whole, build.reshape(additions[index], (turns * each, *shape)))
        results.insert(index, whole)
    return results


def _appended(result: Held, index: int) -> tuple[Value, ...]:
    if not (isinstance(result, Growing) and result.carried_index == index):
        raise NodeError("a sequence that a loop carries can only be appended to")
    return result.appended


def _row(build: Builder, x: Value, index: Value, axis: int = 0) -> Value:
    return build(ops.Gather(axis=axis), x, index)


def _counted(
    outer: Scope,
    count: Value,
    initial: Sequence[Value],
    step: Callable[[Subgraph, Value, list[Value]], list[Value]],
) -> list[Value]:
    """A loop of exactly `count` turns, which its scanned results then show in their shapes."""
    build = outer.build
    count, always = build.reshape(count, ()), build.constant(True)
    results = _loop(outer, count, always, initial, lambda b, i, _, xs: [always, *step(b, i, xs)])
    turns = count.type.elements().item()
    if turns is None:
        return results
    scanned = results[len(initial) :]
    shaped = (build(ops.Reshape(), y, build.sizes([turns, *y.shape[1:]])) for y in scanned)
    return [*results[: len(initial)], *shaped]


def _one_each(node: OnnxNode, name: str, count: int) -> list[int]:
    listed: list[int] = node.attribute(name, None) or [0] * count
    if len(listed) != count:
        raise NodeError(f"'{name}' has {len(listed)} entries, but needs {count}")
    return listed


def _scan_forward(
    outer: Scope,
    node: OnnxNode,
    states: list[Value],
    scanned: list[tuple[Value, int, int]],
    length: Value,
) -> list[Value]:
    """`scanned` has (tensor, axis, whether it is read backward)."""

    def step(body: Subgraph, iteration: Value, carried: list[Value]) -> list[Value]:
        build, rows = body.build, []
        for x, axis, backward in scanned:
            at = iteration
            if backward:
                last = build(ops.Sub(), build.reshape(body.capture(length), ()), 1)
                at = build(ops.Sub(), last, iteration)
            rows.append(_row(build, body.capture(x), at, axis))
        return tensors(body.run(node.attribute("body"), [*carried, *rows]))

    return _counted(outer, length, states, step)


@importer("Scan")
def scan(build: Builder, node: OnnxNode) -> Sequence[Value]:
    count = node.attribute("num_scan_inputs")
    operands = [node[index] for index in range(node.opset < 9, len(node.inputs))]
    if not 0 < count <= len(operands):
        raise NodeError(f"it cannot scan {count} of {len(operands)} inputs")
    states, inputs = operands[:-count], operands[-count:]
    if node.opset < 9:
        return _batched_scan(build, node, states, inputs)
    listed = zip(_one_each(node, "scan_input_axes", count), inputs, strict=True)
    axes = [normal_axis(axis, x.rank) for axis, x in listed]
    length = inputs[0].shape[axes[0]]
    for index, (x, axis) in enumerate(zip(inputs, axes, strict=True)):
        if not dims.may_equal(x.shape[axis], length):
            raise NodeError("the scanned inputs differ in length")
        if x.shape[axis] != length:
            same = build(ops.Equal(), build.sizes([x.shape[axis]]), build.sizes([length]))
            differs = build(ops.Xor(), same, True)
            inputs[index] = unless(build, x, differs, "the scanned inputs differ in length")
    scanned = list(zip(inputs, axes, _one_each(node, "scan_input_directions", count), strict=True))
    results = _scan_forward(node.scope, node, states, scanned, build.sizes([length]))
    finals, stacks = results[: len(states)], results[len(states) :]
    places = _one_each(node, "scan_output_axes", len(stacks))
    directions = _one_each(node, "scan_output_directions", len(stacks))
    for y, axis, backward in zip(stacks, places, directions, strict=True):
        order = list(range(1, y.rank))
        order.insert(normal_axis(axis, y.rank), 0)
        finals.append(build.transpose(_reversed(build, y) if backward else y, order))
    return finals


def _reversed(build: Builder, x: Value) -> Value:
    return _row(build, x, build(ops.Sub(), -1, build(ops.Iota(), build.sizes(x.shape[:1]))))


def _batched_scan(
    build: Builder, node: OnnxNode, states: list[Value], inputs: list[Value]
) -> list[Value]:
    """Opset 8 scans each entry of a batch by itself, and pads the results to one length."""
    lengths, directions = node.optional(0), _one_each(node, "directions", len(inputs))

    def entry(body: Subgraph, index: Value, _: list[Value]) -> list[Value]:
        inner = body.build
        initial, rows = (
            [_row(inner, body.capture(x), index) for x in xs] for xs in (states, inputs)
        )
        longest = inner.sizes(rows[0].shape[:1])
        length = _row(inner, body.capture(lengths), index) if lengths else longest
        scanned = [(x, 0, backward) for x, backward in zip(rows, directions, strict=True)]
        results = _scan_forward(body.scope, node, initial, scanned, length)
        for at in range(len(states), len(results) if lengths else 0):
            y = results[at]
            pads = [0] * y.rank + [rows[0].shape[0] - y.shape[0]] + [0] * (y.rank - 1)
            results[at] = inner(ops.Pad(), y, inner.sizes(pads), inner.constant(0, y.dtype))
        return results

    return _counted(node.scope, build.sizes(inputs[0].shape[:1]), [], entry)
