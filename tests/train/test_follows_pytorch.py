"""Whole networks follow PyTorch's loss for 20 jitted steps from the same weights."""

import numpy as np
import pytest
from support.twins import assert_close, pytorch

from mslite.train import jit, nn, value_and_grad

STEPS, BATCH, CLASSES, TOKENS = 20, 8, 4, 12


def cnn(nn):
    return nn.Sequential(
        nn.Conv2d(1, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, padding=1, groups=8, bias=False), nn.BatchNorm2d(8), nn.ReLU6(),
        nn.Conv2d(8, 12, 1), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(48, CLASSES),
    )  # fmt: skip


def reader(nn, body, run):
    class Reader(getattr(nn, "Cell", None) or nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(TOKENS, 16)
            self.body = body
            self.head = nn.Linear(16, CLASSES)

        def construct(self, tokens):
            return self.head(run(self.body, self.embedding(tokens)))

        forward = construct

    return Reader()


def lstm(nn):
    body = nn.LSTM(16, 8, 2, batch_first=True, bidirectional=True)
    return reader(nn, body, lambda body, x: body(x)[0][:, -1])


def transformer(nn):
    body = nn.TransformerEncoderLayer(16, 4, 32, 0.0, "gelu", batch_first=True)
    return reader(nn, body, lambda body, x: body(x).mean(1))


def batches(make):
    """The label shows in the input, so that there is something to learn."""
    rng = np.random.default_rng(0)
    for labels in rng.integers(0, CLASSES, (STEPS, BATCH)):
        if make is cnn:
            x = rng.standard_normal((BATCH, 1, 8, 8), np.float32)
            x[np.arange(BATCH), 0, 2 * labels] += 3
        else:
            x = rng.integers(0, TOKENS // CLASSES, (BATCH, 6)) * CLASSES + labels[:, None]
        yield x, labels


@pytest.mark.parametrize(
    ("make", "rule", "rate", "options"),
    [
        (cnn, "SGD", 0.05, {"momentum": 0.9}),
        (lstm, "Adam", 0.02, {}),
        # The keys' bias has no gradient but rounding errors, which a smaller eps would blow up.
        (transformer, "AdamW", 0.01, {"eps": 1e-4}),
    ],
)
def test_training_follows_pytorch(make, rule, rate, options):
    torch = pytorch()
    net, module, criterion = make(nn).set_train(), make(torch.nn), nn.CrossEntropyLoss()
    net.load_state_dict(module.state_dict())
    optimizer = getattr(nn, rule)(net.trainable_params(), rate, **options)
    their_optimizer = getattr(torch.optim, rule)(module.parameters(), rate, **options)
    differentiate = value_and_grad(lambda x, y: criterion(net(x), y), None, net.trainable_params())

    @jit
    def step(x, labels):
        loss, gradients = differentiate(x, labels)
        optimizer(gradients)
        return loss

    ours, theirs = [], []
    for x, labels in batches(make):
        ours.append(step(x, labels).item())
        loss = torch.nn.functional.cross_entropy(module(torch.tensor(x)), torch.tensor(labels))
        their_optimizer.zero_grad()
        loss.backward()
        their_optimizer.step()
        theirs.append(loss.item())

    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)
    assert ours[-1] < ours[0] / 2
    assert_close(net.set_train(False)(x), module.eval()(torch.tensor(x)))
