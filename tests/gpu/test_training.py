"""Jitted steps on a GPU."""

import copy
import pickle

import numpy as np
import pytest
from support.models import normal

import mslite
from mslite import train
from mslite.lite.gpu.tensors import DeviceArray
from mslite.train import Tensor, grad, jit, nn


def convolutions():
    return nn.SequentialCell(
        *(
            nn.Conv2d(3, 8, 3, 2, 1),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.Conv2d(8, 8, 3, 1, 1, groups=8),
        ),
        *(nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.2), nn.Dense(32, 4)),
    )


def transformer():
    block = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
    return nn.SequentialCell(nn.Embedding(20, 8), block, nn.Flatten(), nn.Dense(40, 4))


DATA = {
    convolutions: normal(32, 3, 8, 8),
    transformer: np.random.default_rng(0).integers(20, size=(32, 5)),
}
LABELS = np.arange(32) % 4


def fitted(network, device):
    train.set_seed(0)
    net = network()
    optimizer = nn.SGD(net.trainable_params(), 0.05, momentum=0.9)
    model = train.Model(net, nn.CrossEntropyLoss(), optimizer, ["accuracy"], device=device)
    return model, model.fit((DATA[network], LABELS), epochs=3, batch_size=16, progress=False)


@pytest.mark.parametrize("network", DATA, ids=lambda network: network.__name__)
def test_fitting_follows_the_cpu(device, network):
    (model, history), (expected, wanted) = (fitted(network, x) for x in (device, "cpu"))
    assert all(isinstance(x._value.held, DeviceArray) for x in model.optimizer.parameters)
    assert history["loss"][-1] < history["loss"][0]
    np.testing.assert_allclose(history["loss"], wanted["loss"], rtol=1e-4)
    for net in copy.deepcopy(model.network), pickle.loads(pickle.dumps(model.network)):
        for name, x in net.parameters_dict().items():
            y = expected.network.parameters_dict()[name]
            np.testing.assert_allclose(x.numpy(), y.numpy(), atol=1e-4, err_msg=name)


def test_weights_stay_on_the_device_between_steps(device, monkeypatch):
    layer = nn.Dense(4, 2)
    optimizer = nn.Adam(layer.trainable_params(), 0.1)
    gradients = train.value_and_grad(lambda x: (layer(x) ** 2).mean(), None, optimizer.parameters)

    def update(x):
        loss, found = gradients(x)
        optimizer(found)
        return loss

    step, x = jit(update, device), normal(8, 4)
    first, fetched, fetch = float(step(x)), [], DeviceArray.__array__
    monkeypatch.setattr(
        DeviceArray, "__array__", lambda y, *a, **k: fetched.append(y.shape) or fetch(y, *a, **k)
    )
    assert [float(step(x)) for _ in range(5)][-1] < first
    assert fetched == [()] * 5


def test_work_that_would_stay_on_the_cpu_is_no_secret(device):
    square = jit(lambda x: (x @ x).sum(), device)
    for outer in grad(square), jit(lambda x: square(x) + 1):
        with pytest.warns(UserWarning, match="stays on 'cpu'"):
            outer(Tensor(normal(2, 2)))
    found = jit(grad(square), device)(Tensor(np.ones((2, 2), "f")))
    np.testing.assert_array_equal(found.numpy(), np.full((2, 2), 4))
    with pytest.raises(mslite.Error, match="only jitted steps run on"):
        train.Model(nn.Dense(2, 2), jit=False, device=device)
    with pytest.raises(mslite.Error, match="there is no device 'bogus'"):
        train.Model(nn.Dense(2, 2), device="bogus")


def test_a_bad_label_is_explained(device):
    net = nn.Dense(3, 4)
    model = train.Model(
        net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 0.1), device=device
    )
    with pytest.raises(mslite.Error, match="expects labels from 0 to 3"):
        model.fit((normal(4, 3), np.int64([0, 1, 2, 9])), progress=False)
