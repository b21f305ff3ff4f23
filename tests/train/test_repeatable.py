"""A step gives the same bits on any number of threads."""

import numpy as np
import pytest
from support.models import normal

from mslite.train import Tensor, jit, nn, set_seed, set_threads, value_and_grad


def images():
    body = [nn.Conv2d(3, 24, 3, padding=1), nn.BatchNorm2d(24), nn.ReLU(), nn.MaxPool2d(2)]
    body += [nn.Conv2d(24, 24, 3, 2, 1, groups=24), nn.ReLU6(), nn.Conv2d(24, 40, 3, 2, 1)]
    return [*body, nn.Flatten(), nn.Dropout(0.2), nn.Dense(360, 7)], normal(13, 3, 22, 22)


def tokens():
    block = nn.TransformerEncoderLayer(48, 4, 100, activation="gelu", batch_first=True)
    return [block, nn.Flatten(), nn.Dense(35 * 48, 7)], normal(21, 35, 48)


@pytest.mark.parametrize("network", [images, tokens])
def test_threads_change_no_bit(network):
    layers, x = network()
    net, loss = nn.Sequential(*layers), nn.CrossEntropyLoss()
    net.set_train(True)
    labels = Tensor(np.arange(len(x)) % 7)
    step = jit(value_and_grad(lambda x: loss(net(x), labels), None, net.trainable_params()))
    results = []
    try:
        for threads in 1, 2, 3:
            set_threads(threads)
            set_seed(0)
            value, gradients = step(Tensor(x))
            results.append([y.numpy().tobytes() for y in (value, *gradients)])
    finally:
        set_threads(None)
    assert results[0] == results[1] == results[2]
