"""`Trainer`: its steps beside PyTorch's, its weights, and the models that it makes."""

from pathlib import Path

import numpy as np
import pytest
from learning.networks import CNN, DENSE, cnn, dense, patterns, scores, trainable
from support.models import normal, onnx_model
from support.tools import require_module

import mslite
from mslite.lite import Interpreter, Model, Trainer

X, LABELS = patterns(12, 16)


class TorchCnn:
    """`cnn`, with its normalization folded into the first layer, as a trainer has it."""

    def __init__(self, torch):
        factor = CNN["gain"] / np.sqrt(CNN["variance"] + 1e-5)
        folded = (
            CNN["stem.weight"] * factor[:, None, None, None],
            CNN["shift"] - CNN["mean"] * factor,
        )
        others = [CNN[f"{x}.{y}"] for x in ("middle", "fc") for y in ("weight", "bias")]
        self.weights = [torch.tensor(x, requires_grad=True) for x in (*folded, *others)]
        self.torch, self.functions = torch, torch.nn.functional

    def __call__(self, x):
        f, w = self.functions, self.weights
        y = f.conv2d(self.torch.tensor(x), w[0], w[1], stride=2, padding=1).relu()
        y = f.max_pool2d(f.conv2d(y, w[2], w[3], padding=1).relu(), 2)
        return f.linear(y.flatten(1), w[4], w[5])


@pytest.mark.parametrize(
    ("batch", "last", "optimizer", "targets"),
    [
        ("n", "Identity", "adam", False),
        (1, "Softmax", "sgd", False),
        (3, "LogSoftmax", "sgd", False),
        ("n", "Identity", "sgd", True),
    ],
)
def test_steps_follow_pytorch(batch, last, optimizer, targets):
    torch = require_module("torch")
    peer, trainer = TorchCnn(torch), Trainer(mslite.convert(cnn(batch, last), trainable="all"), 1)
    if optimizer == "adam":
        rule, how = torch.optim.Adam(peer.weights, 0.01, (0.9, 0.99)), {}
    else:
        rule, how = torch.optim.SGD(peer.weights, 0.01, 0.8), {"momentum": 0.8}
    loss_of = peer.functions.mse_loss if targets else peer.functions.cross_entropy
    for seed in range(6):
        x, labels = patterns(5, 3, 8, 8, seed=seed)
        labels = normal(5, 4) if targets else labels
        rule.zero_grad()
        (wanted := loss_of(peer(x), torch.tensor(labels))).backward()
        rule.step()
        found = trainer.step({"x": x}, labels, 0.01, optimizer=optimizer, **how)
        assert found == pytest.approx(wanted.item(), rel=1e-4)
    logits = peer(x[:3]).detach()
    wanted = {"Softmax": logits.softmax(1), "LogSoftmax": logits.log_softmax(1)}.get(last, logits)
    rows = 1 if batch == 1 else 3
    np.testing.assert_allclose(trainer.predict({"x": x[:rows]})["y"], wanted[:rows], atol=1e-4)


def test_a_confidently_wrong_softmax_still_has_a_gradient():
    model = onnx_model(
        "(float[1, 2] x) => (float[1, 2] y) { z = MatMul(x, w) y = Softmax(z) }",
        w=np.float32([[200, 0], [0, 200]]),
    )
    trainer = Trainer(mslite.convert(model, trainable="all"))
    assert trainer.step({"x": [[1.0, 0.0]]}, [1], 1, optimizer="sgd") == pytest.approx(200)
    assert trainer.step({"x": [[1.0, 0.0]]}, [1], 1, optimizer="sgd") == pytest.approx(198)


def test_a_proximal_pull_holds_the_weights_near_their_start():
    def distance(**how):
        trainer = Trainer(trainable())
        start = trainer.get_weights()
        for _ in range(30):
            trainer.step({"x": X}, LABELS, 0.1, optimizer="sgd", **how)
        return sum(np.square(x - start[name]).sum() for name, x in trainer.get_weights().items())

    assert distance(proximal=5) < distance() / 10


def test_a_saved_model_has_the_weights_and_passes_its_self_check(cli):
    trainer = Trainer(trainable())
    assert bytes(trainer.to_model()) == bytes(trainable())
    trainer.add({"x": X}, LABELS)
    trainer.fit(3)
    trainer.save("tuned.msl")
    w1, b1, w2, b2 = (weights := trainer.get_weights()).values()
    np.testing.assert_allclose(
        scores("tuned.msl", X), np.tanh(X @ w1.T + b1) @ w2.T + b2, atol=1e-5
    )
    assert cli("replay", "check", "tuned.msl").status == 0
    other = Trainer(trainable())
    other.set_weights(weights)
    assert bytes(other.to_model()) == Path("tuned.msl").read_bytes()


def test_converting_a_tuned_model_again_leaves_only_its_inference():
    trainer = Trainer(trainable())
    trainer.step({"x": X}, LABELS, 0.1)
    plain = mslite.convert(bytes(trainer.to_model()))
    np.testing.assert_allclose(scores(plain, X), trainer.predict({"x": X})["y"], atol=1e-5)
    with pytest.raises(mslite.Error, match="not trainable"):
        Trainer(plain)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t: t.step({"x": X}, LABELS + 1), "the label is 4, but the model has 4 classes"),
        (lambda t: t.step({"x": X}, LABELS - 1), "the label is -1"),
        (lambda t: t.step({"x": X}, LABELS[1:]), "one row for each sample"),
        (lambda t: t.step({"x": X}, normal(12, 3)), "the label has 3 floats"),
        (lambda t: t.step({"x": X[:, 1:]}, LABELS), "input 'x'"),
        (lambda t: t.step({"z": X}, LABELS), "'z'"),
        (lambda t: t.step({"x": X * np.nan}, LABELS), "NaN or infinite"),
        (lambda t: t.step({"x": X[:0]}, LABELS[:0]), "there are no samples"),
        (lambda t: t.step({"x": X}, LABELS, -1), "must be a positive number"),
        (lambda t: t.step({"x": X}, LABELS, optimizer="lion"), "the optimizer is one of"),
        (lambda t: t.fit(), "there are no samples"),
        (lambda t: t.evaluate(range(3)), "has only 0 samples"),
        (lambda t: t.set_weights({"tail": 0}), "no trainable weight 'tail'"),
        (lambda t: t.set_weights({"first.bias": normal(32), "second.bias": normal(5)}), "shape"),
        (lambda t: t.set_weights({"first.bias": normal(32) * np.inf}), "NaN or infinity"),
        (lambda t: t.save("missing/net.msl"), "cannot write 'missing/net.msl'"),
    ],
)
def test_a_mistake_changes_nothing(mistake, message):
    trainer = Trainer(trainable())
    with pytest.raises(mslite.Error, match=message):
        mistake(trainer)
    assert (trainer.sample_count, bytes(trainer.to_model())) == (0, bytes(trainable()))


@pytest.mark.parametrize(("network", "shape"), [(cnn, (3, 8, 8)), (dense, (16,))])
def test_the_memory_that_inspect_states_is_what_training_needs(cli, network, shape):
    trainable(network).save("net.msl")
    facts = cli("inspect", "net.msl", "--threads", "1", "--json").json["training"]
    assert f"{facts['memory_bytes']} bytes" in cli("inspect", "net.msl", "--threads", "1").out
    stated, (x, labels) = facts["memory_bytes"] + 500 * facts["sample_bytes"], patterns(500, *shape)

    def train(limit):
        trainer = Trainer("net.msl", 1, memory_limit=limit)
        trainer.add({"x": x}, labels)
        trainer.fit(1, batch_size=64)
        trainer.evaluate()

    train(stated)
    with pytest.raises(mslite.Error, match="limit"):
        train(stated // 2)


def test_a_stored_model_still_learns():
    """Never write this file again. It is `dense`, converted with `trainable="all"`."""
    old, new = Trainer(Path(__file__).with_name("v2-trainable.msl")), Trainer(trainable())
    for _ in range(3):
        assert old.step({"x": X}, LABELS, 0.1) == pytest.approx(
            new.step({"x": X}, LABELS, 0.1), 1e-4
        )
    Interpreter(Model(bytes(old.to_model()))).self_check()


@pytest.mark.parametrize(
    ("ending", "outputs", "label"),
    [
        ("y = Sigmoid(z)", 1, 1),
        ("y = Identity(z)", 1, 0),
        ("y = Sigmoid(z)", 3, 2),
        ("e = Exp(z) s = ReduceSum(e) y = Div(e, s)", 3, 2),
    ],
)
def test_the_loss_suits_the_way_that_a_model_ends(ending, outputs, label):
    w, x = normal(16, outputs) / 4, X[0]
    text = f"(float[1, 16] x) => (float[1, {outputs}] y) {{ z = MatMul(x, w) {ending} }}"
    z, is_wanted = x @ w, np.eye(outputs)[label] if outputs > 1 else label
    wanted = np.logaddexp(0, z * (1 - 2 * is_wanted)).sum()
    wanted = np.log(np.exp(z).sum()) - z[label] if "Exp" in ending else wanted
    model = mslite.convert(onnx_model(text, w=w), trainable="all")
    for each in model, mslite.convert(bytes(model), trainable="all"):
        assert Trainer(each).step({"x": [x]}, [label]) == pytest.approx(wanted, 1e-5)


@pytest.mark.parametrize("ending", ["Identity", "Softmax<axis = 1>"])
def test_a_map_of_scores_takes_a_class_for_each_pixel(ending):
    w, x, labels = normal(3, 2, 1, 1), normal(1, 2, 4, 3), np.arange(12).reshape(4, 3) % 3
    text = f"(float[1, 2, 4, 3] x) => (float[1, 3, 4, 3] y) {{ z = Conv(x, w) y = {ending}(z) }}"
    z = np.einsum("oi,ihw->ohw", w[..., 0, 0], x[0])
    wanted = (np.log(np.exp(z).sum(0)) - np.take_along_axis(z, labels[None], 0)).mean()
    trainer = Trainer(mslite.convert(onnx_model(text, w=w), trainable="all"))
    assert trainer.step({"x": x}, [labels]) == pytest.approx(wanted, 1e-5)


def test_a_new_head_moves_along_its_gradient_and_not_by_its_signs():
    trainer = Trainer(mslite.convert(dense(), new_head=3))
    weight, bias = trainer.get_weights().values()
    trainer.step({"x": X[:1]}, [1])
    hidden = np.tanh(DENSE["w1"] @ X[0] + DENSE["b1"])
    powers = np.exp(weight @ hidden + bias)
    wanted = np.outer(np.eye(3)[1] - powers / powers.sum(), hidden)
    found = trainer.get_weights()["second.weight"] - weight
    np.testing.assert_allclose(found / found.std(), wanted / wanted.std(), atol=1e-4)
