"""`If` and `Loop` nodes from Python functions, with results that keep their sizes' names."""

from collections.abc import Callable, Sequence

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.dims import Dim
from mslite.ir.graph import Value
from mslite.ir.terms import Term
from mslite.ir.transforms.inlining import Subgraph, close_together, record
from mslite.ir.types import Shape, TensorType

Branch = Callable[[Builder], Sequence[Value]]
Step = Callable[[Term, list[Term]], tuple[Term | None, Sequence[Term], Sequence[Term]]]


def choose(condition: Term, then: Branch, otherwise: Branch) -> list[Term]:
    """The results of one branch. Each builds with the builder that it is given."""
    build = condition.build
    inner = Subgraph(build), Subgraph(build)
    results = then(inner[0]), otherwise(inner[1])
    (first, second), captured = close_together(inner, results)
    outputs = build.emit(
        ops.If(then_branch=first, else_branch=second), [condition.value, *captured]
    )
    return [
        _named(Term(build, y), _agreed(a.shape, b.shape))
        for y, a, b in zip(outputs, *results, strict=True)
    ]


def iterate(
    limit: Term,
    state: Sequence[Term],
    step: Step,
    *,
    going: Term | None = None,
    shapes: Sequence[Shape] | None = None,
) -> tuple[list[Term], list[Term]]:
    """The last state, and the stacked rows, of a loop.

    `step` maps the iteration and the state to whether to go on (None for yes), the next state and
    the rows. The state keeps its shapes, unless `shapes` has new unknowns for sizes that change.
    """
    build = limit.build
    body = Subgraph(build)
    shapes = shapes or [x.shape for x in state]
    types = [TensorType(DType.INT64, ()), TensorType(DType.BOOL, ())]
    types += [TensorType(x.dtype, shape) for x, shape in zip(state, shapes, strict=True)]
    iteration, yes, *current = (Term(body, body.input("", of)) for of in types)
    goes_on, following, rows = step(iteration, current)
    graph = body.close([x.value for x in (goes_on or yes, *following, *rows)])
    operands = [limit.value, going.value if going else build.constant(True)]
    operands += [*(x.value for x in state), *body.captured]
    outputs = [
        Term(build, y) for y in build.emit(ops.Loop(body=graph, carried=len(state)), operands)
    ]
    finals, stacks = outputs[: len(state)], outputs[len(state) :]
    trips = None if going or goes_on else (limit.value.type.contents or [None])[0]
    trips = trips if trips is not None and dims.is_nonnegative(trips) else None
    return (
        [_named(y, shape) for y, shape in zip(finals, shapes, strict=True)],
        [_named(y, (trips, *row.shape)) for y, row in zip(stacks, rows, strict=True)],
    )


def settled_shapes(
    build: Builder, loop: ops.Loop, operands: Sequence[TensorType]
) -> dict[Value, Shape]:
    """For each value of a loop's body, a shape that fits it in every iteration.

    A size has its outer name if no iteration can change it, and else is a new unknown.
    """
    old = [port.value for port in loop.body.inputs]
    types = [x.type for x in old[:2]]
    for x, given in zip(old[2:], operands, strict=True):
        shape = [n if isinstance(n, int) else m for n, m in zip(x.shape, given.shape, strict=True)]
        contents = given.contents if len(types) >= 2 + loop.carried else None
        types.append(TensorType(x.dtype, tuple(shape), contents))
    changing: set[tuple[int, int]] = set()
    while True:
        body = Subgraph(build)
        inputs = [body.input("", of) for of in types]
        nodes, results = record(body, loop.body, inputs)
        changed = {
            (at, axis)
            for at in range(2, 2 + loop.carried)
            for axis, size in enumerate(types[at].shape)
            if size != results[at - 1].shape[axis] and not isinstance(old[at].shape[axis], int)
        }
        if changed <= changing:
            old += [y for node in loop.body.nodes for y in node.outputs]
            new = inputs + [y for node in nodes for y in node.outputs]
            return {x: y.shape for x, y in zip(old, new, strict=True)}
        for at, axis in changed - changing:
            before = types[at].shape
            types[at] = types[at].with_shape([*before[:axis], dims.unknown(), *before[axis + 1 :]])
        changing |= changed


def can_measure(build: Builder, size: Dim) -> bool:
    """Whether a size means something in this graph, and not only in one inside it."""
    try:
        return all(map(build.origin, dims.unknowns(size)))
    except KeyError:
        return False


def _agreed(first: Shape, second: Shape) -> list[Dim | None]:
    return [a if a == b else None for a, b in zip(first, second, strict=True)]


def _named(y: Term, sizes: Sequence[Dim | None]) -> Term:
    pairs = zip(y.shape, sizes, strict=True)
    return y.conform(*(n if n is not None and can_measure(y.build, n) else own for own, n in pairs))
