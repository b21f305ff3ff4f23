"""Rewrites a graph into the operators, attributes and types that ONNX and its runtimes have."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Value
from mslite.ir.operator import Operator
from mslite.ir.terms import Term
from mslite.ir.transforms.inlining import rebuilt, with_subgraphs

Rule = TypeVar("Rule", bound=Callable[..., Term | None])
LOWERINGS: list[tuple[tuple[type[Operator], ...], Callable[..., Term | None]]] = []


def lowers(*kinds: type[Operator]) -> Callable[[Rule], Rule]:
    """Declares a rule. It takes the operator and its inputs, and gives None to decline.

    What it builds goes through the rules too.
    """

    def declare(rule: Rule) -> Rule:
        LOWERINGS.append((kinds, rule))
        return rule

    return declare


def lower(graph: Graph) -> Graph:
    def emit(build: Builder, op: Operator, inputs: Sequence[Value | None]) -> Sequence[Value]:
        return build.emit(with_subgraphs(op, lower), inputs)

    return rebuilt(graph, emit, _Lowering())


class _Lowering(Builder):
    def emit(self, op: Operator, inputs: Sequence[Value | None]) -> Sequence[Value]:
        terms = [x and Term(self, x) for x in inputs]
        for kinds, rule in LOWERINGS:
            if isinstance(op, kinds) and (result := rule(op, *terms)):
                return [result.value]
        return super().emit(op, inputs)
