"""Small networks with seeded weights, and ways to look at what they become."""

import numpy as np
from support.models import normal, onnx_model, run_onnxruntime

from mslite.ir.file.read import read_model
from mslite.lite import Interpreter


def weights(*shape, seed=0):
    return normal(*shape, seed=seed) * np.float32(np.sqrt(2 / np.prod(shape[1:])))


def images(count, seed=0):
    """Neighbouring pixels are alike, as in photos."""
    coarse = normal(count, 3, 4, 4, seed=seed).repeat(3, 2).repeat(3, 3)
    return coarse + 0.3 * normal(count, 3, 12, 12, seed=seed)


def cnn(activation="Relu", **changed):
    """A stem, a depthwise block with a residual, two branches, and a classifier."""
    arrays = {
        "w1": weights(16, 3, 3, 3),
        "b1": 0.1 * normal(16),
        "w2": weights(16, 1, 3, 3),
        "b2": 0.1 * normal(16, seed=1),
        "w3": weights(16, 16, 1, 1),
        "w4": weights(16, 16, 3, 3),
        "w5": weights(10, 32),
    }
    text = f"""(float[n, 3, h, w] x) => (float[n, 10] y) {{
        [stem] a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
        b = {activation}(a)
        [depthwise] c = Conv<pads = [1, 1, 1, 1], group = 16>(b, w2, b2)
        d = {activation}(c)
        [project] e = Conv(d, w3)
        f = Add(e, b)
        g = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(f)
        [branch] i = Conv<pads = [1, 1, 1, 1]>(g, w4)
        j = Concat<axis = 1>(g, i)
        k = ReduceMean<axes = [2, 3], keepdims = 0>(j)
        [head] y = Gemm<transB = 1>(k, w5)
    }}"""
    return onnx_model(text, **arrays | changed)


def mlp(sizes=(32, 64, 10), **changed):
    arrays = {
        "w1": weights(sizes[1], sizes[0]),
        "b1": normal(sizes[1]),
        "w2": weights(*sizes[:0:-1]),
    }
    text = f"""(float[n, {sizes[0]}] x) => (float[n, {sizes[2]}] y) {{
        [first] a = Gemm<transB = 1>(x, w1, b1)
        b = Relu(a)
        [second] y = Gemm<transB = 1>(b, w2)
    }}"""
    return onnx_model(text, **arrays | changed)


def encoder(outlier=1.0):
    """One head of attention under a mask of -inf. One channel is `outlier` times the others."""
    scale = np.ones(32, np.float32)
    scale[3] = outlier
    arrays = {name: weights(32, 32, seed=n) / scale[:, None] for n, name in enumerate("qkv")}
    text = """(int64[n, t] ids, float[n, t] mask) => (float[n, t, 32] y) {
        e = Gather(table, ids)
        x = LayerNormalization(e, scale)
        qs = MatMul(x, q)
        ks = MatMul(x, k)
        vs = MatMul(x, v)
        kt = Transpose<perm = [0, 2, 1]>(ks)
        s = MatMul(qs, kt)
        r = Mul(s, root)
        m = Unsqueeze(mask, one)
        masked = Add(r, m)
        p = Softmax(masked)
        a = MatMul(p, vs)
        o = MatMul(a, out)
        y = Add(o, e)
    }"""
    constants = {"root": np.float32(0.1), "one": np.array([1]), "scale": scale}
    return onnx_model(
        text, table=normal(200, 32), out=weights(32, 32, seed=9), **arrays | constants
    )


def sentences(count, seed=0):
    random = np.random.default_rng(seed)
    for length in random.integers(5, 12, count):
        mask = np.where(np.arange(length) < length - 2, 0, -np.inf).astype(np.float32)
        yield {"ids": random.integers(0, 200, (1, length)), "mask": mask[None]}


def error(model, source, inputs):
    """The length of the first output's error against ONNX Runtime's float, over its own."""
    inputs = inputs if isinstance(inputs, dict) else {"x": inputs}
    found = next(iter(Interpreter(model).run(inputs).values())).astype(np.float64)
    expected = next(iter(run_onnxruntime(source, inputs).values())).astype(np.float64)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def facts(model):
    return read_model(model._content)[1]["lossy"]
