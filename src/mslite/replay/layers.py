"""Finds the first layer that differs between two graphs, by a few statistics of each result.

Statistics do not depend on the layout, and they match whatever was fused or renamed.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mslite.converter.blame import describe, native_results
from mslite.errors import Error
from mslite.ir.file.read import read_model
from mslite.ir.graph import Graph, Value
from mslite.ir.types import Array
from mslite.samples.runner import Runner
from mslite.samples.sample import Arrays

Summary = Sequence[float]
"""How many elements there are, their root mean square, their mean, and their extremes."""
_AGREEMENT = 1e-4


def converted_graph(runner: Runner) -> Graph:
    return named_graph(read_model(runner.interpreter.model._content)[0], runner)


def named_graph(graphs: Sequence[Graph], runner: Runner) -> Graph:
    return next((graph for graph in graphs if graph.name == runner.graph), graphs[0])


def graph_inputs(graph: Graph, inputs: Arrays) -> list[Array]:
    """A state starts as zeros, for a batch of one. One of four axes is a cache, and is empty."""

    def start(state: Value) -> Array:
        sizes = enumerate(state.shape)
        shape = [n if isinstance(n, int) else int(not i or state.rank != 4) for i, n in sizes]
        return np.zeros(shape, state.dtype.numpy)

    return [inputs[p.name] if p.name in inputs else start(p.value) for p in graph.inputs]


def summarize_layers(runner: Runner, inputs: Arrays) -> list[Summary]:
    graph = converted_graph(runner)
    try:
        return list(summarize(native_results(graph, graph_inputs(graph, inputs))).values())
    except (Error, MemoryError):  # They only serve a diagnosis.
        return []


def summarize(results: Mapping[Value, Array]) -> dict[Value, Summary]:
    summaries: dict[Value, Summary] = {}
    for value, y in results.items():
        finite = y[np.isfinite(y)].astype(np.float64)
        if finite.size > 1 and y.dtype != np.int64:  # Those are sizes and indices.
            numbers = np.sqrt(np.mean(finite**2)), finite.mean(), finite.min(), finite.max()
            summaries[value] = [y.size, *(float(f"{x:.7g}") for x in numbers)]
    return summaries


def first_stray_layer(graph: Graph, inputs: Arrays, expected: Iterable[Summary]) -> str:
    """The first result that is unlike every expected one, as are all that depend on it."""
    by_size = defaultdict(list)
    for summary in expected:
        by_size[summary[0]].append(summary)
    found = summarize(native_results(graph, graph_inputs(graph, inputs)))
    stray, leads_to_match = None, set[Value]()
    for node in reversed(graph.nodes):
        for y in node.outputs:
            if y in leads_to_match or (
                y in found and any(_alike(found[y], other) for other in by_size[found[y][0]])
            ):
                leads_to_match.update(node.operands)
            elif y in found:
                stray = y
    return describe(stray) if stray else ""


def _alike(a: Summary, b: Summary) -> bool:
    extreme = max(abs(b[3]), abs(b[4]))
    scales = b[1], b[1], extreme, extreme
    return all(abs(x - y) <= _AGREEMENT * s for x, y, s in zip(a[1:], b[1:], scales, strict=True))
