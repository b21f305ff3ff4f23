"""What a report is about, as its caller knows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mslite.ir.graph import Graph
from mslite.samples.runner import Runner

if TYPE_CHECKING:
    from mslite.replay.checking import Result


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
    result: "Result | None" = None
    findings: Sequence[str] = ()
    failures: Sequence[str] = ()
