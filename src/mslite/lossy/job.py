"""What a lossy step is given beside the graph."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from mslite.errors import Error
from mslite.ir.graph import Graph, Node
from mslite.lossy.examples import Examples
from mslite.lossy.judge import Judge


@dataclass(frozen=True)
class Job:
    """`original` is the float model, `simplified`. A step never fits itself to the judge's samples.

    A step adds what it did to `facts`, which go into the manifest, and sentences to `notes`.
    It gives `on_rejection` a name and the graph for each model that it has judged and dropped.
    """

    original: Graph
    calibration: Examples | None = None
    judge: Judge | None = None
    max_drop: float | None = None
    target: str | None = None
    keep_float: tuple[str, ...] = ()
    calibrator: str | None = None
    tune: int = 0
    on_rejection: Callable[[str, Graph], None] = lambda name, graph: None
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def samples(self, option: str) -> Examples:
        if self.calibration is None:
            raise Error(f"{option} needs samples", "name 100 or so typical ones with --calibration")
        return self.calibration

    def is_pinned(self, node: Node) -> bool:
        return matches(node.source, *self.keep_float)


def matches(name: str, *patterns: str) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


Step = Callable[[Graph, Job], Graph]
"""Takes a `simplified` graph, and gives one with the same inputs and outputs."""
