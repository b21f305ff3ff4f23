"""How far each layer of a converted model, run natively, is from its source graph's reference.

Passes fuse, move, narrow and quantize layers. So a layer is compared with the source layer of its
name and with those that may have been fused into it, in either layout, and the nearest counts.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mslite.converter.blame import native_results
from mslite.ir.evaluate import evaluate
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.types import Array
from mslite.replay.layers import graph_inputs
from mslite.samples.sample import Arrays

_MOST_NAMESAKES, _MOST_FUSED = 24, 12
# With fewer numbers, some channel or some scale would fit by chance.
_FEWEST_TO_FIT, _FEWEST_TO_EQUALIZE = 8, 32
_ROWS_TO_MATCH = 1024


class LayerError(NamedTuple):
    """The norm of the difference over that of the source's result. None without a counterpart."""

    name: str
    op: str
    dtype: str
    error: float | None


def layer_errors(
    converted: Graph, original: Graph, inputs: Arrays, is_equalized: bool = False
) -> list[LayerError]:
    """Equalization gives each channel a scale of its own, which the next layer undoes."""
    found = native_results(converted, graph_inputs(converted, inputs))
    wanted, errors = _candidates(converted, original), dict[Node, float]()

    def compare(_: Node, value: Value, expected: Array) -> Array:
        for node in wanted[value]:
            for y in node.outputs:
                for error in _errors(found[y], expected, is_equalized):
                    errors[node] = min(error, errors.get(node, np.inf))
        return expected

    with np.errstate(all="ignore"):
        evaluate(original, graph_inputs(original, inputs), compare)
    _drop_strangers(converted, errors)
    return [
        LayerError(node.source, node.op.name, str(node.outputs[0].dtype), errors.get(node))
        for node in converted.nodes
        if node.outputs and not node.outputs[0].type.is_trackable  # Those compute shapes.
    ]


def _candidates(converted: Graph, original: Graph) -> dict[Value, list[Node]]:
    """For each of the source's values, the converted layers that may compute it."""
    places, readers = defaultdict(list), defaultdict(list)
    for place, node in enumerate(original.nodes):
        places[node.source].append(place)
        for x in node.operands:
            readers[x].append(node)
    wanted, stretch = defaultdict(list), len(original.nodes) / max(len(converted.nodes), 1)
    for index, layer in enumerate(converted.nodes):
        namesakes = np.array(places[layer.source], int)
        nearest = namesakes[np.argsort(abs(namesakes - index * stretch))[:_MOST_NAMESAKES]]
        nodes = [original.nodes[place] for place in nearest]
        most = len(nodes) + _MOST_FUSED
        for node in nodes:  # It grows, breadth first.
            for y in node.outputs:
                wanted[y].append(layer)
                nodes += [x for x in dict.fromkeys(readers[y]) if x not in nodes][
                    : most - len(nodes)
                ]
    return wanted


def _errors(found: Array, expected: Array, is_equalized: bool) -> Iterator[float]:
    """One for each way in which the two line up."""
    is_quantized = found.dtype.kind in "iu" and expected.dtype.kind == "f"
    if not found.size or (is_quantized and found.size < _FEWEST_TO_FIT):
        return
    width = found.shape[-1] if found.ndim else 1
    layouts = [expected]
    if expected.ndim > 2:
        layouts += np.moveaxis(expected, 1, -1), np.moveaxis(expected, -1, 1)
    for exact in layouts:
        is_narrower = found.shape[:-1] == exact.shape[:-1] and found.size < exact.size
        if found.size != exact.size and not (is_narrower and found.size >= _FEWEST_TO_FIT * width):
            continue
        rows = found.reshape(-1, width).astype(np.float64)
        exact = exact.reshape(len(rows), -1).astype(np.float64)
        if is_narrower:
            exact = exact[:, _kept_channels(rows, exact)]
        if is_equalized and len(rows) >= _FEWEST_TO_EQUALIZE and np.isfinite(exact).all():
            rows = _rescaled(rows, exact, 0)
        elif is_quantized:
            # Only sums have a scale for each channel.
            by_channel = found.itemsize == 4 and len(rows) >= _FEWEST_TO_FIT
            rows = _rescaled(rows, exact, 0 if by_channel else None)
        counts = (rows != exact) & ~np.isnan(exact)
        apart = np.linalg.norm((rows - exact)[counts])
        error = float(apart / (np.linalg.norm(exact[np.isfinite(exact)]) or 1))
        yield np.inf if np.isnan(error) else error


def _kept_channels(rows: Array, exact: Array) -> Array:
    """For each channel that pruning has left, the source's that it correlates with most."""
    a, b = (x[:: -(-len(x) // _ROWS_TO_MATCH)] for x in (rows, exact))
    a, b = a - a.mean(0), b - b.mean(0)
    fits = np.nan_to_num(a.T @ b / np.linalg.norm(b, axis=0))
    # A constant channel correlates with none.
    faintest = int(np.linalg.norm(exact, axis=0).argmin())
    return np.asarray(np.where(a.any(0), fits.argmax(1), faintest))


def _rescaled(steps: Array, exact: Array, axis: int | None) -> Array:
    """Integers as real numbers, by the scale and zero point that fit best."""
    centred = steps - steps.mean(axis)
    scale = (centred * exact).sum(axis) / np.maximum((centred**2).sum(axis), 1e-30)
    return np.asarray(centred * scale + exact.mean(axis))


def _drop_strangers(converted: Graph, errors: dict[Node, float]) -> None:
    """A real error lives on in later layers. One that vanishes was measured on another tensor."""
    later: dict[Value, float] = {}
    for node in reversed(converted.nodes):
        after = max((later[y] for y in node.outputs if y in later), default=None)
        if node in errors and after is not None and after < min(errors[node], 1) ** 2 / 4:
            del errors[node]
        if (error := errors.get(node, after)) is not None:
            for x in node.operands:
                later[x] = max(error, later.get(x, 0))
