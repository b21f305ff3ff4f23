"""Runs a loop again and keeps what each iteration saw, so that a gradient can go back over it."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from mslite._dtypes import DType
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Port, Value
from mslite.ir.terms import Term
from mslite.ir.transforms.inlining import from_source, inline
from mslite.ir.transforms.nesting import can_measure, iterate, settled_shapes


class History:
    """Keeps the state and the products' results. The rest is cheaper to compute again."""

    def __init__(self, build: Builder, node: Node, loop: ops.Loop) -> None:
        self._build, self._node, self._loop, body = build, node, loop, loop.body
        inputs = [port.value for port in body.inputs[2:]]
        results = [port.value for port in body.outputs[1:]]
        self._state = inputs[: loop.carried]
        moving = [x for x, y in zip(self._state, results, strict=False) if x is not y]
        self.fixed = {
            x: y for x, y in zip(inputs, node.operands[2:], strict=True) if x not in moving
        }
        """The body's inputs that no iteration changes, and their values outside."""
        self.shapes = settled_shapes(build, loop, [x.type for x in node.operands[2:]])
        products = [inner.outputs[0] for inner in body.nodes if isinstance(inner.op, ops.Linear)]
        steady = [x for x in (*moving, *products) if self.is_steady(x)]
        ragged = [x for x in moving if x not in steady]

        # Counted, and not read from a shape, because a batch's examples can differ in their trips.
        extra = Builder()
        sizes = [extra(ops.Shape(), x) for x in ragged]
        ones, *stacks = self._scan([extra.constant(1, DType.INT64), *steady, *sizes])
        self.trips = ones.sum(0).reshape()
        pairs = zip(steady, stacks, strict=False)
        self._stacks = {x: y.conform(y.shape[0], *self.shapes[x]) for x, y in pairs}
        self._sizes = dict(zip(ragged, stacks[len(steady) :], strict=True))
        if ragged:
            self._stacks.update(zip(ragged, self._scan_padded(), strict=True))

    def is_steady(self, x: Value) -> bool:
        """Whether a value of the body has one shape in all iterations."""
        return all(can_measure(self._build, size) for size in self.shapes.get(x, x.shape))

    def replay(self, iteration: Term) -> tuple[list[Node], dict[Value, Value]]:
        """One iteration's nodes in the graph of `iteration`, and each value's counterpart there."""
        build, body = iteration.build, self._loop.body
        new = {body.inputs[0].value: iteration.value, body.inputs[1].value: build.constant(True)}
        for x, outer in self.fixed.items():  # Two inputs that are one value must stay two.
            new[x] = build(ops.Identity(), outer) if outer in new.values() else outer
        for x, stack in self._stacks.items():
            row = stack.inside(build).take(iteration)
            if x in self._sizes:
                starts, steps = (row.sizes(*[n] * x.rank) for n in (0, 1))
                stops = self._sizes[x].inside(build).take(iteration)
                row = row.apply(ops.Slice(axes=tuple(range(x.rank))), starts, stops, steps)
                known = zip(self.shapes[x], row.shape, strict=True)
                row = row.conform(*(n if can_measure(self._build, n) else own for n, own in known))
            new[x] = row.value
        nodes = []
        for node in body.nodes:
            inputs = tuple(x and new.get(x, x) for x in node.inputs)
            if new.keys().isdisjoint(node.outputs):
                with from_source(build, node.source):
                    new.update(zip(node.outputs, build.emit(node.op, inputs), strict=True))
            nodes.append(Node(node.op, inputs, tuple(new[y] for y in node.outputs), node.source))
        return nodes, new

    def _scan(self, values: Sequence[Value]) -> list[Term]:
        """The body keeps its very nodes, by which `merge_reruns` knows the loop."""
        body = self._loop.body
        added = [x.producer for x in values if x.producer and x.producer not in body.nodes]
        outputs = [*body.outputs, *(Port("", x) for x in values)]
        longer = replace(self._loop, body=replace(body, nodes=body.nodes + added, outputs=outputs))
        stacks = self._build.emit(longer, self._node.inputs)[-len(values) :]
        return [Term(self._build, stack) for stack in stacks]

    def _scan_padded(self) -> list[Term]:
        """The state that changes its shape, padded to the largest that it had."""
        operands, count = self._node.operands[2:], self._loop.carried
        largest = {x: y.reduce(ops.Reduction.MAX, 0).only() for x, y in self._sizes.items()}

        def step(iteration: Term, state: list[Term]) -> tuple[None, list[Term], list[Term]]:
            build, rows = iteration.build, []
            inputs = [iteration.value, build.constant(True), *(x.value for x in state)]
            results = inline(build, self._loop.body, [*inputs, *operands[count:]])
            for x, now in zip(self._state, state, strict=True):
                if x in largest:
                    missing = largest[x].inside(build) - now.apply(ops.Shape())
                    rows.append(now.apply(ops.Pad(), missing.preceded_by(*[0] * x.rank), 0))
            return None, [Term(build, y) for y in results[1 : 1 + count]], rows

        initial = [Term(self._build, x) for x in operands[:count]]
        return iterate(self.trips, initial, step, shapes=[self.shapes[x] for x in self._state])[1]


def merge_reruns(graph: Graph) -> Graph:
    """The graph in which a loop keeps its history itself, and does not run again."""
    runs: defaultdict[Hashable, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        is_loop = isinstance(node.op, ops.Loop)
        runs[(id(node.subgraphs["body"].inputs), node.inputs) if is_loop else node].append(node)
    return replace(graph, nodes=[node for same in runs.values() for node in _as_one(*same)])


def _as_one(first: Node, *others: Node) -> list[Node]:
    if not (others and isinstance(first.op, ops.Loop)):
        return [first]
    body, count = first.op.body, first.op.carried
    nodes, stacks, copies = dict.fromkeys(body.nodes), dict[Value, Value](), []
    for run in first, *others:
        own = run.subgraphs["body"]
        nodes.update(dict.fromkeys(own.nodes))
        scanned = zip(own.outputs[1 + count :], run.outputs[count:], strict=True)
        sources = [*first.outputs[:count], *(stacks.setdefault(p.value, y) for p, y in scanned)]
        pairs = zip(sources, run.outputs, strict=True)
        copies += [Node(ops.Identity(), (x,), (y,)) for x, y in pairs if x is not y]
    outputs = [*body.outputs[: 1 + count], *(Port("", x) for x in stacks)]
    loop = replace(first.op, body=replace(body, nodes=list(nodes), outputs=outputs))
    return [replace(first, op=loop, outputs=(*first.outputs[:count], *stacks.values())), *copies]
