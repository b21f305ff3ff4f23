"""Values, nodes and graphs. Nothing edits a finished graph: a pass builds a new one."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum

from mslite._dtypes import DType
from mslite.ir.operator import Operator
from mslite.ir.types import Array, Shape, TensorType


@dataclass(eq=False)
class Value:
    """A graph input, a constant (it has `data`), or the result of a node."""

    type: TensorType
    name: str = ""
    data: Array | None = field(default=None, repr=False)
    producer: Node | None = field(default=None, repr=False)

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return self.type.rank


@dataclass(eq=False)
class Weight(Value):
    """A constant that its model stores under a name. Only a .mir says if it is `trainable`."""

    trainable: bool = False

    @staticmethod
    def of(name: str, data: Array, trainable: bool = False) -> Weight:
        return Weight(TensorType.of(data), name, data, trainable=trainable)


@dataclass(eq=False)
class Precomputed(Value):
    """A constant that an importer has folded. Training needs the `steps` from the weight to it."""

    steps: tuple[Node, ...] = field(default=(), repr=False)


@dataclass(eq=False)
class Node:
    """`source` names the layer in the user's model. An omitted optional input is None."""

    op: Operator
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    source: str = ""

    @property
    def operands(self) -> list[Value]:
        return [value for value in self.inputs if value is not None]

    @property
    def subgraphs(self) -> dict[str, Graph]:
        return {name: held for name, held in vars(self.op).items() if isinstance(held, Graph)}


class Role(IntEnum):
    """What an output means, and so how a replay compares it."""

    BY_TYPE = 0
    RANKING = 1
    """Classes, best first. The first is the decision, and the others may swap where they tie."""
    DETECTIONS = 2
    """One row for each detection, in any order, shared with the other outputs of this role."""


@dataclass(frozen=True)
class Port:
    """An input or output as users see it. `axis_names` label its dynamic axes, and bind nothing.

    An input's `state` names the output that feeds it on the next call. Callers see neither.
    """

    name: str
    value: Value
    axis_names: tuple[str, ...] = ()
    state: str = ""
    role: Role = Role.BY_TYPE
    grid: tuple[float, int] | None = None
    """The scale and the zero point that the source states for it. No file stores them."""


@dataclass(eq=False, repr=False)
class Graph:
    """Nodes in an order that can run. A subgraph sees only its own inputs and constants."""

    inputs: list[Port]
    nodes: list[Node]
    outputs: list[Port]
    name: str = "main"

    def count_uses(self) -> Counter[Value]:
        uses = Counter(value for node in self.nodes for value in node.operands)
        uses.update(port.value for port in self.outputs)
        return uses

    def all_nodes(self) -> Iterator[Node]:
        """The nodes of this graph and of every graph inside it."""
        for node in self.nodes:
            yield node
            for subgraph in node.subgraphs.values():
                yield from subgraph.all_nodes()


def unique_name(wanted: str, taken: set[str]) -> str:
    """`wanted`, with a number if it is taken. It is then taken too."""
    numbered = (f"{wanted}_{number}" for number in itertools.count(1))
    taken.add(name := next(n for n in itertools.chain([wanted], numbered) if n not in taken))
    return name
