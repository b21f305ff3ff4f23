"""Rebuilds a graph node by node, and offers each node to the rules before it is added.

A rule sees inputs that are already rewritten, and what it builds goes through the rules too, so
one sweep carries a change along a whole chain. Replaced nodes stay until nothing needs them,
which keeps every rewrite correct however its operands are shared.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mslite._dtypes import DType
from mslite.converter.passes.captures import move_constants_inside
from mslite.converter.passes.patterns import Pattern
from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.evaluate import apply_reference
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.operator import OPERATORS, Operator
from mslite.ir.operators import BYTE_DTYPES, Compressed, Dequantize, Random
from mslite.ir.types import TensorType

# Folding may not turn a small description, such as a fill, into a large constant.
_MAX_FOLDED_GROWTH = 1 << 18
# Nor may a long chain fold for ever: this many elements, and some more for each weight.
_FOLDING_BUDGET, _FOLDS_PER_WEIGHT = 1 << 26, 32
_MAX_COMPARED_BYTES = 4096
_MAX_SWEEPS = 4


@dataclass(frozen=True)
class Declined:
    reason: str


@dataclass(frozen=True)
class Rule:
    pattern: Pattern
    build: Callable[..., Value | Declined]


def rewrite(pattern: Pattern) -> Callable[[Callable[..., Value | Declined]], Rule]:
    """Declares a rule. It takes the rewriter, then the pattern's bindings by name."""
    return lambda build: Rule(pattern, build)


def rules_of(*modules: ModuleType) -> dict[type[Operator], list[Rule]]:
    rules = [rule for module in modules for rule in vars(module).values() if isinstance(rule, Rule)]
    return {
        op: [rule for rule in rules if issubclass(op, rule.pattern.roots)]
        for op in OPERATORS.values()
    }


@dataclass(frozen=True)
class Pass:
    name: str
    rules: dict[type[Operator], list[Rule]]
    first: Callable[[Graph], Graph] | None = None
    """A change that needs to see the whole graph, made before the rules."""

    def __call__(self, graph: Graph) -> Graph:
        graph = self.first(graph) if self.first else graph
        for _ in range(_MAX_SWEEPS):
            rewriter = Rewriter(self)
            graph = rewriter.rebuild(graph)
            if not rewriter.changed:
                break
        return graph


class Rewriter(Builder):
    def __init__(self, running: Pass) -> None:
        super().__init__()
        self.changed = False
        self._pass = running
        self._foldable = _FOLDING_BUDGET
        self._uses: Counter[Value] = Counter()
        self._readers: defaultdict[Value, list[Operator | None]] = defaultdict(list)
        self._constants: dict[Hashable, Value] = {}
        self._types: dict[Hashable, TensorType] = {}
        self._results: dict[Hashable, Sequence[Value]] = {}

    def used_once(self, value: Value, times: int = 1) -> bool:
        """Whether fusing into a node that reads `value` `times` would make it disappear."""
        return self._uses[value] <= times

    def readers(self, value: Value) -> list[Operator | None]:
        """The operators that read `value` before this sweep. None stands for the graph's caller."""
        return self._readers[value]

    def has_computed(self, op: Operator, x: Value, before: Value) -> bool:
        """Whether `op` of `x` was there before the value `before`."""
        results = self._results.get((op, (x,)))
        if not results:
            return False
        return self._nodes.get(results[0].producer, -1) < self._nodes.get(before.producer, -1)

    def amend(self, value: Value, inputs: dict[int, Value | None], **attributes: Any) -> Value:
        """The node behind `value` again, with other inputs or attributes, under its own name."""
        node: Any = value.producer
        merged = dict(enumerate(node.inputs)) | inputs
        self.source = node.source
        return self(replace(node.op, **attributes), *map(merged.get, range(max(merged) + 1)))

    def constant(self, data: ArrayLike, dtype: DType | None = None) -> Value:
        array = np.asarray(data, None if dtype is None else dtype.numpy)
        small = array.nbytes <= _MAX_COMPARED_BYTES
        key = (array.dtype, array.shape, array.tobytes()) if small else id(array)
        if key not in self._constants:
            self._constants[key] = super().constant(array)
        return self._constants[key]

    def emit(self, op: Operator, inputs: Sequence[Value | None]) -> Sequence[Value]:
        if isinstance(op, Random) and not any(inputs[1:]):
            # Neither folded nor merged: without a key, each gives its own numbers.
            return super().emit(op, inputs)
        key = (op, tuple(inputs))
        if key not in self._results:
            node = self._infer(op, inputs)
            results = self._fold(node) or self._apply_rules(node)
            if results:
                self.changed = True
            else:
                self._append(node)
            self._results[key] = results or node.outputs
        return self._results[key]

    def rebuild(self, graph: Graph) -> Graph:
        uses = graph.count_uses()
        self._foldable += _FOLDS_PER_WEIGHT * sum(x.data.size for x in uses if x.data is not None)
        new = {
            p.value: self.input(p.name, p.value.type, p.axis_names, p.state) for p in graph.inputs
        }
        self._uses.update({value: uses[old] for old, value in new.items()})

        readers: defaultdict[Value, list[Operator | None]] = defaultdict(list)
        for node in graph.nodes:
            for x in node.operands:
                readers[x].append(node.op)
        for port in graph.outputs:
            readers[port.value].append(None)

        def mapped(value: Value) -> Value:
            return new[value] if value.data is None else self.constant(value.data)

        for node in graph.nodes:
            self.source = node.source
            self._remember_type(node)
            op: Any = node.op
            inputs = [value and mapped(value) for value in node.inputs]
            if node.subgraphs:
                subgraphs, inputs = move_constants_inside(node, inputs)
                op = replace(op, **{name: self._sweep(held) for name, held in subgraphs.items()})
            for old, value in zip(node.outputs, self.emit(op, inputs), strict=True):
                new[old], value.name = value, value.name or old.name
                self._uses[value] += uses[old] - (value in inputs)
                self._readers[value] += readers[old]
        outputs = [replace(port, value=mapped(port.value)) for port in graph.outputs]
        return self.finish(outputs, graph.name)

    def _infer(self, op: Operator, inputs: Sequence[Value | None]) -> Node:
        """Most nodes come through a sweep as they were, and their types with them."""
        known = self._types.get(_signature(op, inputs))
        if known is None:
            return super()._infer(op, inputs)
        node = Node(op, tuple(inputs), (), self.source)
        node.outputs = (Value(known, producer=node),)
        return node

    def _remember_type(self, node: Node) -> None:
        if len(node.outputs) == 1 and not node.subgraphs:
            of = node.outputs[0].type
            if of.contents is None and all(isinstance(size, int) for size in of.shape):
                self._types[_signature(node.op, node.inputs)] = of

    def _sweep(self, subgraph: Graph) -> Graph:
        inner = Rewriter(self._pass)
        rebuilt = inner.rebuild(subgraph)
        self.changed |= inner.changed
        return rebuilt

    def _fold(self, node: Node) -> list[Value]:
        if node.subgraphs or _gives_weights(node):
            return []
        first = node.outputs[0].type
        known = first.known_integers()
        if known is not None and len(node.outputs) == 1:
            return [self.constant(np.reshape(known, first.elements().shape), first.dtype)]
        arrays = {x: x.data for x in node.operands if x.data is not None}
        if not all(x in arrays for x in node.operands):
            return []
        made = sum(y.type.size for y in node.outputs)
        largest = sum(array.size for array in arrays.values()) + _MAX_FOLDED_GROWTH
        if not isinstance(made, int) or made > largest:
            return []
        self._foldable -= made
        if self._foldable < 0:
            raise Error(
                f"{node.op.name} '{node.source}': it computes more constants than the limit, "
                f"{_FOLDING_BUDGET} elements and {_FOLDS_PER_WEIGHT} for each that it stores"
            )
        try:
            results = apply_reference(node.op, [x.data if x else None for x in node.inputs])
        except (ValueError, IndexError) as error:
            raise Error(f"{node.op.name} '{node.source}': {error}") from None
        return [
            self.constant(array, y.dtype) for array, y in zip(results, node.outputs, strict=True)
        ]

    def _apply_rules(self, node: Node) -> list[Value]:
        if len(node.outputs) != 1:
            return []
        (output,) = node.outputs
        for rule in self._pass.rules.get(type(node.op), ()):  # A barrier has none.
            for bindings in rule.pattern.match(output, {}):
                result = rule.build(self, **bindings)
                self.source = node.source
                if isinstance(result, Value):
                    # A constant of one element may have had more axes than the other operands.
                    return [self.with_rank(result, output.rank)]
        return []


def _gives_weights(node: Node) -> bool:
    """Integer layers need their weights as they are stored, and compressed ones stay small."""
    if isinstance(node.op, Compressed):
        return True
    q = node.operands[0] if isinstance(node.op, Dequantize) else None
    return q is not None and q.rank > 1 and q.dtype in BYTE_DTYPES


def _signature(op: Operator, inputs: Sequence[Value | None]) -> Hashable:
    return op, *[x and x.type for x in inputs]
