"""ONNX's TfIdfVectorizer, on integer tokens: every window is compared with every n-gram."""

from itertools import pairwise

import numpy as np

from mslite._dtypes import DType
from mslite.converter.lowering.indexing import positions
from mslite.converter.node_errors import NodeError
from mslite.converter.onnx.node import OnnxNode, importer
from mslite.ir import dims
from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Value
from mslite.ir.types import Array


@importer("TfIdfVectorizer")
def tf_idf(build: Builder, node: OnnxNode) -> Value:
    x, mode = node[0], node.attribute("mode")
    if x.rank not in (1, 2) or mode not in ("TF", "IDF", "TFIDF"):
        raise NodeError("it takes one or two dimensions, and the mode TF, IDF or TFIDF")
    tokens = build.with_rank(build.cast(x, DType.INT64), 2)
    pool = np.array(node.attribute("pool_int64s"), np.int64)
    places = np.array(node.attribute("ngram_indexes"), np.int64)
    weights = np.array(node.attribute("weights", None) or [1] * len(places), np.float32)
    lengths = range(node.attribute("min_gram_length"), node.attribute("max_gram_length") + 1)
    max_skip = node.attribute("max_skip_count")
    if max_skip < 0 or places.min() < 0:
        raise NodeError("the skip count or an index is negative")

    zero = build.constant(0, DType.FLOAT32)
    y = build(ops.Expand(), zero, build.sizes([int(places.max()) + 1, tokens.shape[0]]))
    done = 0
    for length, (start, stop) in enumerate(pairwise([*node.attribute("ngram_counts"), None]), 1):
        grams = pool[start:stop].reshape(-1, length)
        own = slice(done, done := done + len(grams))
        if done > len(places):
            raise NodeError("the pool has more n-grams than there are indices")
        if length in lengths and len(grams):
            counts = _count(build, tokens, grams, max_skip if length > 1 else 0)
            if mode == "IDF":
                counts = build(ops.Min(), counts, 1)
            if mode != "TF":
                counts = build(ops.Mul(), counts, build.constant(weights[own, None]))
            y = build(ops.Scatter(kind=ops.Update.ADD), y, build.constant(places[own]), counts)
    return build.reshape(build.transpose(y, (1, 0)), (*x.shape[:-1], y.shape[0]))


def _count(build: Builder, tokens: Value, grams: Array, max_skip: int) -> Value:
    """[n-grams, batch]: how often each occurs, with up to `max_skip` tokens between its own."""
    (batch, size), (count, length) = tokens.shape, grams.shape
    strides = build(ops.Add(), positions(build, dims.minimum(max_skip + 1, size), 2), 1)
    reach = build(ops.Mul(), strides, positions(build, length))
    places = build(ops.Add(), positions(build, size, 1), reach)  # [strides, starts, length]
    inside = build(ops.Less(), places, build.sizes([size]))
    windows = build(ops.Gather(axis=1), tokens, build(ops.Where(), inside, places, 0))
    equal = build(ops.Equal(), windows, build.constant(grams.reshape(count, 1, 1, 1, length)))
    found = build.cast(build(ops.And(), equal, inside), DType.UINT8)
    found = build.cast(build.reduce(found, ops.Reduction.MIN, [4]), DType.FLOAT32)
    return build.reshape(build.reduce(found, ops.Reduction.SUM, [2, 3]), (count, batch))
