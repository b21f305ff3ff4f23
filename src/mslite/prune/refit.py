"""Fits one layer, after the cut, to the output that it had before."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mslite.ir import operators as ops
from mslite.ir.graph import Node, Value
from mslite.ir.types import Array
from mslite.prune.coupling import Coupling
from mslite.prune.cutting import Cut
from mslite.prune.layers import bias_of, filters_of, is_by_columns, residual_of
from mslite.prune.regression import regress

# A layer is fitted on a random choice of rows, so memory does not depend on the samples.
_ROWS_PER_UNKNOWN, _MIN_ROWS, _MAX_ELEMENTS = 32, 16384, 1 << 27
Tensors = Mapping[Value, Array]


class Refit:
    """A layer as it was (`old`), and as the cut has left it (`new`)."""

    def __init__(self, old: Node, coupling: Coupling, cut: Cut) -> None:
        new: Any = cut.counterparts[old.outputs[0]].producer
        self.old, self.new, self._cut = old, new, cut
        self._groups = getattr(old.op, "groups", 1)
        self._outputs = cut.kept_channels(old.outputs[0])
        self._filters = filters_of(old)[self._outputs].astype(np.float32)
        self.pixels, self._columns = pixels_behind(old, coupling)

    def is_short_of_rows(self, output_elements: float) -> bool:
        rows = output_elements / len(filters_of(self.old))
        return rows < 2 * _ROWS_PER_UNKNOWN * math.prod(filters_of(self.new).shape[1:])

    def solve(self, pairs: Iterator[tuple[Tensors, Tensors]], count: int, learnt: int) -> Tensors:
        own = filters_of(self.new)
        unknowns = own[0].size * self._groups
        rows = min(max(_ROWS_PER_UNKNOWN * unknowns, _MIN_ROWS), _MAX_ELEMENTS // unknowns)
        random, each = np.random.default_rng(0), -(-rows // count)
        parts = [self._rows(old, new, each, random) for old, new in pairs]
        held_out = [sum(len(part[at]) for part in parts[learnt:]) for at in (0, 3)]
        x, y, added, kept_pixels, pixels = _joined(parts)
        if len(x) - held_out[0] < 2 or not all(np.isfinite(z.sum()) for z in (x, y, added)):
            return {}
        guess = own.astype(np.float32)
        if self._columns is not None:
            guess = self._merged(kept_pixels, pixels, held_out[1]).reshape(own.shape)
        op: Any = self.old.op
        fits = [
            regress(
                np.ascontiguousarray(inputs).reshape(len(x), -1),
                wanted,
                offset,
                first.reshape(len(first), -1).T,
                held_out[0],
                op.low,
                op.high,
            )
            for inputs, wanted, offset, first in zip(
                *(np.split(z, self._groups, -1) for z in (x, y, added)),
                np.split(guess, self._groups),
                strict=True,
            )
        ]
        weights, bias = (np.concatenate(z, -1).astype(own.dtype) for z in zip(*fits, strict=True))
        if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
            return {}
        weights = weights if is_by_columns(self.new) else weights.T.reshape(own.shape)
        return {self.new.operands[1]: np.ascontiguousarray(weights), self.new.operands[2]: bias}

    def _rows(
        self, old: Tensors, new: Tensors, most: int, random: np.random.Generator
    ) -> list[Array]:
        """The new inputs, the old result before its clip, the new residual; and both pixels."""
        views = [
            self._windows(x[node.operands[0]]) for node, x in ((self.old, old), (self.new, new))
        ]
        grid = views[0][0].shape[:-1]
        places = np.unravel_index(random.permutation(int(np.prod(grid)))[:most], grid)
        was, x = (
            np.stack([tap[places] for tap in taps], 1).astype(np.float32, copy=False)
            for taps in views
        )
        filters = np.split(self._filters.reshape(len(self._filters), -1), self._groups)
        by_group = zip(np.split(was, self._groups, -1), filters, strict=True)
        y = np.hstack([z.reshape(len(z), w.shape[1]) @ w.T for z, w in by_group])
        if (bias := bias_of(self.old)) and bias.data is not None:
            y += bias.data[self._outputs]
        added = np.zeros_like(y)
        if (residual := residual_of(self.old)) and (now := residual_of(self.new)):
            y += old.get(residual, residual.data)[places][:, self._outputs]  # type: ignore[index]
            added += new.get(now, now.data)[places]  # type: ignore[index]
        if self._columns is None:
            return [x, y, added, x[:0], x[:0]]
        both = new[self._cut.counterparts[self.pixels]], old[self.pixels]
        chosen = random.permutation(both[0][..., 0].size)[: max(most, 64)]
        return [x, y, added, *(z.reshape(-1, z.shape[-1])[chosen].astype(np.float32) for z in both)]

    def _windows(self, x: Array) -> list[Array]:
        op = self.old.op
        return list(op.taps(x, self._filters.shape[1:-1], 0)) if isinstance(op, ops.Conv) else [x]

    def _merged(self, kept_pixels: Array, pixels: Array, held_out: int) -> Array:
        """The old filters, on a prediction of each old channel from those that are left.

        That has far fewer unknowns and more rows than the layer itself, so it is a good guess.
        """
        kept, columns = self._cut.kept_channels(self.pixels), self._columns
        assert columns is not None
        guess = np.eye(pixels.shape[1], dtype=np.float32)[kept]
        mixing, _ = regress(kept_pixels, pixels, np.zeros_like(pixels), guess, held_out)
        filters = self._filters.reshape(len(self._filters), -1).copy()
        merged = filters[:, columns.T].reshape(-1, len(columns)) @ mixing.T
        filters[:, columns[kept].T] = merged.reshape(len(filters), -1, len(kept))
        return filters[:, np.sort(columns[kept], None)]


def _joined(parts: list[list[Array]]) -> list[Array]:
    """Concatenates each column of `parts`, and empties it on the way, to need the memory once."""
    ends = np.sum([[len(x) for x in part] for part in parts], 0)
    wholes = [np.empty((n, *x.shape[1:]), np.float32) for n, x in zip(ends, parts[0], strict=True)]
    while parts:
        for at, x in enumerate(parts.pop()):
            ends[at] -= len(x)
            wholes[at][ends[at] :][: len(x)] = x
    return wholes


def pixels_behind(node: Node, coupling: Coupling) -> tuple[Value, Array | None]:
    """The map that a layer reads through a window, a flattening or an average; and for each of its
    channels, the columns of the flat filters that read it. None where there is no such map.
    """
    x = source = node.operands[0]
    filters = filters_of(node)
    if getattr(node.op, "groups", 1) > 1 or not isinstance(x.shape[-1], int):
        return x, None
    if filters[0].size > filters.shape[-1]:
        return x, np.arange(filters[0].size).reshape(-1, filters.shape[-1]).T
    found: tuple[Value, Array | None] = x, None
    while source.producer and _keeps_channels_apart(source.producer.op):
        source = source.producer.operands[0]
        if x in coupling.channels and source in coupling.channels:
            (axis, units), read = coupling.channels[source], coupling.channels[x].units
            ranks = np.unique(units, return_inverse=True)[1]
            is_even = len(set(np.unique(read, return_counts=True)[1])) == 1
            if (
                axis == source.rank - 1
                and is_even
                and len(units) == len(set(read)) == ranks.max() + 1
            ):
                found = source, np.argsort(read, kind="stable").reshape(len(units), -1)[ranks]
    return found


def _keeps_channels_apart(op: object) -> bool:
    is_mean = isinstance(op, ops.Reduce) and op.kind == ops.Reduction.MEAN
    return is_mean or isinstance(op, ops.Reshape | ops.Transpose | ops.AveragePool)
