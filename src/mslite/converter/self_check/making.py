"""Finds inputs that each graph runs on, and stores its results and how far rounding moves them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mslite._dtypes import DType
from mslite.converter.self_check.digests import digest
from mslite.converter.self_check.watching import Run
from mslite.converter.verify import candidate_shapes, without_random
from mslite.errors import Error
from mslite.ir.file import records
from mslite.ir.file.digests import BYTES_AS_FLAGS, MAGIC, POSITIVE, seeded
from mslite.ir.file.records import Field, Part, text_field
from mslite.ir.graph import Graph, Port
from mslite.ir.types import Array
from mslite.lite import Model

# (batch, other dynamic sizes), tried in turn. Small, for a device to check quickly.
_SIZES = ((1, 32), (1, 7), (1, 64), (1, 224), (1, 1), (1, 16000), (2, 7), (12, 32))
_IMAGE_SIZE = 48, 64
_SEEDS = 0, POSITIVE, 4 | POSITIVE | BYTES_AS_FLAGS
_SUMS, _FEWEST_SUMS, _MOST_SUMS = 80, 2, 16
# A tie shows under few runs. A large model has so many roundings that one run measures them.
_NOISY_RUNS, _LARGE_FLOPS = 4, 5e8


class _Attempt(NamedTuple):
    fields: list[Field]
    lost: int
    """How many results are unstable, or not finite."""
    is_large: bool


def make_self_check(graphs: Sequence[Graph], content: Array) -> bytes:
    """`content` is their file. The oldest instruction set runs it, as every host has that one."""
    model = Model._adopt(content, is_baseline=True)
    checks = (records.encode(_check_of(graph, model)) for graph in graphs)
    return records.START.pack(MAGIC, records.VERSION) + b"".join(checks)


def _check_of(graph: Graph, model: Model) -> list[Field]:
    if not without_random(graph).outputs:
        return [text_field("none", "every output depends on random numbers")]
    reason = "no seeded input fits it"
    for shapes in _shapes(graph):
        attempts = []
        for seed in _SEEDS:
            try:
                attempts.append(attempt := _attempt(graph, model, shapes, seed))
            except Error:
                continue
            if attempt.fields and (attempt.is_large or not attempt.lost):
                break
        if useful := [attempt for attempt in attempts if attempt.fields]:
            return min(useful, key=lambda attempt: attempt.lost).fields
        if attempts:
            reason = "its results for seeded inputs are NaN, or depend on rounding"
    return [text_field("none", reason)]


def _shapes(graph: Graph) -> Iterator[dict[Port, list[int]]]:
    # An image has no batch axis, and a camera's frame has a multiple of three rows.
    has_image = any(p.value.dtype == DType.UINT8 and p.value.rank in (2, 3) for p in graph.inputs)
    for shapes in candidate_shapes(graph, (_IMAGE_SIZE,) * has_image + _SIZES):
        pairs = zip(graph.inputs, shapes, strict=True)
        yield dict(sorted(pairs, key=lambda pair: bool(pair[0].state)))


def _attempt(graph: Graph, model: Model, shapes: dict[Port, list[int]], seed: int) -> _Attempt:
    inputs = {
        port.name: seeded(seed, position, port.value.dtype.numpy, shape)
        for position, (port, shape) in enumerate(shapes.items())
    }
    plain = Run(model, graph.name, inputs, 0)
    is_large = plain.flops > _LARGE_FLOPS
    has_integers = any(y.dtype.kind != "f" for y in plain.results.values())
    count = 1 + has_integers if is_large else _NOISY_RUNS
    noisy = [Run(model, graph.name, inputs, 1 + number) for number in range(count)]

    places = _repeatable(graph, plain)
    sums = min(max(_SUMS // len(places), _FEWEST_SUMS), _MOST_SUMS)
    digests, lost = [], 0
    for place in places:
        y, is_rounded = plain.results[place], any(place in run.rounded for run in noisy)
        numbers: Any = digest(y, [run.results[place] for run in noisy], sums, is_rounded)
        lost += not (numbers and np.isfinite(y).all())
        if numbers and not (y.size and np.isnan(y).all()):
            digests.append(Field(Part.OUTPUT, "", np.array([place, *numbers], np.float64)))
    fields = [Field(Part.NOTE, "seed", np.array(seed, np.uint32))]
    fields += (Field(Part.INPUT, "", np.array(shape, np.int64)) for shape in shapes.values())
    return _Attempt(fields + digests if digests else [], lost, is_large)


def _repeatable(graph: Graph, run: Run) -> list[int]:
    """The places of the results that owe nothing to random numbers."""
    steady = without_random(graph)
    if len(steady.nodes) == len(graph.nodes):
        return list(run.results)
    updates = [port.state for port in graph.inputs if port.state]
    names = [port.name for port in graph.outputs if port.name not in updates] + updates
    return [names.index(port.name) for port in steady.outputs]
