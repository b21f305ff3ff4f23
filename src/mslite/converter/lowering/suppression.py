"""Non-maximum suppression of boxes, on Suppress."""

import math

from mslite._dtypes import DType
from mslite.converter.lowering.indexing import gather_nd, true_coordinates
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value


def suppress(
    build: Builder,
    boxes: Value,
    scores: Value,
    max_overlap: Value,
    count: Value,
    candidates: Value | None = None,
) -> Value:
    """[batch, classes, count] indices of the kept boxes, best first, padded with -1.

    `boxes` is [batch, boxes, 4], two opposite corners each, and `scores` is [batch, classes,
    boxes]. `candidates` marks the scores that take part: formats differ on a threshold's edge.
    """
    boxes, scores, max_overlap = (
        build.cast(x, DType.FLOAT32) for x in (boxes, scores, max_overlap)
    )
    if candidates:
        scores = build(ops.Where(), candidates, scores, math.nan)
    return build(ops.Suppress(), boxes, scores, max_overlap, build.cast(count, DType.INT64))


def list_kept(build: Builder, kept: Value) -> Value:
    """The result of `suppress` without its padding: a row (batch, class, box) for each box."""
    places = build.transpose(true_coordinates(build, build(ops.LessEqual(), 0, kept)), (1, 0))
    owners = build(ops.Gather(axis=1), places, build.sizes([0, 1]))
    boxes = build.reshape(gather_nd(build, kept, places), (places.shape[0], 1))
    return build(ops.Concat(axis=1), owners, boxes)


def corners_of(build: Builder, centres: Value, sizes: Value) -> Value:
    """[..., 4] boxes from [..., 2] centres and sizes."""
    half = build(ops.Mul(), sizes, 0.5)
    low, high = build(ops.Sub(), centres, half), build(ops.Add(), centres, half)
    return build(ops.Concat(axis=low.rank - 1), low, high)
