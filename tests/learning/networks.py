"""Small untrained classifiers of each family, and tasks that they can learn."""

from functools import cache

import numpy as np
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter

CLASSES = 4


def weights(*shape, seed=0):
    return normal(*shape, seed=seed) / np.float32(np.prod(shape[1:]) ** 0.5)


CNN = {
    "stem.weight": weights(8, 3, 3, 3),
    "gain": 1 + normal(8) / 4,
    "shift": normal(8, seed=1) / 4,
    "mean": normal(8, seed=2) / 4,
    "variance": 1 + normal(8, seed=3) ** 2,
    "middle.weight": weights(16, 8, 3, 3),
    "middle.bias": normal(16) / 4,
    "fc.weight": weights(CLASSES, 64),
    "fc.bias": normal(CLASSES) / 4,
}
DENSE = {"w1": weights(32, 16), "b1": normal(32) / 4, "w2": weights(4, 32), "b2": normal(4) / 4}


def cnn(batch="n", last="Identity"):
    return onnx_model(
        f"""(float[{batch}, 3, 8, 8] x) => (float[{batch}, 4] y) {{
            [stem] a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, "stem.weight")
            [norm] b = BatchNormalization(a, gain, shift, mean, variance)
            c = Relu(b)
            [middle] d = Conv<pads = [1, 1, 1, 1]>(c, "middle.weight", "middle.bias")
            e = Relu(d)
            f = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(e)
            g = Flatten(f)
            [last] logits = Gemm<transB = 1>(g, "fc.weight", "fc.bias")
            y = {last}(logits)
        }}""",
        **CNN,
    )


def dense():
    return onnx_model(
        """(float[n, 16] x) => (float[n, 4] y) {
            [first] a = Gemm<transB = 1>(x, w1, b1)
            b = Tanh(a)
            [second] y = Gemm<transB = 1>(b, w2, b2)
        }""",
        **DENSE,
    )


def transformer():
    return onnx_model(
        """(int64[n, t] x) => (float[n, 4] y) {
            [embed] words = Gather(table, x)
            [query] q = MatMul(words, wq)
            [key] k = MatMul(words, wk)
            [value] v = MatMul(words, wv)
            turned = Transpose<perm = [0, 2, 1]>(k)
            scores = MatMul(q, turned)
            shares = Softmax(scores)
            mixed = MatMul(shares, v)
            both = Add(mixed, words)
            [norm] normed = LayerNormalization(both, scale, bias)
            pooled = ReduceMean<axes = [1], keepdims = 0>(normed)
            [last] y = Gemm<transB = 1>(pooled, head)
        }""",
        table=normal(20, 16) / 2,
        **{f"w{name}": weights(16, 16, seed=n) for n, name in enumerate("qkv")},
        scale=np.ones(16, "f"),
        bias=np.zeros(16, "f"),
        head=weights(4, 16),
    )


def recurrent(cell="LSTM", gates=4):
    return onnx_model(
        f"""(float[1, 6, 5] x) => (float[1, 4] y) {{
            steps = Transpose<perm = [1, 0, 2]>(x)
            [cell] every, final = {cell}<hidden_size = 12>(steps, w, r, b)
            state = Squeeze(final, zero)
            [last] logits = Gemm<transB = 1>(state, head)
            y = Softmax(logits)
        }}""",
        w=weights(12 * gates, 5)[None],
        r=weights(12 * gates, 12)[None],
        b=np.zeros((1, 24 * gates), "f"),
        zero=np.int64([0]),
        head=weights(4, 12),
    )


@cache
def trainable(network=dense, choice="all", **options):
    return mslite.convert(network(), trainable=choice, **options)


def patterns(count, *shape, seed=0, noise=0.7):
    """Each class is a fixed pattern, under noise."""
    labels = np.arange(count) % CLASSES
    return normal(CLASSES, *shape, seed=99)[labels] + noise * normal(
        count, *shape, seed=seed
    ), labels


def sentences(count, length=7, seed=0):
    """Each class has a word of its own, which stands somewhere among the others."""
    random, labels = np.random.default_rng(seed), np.arange(count) % CLASSES
    words = random.integers(CLASSES, 20, (count, length))
    words[np.arange(count), random.integers(length, size=count)] = labels
    return words, labels


def saved(path, samples):
    np.savez(path, x=samples[0], label=samples[1])
    return str(path)


def scores(model, x):
    """By plain inference, one sample at a time."""
    interpreter = Interpreter(model, 1)
    name = interpreter.inputs[0].name
    return np.concatenate([next(iter(interpreter.run({name: row[None]}).values())) for row in x])


def accuracy(model, samples):
    return (scores(model, samples[0]).argmax(1) == samples[1]).mean()
