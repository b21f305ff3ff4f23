"""Small models with replay sets, for the C library to check."""

from dataclasses import replace
from functools import cache

import numpy as np
from support.models import normal, onnx_model
from support.photos import LABELS, SETTINGS, classifier, photo

import mslite
from mslite.ir.file.read import read_model
from mslite.ir.file.write import write_model
from mslite.ir.graph import Role
from mslite.lite import Model
from mslite.replay import ReplaySet, record
from mslite.replay.cases import Case
from mslite.replay.tags import TAGS
from mslite.samples.sample import Picture, Sample


def set_of(cases, head=None):
    made = ReplaySet._of()
    if head:
        made._head = replace(head, tags=[])
    for case in cases:
        made._put(case)
    return made


def unanswered(raws):
    return set_of(Case(Sample(f"s{i}", raw), tag=TAGS[i % 4]) for i, raw in enumerate(raws))


def pictures(count=8, size=None):
    return unanswered(Picture(np.asarray(photo(seed, size))) for seed in range(count))


@cache
def image_model(gain=1.0, labels=tuple(LABELS), threshold=None, **image):
    scores = {"scores": {"softmax": True, "top_k": 3, "threshold": threshold}} if threshold else {}
    preprocess = {"image": SETTINGS | image, **scores}
    return mslite.convert(classifier(gain), preprocess=preprocess, labels=labels)


@cache
def dense(text="(float[n, 4] x) => (float[n, 4] y) { y = MatMul(x, w) }", **options):
    return mslite.convert(onnx_model(text, w=normal(4, 4)), **options)


@cache
def detector():
    """It passes its tables through, so a test decides what it finds."""
    text = """(float[n, 4] a, int64[n] b) => (float[n, 4] boxes, int64[n] classes) {
        boxes = Identity(a)  classes = Identity(b) }"""
    (graph,), manifest = read_model(dense(text)._content)
    outputs = [replace(port, role=Role.DETECTIONS) for port in graph.outputs]
    return Model._adopt(write_model([replace(graph, outputs=outputs)], manifest))


def tables(count=4):
    return unanswered({"a": normal(n, 4), "b": np.arange(n)} for n in range(count))


def rows(count=8, dtype=np.float32):
    return unanswered({"x": (normal(4, seed=i) * 3).astype(dtype)} for i in range(count))


def small_examples():
    text = """(float[1, 3, 2, 2] x) => (float[1, 3] y) {
        y = ReduceMean<axes = [2, 3], keepdims = 0>(x) }"""
    sections = {"image": {"resize": [2, 2], "source": "bgra"}, "scores": {"top_k": 2}}
    tiny = mslite.convert(onnx_model(text), preprocess=sections, labels=["n01440764 a", "b", "c"])
    recorded = record(tiny, pictures(2, (3, 3)))
    recorded._put(replace(recorded._case(0), outputs={}, decision="A", tag="boundary"))
    yield tiny, recorded
    yield dense(), record(dense(), rows(2, np.float16))
    yield detector(), record(detector(), tables(3))
