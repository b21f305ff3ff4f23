"""Small converted models, and inputs for them."""

from functools import cache

import numpy as np
from support.models import normal, onnx_model

import mslite


def _weights(*shape, seed=0):
    return normal(*shape, seed=seed) / np.float32(np.prod(shape[1:]) ** 0.5)


SOURCES = {
    "image": onnx_model(
        """(float[n, 3, h, w] x) => (float[n, 10] y, int64[n, 1] best) {
            a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, first, bias)
            b = Relu(a)
            c = Conv <pads = [1, 1, 1, 1], group = 16> (b, each)
            d = Conv(c, mix)
            e = Add(d, b)
            f = MaxPool <kernel_shape = [2, 2]> (e)
            g = GlobalAveragePool(f)
            flat = Flatten(g)
            scores = Gemm <transB = 1> (flat, head)
            y = Softmax(scores)
            best = ArgMax <axis = 1> (y)
        }""",
        first=_weights(16, 3, 3, 3),
        bias=normal(16),
        each=_weights(16, 1, 3, 3),
        mix=_weights(16, 16, 1, 1),
        head=_weights(10, 16),
    ),
    "text": onnx_model(
        """(int64[n, t] ids) => (float[n, t, 64] y, int64[3] sizes) {
            words = Gather(table, ids)
            length = Shape <start = 1> (ids)
            places = Slice(table, zero, length)
            x = Add(words, places)
            q = MatMul(x, wq)
            k = MatMul(x, wk)
            v = MatMul(x, wv)
            turned = Transpose <perm = [0, 2, 1]> (k)
            scores = MatMul(q, turned)
            weights = Softmax(scores)
            mixed = MatMul(weights, v)
            y = LayerNormalization(mixed, scale)
            sizes = Shape(y)
        }""",
        table=normal(50, 64) / 2,
        zero=np.int64([0]),
        **{f"w{name}": _weights(64, 64, seed=n) for n, name in enumerate("qkv")},
        scale=normal(64),
    ),
    "sorted": onnx_model(
        """(float[n, 8] x) => (float[m, 8] y, int64[n, 8] order) {
            a = MatMul(x, w)
            b, order = TopK(a, eight)
            sums = ReduceSum <keepdims = 0> (b, one)
            is_kept = Greater(sums, zero)
            kept = Compress <axis = 0> (b, is_kept)
            y = MatMul(kept, w)
        }""",
        w=_weights(8, 8),
        eight=np.int64([8]),
        one=np.int64([1]),
        zero=np.float32(0),
    ),
    "control": onnx_model(
        """(float[n, 8] x, int64 trips, bool flag) => (float[n, 8] y, float[t, n, 8] steps) {
            start = If(flag) <
                then_branch = yes () => (float[n, 8] a) { a = MatMul(x, w) },
                else_branch = no () => (float[n, 8] b) { b = Neg(x) }>
            y, steps = Loop(trips, , start) <
                body = step (int64 i, bool going, float[n, 8] h)
                    => (bool more, float[n, 8] next, float[n, 8] seen) {
                    product = MatMul(h, w)
                    seen = Add(product, x)
                    next = Tanh(seen)
                    more = Less(i, three)
                }>
        }""",
        w=_weights(8, 8),
        three=np.int64(3),
    ),
    "cache": onnx_model(
        """(float[n, 1, 8] x, float[n, t, 8] past) => (float[n, 1, 8] y, float[n, u, 8] present) {
            new = MatMul(x, w)
            present = Concat <axis = 1> (past, new)
            y = ReduceMean <axes = [1]> (present)
        }""",
        w=_weights(8, 8),
    ),
}


@cache
def converted(name, **options):
    if name == "cache":
        options["state"] = {"past": "present"}
    return mslite.convert(SOURCES[name], **options)


def ids(*shape):
    return np.random.default_rng(shape).integers(0, 50, shape)


def control(rows, trips, flag):
    return {"x": normal(rows, 8), "trips": np.int64(trips), "flag": np.bool_(flag)}


INPUTS = {
    "image": [{"x": normal(n, 3, h, w)} for n, h, w in [(1, 9, 9), (3, 20, 13), (0, 9, 9)]],
    "text": [{"ids": ids(*shape)} for shape in [(1, 7), (2, 40), (1, 1)]],
    "sorted": [{"x": x} for x in (normal(9, 8), normal(9, 8, seed=1), np.zeros((2, 8), "f"))],
    "control": [control(2, 2, True), control(5, 9, False), control(2, 0, True)],
}
