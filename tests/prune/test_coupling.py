"""The units that are found can be cut out, and cutting out dead ones changes nothing."""

import numpy as np
import pytest
from support.models import run_onnxruntime
from support.prunable import NETWORKS, network, samples

from mslite.converter.sources import import_model
from mslite.ir.evaluate import evaluate
from mslite.lossy.running import Program, simplified
from mslite.prune.costs import Costs
from mslite.prune.coupling import find_coupling
from mslite.prune.cutting import cut
from mslite.prune.layers import filters_of, is_by_columns
from mslite.tuning.distill import with_constants


def imported(name):
    return simplified(import_model(network(name), {})[0][0])


def random_units(coupling, seed):
    random = np.random.default_rng(seed)
    counts = np.array([random.integers(1, len(group.units)) for group in coupling.groups])
    pairs = zip(coupling.groups, counts, strict=True)
    return counts, np.concatenate([random.permutation(group.units)[:n] for group, n in pairs])


def unread(graph, coupling, removed):
    """The graph at its full size, in which no layer reads these units."""
    changed = {}
    for node in {node for group in coupling.groups for node in coupling.readers(group)}:
        filters = filters_of(node).copy()
        is_gone = np.isin(coupling.channels[node.inputs[0]].units, removed)
        filters[..., is_gone[: filters.shape[-1]]] = 0
        changed[node.inputs[1]] = filters.T.copy() if is_by_columns(node) else filters
    return with_constants(graph, changed)


@pytest.mark.parametrize("name", NETWORKS)
def test_cutting_units_equals_silencing_them(name):
    graph, x = imported(name), samples(name, 1)
    coupling = find_coupling(graph)
    assert sorted(len(group.units) for group in coupling.groups) == NETWORKS[name][1]
    whole = run_onnxruntime(network(name), {"x": x})["y"]
    for seed in range(3):
        counts, removed = random_units(coupling, seed)
        smaller = cut(graph, coupling, removed).graph
        (expected,) = evaluate(unread(graph, coupling, removed), [x])
        assert not np.allclose(expected, whole, atol=1e-4)
        np.testing.assert_allclose(Program(smaller)([x])[0], expected, atol=1e-5)
        predicted = Costs(graph, coupling, [[x]]).after(counts)
        assert predicted == pytest.approx(Costs(smaller, find_coupling(smaller), [[x]]).total)


def test_multiply_adds_are_counted():
    graph = imported("heads")
    projections, attention = 4 * 5 * 12 * 32, 2 * 8 * 5 * 5 * 4
    assert Costs(graph, find_coupling(graph), []).total == projections + attention
