"""Differentially private training: its clipping, its noise and its budget."""

from contextlib import suppress

import dp_accounting
import numpy as np
import pytest
from learning.networks import DENSE, accuracy, patterns, saved, trainable

import mslite
from mslite.learning import Privacy, finetune, finetuning, stepping
from mslite.learning.stepping import fit_privately
from mslite.lite import Trainer
from mslite.privacy import Budget


def gradient(x, label):
    """Of `dense`, for one sample, as one vector."""
    w1, b1, w2, b2 = DENSE.values()
    hidden = np.tanh(w1 @ x + b1)
    powers = np.exp(w2 @ hidden + b2)
    d2 = powers / powers.sum() - np.eye(4)[label]
    d1 = w2.T @ d2 * (1 - hidden**2)
    return np.concatenate([np.outer(d1, x).ravel(), d1, np.outer(d2, hidden).ravel(), d2])


def test_each_sample_is_clipped_before_the_noise_is_added(monkeypatch):
    sums, deviations, (x, labels) = [], [], patterns(16, 16)

    class Spy(np.ndarray):
        def __array_ufunc__(self, function, method, total, noise, out):
            sums.append(total.copy())
            return total

    def noise(count, deviation):
        deviations.append(deviation)
        return np.zeros(count).view(Spy)

    monkeypatch.setattr(stepping, "gaussian_noise", noise)
    gradients = np.array(list(map(gradient, x, labels)))
    lengths = np.linalg.norm(gradients, axis=1, keepdims=True)
    clip, trainer = float(np.median(lengths)), Trainer(trainable())
    fit_privately(trainer, trainer.add({"x": x}, labels), Privacy(Budget(9), clip, 3), epochs=1)
    wanted = (gradients * np.minimum(clip / lengths, 1)).sum(0)
    np.testing.assert_allclose(np.concatenate(sums), wanted, atol=1e-4)
    assert deviations == [3 * clip] * 4


def test_it_learns_within_its_budget_and_never_twice_alike(cli):
    trainable().save("net.msl")
    arguments = "net.msl", saved("own.npz", patterns(1000, 16)), "--privacy", "3", "--json"
    first, second = (cli("finetune", *arguments, "-o", x).json for x in ("a.msl", "b.msl"))
    assert 2.9 < first["privacy"]["epsilon"] <= 3
    assert first["after"]["loss"] != second["after"]["loss"]
    assert accuracy("a.msl", patterns(200, 16, seed=1)) > 0.9


def test_one_sample_more_changes_what_is_trained_on_by_that_sample_at_most(monkeypatch):
    """The budget assumes so, and a shuffled split would move many."""
    trained, (x, labels) = [], patterns(61, 16)

    def add(trainer, lessons):
        trained.append({lesson.inputs[0].tobytes() for lesson in lessons})
        return honest(trainer, lessons)

    honest, model = finetuning._add, trainable()
    monkeypatch.setattr(finetuning, "_add", add)
    for first in 0, 1:
        samples = saved("own.npz", (x[first:], labels[first:]))
        with suppress(mslite.CheckError):
            finetune(model, samples, epochs=1, privacy=Privacy(Budget(9), noise=3))
    held, more, _, fewer = trained
    assert 5 < len(held) < 20
    assert more ^ fewer <= {x[0].tobytes()}


def test_a_spent_budget_stops_training():
    x, labels = patterns(200, 16)
    trainer, privacy = Trainer(trainable()), Privacy(Budget(2), noise=2)
    samples = trainer.add({"x": x}, labels)
    steps = fit_privately(trainer, samples, privacy, epochs=1000, batch_size=20)

    def epsilon(count):
        step = dp_accounting.PoissonSampledDpEvent(0.1, dp_accounting.GaussianDpEvent(2))
        return dp_accounting.rdp.RdpAccountant(range(2, 33)).compose(step, count).get_epsilon(1e-5)

    assert epsilon(steps) <= 2 < epsilon(steps + 1)
    spent = bytes(trainer.to_model())
    with pytest.raises(mslite.Error, match="does not cover one step"):
        fit_privately(trainer, samples, privacy, batch_size=20)
    assert bytes(trainer.to_model()) == spent
