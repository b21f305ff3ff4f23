"""What an ONNX name can stand for. Only tensors reach the graph: the rest is resolved on import."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from mslite.ir.graph import Value


@dataclass(frozen=True)
class Listed:
    """A sequence whose length is known at conversion."""

    items: tuple[Value, ...]


@dataclass(frozen=True)
class Stacked:
    """A sequence of any length whose tensors share a shape, as the first axis of one tensor."""

    rows: Value


@dataclass(frozen=True)
class Growing:
    """A sequence that a loop carries, seen from the body: only what this turn appends is known."""

    carried_index: int
    appended: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Absent:
    """An empty optional. One that holds something is that thing itself."""


Held: TypeAlias = Value | Listed | Stacked | Growing | Absent


def map_tensors(held: Held, function: Callable[[Value], Value]) -> Held:
    match held:
        case Value():
            return function(held)
        case Listed(items):
            return Listed(tuple(map(function, items)))
        case Stacked(rows):
            return Stacked(function(rows))
        case Growing(index, appended):
            return Growing(index, tuple(map(function, appended)))
    return held
