"""Stores weights that are largely zeros without them. It is exact."""

import numpy as np

from mslite.ir import operators as ops
from mslite.ir.graph import Graph, Node
from mslite.ir.transforms.compressed import (
    Stored,
    by_rows,
    compressed,
    is_by_columns,
    weights_of,
)
from mslite.ir.types import Array

# Dead channels and dequantized weights give some zeros too, which are not worth a slower load.
PRUNED_SHARE = 0.3


def can_be_sparse(node: Node) -> bool:
    """Tables and grouped convolutions have no kernel that reads the sparse form."""
    is_plain = isinstance(node.op, ops.Linear) and getattr(node.op, "groups", 1) == 1
    return is_plain and weights_of(node) is not None


def share_of_zeros(weights: Array) -> float:
    return 1 - np.count_nonzero(weights) / weights.size


def without_zeros(shape: tuple[int, ...], matrix: Array, scales: Array | None = None) -> Stored:
    is_kept = matrix != 0
    return Stored(ops.Densify(shape=shape), (ops.pack_fields(is_kept, 1), matrix[is_kept], scales))


def store_sparse(graph: Graph, least_share: float = PRUNED_SHARE) -> Graph:
    """Weights that something else reads too stay as they are, or they would be stored twice."""
    nodes = list(graph.all_nodes())
    layers = set(filter(can_be_sparse, nodes))
    others = {
        id(x.data) for n in nodes for x in n.operands if n not in layers or x is not weights_of(n)
    }
    forms: dict[tuple[int, bool], Stored | None] = {}
    chosen = {}
    for node in layers:
        key, weights = (id(node.operands[1].data), is_by_columns(node)), by_rows(node)
        if key not in forms and key[0] not in others and share_of_zeros(weights) >= least_share:
            forms[key] = without_zeros(weights.shape, weights.reshape(len(weights), -1))
        chosen[node] = forms.setdefault(key, None)
    return compressed(graph, chosen.get) if any(chosen.values()) else graph
