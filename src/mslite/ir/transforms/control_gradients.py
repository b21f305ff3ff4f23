"""The gradient of an `If` is an `If`, and that of a `Loop` is a `Loop` that runs backward."""

from collections.abc import Sequence
from itertools import compress

from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.operator import Operator
from mslite.ir.terms import Term, total, zeros
from mslite.ir.transforms.autodiff import (
    Cotangents,
    input_gradients,
    pull_back_pairs,
    require_repeatable,
)
from mslite.ir.transforms.history import History
from mslite.ir.transforms.inlining import record
from mslite.ir.transforms.nesting import Branch, choose, iterate
from mslite.ir.transforms.reach import inputs_reached


@input_gradients.register
def _of_if(
    op: ops.If, build: Builder, node: Node, dys: Cotangents, wanted: Sequence[bool]
) -> Cotangents:
    condition, *operands = node.operands
    sources = list(dict.fromkeys(compress(node.operands, wanted)))

    def backward(graph: Graph) -> Branch:
        def emit(inner: Builder) -> Sequence[Value]:
            require_repeatable(graph)
            nodes, results = record(inner, graph, operands)
            seeds = [(y, dy.value) for y, dy in zip(results, dys, strict=True) if dy]
            return pull_back_pairs(inner, nodes, seeds, sources)

        return emit

    found = choose(Term(build, condition), backward(op.then_branch), backward(op.else_branch))
    gradients = dict(zip(sources, found, strict=True))
    return [gradients.pop(x, None) for x in node.operands]


@input_gradients.register
def _of_loop(
    op: ops.Loop, build: Builder, node: Node, dys: Cotangents, wanted: Sequence[bool]
) -> Cotangents:
    """The backward loop carries the state's gradient, and sums for what the body only reads."""
    require_repeatable(op.body)
    history = History(build, node, op)
    inputs = [port.value for port in op.body.inputs]
    following = dict(zip(inputs[2:], _results(op)[: op.carried], strict=False))
    final = dict(zip(following, dys, strict=False))
    scanned = [(y, dy) for y, dy in [*zip(_results(op), dys, strict=True)][op.carried :] if dy]

    reached = compress(inputs, inputs_reached(node, [dy is not None for dy in dys]))
    state = [x for x in reached if x not in history.fixed]
    ends = {*(following[x] for x in state), *(y for y, _ in scanned)}
    read = [x for x in compress(inputs, wanted) if x in history.fixed]
    postponed = {
        x: uses
        for x in read
        if x not in ends and (uses := _uses_that_can_wait(x, op.body, history))
    }
    summed = [x for x in read if x not in postponed]
    waiting = [use for uses in postponed.values() for use in uses]

    def step(turn: Term, current: list[Term]) -> tuple[None, list[Term], list[Term]]:
        inner, iteration = turn.build, -turn + history.trips - 1
        nodes, new = history.replay(iteration)
        seeds = [(following[x], dy) for x, dy in zip(state, current, strict=False)]
        seeds += [(y, dy.inside(inner).take(iteration)) for y, dy in scanned]
        sources = [*state, *summed, *(use.outputs[0] for use in waiting)]
        pairs = [(new.get(y, y), dy.value) for y, dy in seeds]
        found = pull_back_pairs(inner, nodes, pairs, [new[x] for x in sources])
        shares = [Term(inner, dx) for dx in found]
        sums = [a + b for a, b in zip(current[len(state) :], shares[len(state) :], strict=False)]
        partners = [Term(inner, new.get(x, x)) for x in map(_partner, waiting)]
        return None, [*shares[: len(state)], *sums], [*shares[len(current) :], *partners]

    outputs = dict(zip(following, node.outputs, strict=False))
    starts = [final[x] or zeros(build, outputs[x].type) for x in state]
    starts += [zeros(build, history.fixed[x].type) for x in summed]
    shapes = [history.shapes[x] for x in (*state, *summed)]
    lasts, stacks = iterate(history.trips, starts, step, shapes=shapes)

    shares = {x: [dx] for x, dx in zip([*state, *summed], lasts, strict=True)}
    stacked = iter(zip(stacks, stacks[len(waiting) :], strict=False))
    for x, uses in postponed.items():
        whole = Term(build, history.fixed[x])
        shares[x] = [_over_all_trips(use.op, whole, *next(stacked)) for use in uses]
    for x in read:
        shares[x] += filter(None, [final.get(x)])
    return [total(shares[x]) if x in shares else None for x in inputs]


def _results(loop: ops.Loop) -> list[Value]:
    return [port.value for port in loop.body.outputs[1:]]


def _uses_that_can_wait(x: Value, body: Graph, history: History) -> list[Node]:
    """The nodes that read `x`, if each takes its slices or multiplies by it, and else none.

    Their gradients for `x` are as large as `x`, so they are made once, after the loop.
    """

    def can_wait(use: Node) -> bool:
        match use.op:
            case ops.Gather():
                fits = True
            case ops.MatMul(is_affine=True, transpose_a=False):
                fits = x.rank == 2 and [i for i, y in enumerate(use.inputs) if y is x] == [1]
            case _:
                return False
        return fits and all(map(history.is_steady, (_partner(use), *use.outputs)))

    uses = [node for node in body.nodes if x in node.inputs and not node.op.no_gradient]
    return uses if all(map(can_wait, uses)) else []


def _partner(use: Node) -> Value:
    return use.operands[1 if isinstance(use.op, ops.Gather) else 0]


def _over_all_trips(op: Operator, x: Term, dys: Term, partners: Term) -> Term:
    partners = partners.conform(dys.shape[0], *partners.shape[1:])
    if isinstance(op, ops.MatMul):
        return op.product_gradients(dys, partners, x)[1]
    assert isinstance(op, ops.Gather)
    return dys.move(0, op.axis).put(partners, op.axis, x.shape[op.axis]).conform(*x.shape)
