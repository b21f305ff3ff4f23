"""`--prune`: find the coupled units, rank them, cut, and recover."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from mslite.errors import Error
from mslite.ir.graph import Graph, Node
from mslite.ir.transforms.weights import constants_of
from mslite.lossy.job import Job, matches
from mslite.prune.choosing import choose, require_reachable
from mslite.prune.costs import Costs
from mslite.prune.coupling import Coupling, find_coupling
from mslite.prune.cutting import Cut, cut
from mslite.prune.importance import rank_by_samples, rank_by_weights
from mslite.prune.recovery import recover
from mslite.tuning.distill import with_constants

_MAX_MEASURED, _RANKING_WORK = 16, 4.5e11


def checked_fraction(given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) < 1:
        remedy = "0.5 removes half of the multiply-adds"
        raise Error(f"--prune takes a fraction from 0 up to 1, not {given!r}", remedy)
    return float(given)


@dataclass(frozen=True)
class Pruning:
    """`keep_whole` has patterns of layers' names. `epochs` of distillation; None goes by size."""

    fraction: float
    keep_whole: tuple[str, ...] = ()
    epochs: int | None = None

    def __call__(self, graph: Graph, job: Job) -> Graph:
        coupling, examples = find_coupling(graph, self._is_pinned), job.calibration
        measured = [x.inputs for x in examples[:_MAX_MEASURED]] if examples else []
        costs = Costs(graph, coupling, measured)
        require_reachable(coupling, costs, self.fraction, bool(self.keep_whole))
        if examples:
            few = examples[: costs.affordable_samples(_RANKING_WORK)]
            rankings = rank_by_samples(graph, coupling, few)
        else:
            rankings = [rank_by_weights(coupling, group) for group in coupling.groups]
        counts = choose(coupling, costs, rankings, self.fraction)
        chosen = zip(coupling.groups, rankings, counts, strict=True)
        smaller = cut(graph, coupling, np.concatenate([g.units[r.order[:n]] for g, r, n in chosen]))
        facts = job.facts["prune"] = {
            "multiply_adds": [round(costs.total), round(float(costs.after(counts)))],
            "weight_bytes": [_weight_bytes(graph), _weight_bytes(smaller.graph)],
            "channels": _channels(coupling, smaller),
        }
        job.notes.append(_summary(facts))
        if not examples:
            job.notes.append("Nothing was recovered. With --calibration, far less is lost.")
            return smaller.graph
        tuned = recover(graph, coupling, costs, smaller, examples, self.epochs)
        if np.isfinite(tuned.error_before):
            first, last = (round(x**0.5, 4) for x in (tuned.error_before, tuned.error_after))
            job.facts["prune"]["held_out_error"] = [first, last]
            then = f", and {last:.1%} after distillation" * (last < first)
            job.notes.append(
                f"The error is {first:.1%} of the answers' spread after reconstruction{then}."
            )
        return with_constants(smaller.graph, tuned.weights)

    def _is_pinned(self, node: Node) -> bool:
        return matches(node.source, *self.keep_whole)


def _weight_bytes(graph: Graph) -> int:
    return sum(x.data.nbytes for x in constants_of(graph) if x.data is not None)


def _channels(coupling: Coupling, smaller: Cut) -> list[dict[str, Any]]:
    masks = ((node.source, smaller.kept.get(node.outputs[0])) for node in coupling.layers)
    return [
        {"layer": name, "before": len(mask), "after": int(mask.sum())}
        for name, mask in masks
        if mask is not None
    ]


def _summary(facts: dict[str, Any]) -> str:
    (before, after), (was, now) = facts["multiply_adds"], facts["weight_bytes"]
    return (
        f"Pruned {len(facts['channels'])} layers: {1 - after / before:.1%} fewer multiply-adds "
        f"({before:,} to {after:,}), and {1 - now / was:.1%} fewer bytes of weights."
    )
