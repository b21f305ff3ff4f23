"""If. Ranks are static, so where its branches differ in rank, each takes in the later nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import onnx

from mslite.converter.lowering.guards import unless
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.held import Held
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.converter.onnx.scope import LimitError, NeedsLaterNodesError, Scope
from mslite.converter.onnx.subgraph import Subgraph, tensors
from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


@dataclass(frozen=True)
class _Branch:
    graph: Subgraph
    results: list[Value]

    @property
    def ranks(self) -> list[int]:
        return [result.rank for result in self.results]


@importer("If")
def if_node(build: Builder, node: OnnxNode) -> Sequence[Held]:
    outer, protos = node.scope, [node.attribute("then_branch"), node.attribute("else_branch")]
    known = node[0].type.known_integers()
    if known:  # The other branch need not even be valid for these shapes.
        return Scope(outer.model, build, outer.lookup).run(protos[not known[0]])
    graphs = [Subgraph(outer), Subgraph(outer)]
    first, second = (_Branch(g, tensors(g.run(p))) for g, p in zip(graphs, protos, strict=True))
    if first.ranks != second.ranks:
        raise NeedsLaterNodesError(lambda *later: _fork(node, [first, second], *later))
    return _choose(build, node[0], first, second)


def _choose(build: Builder, condition: Value, first: _Branch, second: _Branch) -> Sequence[Value]:
    captured = list(first.graph.captured | second.graph.captured)
    graphs = [branch.graph.finish(branch.results, captured) for branch in (first, second)]
    return build.emit(ops.If(then_branch=graphs[0], else_branch=graphs[1]), [condition, *captured])


def _fork(
    node: OnnxNode,
    branches: list[_Branch],
    later: Sequence[onnx.NodeProto],
    outputs: Mapping[str, int | None],
) -> Sequence[Value]:
    """Continue each branch up to the graph's outputs, which map to their declared ranks.

    PyTorch's `squeeze(axis)` exports as such an If, and often only one rank fits what follows.
    """
    build, source = node.scope.build, node.scope.build.source
    fitting: dict[bool, _Branch] = {}
    failures = []
    for taken, branch in zip((True, False), branches, strict=True):
        scope = Scope(node.scope.model, branch.graph.build, branch.graph.outer_lookup)
        scope.values.update(zip(node.output_names, branch.results, strict=True))
        try:
            fitting[taken] = _Branch(branch.graph, tensors(scope.run_nodes(later, outputs)))
        except LimitError:
            raise
        except Error as error:
            failures.append(error)
    if not fitting:
        raise failures[0]
    if len(fitting) == 2 and fitting[True].ranks == fitting[False].ranks:
        return _choose(build, node[0], fitting[True], fitting[False])
    if len(fitting) == 2:
        fitting = {taken: b for taken, b in fitting.items() if _is_as_declared(b, outputs)}
    if len(fitting) != 1:
        raise NodeError(
            "the rank of a result depends on the branch that is taken",
            "if a size decides it, fix the model's input shapes with --input-shape",
        )
    ((taken, branch),) = fitting.items()
    results = branch.graph.inline(build, branch.results)
    build.source = source
    strayed = build(ops.Xor(), node[0], taken)
    reason = f"the later layers fit only its {'then' if taken else 'else'} branch"
    return [unless(build, result, strayed, reason) for result in results]


def _is_as_declared(branch: _Branch, outputs: Mapping[str, int | None]) -> bool:
    pairs = zip(branch.ranks, outputs.values(), strict=True)
    return all(declared in (None, rank) for rank, declared in pairs)
