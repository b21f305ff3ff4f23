"""`--prune`: find the coupled units, rank them, cut, and recover."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir.graph import Graph, Node
from mslite.ir.transforms.weights import constants_of
from mslite.lossy.answers import answers
from mslite.lossy.examples import Examples
from mslite.lossy.job import Job, matches
from mslite.prune.choosing import choose, require_reachable
from mslite.prune.costs import Costs
from mslite.prune.coupling import Coupling, find_coupling
from mslite.prune.cutting import Cut, cut
from mslite.prune.importance import rank_by_samples, rank_by_weights
from mslite.prune.reconstruction import reconstruct
from mslite.prune.refit import pixels_behind
from mslite.tuning.distill import Hint, distill, with_constants

_MAX_MEASURED = 16
# Effort is counted in the original's multiply-adds, never in seconds, so that results repeat.
_RANKING_WORK, _RECONSTRUCTION_WORK, _MAX_VIEWS = 2e11, 1.7e12, 16
_FEWEST, _MOST = 64, 2048
_DISTILLATION_WORK, _MAX_EPOCHS, _BATCH, _RATE = 2e12, 30, 8, 3e-3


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
        costs = Costs(
            graph, coupling, [x.inputs for x in examples[:_MAX_MEASURED]] if examples else []
        )
        require_reachable(coupling, costs, self.fraction)
        if examples:
            rankings = rank_by_samples(
                graph, coupling, examples[: _affordable(_RANKING_WORK, costs.total)]
            )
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
        return self._recover(graph, coupling, smaller, examples, costs.total, job)

    def _is_pinned(self, node: Node) -> bool:
        return any(matches(node.source, pattern) for pattern in self.keep_whole)

    def _recover(
        self,
        graph: Graph,
        coupling: Coupling,
        smaller: Cut,
        examples: Examples,
        cost: float,
        job: Job,
    ) -> Graph:
        few = examples[: _affordable(_RECONSTRUCTION_WORK, cost)]
        views = int(np.clip(_RECONSTRUCTION_WORK / cost / len(few), 1, _MAX_VIEWS))
        smaller.fill(reconstruct(graph, coupling, smaller, few, views))
        layers: list[Any] = [
            smaller.counterparts[node.outputs[0]].producer for node in coupling.layers
        ]
        weights = [x for node in layers for x in node.inputs[1:3] if x.data is not None]
        seen = min(_DISTILLATION_WORK / cost, _MAX_EPOCHS * len(examples))
        seen = seen if self.epochs is None else self.epochs * len(examples)
        tuned = distill(
            smaller.graph,
            graph,
            examples,
            [x for x in weights if x.dtype == DType.FLOAT32],
            steps=int(seen / _BATCH),
            hints=_hints(graph, coupling, smaller),
            batch_size=_BATCH,
            rate=_RATE,
        )
        if np.isfinite(tuned.error_before):
            errors = [round(float(np.sqrt(x)), 4) for x in (tuned.error_before, tuned.error_after)]
            job.facts["prune"]["held_out_error"] = errors
            kept = f"and {errors[1]:.1%} after distillation"
            kept = kept if errors[1] < errors[0] else "and distillation did not lower it"
            job.notes.append(f"The relative error is {errors[0]:.1%} after reconstruction, {kept}.")
        return with_constants(smaller.graph, tuned.weights)


def _affordable(work: float, cost: float) -> int:
    """How many samples a stage takes at most."""
    return int(np.clip(work / cost, _FEWEST, _MOST))


def _hints(graph: Graph, coupling: Coupling, smaller: Cut) -> list[Hint]:
    """Maps that are averaged away say far more about each sample than the answers do."""
    answering = [node for node in coupling.layers if node.outputs[0] in answers(graph)]
    maps = (pixels_behind(node, coupling)[0] for node in answering)
    known = (x for x in maps if x.rank == 4 and x.producer and isinstance(x.shape[-1], int))
    return [Hint(smaller.counterparts[x], x, smaller.kept_channels(x)) for x in known]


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
