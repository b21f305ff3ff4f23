"""Model's loop, metrics, callbacks and reports."""

import json

import numpy as np
import pytest
from support.tools import require_module

import mslite
from mslite import train
from mslite.train import Model, nn, ops
from mslite.train.data import Dataset

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(21, 4)).astype(np.float32), RNG.integers(0, 7, 21)


def classifier(metrics="accuracy", **options):
    train.set_seed(1)
    net = nn.SequentialCell(nn.Dense(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dense(8, 7))
    optimizer = nn.SGD(net.trainable_params(), 0.1, 0.9, **options)
    return Model(net, nn.CrossEntropyLoss(), optimizer, metrics)


class Identity(nn.Cell):
    def construct(self, x):
        return x


def test_fit_evaluate_and_predict_follow_a_pytorch_loop():
    torch, model = require_module("torch"), classifier()
    layers = torch.nn
    peer = layers.Sequential(
        layers.Linear(4, 8), layers.BatchNorm1d(8), layers.ReLU(), layers.Linear(8, 7)
    )
    weights = {name: torch.tensor(x.numpy()) for name, x in model.network.parameters_dict().items()}
    peer.load_state_dict(weights, strict=False)
    optimizer, loss = torch.optim.SGD(peer.parameters(), 0.1, 0.9), layers.CrossEntropyLoss()
    expected = {"loss": [], "accuracy": [], "val_loss": [], "val_accuracy": []}
    inputs, labels = torch.tensor(X), torch.tensor(Y)
    for _ in range(3):
        seen = []
        for x, y in zip(inputs.split(8), labels.split(8), strict=True):
            optimizer.zero_grad()
            seen.append(peer.train()(x))
            loss(seen[-1], y).backward()
            optimizer.step()
        for prefix, scores in ("", torch.cat(seen)), ("val_", peer.eval()(inputs)):
            expected[f"{prefix}loss"].append(loss(scores, labels).item())
            expected[f"{prefix}accuracy"].append(
                (scores.argmax(1) == labels).double().mean().item()
            )

    history = model.fit((X, Y), epochs=3, batch_size=8, shuffle=False, validation=(X, Y))

    assert history == {name: pytest.approx(x, rel=1e-4) for name, x in expected.items()}
    batches = Dataset.from_arrays(X, Y).batch(8)
    assert model.evaluate(batches) == {k: history[f"val_{k}"][-1] for k in ("loss", "accuracy")}
    for data in X, batches:
        np.testing.assert_allclose(model.predict(data), scores.detach(), atol=1e-4)


def test_metrics_agree_with_scikit_learn_whatever_the_batches():
    peer = require_module("sklearn.metrics")
    scores, values = np.random.default_rng(1).normal(size=(2, 21, 7)).astype(np.float32)

    def evaluate(loss, metrics, *data):
        return Model(Identity(), loss, metrics=metrics).evaluate(data, batch_size=8)

    labels = np.where(np.arange(21) % 5, Y, -100)
    found = evaluate(nn.CrossEntropyLoss(), ["accuracy", "top5_accuracy"], scores, labels)
    kept = Y[labels >= 0], scores[labels >= 0]
    for name, k in ("accuracy", 1), ("top5_accuracy", 5):
        assert found[name] == pytest.approx(peer.top_k_accuracy_score(*kept, k=k, labels=range(7)))
    for loss in nn.CrossEntropyLoss(), nn.CrossEntropyLoss(np.arange(1.0, 8)):
        whole = float(loss(scores, labels))
        assert evaluate(loss, None, scores, labels)["loss"] == pytest.approx(whole, rel=1e-5)
    own = {"a": "mae", "b": "mse", "c": lambda outputs, labels: ops.abs(outputs - labels).mean()}
    found = evaluate(nn.MSELoss(reduction="sum"), own, scores, values)
    mae, mse = peer.mean_absolute_error(values, scores), peer.mean_squared_error(values, scores)
    assert found == pytest.approx({"loss": 7 * mse, "a": mae, "b": mse, "c": mae}, rel=1e-5)
    truth = (values > 0).astype(np.float32)
    for loss, outputs in (
        (nn.BCEWithLogitsLoss(), scores),
        (nn.BCELoss(), 1 / (1 + np.exp(-scores))),
    ):
        found = evaluate(loss, "accuracy", outputs, truth)
        assert found["accuracy"] == pytest.approx(1 - peer.hamming_loss(truth, scores > 0))


def test_a_network_can_give_its_own_loss_and_data_can_come_from_a_generator():
    class Centre(nn.Cell):
        def __init__(self):
            self.centre = train.Parameter(np.zeros(4))

        def construct(self, x):
            return ((x - self.centre) ** 2).sum(1)

    net = Centre()
    model = Model(net, optimizer=nn.SGD(net.trainable_params(), 0.5))
    model.fit(Dataset.from_generator(lambda: [X]))
    np.testing.assert_allclose(net.centre.numpy(), X.mean(0), atol=1e-6)


def test_callbacks_see_every_event_and_modes_come_back():
    model, events = classifier(), []

    class Recorder(train.Callback):
        def on_train_begin(self, run):
            events.append("begin")

        def on_step_end(self, run):
            events.append((run.step, model.network[1].training))
            if run.step == 3:
                run.stop()

        def on_epoch_end(self, run):
            events.append(f"epoch {run.epoch}")

        def on_train_end(self, run):
            events.append("end")

    model.network[0].set_train()
    model.fit((X, Y), epochs=5, batch_size=11, validation=(X, Y), callbacks=[Recorder()])
    assert events == ["begin", (1, True), (2, True), "epoch 1", (3, True), "end"]
    assert [cell.training for cell in model.network] == [True, False, False, False]


def test_without_jit_the_network_sees_its_values():
    class Spy(nn.Cell):
        def construct(self, x):
            seen.append(x.numpy())
            return x

    jitted, seen, parts = classifier(), [], classifier()
    net = nn.SequentialCell(Spy(), parts.network)
    eager = Model(net, nn.CrossEntropyLoss(), parts.optimizer, jit=False)
    found, expected = (m.fit((X, Y), batch_size=7, shuffle=False) for m in (eager, jitted))
    assert found["loss"] == pytest.approx(expected["loss"], rel=1e-5)
    np.testing.assert_array_equal(np.concatenate(seen), X)


def test_calls_of_fit_continue_each_other():
    once, twice = classifier(), classifier()
    whole = once.fit((X, Y), epochs=2, batch_size=7)["loss"]
    assert whole == [twice.fit((X, Y), batch_size=7)["loss"][0] for _ in range(2)]


def test_early_stopping_ends_on_the_best_weights_across_a_resume(tmp_path):
    held_out = X, np.where(np.arange(21) < 8, Y, (Y + 1) % 7)
    for epochs in 2, 50, 50:
        model, stopping = classifier(), train.EarlyStopping(patience=3)
        losses = model.fit(
            (X, Y), epochs=epochs, validation=held_out, callbacks=stopping, checkpoint=tmp_path
        )["val_loss"]
        assert model.evaluate(held_out)["loss"] == min(losses)
        assert len(losses) == min(epochs, np.argmin(losses) + 4) < 50


def test_tensorboard_reads_the_curves_of_an_interrupted_run(tmp_path):
    events = require_module("tensorboard.backend.event_processing.event_accumulator")
    losses = {}

    class Interrupting(train.Callback):
        def on_step_end(self, run):
            is_new, losses[run.step] = run.step not in losses, run.metrics["loss"]
            if run.step == 5 and is_new:
                raise KeyboardInterrupt

    options = {"checkpoint": tmp_path, "log_dir": tmp_path, "callbacks": Interrupting()}
    with pytest.raises(KeyboardInterrupt):
        classifier().fit((X, Y), epochs=2, batch_size=7, **options)
    history = classifier().fit((X, Y), epochs=2, batch_size=7, **options)

    read = events.EventAccumulator(str(tmp_path)).Reload()
    for tag, expected in {
        "step/loss": list(losses.items()),
        "epoch/accuracy": zip((3, 6), history["accuracy"], strict=True),
        "epoch/learning_rate": [(3, 0.1), (6, 0.1)],
    }.items():
        assert [(x.step, x.value) for x in read.Scalars(tag)] == [
            (step, np.float32(value)) for step, value in expected
        ]
    lineage = json.loads((tmp_path / "lineage.json").read_text())
    assert (
        json.loads(read.Tensors("lineage/text_summary")[-1].tensor_proto.string_val[0]) == lineage
    )
    assert (lineage["seed"], lineage["versions"]["mslite"]) == (1, mslite.__version__)
    assert lineage["options"]["data.sha256"] == Dataset.from_arrays(X, Y).checksum()
    assert lineage["options"]["optimizer.learning_rate"] == 0.1


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(capsys, monkeypatch):
    for name in "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE":
        monkeypatch.delenv(name, raising=False)
    model = classifier({"[/odd]": "accuracy"})
    model.fit((X, Y), progress=False)
    history = model.fit((X, Y), epochs=2)
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines()), "\x1b" in err) == ("", 2, False)
    assert f"Epoch 2/2  loss {history['loss'][1]:.4g}  [/odd] " in err
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    model.fit((X, Y))
    assert "━" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda m: Model(m.network, nn.MSELoss), "no loss"),
        (lambda m: Model(m.network, metrics="acuracy"), "'accuracy'"),
        (lambda m: Model(nn.Dense(1, 1), None, m.optimizer), "another network"),
        (lambda m: Model(m.network).fit(X), "no optimizer"),
        (lambda m: m.fit(X), "no labels"),
        (lambda m: m.fit((X, Y[1:])), "one row for each sample"),
        (lambda m: m.fit(iter([(X, Y)])), "from_generator"),
        (lambda m: m.fit(Dataset.from_generator([(X[0], Y[0])])), "not a batch"),
        (lambda m: m.fit(Dataset.from_arrays(X, Y).batch(2), batch_size=2), "already"),
        (lambda m: m.fit(Dataset.from_arrays(X, Y).batch(99, drop_remainder=True)), "no batch"),
        (lambda m: m.fit((X[:, :3], Y)), r"(?s)layer '0'.*test_model\.py"),
        (lambda m: m.fit((X, Y), callbacks=train.EarlyStopping()), "validation data"),
        (lambda m: m.fit((X, Y), checkpoint_every=1), "needs a checkpoint"),
        (lambda m: m.fit((X, Y), log_dir=__file__), "cannot make the folder"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(mslite.Error, match=message):
        misuse(classifier())
