"""`--quant auto`: the fastest mix of int8 and float32 layers that keeps within the budget."""

import itertools

from mslite.ir.graph import Graph
from mslite.lossy.job import Job
from mslite.quant.costs import Costs
from mslite.quant.emission import emit
from mslite.quant.integers import calibrate, describe, suited_modes
from mslite.quant.layers import Layer
from mslite.quant.placement import Mode, Modes
from mslite.quant.sensitivity import sensitivities
from mslite.quant.targets import TARGETS, target_name

DEFAULT_BUDGET = 1.0
# The tables are not exact, so a smaller gain than this might be a loss.
_LEAST_SPEEDUP = 1.1
# Each try is a look at the judge's samples, and many looks would find a lucky model.
_MAX_TRIES = 5


def auto(graph: Graph, job: Job) -> Graph:
    job.samples("--quant auto")
    assert job.judge
    name, budget = target_name(job.target), DEFAULT_BUDGET if job.max_drop is None else job.max_drop
    calibrated = calibrate(graph, job, suited_modes(graph, job))
    result, speedup = graph, 1.0
    tries: list[dict[str, float]] = []
    if calibrated.equalized.modes:
        cost = Costs(calibrated, TARGETS[name])
        modes, noise = _worthwhile(calibrated.equalized.modes, cost), None
        while len(tries) < _MAX_TRIES and cost({}) > _LEAST_SPEEDUP * cost(modes):
            candidate = emit(calibrated, modes, rounds_tables=len(tries) < _MAX_TRIES - 2)
            risk = job.judge.risk(candidate)
            tries.append({"layers": len(modes), "expected_drop": round(risk, 3)})
            if risk <= budget:
                result, speedup = candidate, cost({}) / cost(modes)
                break
            job.on_rejection(f"{len(modes)} int8 layers, refused", candidate)
            noise = noise or sensitivities(calibrated, modes)
            # Changed decisions grow with the error, which is the root of the noise.
            share = min(max(0.8 * (budget / risk) ** 2, 0.02), 0.6)
            modes = _worthwhile(_quieter(modes, noise, cost, share), cost)
    job.facts.update(target=name, tries=tries, predicted_speedup=round(speedup, 2))
    describe(result, job)
    table = f"the {'measured' if TARGETS[name].is_measured else 'estimated'} costs on {name}"
    if result is not graph:
        job.notes.append(f"By {table}, those layers are {speedup:.1f} times as fast as in float32.")
    elif tries:
        job.notes.append(
            f"On these samples, nothing faster by {table} can be trusted to lose at most "
            f"{budget:g}. More of them may show that something can."
        )
    else:
        job.notes.append(f"By {table}, int8 would not make this model faster.")
    return result


def _without(modes: Modes, layers: list[Layer]) -> dict[Layer, Mode]:
    return {layer: mode for layer, mode in modes.items() if layer not in layers}


def _worthwhile(modes: Modes, cost: Costs) -> dict[Layer, Mode]:
    """Without the layers that are faster in float. Neighbours may be so only together."""
    kept, least = dict(modes), cost(modes)
    for length in 8, 3, 1:
        layers = list(kept)
        for start in range(0, len(layers), max(length // 2, 1)):
            fewer = _without(kept, layers[start : start + length])
            if (time := cost(fewer)) < least:
                kept, least = fewer, time
    return kept


def _quieter(modes: Modes, noise: dict[Layer, float], cost: Costs, share: float) -> Modes:
    """With `share` of the noise, by giving up the layers that make most of it for their gain."""
    time = cost(modes)
    gains = {x: max(cost(_without(modes, [x])) - time, 1e-4 * time) for x in modes}
    ranked = sorted(modes, key=lambda layer: noise[layer] / gains[layer])
    totals = list(itertools.accumulate(noise[layer] for layer in ranked))
    count = min(sum(total <= share * totals[-1] for total in totals), len(ranked) - 1)
    return _without(modes, ranked[count:])
