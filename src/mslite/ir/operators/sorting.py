"""Operators that choose elements by rank."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.operator import NO_FLOATS, Operator
from mslite.ir.operators.indexing import counted_size
from mslite.ir.types import Array, TensorType, require

if TYPE_CHECKING:
    from mslite.ir.dims import Dim
    from mslite.ir.terms import Term


class ArgSort(Operator, opcode=25):
    """The places of the `count` smallest (or largest) elements of the last axis, in that order.

    Equal elements keep their order, and NaN counts as larger than any number.
    """

    descending: bool = False
    shape_operands = (1,)
    no_gradient = NO_FLOATS

    def infer(self, x: TensorType, count: TensorType) -> TensorType:
        require(x.rank, "it needs at least one axis")
        taken = counted_size(count)
        require(
            not dims.is_nonnegative(taken - x.shape[-1] - 1),
            f"it asks for {taken} of {x.shape[-1]} elements",
        )
        return TensorType(DType.INT64, (*x.shape[:-1], taken))

    def reference(self, x: Array, count: Array) -> Array:
        if not 0 <= count.item() <= x.shape[-1]:
            raise ValueError(f"it asks for {count.item()} of {x.shape[-1]} elements")
        if self.descending:
            order = x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]
        else:
            order = np.argsort(x, kind="stable")
        return np.asarray(order[..., : count.item()], np.int64)

    def batched(self, examples: Dim, x: Term, count: Term) -> Term:
        return x.apply(self, count)


class Suppress(Operator, opcode=26):
    """Greedy non-maximum suppression: [batch, classes, count] indices of boxes, padded with -1.

    `boxes` is [batch, boxes, 4], two opposite corners each, and `scores` is [batch, classes,
    boxes]. From the best score down, a box is kept unless its intersection over union with a kept
    one, rounded to float32, exceeds `max_overlap`. A box whose score is NaN is no candidate.
    """

    shape_operands = (3,)
    no_gradient = NO_FLOATS

    def infer(
        self, boxes: TensorType, scores: TensorType, max_overlap: TensorType, count: TensorType
    ) -> TensorType:
        require(
            {boxes.dtype, scores.dtype, max_overlap.dtype} == {DType.FLOAT32}, "it takes floats"
        )
        require(max_overlap.size == 1, "the overlap is not one number")
        require(
            boxes.rank == scores.rank == 3
            and all(map(dims.may_equal, boxes.shape, (scores.shape[0], scores.shape[2], 4))),
            "it takes boxes [batch, boxes, 4] and scores [batch, classes, boxes]",
        )
        return TensorType(DType.INT64, (*scores.shape[:2], counted_size(count)))

    def reference(self, boxes: Array, scores: Array, max_overlap: Array, count: Array) -> Array:
        if boxes.shape != (scores.shape[0], scores.shape[2], 4):
            raise ValueError("the boxes do not match the scores")
        kept = np.full((*scores.shape[:2], count.item()), -1, np.int64)
        for image, label in np.ndindex(scores.shape[:2]):
            line = scores[image, label]
            waiting = np.argsort(-line, kind="stable")[: np.count_nonzero(~np.isnan(line))]
            for place in range(count.item()):
                if not waiting.size:
                    break
                best, waiting = waiting[0], waiting[1:]
                kept[image, label, place] = best
                overlaps = _overlaps(boxes[image, best], boxes[image, waiting])
                waiting = waiting[~(overlaps > max_overlap.item())]
        return kept


def _overlaps(box: Array, others: Array) -> Array:
    low, high = np.sort(box.reshape(2, 2).astype(np.float64), 0)
    lows, highs = np.sort(others.reshape(-1, 2, 2).astype(np.float64), 1).swapaxes(0, 1)
    shared = (np.minimum(high, highs) - np.maximum(low, lows)).clip(0).prod(-1)
    union = (high - low).prod() + (highs - lows).prod(-1) - shared
    return np.where(shared > 0, shared / union, 0).astype(np.float32)
