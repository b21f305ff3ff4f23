"""`If` and `Loop` on a batch, whose examples can take different branches and numbers of trips."""

from collections.abc import Sequence

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.terms import Term, zeros
from mslite.ir.transforms.batching import Inputs, batch, batched_results, rows_of
from mslite.ir.transforms.nesting import Branch, can_measure, choose, iterate, settled_shapes
from mslite.ir.transforms.variation import Flags, loop_varies, results_vary


@batched_results.register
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


@batched_results.register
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
    settled, state, shapes = settled_shapes(build, op, types[2:]), [], []
    for at, is_batched in enumerate(varies[:count], 2):
        x, shape = inputs[at], settled[op.body.inputs[at].value]
        state.append(rows_of(build, x, flags[at], size) if is_batched else Term(build, x))
        shapes.append((size, *shape) if is_batched else shape)

    def operands(at: Term, current: Sequence[Term]) -> list[Value]:
        return [at.value, at.build.constant(True), *(x.value for x in current), *others]

    def together(at: Term, current: list[Term]) -> tuple[Term, list[Term], list[Term]]:
        results = batch(at.build, op.body, operands(at, current), given, size, [False, *varies])
        going, *terms = (Term(at.build, y) for y in results)
        return going, terms[:count], terms[count:]

    def apart(at: Term, current: list[Term]) -> tuple[Term, list[Term], list[Term]]:
        *old, live = current
        going, *terms = _for_some(live, op.body, operands(at, old), given)
        idle: list[Term | float] = [*old, *[0] * (len(terms) - count)]
        kept = [y.where(live.along(0, y.rank), x) for y, x in zip(terms, idle, strict=True)]
        live = live & going.conform(size) & (at + 1 < limit)
        return _any(live), [*kept[:count], live], kept[count:]

    if diverges:
        limit, going = (rows_of(build, inputs[i], flags[i], size).conform(size) for i in (0, 1))
        live, most = going & (limit > 0), limit.reduce(ops.Reduction.MAX, 0)
        (*finals, _), stacks = iterate(most, [*state, live], apart, going=_any(live))
    else:
        limit, going = (Term(build, x) for x in inputs[:2])
        finals, stacks = iterate(limit, state, together, going=going, shapes=shapes)
    moved = [y.move(1, 0) if flag else y for y, flag in zip(stacks, varies[count:], strict=True)]
    return [y.value for y in (*finals, *moved)]


def _any(flags: Term) -> Term:
    return flags.cast(DType.INT64).sum(0) > 0
