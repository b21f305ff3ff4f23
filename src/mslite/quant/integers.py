"""The schemes that compute in 8-bit integers: static, with calibrated grids, and dynamic."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mslite._text import choose
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.operator import Operator
from mslite.ir.transforms.inlining import rebuilt, with_subgraphs
from mslite.lossy.job import Job, matches
from mslite.quant.emission import Calibrated, emit
from mslite.quant.equalization import Equalized, equalize
from mslite.quant.layers import Layer
from mslite.quant.placement import Mode, Modes, place
from mslite.quant.ranges import CALIBRATORS
from mslite.quant.survey import MAX_FITTED, take_survey
from mslite.quant.tables import is_lookup
from mslite.quant.targets import target_named


def int8(graph: Graph, job: Job) -> Graph:
    return _quantize(graph, job, suited_modes(graph, job))


def dynamic(graph: Graph, job: Job) -> Graph:
    return _quantize(graph, job, {x: Mode.DYNAMIC for x in _free_layers(graph, job) if x.is_dense})


def suited_modes(graph: Graph, job: Job) -> dict[Layer, Mode]:
    """A few of a transformer's tokens are far larger than the rest, so no one grid serves all."""
    has_tokens = any(isinstance(x.op, ops.Attention | ops.LayerNorm) for x in graph.nodes)
    return {
        x: Mode.DYNAMIC if x.is_dense and (has_tokens or x.x.rank > 2) else Mode.STATIC
        for x in _free_layers(graph, job)
    }


def calibrate(graph: Graph, job: Job, modes: Modes) -> Calibrated:
    """The modes in the result are those that the samples allow."""
    calibrator = choose(job.calibrator or "mse", CALIBRATORS, "calibrator")
    is_static, limit = Mode.STATIC in modes.values(), target_named(job.target).weight_limit
    examples = job.samples("--quant int8") if is_static else job.calibration
    if not (examples and modes):
        unchanged = Equalized(graph, dict(modes), {})
        return Calibrated(unchanged, None, None, calibrator, job.is_pinned)
    graph, modes, plain = equalize(graph, modes, examples)
    # Keeping more layers in float later needs no other grid.
    placement = place(graph, modes)
    watched = placement.made | placement.moved | placement.entering
    ordered = [y for y in dict.fromkeys(x for n in graph.nodes for x in n.operands) if y in watched]
    survey = take_survey(graph, modes, ordered, examples if is_static else examples[:MAX_FITTED])
    barred = survey.barred | {
        y for y, seen in survey.before_activation.items() if not seen.is_usable
    }
    usable = {
        layer: mode
        for layer, mode in modes.items()
        if layer.x not in barred and not np.isinf(survey.products[layer]).any()
    }
    job.facts["calibration"] = {"samples": len(examples), "calibrator": calibrator}
    return Calibrated(
        Equalized(graph, usable, plain), survey, examples, calibrator, job.is_pinned, limit
    )


def describe(graph: Graph, job: Job) -> None:
    """Notes how each product of the finished graph runs."""
    kinds = {node: _kind(node) for node in graph.all_nodes() if isinstance(node.op, ops.Linear)}
    counts = Counter(filter(None, kinds.values()))
    in_float = dict.fromkeys(node.source for node, kind in kinds.items() if kind == "float")
    job.facts.update(layers=dict(counts), float_layers=list(in_float))
    names = {"int8": "in int8", "dynamic": "in dynamic int8", "float": "in float"}
    parts = [f"{counts[kind]} {name}" for kind, name in names.items() if counts[kind]]
    job.notes.append(
        f"Layers with weights: {', '.join(parts)}."
        if parts
        else "No layer has float32 weights to quantize. The model may be quantized already."
    )


def _kind(node: Node) -> str:
    x, weight = node.operands[:2]
    if weight.producer and isinstance(weight.producer.op, ops.Dequantize):
        return "dynamic" if x.producer and isinstance(x.producer.op, ops.RoundRows) else "int8"
    return "float" if x.data is not None or weight.data is not None else ""


def _quantize(graph: Graph, job: Job, modes: Modes) -> Graph:
    if modes or any(map(is_lookup, graph.nodes)):
        calibrated = calibrate(graph, job, modes)
        graph = emit(calibrated, calibrated.equalized.modes)
    graph = _inside_control_flow(graph, job)
    describe(graph, job)
    return graph


def _free_layers(graph: Graph, job: Job) -> list[Layer]:
    return [layer for x in graph.nodes if not job.is_pinned(x) and (layer := Layer.of(x))]


def _inside_control_flow(graph: Graph, job: Job) -> Graph:
    """Samples do not show what happens in a branch or a loop, so dense layers there are dynamic."""
    if not any(node.subgraphs for node in graph.nodes):
        return graph
    blind = replace(job, calibration=None, facts={}, notes=[])

    def with_dynamic(
        build: Builder, op: Operator, inputs: Sequence[Value | None]
    ) -> Sequence[Value]:
        if not matches(build.source, *job.keep_float):
            op = with_subgraphs(op, lambda held: dynamic(held, blind))
        return build.emit(op, inputs)

    return rebuilt(graph, with_dynamic)
