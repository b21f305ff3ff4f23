"""TFLite's box suppression. Outputs have a fixed length: zeros follow the valid entries."""

import math
from typing import Any

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering import indexing
from mslite.converter.lowering.suppression import corners_of, suppress
from mslite.converter.node_errors import NodeError
from mslite.converter.tflite.flatbuffer import read_flat_map
from mslite.converter.tflite.node import TfliteNode, importer
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.terms import Term, size_term

MAX_DETECTIONS = 1 << 16


def _keep(boxes: Term, scores: Term, candidates: Term, overlap: Term, count: Term) -> Term:
    """[classes, count] indices, or -1, from [boxes, 4] corners and [classes, boxes] scores."""
    batched = [x.reshape(1, *x.shape).value for x in (boxes, scores, candidates)]
    kept = suppress(boxes.build, batched[0], batched[1], overlap.value, count.value, batched[2])
    return Term(boxes.build, kept).reshape(*kept.shape[1:])


def _count(is_valid: Term) -> Term:
    return is_valid.cast(DType.INT32).reduce(ops.Reduction.SUM, 0)


@importer("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(build: Builder, node: TfliteNode) -> list[Value]:
    if node.has(5) and (node[5].data is None or np.any(node[5].data)):
        raise NodeError("soft suppression is not supported")
    scores = node.term(1)
    row = scores.reshape(1, *scores.shape)
    # Here an overlap that only reaches the threshold suppresses too.
    overlap = node.term(3) * (1 - 2.0**-24)
    kept = _keep(node.term(0), row, row > node.term(4), overlap, node.vector(2))
    kept = kept.reshape(kept.shape[1])
    results = [kept.at_least(0).cast(DType.INT32), _count(kept >= 0).reshape()]
    if node.has(5):
        results.insert(1, scores.take(kept).where(kept >= 0, 0))
    return [term.value for term in results]


def _decode(encoded: Term, anchors: Term, options: dict[str, Any]) -> Term:
    """Offsets from anchors, both as (y, x, height, width), to corners."""
    build = encoded.build
    scales = build.constant([options[f"{axis}_scale"] for axis in "yxhw"], DType.FLOAT32)
    offsets, extents = encoded.slice(1, 0, 4) / Term(build, scales), anchors.slice(1, 2, 4)
    centres = offsets.slice(1, 0, 2) * extents + anchors.slice(1, 0, 2)
    sizes = offsets.slice(1, 2, 4).apply(ops.Exp()) * extents
    return Term(build, corners_of(build, centres.value, sizes.value))


def _best(scores: Term, count: int) -> tuple[Term, Term]:
    build, last = scores.build, scores.rank - 1
    values, indices = indexing.top_k(build, scores.value, build.sizes([count]), last)
    return Term(build, values), Term(build, indices)


def _suppress_by_options(boxes: Term, scores: Term, options: dict[str, Any], count: int) -> Term:
    candidates = scores >= options["nms_score_threshold"]
    overlap = scores.like(options["nms_iou_threshold"])
    return _keep(boxes, scores, candidates, overlap, size_term(boxes.build, count))


def _across_classes(boxes: Term, scores: Term, options: dict[str, Any]) -> tuple[Term, Term, Term]:
    """Boxes compete by their best class. Gives each entry's box (or -1), class and score."""
    count, per_box = options["max_detections"], options["max_classes_per_detection"]
    best, classes = _best(scores, per_box)
    kept = _suppress_by_options(boxes, best.slice(1, 0, 1).transpose(1, 0), options, count)
    repeated = kept.reshape(count, 1).apply(
        ops.Expand(), Term(boxes.build, boxes.build.sizes([per_box]))
    )
    entries = repeated, classes.take(kept), best.take(kept)
    box, label, score = (entry.reshape(count * per_box) for entry in entries)
    return box, label, score


def _class_by_class(boxes: Term, scores: Term, options: dict[str, Any]) -> tuple[Term, Term, Term]:
    """As `_across_classes`, but a box suppresses only within a class."""
    build, count = boxes.build, options["max_detections"]
    per_class, by_class = options.get("detections_per_class", 100), scores.transpose(1, 0)
    kept = _suppress_by_options(boxes, by_class, options, per_class)
    found = Term(build, indexing.gather_elements(build, by_class.value, kept.value, 1))
    found = found.where(kept >= 0, -math.inf)
    size, room = kept.size, Term(build, build.sizes([0, count]))
    best, places = _best(found.reshape(size).apply(ops.Pad(), room, -math.inf), count)
    box = kept.reshape(size).apply(ops.Pad(), room, -1).take(places)
    return box, places / per_class, best


@importer("TFLite_Detection_PostProcess")
def detection_post_process(build: Builder, node: TfliteNode) -> list[Value]:
    options = read_flat_map(node.operation.custom_options.tobytes(), node.scope.model.budget)
    length = options["max_detections"] * options["max_classes_per_detection"]
    if not 0 < max(length, options.get("detections_per_class", 0)) <= MAX_DETECTIONS:
        raise NodeError(f"it must keep from 1 to {MAX_DETECTIONS} detections")
    encoded, scores = (node.term(i).reshape(*node[i].shape[1:]) for i in range(2))
    boxes, labels = _decode(encoded, node.term(2), options), scores.shape[1]
    scores = scores.slice(1, labels - options["num_classes"], labels)  # Without the background.
    is_regular = options.get("use_regular_nms", False)
    box, label, score = (_class_by_class if is_regular else _across_classes)(boxes, scores, options)
    found = _count(box >= 0) / (1 if is_regular else options["max_classes_per_detection"])
    room = Term(build, build.sizes([0, length - box.size]))
    box, label, score = (x.apply(ops.Pad(), room, -1) for x in (box, label, score))
    is_valid = box >= 0
    return [
        boxes.take(box).where(is_valid.along(0, 2), 0).reshape(1, length, 4).value,
        label.cast(DType.FLOAT32).where(is_valid, 0).reshape(1, length).value,
        score.where(is_valid, 0).reshape(1, length).value,
        found.cast(DType.FLOAT32).value,
    ]
