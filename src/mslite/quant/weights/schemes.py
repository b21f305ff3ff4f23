"""`--quant w8`, `w4` and `fp16`."""

from collections import Counter

import numpy as np

from mslite._progress import tracked
from mslite.converter.sparse import PRUNED_SHARE, can_be_sparse, share_of_zeros, without_zeros
from mslite.ir import operators as ops
from mslite.ir.graph import Graph
from mslite.ir.transforms.compressed import Stored, compressed, expanded
from mslite.lossy.job import Job
from mslite.quant.weights.grids import GROUP, grid_for
from mslite.quant.weights.tensors import Seen, Tied, find_tensors, with_inputs

# Four bits take five with their factors, and eight take a mask of one beside each kept weight.
_SPARSE_BEATS_FOUR_BITS = 0.5


def narrow_weights(bits: int, graph: Graph, job: Job) -> Graph:
    graph = expanded(graph)
    tensors, forms = find_tensors(graph, job), {}
    observed = with_inputs(tensors, graph, job.calibration if bits < 16 else None)
    for tied, seen in tracked(observed, len(tensors), "Rounding weights"):
        forms[tied] = _store(tied, seen, bits)
    _report(forms, job)
    return compressed(graph, {node: forms[tied] for tied in forms for node in tied.nodes}.get)


def _store(tied: Tied, seen: Seen | None, bits: int) -> Stored:
    matrix, least = tied.matrix, _SPARSE_BEATS_FOUR_BITS if bits == 4 else PRUNED_SHARE
    is_sparse = all(map(can_be_sparse, tied.nodes)) and share_of_zeros(matrix) >= least
    if bits == 4 and (is_sparse or tied.reads_image or matrix.shape[1] < GROUP):
        bits = 8
    grid = grid_for(matrix, bits, seen.strengths(len(matrix)) if seen and bits == 4 else None)
    if seen:
        is_kept = matrix != 0 if is_sparse else np.broadcast_to(True, matrix.shape)
        matrix = seen.fitted(
            matrix, lambda w, k: grid.nearest(w, k) * is_kept[:, k].reshape(w.shape)
        )
    if is_sparse:
        return without_zeros(tied.weights.shape, grid.fields(matrix), grid.scales)
    return grid.store(matrix.reshape(tied.weights.shape))


def _report(forms: dict[Tied, Stored], job: Job) -> None:
    def kind(op: ops.Compressed) -> str:
        return f"in {op.bits} bits" if isinstance(op, ops.Widen) else "without their zeros"

    before = sum(tied.weights.nbytes for tied in forms)
    after = sum(stored.size_bytes for stored in forms.values())
    kinds = Counter(kind(stored.op) for stored in forms.values())
    job.facts["weights"] = {"tensors": len(forms), "float_bytes": before, "bytes": after}
    counts = ", ".join(f"{count} {name}" for name, count in kinds.most_common())
    job.notes.append(
        f"Weight tensors: {counts}; {before / after:.1f} times smaller."
        if forms
        else "No weights were compressed: the model has no large constant matrix or filter."
    )
