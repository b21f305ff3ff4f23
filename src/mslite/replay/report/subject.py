"""What a report is about, as its caller knows it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mslite.ir.graph import Graph
from mslite.lite import Model
from mslite.lite._arrays import Arrays
from mslite.replay.checking import Result
from mslite.samples.runner import Runner


class Variant(NamedTuple):
    """The float model, or one that was made from it. Its `score` lies from `low` to `high`."""

    name: str
    model: Model
    metric: str
    score: float
    low: float
    high: float


@dataclass
class Trail:
    """What a lossy conversion passed through, and the name and inputs of a sample it judged on."""

    variants: list[Variant] = field(default_factory=list)
    sample: tuple[str, Arrays] | None = None


@dataclass(frozen=True)
class Subject:
    """A converted model. `originals` are the graphs of `source`, before any pass.

    `findings` and `failures` are sentences from other checks than the replay's `result`. With
    neither, nothing was checked.
    """

    runner: Runner
    name: str
    source: Any = None
    originals: Sequence[Graph] = ()
    result: Result | None = None
    findings: Sequence[str] = ()
    failures: Sequence[str] = ()
    trail: Trail = field(default_factory=Trail)
