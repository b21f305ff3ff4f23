"""Wins accuracy back after a cut, within a fixed amount of work."""

from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.ir.graph import Graph
from mslite.lossy.answers import answers
from mslite.lossy.examples import Examples
from mslite.prune.costs import Costs
from mslite.prune.coupling import Coupling
from mslite.prune.cutting import Cut
from mslite.prune.reconstruction import reconstruct
from mslite.prune.refit import pixels_behind
from mslite.tuning.distill import Hint, Tuned, distill

# Work is counted in multiply-adds, never in seconds, so that results repeat.
_RECONSTRUCTION_WORK, _MAX_VIEWS = 6e11, 16
_DISTILLATION_WORK, _MAX_EPOCHS, _BATCH, _RATE = 2.4e12, 30, 8, 7e-4


def recover(
    graph: Graph, coupling: Coupling, costs: Costs, cut: Cut, examples: Examples, epochs: int | None
) -> Tuned:
    """Reconstruction changes the cut graph itself, and the result is what distillation adds."""
    few = examples[: costs.affordable_samples(_RECONSTRUCTION_WORK)]
    views = int(np.clip(_RECONSTRUCTION_WORK / costs.effort / len(few), 1, _MAX_VIEWS))
    cut.fill(reconstruct(graph, coupling, costs, cut, few, views))
    layers: list[Any] = [cut.counterparts[node.outputs[0]].producer for node in coupling.layers]
    weights = [x for node in layers for x in node.inputs[1:3] if x.data is not None]
    seen = min(_DISTILLATION_WORK / costs.effort, _MAX_EPOCHS * len(examples))
    return distill(
        cut.graph,
        graph,
        examples,
        [x for x in weights if x.dtype == DType.FLOAT32],
        steps=int((seen if epochs is None else epochs * len(examples)) / _BATCH),
        hints=_hints(graph, coupling, cut),
        batch_size=_BATCH,
        rate=_RATE,
    )


def _hints(graph: Graph, coupling: Coupling, cut: Cut) -> list[Hint]:
    """Maps that are averaged away say far more about each sample than the answers do."""
    answering = [node for node in coupling.layers if node.outputs[0] in answers(graph)]
    maps = (pixels_behind(node, coupling)[0] for node in answering)
    known = (x for x in maps if x.rank == 4 and x.producer and isinstance(x.shape[-1], int))
    return [Hint(cut.counterparts[x], x, cut.kept_channels(x)) for x in known]
