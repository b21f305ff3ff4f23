"""Which elements of which tensors can only be removed together.

A tensor's labels are an integer array that broadcasts against it. Elements with linked labels form
a unit. A tensor without labels can lose nothing, and nor can anything linked to `PINNED`.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from mslite.ir.graph import Value
from mslite.ir.types import Array

PINNED = 0


class Links:
    def __init__(self) -> None:
        self.labels: dict[Value, Array] = {}
        self._parents = [PINNED]

    def fresh(self, *shape: int) -> Array:
        first = len(self._parents)
        self._parents.extend(range(first, first + math.prod(shape)))
        return np.arange(first, len(self._parents)).reshape(shape)

    def of(self, x: Value, rank: int = 0) -> Array:
        """The labels of `x`, with leading axes up to `rank`."""
        labels = self.labels.get(x, np.full((1,) * x.rank, PINNED))
        return labels.reshape((1,) * (rank - x.rank) + labels.shape)

    def assign(self, y: Value, labels: Array) -> None:
        if labels.size > 1:
            self.labels[y] = labels
        else:
            self.join(labels, np.array(PINNED))

    def join(self, a: Array, b: Array) -> Array:
        a, b = np.broadcast_arrays(a, b)
        differ = a != b
        for pair in set(zip(a[differ].tolist(), b[differ].tolist(), strict=True)):
            low, high = sorted(map(self._root, pair))
            self._parents[high] = low
        return a

    def pin(self, values: Iterable[Value | None]) -> None:
        for x in filter(None, values):
            self.join(self.of(x), np.array(PINNED))

    def whole_along(self, labels: Array, axes: Iterable[int]) -> Array:
        """Links everything along these axes, so that they keep their sizes."""
        for axis in axes:
            if labels.shape[axis] > 1:
                self.join(labels, labels := labels.take([0], axis))
        return labels

    def only_along(self, labels: Array, axis: int) -> Array:
        others = (other for other in range(labels.ndim) if other != axis % labels.ndim)
        return self.whole_along(labels, others)

    def aligned(self, operands: Sequence[Value], rank: int, labels: Array | None = None) -> Array:
        """The labels of a result that these operands broadcast to. Constants are cut to fit."""
        for x in operands:
            if x in self.labels:
                own = self.of(x, rank)
                labels = own if labels is None else self.join(labels, own)
        if labels is None:
            return np.full((1,) * rank, PINNED)
        for x in operands:
            if x not in self.labels and x.data is None:
                sizes = enumerate(x.shape, rank - x.rank)
                labels = self.whole_along(labels, (axis for axis, size in sizes if size != 1))
        return labels

    def units(self) -> Array:
        """The unit of each label."""
        return np.array([self._root(label) for label in range(len(self._parents))])

    def _root(self, label: int) -> int:
        parents = self._parents
        while parents[label] != label:
            parents[label] = parents[parents[label]]
            label = parents[label]
        return label
