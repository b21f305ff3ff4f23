"""`--sparsity`: sets each layer's smallest weights to zero, and refits the others to samples."""

import math
from numbers import Real
from typing import Any

import numpy as np

from mslite._progress import tracked
from mslite.converter.sparse import can_be_sparse, store_sparse
from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.transforms.compressed import with_weights
from mslite.ir.types import Array
from mslite.lossy.examples import Examples
from mslite.lossy.job import Job
from mslite.lossy.spool import Spool
from mslite.lossy.walk import Walk
from mslite.quant.layers import Layer
from mslite.quant.weights.refitting import largest, refitted
from mslite.quant.weights.tensors import MAX_SAMPLES, Tied, find_tensors
from mslite.tuning.distill import distill, with_constants

_COMBINES_WITH = None, "w8", "w4", "fp16"
_ROWS_PER_INPUT, _MIN_ROWS, _MAX_FLOATS, _MAX_DEPTH = 8, 8192, 1 << 25, 8192
_BATCH, _RATE = 8, 3e-3
# The mask takes one bit of each weight's 32.
_WORTH_STORING = 0.05


def checked_sparsity(fraction: Any, quant: Any) -> float:
    if isinstance(fraction, bool) or not (isinstance(fraction, Real) and 0 <= float(fraction) < 1):
        raise Error(
            f"--sparsity takes a fraction from 0 to below 1, not {fraction!r}",
            "for 85% zeros, give 0.85",
        )
    if quant not in _COMBINES_WITH:
        raise Error(
            f"--sparsity gains nothing with --quant {quant}, whose integer kernels are dense",
            "use --quant w8 or fp16 with it, or --prune in its place",
        )
    return float(fraction)


def sparsify(fraction: float, graph: Graph, job: Job) -> Graph:
    tensors = find_tensors(graph, job)
    tensors = [x for x in tensors if all(map(can_be_sparse, x.nodes)) and not x.reads_image]
    pruned = _refit_in_turn(graph, tensors, fraction, job.calibration) if job.calibration else {}
    for tied in tensors:
        if tied not in pruned:
            pruned[tied] = np.where(largest(np.abs(tied.matrix), fraction), tied.matrix, 0)
    values = {tied: Builder().constant(x.reshape(tied.weights.shape)) for tied, x in pruned.items()}
    by_node: dict[Node, Value] = {node: values[tied] for tied in values for node in tied.nodes}
    graph = with_weights(graph, lambda build, node: by_node.get(node))
    count = sum(x.size for x in pruned.values())
    zeros = count - sum(map(np.count_nonzero, pruned.values()))
    job.facts["sparsity"] = {"tensors": len(pruned), "weights": count, "zeros": int(zeros)}
    if not count:
        job.notes.append("Nothing was set to zero: the model has no large layer.")
        return graph
    job.notes.append(f"{zeros / count:.1%} of the weights of {len(pruned)} layers are zero.")
    if not job.calibration:
        job.notes.append("The others are as they were. With --calibration, far less is lost.")
    if job.tune:
        masks = {values[tied]: np.asarray(values[tied].data) != 0 for tied in tensors}
        examples = job.samples("--tune")
        steps = math.ceil(job.tune * len(examples) / _BATCH)
        tuned = distill(
            graph, job.original, examples, list(masks), steps=steps, masks=masks, rate=_RATE
        )
        graph = with_constants(graph, tuned.weights)
    return store_sparse(graph, _WORTH_STORING)


def _refit_in_turn(
    graph: Graph, tensors: list[Tied], fraction: float, examples: Examples
) -> dict[Tied, Array]:
    """Each layer sees what the pruned layers before it give, and so makes up for their errors.

    That leaves out shared weights, those in branches and loops, and the very deepest.
    """
    own = {x.nodes[0]: x for x in tensors if len(x.nodes) == 1 and x.weights[0].size <= _MAX_DEPTH}
    layers = [layer for node in graph.nodes if node in own and (layer := Layer.of(node))]
    inputs = Spool(sample.inputs for sample in examples[:MAX_SAMPLES])
    changed: dict[Value, Array] = {}
    before, after, found = Walk(graph, inputs, {}, {}), Walk(graph, inputs, {}, changed), {}
    for layer in tracked(layers, len(layers), "Refitting sparse layers"):
        matrix = layer.matrix[0]
        depth, pairs = (
            matrix.shape[1],
            zip(before.until(layer.node), after.until(layer.node), strict=True),
        )
        most = -(-min(max(_ROWS_PER_INPUT * depth, _MIN_ROWS), _MAX_FLOATS // depth) // len(inputs))
        parts = [
            [layer.rows(tensors[layer.x], most, seed)[0] for tensors in pair]
            for seed, pair in enumerate(pairs)
            if pair[0][layer.x].size and pair[0][layer.x].shape == pair[1][layer.x].shape
        ]
        rows = [np.concatenate(side) for side in zip(*parts, strict=True)]
        if rows and all(np.isfinite(side).all() for side in rows):
            with np.errstate(all="ignore"):
                sparse = refitted(matrix, rows[0], rows[1], fraction)
            if np.isfinite(sparse).all():
                found[own[layer.node]] = sparse
                changed[layer.node.operands[1]] = layer.as_weight(sparse)
    return found
