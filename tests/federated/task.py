"""A small task for rounds: points around three centres, and a network that has not seen them."""

from pathlib import Path

import numpy as np
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter, Trainer

CENTRES = 3 * np.eye(3, 16, dtype=np.float32)


def network(hidden=32, labels=("ant", "bee", "émeu")):
    graph = """(float[n, 16] x) => (float[n, 3] y) {
        a = Gemm(x, w1, b1) h = Relu(a) y = Gemm(h, w2, b2) }"""
    weights = {"w1": normal(16, hidden) / 4, "w2": normal(hidden, 3) / 6}
    biases = {"b1": np.zeros(hidden, "f"), "b2": np.zeros(3, "f")}
    source = onnx_model(graph, **weights, **biases)
    return mslite.convert(source, trainable="all", labels=list(labels))


def write_samples(path, count, seed, classes=(0, 1, 2), shift=0):
    """With a `shift`, every label is wrong."""
    labels = np.resize(classes, count)
    x = CENTRES[labels] + normal(count, 16, seed=seed) / 2
    np.savez(path, x=x, label=(labels + shift) % 3)


def write_task(model):
    """In the current folder. Each of five clients lacks one class."""
    Path("clients").mkdir()
    model.save("net.msl")
    write_samples("test.npz", 90, seed=9)
    for i in range(5):
        write_samples(f"clients/c{i}.npz", 20 + 6 * i, i, classes=(i % 3, (i + 1) % 3))


def accuracy(path):
    with np.load("test.npz") as test:
        return np.mean(Interpreter(path).run({"x": test["x"]})["y"].argmax(1) == test["label"])


def weights(model):
    trainer = model if isinstance(model, Trainer) else Trainer(model, 1)
    return np.concatenate([x.ravel() for x in trainer.get_weights().values()])
