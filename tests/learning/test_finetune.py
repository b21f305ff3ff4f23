"""`mslite finetune`: its defaults on each family of models, and its gate."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from learning import networks
from learning.networks import accuracy, cnn, patterns, saved, scores, sentences, trainable, weights
from PIL import Image
from support import tflite
from support.models import normal, onnx_model
from support.photos import SETTINGS, classifier, photo

import mslite
from mslite.export import export
from mslite.learning import finetune
from mslite.lite import Model, Trainer
from mslite.replay import record
from mslite.train import nn, set_seed


def keras_cnn():
    graph, x = tflite.Subgraph(), tflite.given(normal(1, 8, 8, 3), name="x")
    table = tflite.options("Conv2D", strideH=2, strideW=2, fusedActivationFunction=1)
    y = graph("CONV_2D", x, weights(8, 3, 3, 3), np.zeros(8, "f"), table=table)
    y = graph("RESHAPE", y, [1, -1])
    table = tflite.options("FullyConnected")
    y = graph("FULLY_CONNECTED", y, weights(4, 128), np.zeros(4, "f"), table=table)
    graph("SOFTMAX", y, table=tflite.options("Softmax", beta=1.0))
    return tflite.tflite_model(graph)


def integer_tflite():
    """int8 throughout, but for its input."""
    graph, table = tflite.Subgraph(), tflite.options("FullyConnected")
    y = tflite.given(normal(1, 16), name="x")
    y = graph("QUANTIZE", y, out=tflite.Tensor("int8", grid=(1 / 32, 0)))
    for w in weights(32, 16), weights(4, 32):
        steps, out = (
            tflite.fixed(np.int8(w * 127), (1 / 127, 0)),
            tflite.Tensor("int8", grid=(0.1, 0)),
        )
        y = graph("FULLY_CONNECTED", y, steps, None, table=table, out=out)
    shares = tflite.Tensor("int8", grid=(1 / 256, -128))
    graph("SOFTMAX", y, table=tflite.options("Softmax", beta=1.0), out=shares)
    return tflite.tflite_model(graph)


def exported():
    set_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Dense(288, 4)
    export(nn.SequentialCell(*layers), normal(1, 3, 8, 8), "net.mir")
    return "net.mir"


FAMILIES = {
    "cnn": (partial(cnn, 1, "Softmax"), (3, 8, 8)),
    "tflite": (keras_cnn, (8, 8, 3)),
    "int8 tflite": (integer_tflite, (16,)),
    "mir": (exported, (3, 8, 8)),
    "lstm": (networks.recurrent, (6, 5)),
    "gru": (partial(networks.recurrent, "GRU", 3), (6, 5)),
    "transformer": (networks.transformer, None),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_defaults_learn(cli, family):
    network, shape = FAMILIES[family]
    own, others = (
        patterns(120, *shape, seed=n) if shape else sentences(120, seed=n) for n in (0, 1)
    )
    mslite.convert(network(), trainable="all").save("net.msl")
    report = cli("finetune", "net.msl", saved("own.npz", own), "-o", "tuned.msl", "--json").json
    assert (report["samples"], report["after"]["samples"]) == (96, 24)
    assert accuracy("net.msl", others) < 0.6
    assert accuracy("tuned.msl", others) > 0.9


def test_a_folder_of_photos_teaches_a_new_head_its_names(cli):
    for seed, name in enumerate(names := ["cat", "dog <b>", "émeu"]):
        Path("photos", name).mkdir(parents=True)
        for width in range(40, 48):
            photo(seed, (width, 50)).save(f"photos/{name}/{width}.png")
    mslite.convert(classifier(), preprocess={"image": SETTINGS}, new_head="photos").save("net.msl")
    assert "accuracy 100.0%" in cli("finetune", "net.msl", "photos", "-o", "net.msl").out
    model = Model("net.msl")
    assert model.labels == tuple(names)
    for seed, name in enumerate(names):
        photo(seed, (90, 80)).resize((60, 55), Image.BICUBIC).save("new.png")
        assert name in cli("run", "net.msl", "new.png").out.splitlines()[1]


def test_samples_of_differing_lengths():
    Path("texts").mkdir()
    for length in range(3, 8):
        for n, (x, label) in enumerate(zip(*sentences(24, length, seed=length), strict=True)):
            np.savez(f"texts/{length}-{n}.npz", x=x, label=label)
    tuned = finetune(trainable(networks.transformer), "texts")
    assert accuracy(tuned.model, sentences(100, 6)) > 0.9


def test_floats_as_labels_are_a_regression():
    x, mixing = normal(300, 16), weights(4, 16).T
    tuned = finetune(trainable(), saved("own.npz", (x, x @ mixing)))
    others = normal(50, 16, seed=1)
    assert tuned.after.accuracy is None
    assert np.square(scores(tuned.model, others) - others @ mixing).mean() < 0.05


@pytest.fixture
def taught():
    """`net.msl` knows the patterns, and `wrong.npz` has them under other labels."""
    x, labels = patterns(80, 16)
    saved("wrong.npz", (x, (labels + 1) % 4))
    finetune(trainable(), saved("own.npz", (x, labels))).model.save("net.msl")
    return Path("net.msl").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("wrong.npz --validation own.npz", "worse on the 80 held-out samples"),
        ("own.npz --lr 1e4 --epochs 1", "worse on the 16 held-out samples"),
        ("own.npz --lr 1e38", "NaN or infinit"),
        ("wrong.npz --replay risky.replay", "high-risk samples"),
    ],
)
def test_a_worse_model_never_replaces_the_old_one(cli, taught, arguments, message):
    record("net.msl", "own.npz", tag="high-risk").save("risky.replay")
    cli("finetune", "net.msl", *arguments.split(), "-o", "net.msl").assert_error(message, 1)
    assert Path("net.msl").read_bytes() == taught


def test_an_embedded_set_guards_each_later_tuning(cli, taught):
    risky = record("net.msl", saved("risky.npz", patterns(4, 16, noise=0)), tag="high-risk")
    mslite.convert(taught, trainable="all", replay=risky, embed_replay=True).save("net.msl")
    assert cli("finetune", "net.msl", "own.npz", "-o", "net.msl").status == 0
    assert cli("replay", "check", "net.msl").status == 0
    cli("finetune", "net.msl", "wrong.npz", "-o", "net.msl").assert_error("4 of 4 high-risk", 1)


def test_an_embedded_set_guards_a_single_score_each_time_whatever_the_labels():
    x, w = normal(50, 16), normal(16, 1)
    source = onnx_model("(float[n, 16] x) => (float[n, 1] y) { y = MatMul(x, w) }", w=w)
    near, far = (saved(f"{factor}.npz", (x, factor * x @ w)) for factor in (1.002, 2))
    risky = record(mslite.convert(source), near, tag="high-risk", tolerance=0.05)
    model = mslite.convert(source, trainable="all", replay=risky, embed_replay=True)
    tuned = finetune(model, near, lr=1e-4, epochs=1).model
    for samples in far, saved("classes.npz", (x, (x @ w < 0).ravel().astype(int))):
        with pytest.raises(mslite.CheckError, match="high-risk"):
            finetune(tuned, samples)
    trainer = Trainer(model)
    trainer.set_weights({name: 2 * x for name, x in trainer.get_weights().items()})
    with pytest.raises(mslite.CheckError, match=r"samples, by their tolerance$"):
        trainer.accept(range(0))


X, LABELS = patterns(8, 16)


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"x": X}, "", "it has no label"),
        ({"x": X, "label": LABELS + 1}, "", "the label is 4, but the model has 4 classes"),
        ({"x": X, "label": LABELS.astype("U1").astype(object).astype("U") + "a"}, "", "--new-head"),
        ({"x": X[:, 1:], "label": LABELS}, "", "input 'x'"),
        ({"x": X * np.nan, "label": LABELS}, "", "it holds NaN"),
        ({"x": X[:1], "label": LABELS[:1]}, "", "one sample cannot be both"),
        ({"x": X, "label": LABELS}, "--epochs 0", "epochs"),
        ({"x": X, "label": LABELS}, "--lr nan", "must be a positive number"),
        ({"x": X, "label": LABELS}, "--clip 2", "--clip needs --privacy"),
        ({"x": X, "label": LABELS}, "--attack pgd", "needs a positive --epsilon"),
        ({"x": X, "label": LABELS}, "--device abacus", "there is no device 'abacus'"),
        ({"x": X, "label": LABELS}, "-o own.npz", "would replace 'own.npz'"),
    ],
)
def test_bad_input_is_explained(cli, arrays, options, message):
    trainable().save("net.msl")
    np.savez("own.npz", **arrays)
    cli("finetune", "net.msl", "own.npz", "-o", "out.msl", *options.split()).assert_error(message)
    assert not Path("out.msl").exists()


def test_a_model_that_is_not_trainable_is_explained(cli):
    onnx.save(networks.dense(), "net.onnx")
    mslite.convert("net.onnx").save("net.msl")
    for model in "net.msl", "net.onnx":
        result = cli("finetune", model, saved("own.npz", (X, LABELS)), "-o", "out.msl")
        result.assert_error("--trainable")
