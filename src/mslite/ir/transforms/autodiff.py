"""Reverse-mode differentiation: one walk back along the nodes, emitting each operator's rule."""

from collections.abc import Iterable, Mapping, Sequence
from functools import singledispatch
from itertools import compress
from weakref import WeakKeyDictionary

from mslite.errors import Error
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Port, Value
from mslite.ir.operator import Operator, as_tuple
from mslite.ir.terms import Share, Term, zeros
from mslite.ir.transforms.inlining import from_source, inline, record, same_inputs
from mslite.ir.transforms.reach import inputs_reached
from mslite.ir.transforms.sums import Sum

Cotangents = Sequence[Term | None]
_pulled_back: WeakKeyDictionary[Graph, dict[object, Graph]] = WeakKeyDictionary()


def pull_back(
    build: Builder, nodes: Sequence[Node], seeds: Mapping[Value, Value], sources: Sequence[Value]
) -> list[Value]:
    """Emits each source's gradient, given the gradients in `seeds` of the results of `nodes`."""
    return pull_back_pairs(build, nodes, seeds.items(), sources)


def pull_back_pairs(
    build: Builder,
    nodes: Sequence[Node],
    seeds: Iterable[tuple[Value, Value]],
    sources: Sequence[Value],
) -> list[Value]:
    """`pull_back`, where a value can have several seeds."""
    varying = influenced(nodes, sources)
    sums: dict[Value, Sum] = {}

    def add(x: Value, share: Share) -> None:
        sums.setdefault(x, Sum(x)).add(share)

    for y, seed in seeds:
        if y in varying:
            add(y, Term(build, seed))
    for node in reversed(nodes):
        reached = inputs_reached(node, [y in sums for y in node.outputs])
        wanted = [flag and x in varying for x, flag in zip(node.inputs, reached, strict=True)]
        if not any(wanted):
            continue
        with from_source(build, node.source):
            dys = [sums[y].result() if y in sums else None for y in node.outputs]
            shares = input_gradients(node.op, build, node, dys, wanted)
            for x, share in zip(node.inputs, shares, strict=False):
                if x and share and x in varying:
                    add(x, share.sum_to(*x.shape) if node.op.broadcasts else share)
    return [(sums[x].result() if x in sums else zeros(build, x.type)).value for x in sources]


def pull_back_graph(
    graph: Graph, wanted: Sequence[bool], seeded: Sequence[bool] | None = None
) -> Graph:
    """Maps the graph's inputs, then its outputs' gradients, to the `wanted` inputs' gradients.

    It takes a gradient for each output that is `seeded`: by default, for each float.
    """
    if seeded is None:
        seeded = [port.value.dtype.is_float for port in graph.outputs]
    known, key = _pulled_back.setdefault(graph, {}), (tuple(wanted), tuple(seeded))
    if key not in known:
        build = Builder()
        inputs = same_inputs(build, graph)
        nodes, results = record(build, graph, inputs)
        require_repeatable(graph)
        given = {size for x in inputs for size in x.shape}
        seeds = []
        for i, y in enumerate(compress(results, seeded)):
            shape = [n if isinstance(n, int) or n in given else dims.unknown() for n in y.shape]
            seeds.append((y, build.input(f"dy{i}", y.type.with_shape(shape))))
        gradients = pull_back_pairs(build, nodes, seeds, [*compress(inputs, wanted)])
        known[key] = build.finish([Port(f"dx{i}", dx) for i, dx in enumerate(gradients)])
    return known[key]


def influenced(nodes: Sequence[Node], sources: Iterable[Value]) -> set[Value]:
    """The floats that vary with the sources, those included."""
    found = {x for x in sources if x.dtype.is_float}
    for node in nodes:
        if not (node.op.no_gradient or found.isdisjoint(node.inputs)):
            found.update(y for y in node.outputs if y.dtype.is_float)
    return found


def require_repeatable(graph: Graph) -> None:
    for node in graph.all_nodes():
        if isinstance(node.op, ops.Random) and len(node.operands) == 1:
            raise Error(
                f"Random '{node.source}': the gradient of a branch, a loop or a region computes it "
                "again, and would get other numbers. Draw them outside, or give it a key"
            )


def placed(build: Builder, values: Iterable[Value], flags: Iterable[object]) -> list[Term | None]:
    """The values where the flags are set, and None elsewhere."""
    remaining = iter(values)
    return [Term(build, next(remaining)) if flag else None for flag in flags]


@singledispatch
def input_gradients(
    op: Operator, build: Builder, node: Node, dys: Cotangents, wanted: Sequence[bool]
) -> Cotangents:
    """The gradients of a node's leading inputs. Operators with subgraphs register their own."""
    terms = (x and Term(build, x) for x in (*node.outputs, *node.inputs))
    return as_tuple(op.gradient(*dys, *terms))


@input_gradients.register
def _of_region(
    op: ops.Region, build: Builder, node: Node, dys: Cotangents, wanted: Sequence[bool]
) -> Cotangents:
    body = pull_back_graph(op.body, wanted, [dy is not None for dy in dys])
    inputs = [*node.inputs, *(dy.value for dy in dys if dy)]
    return placed(build, build.emit(ops.Region(body=body, recomputes=True), inputs), wanted)


@input_gradients.register
def _of_custom_gradient(
    op: ops.CustomGradient, build: Builder, node: Node, dys: Cotangents, wanted: Sequence[bool]
) -> Cotangents:
    seeds = [(dy or zeros(build, y.type)).value for y, dy in zip(node.outputs, dys, strict=True)]
    captured = node.operands[op.results + op.arguments :]
    gradients = inline(build, op.backward, [*seeds, *captured])
    return [*[None] * op.results, *(Term(build, dx) for dx in gradients)]
