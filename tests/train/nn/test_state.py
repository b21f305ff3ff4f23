"""Giving and taking a cell's parameters by name."""

import numpy as np
import pytest
from support.twins import assert_close, normal, pytorch

from mslite import Error
from mslite.train import nn


def network(nn=nn):
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))


def test_a_state_goes_to_pytorch_and_back():
    torch, x = pytorch(), normal(5, 3)
    net, module, other = network(), network(torch.nn), network()
    net.set_train()(x)
    module.load_state_dict({name: torch.tensor(x) for name, x in net.state_dict().items()})
    assert other.load_state_dict(module.state_dict()) == ([], [])
    assert_close(other(x), module.eval()(torch.tensor(x)))
    np.testing.assert_array_equal(other(x), net.set_train(False)(x))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("1.bias"), "lacks '1.bias'"),
        (lambda state: state.update(extra=1), "has the unexpected 'extra'"),
        (
            lambda state: state.update({"1.bias": np.zeros(5)}),
            r"'1.bias' has shape \(5,\).* \(4,\)",
        ),
        (lambda state: state.update({"1.bias": "text"}), "'1.bias' is <U4"),
        (lambda state: state.update({"1.bias": [[1], []]}), "'1.bias' in the state is no array"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    net, state = network(), network().state_dict()
    before = net.state_dict()
    change(state)
    with pytest.raises(Error, match=message):
        net.load_state_dict(state)
    np.testing.assert_equal(net.state_dict(), before)


def test_a_partial_state_loads_on_request():
    net = nn.Dense(2, 2)
    assert net.load_state_dict({"bias": [1, 2], "old": 0}, strict=False) == (["weight"], ["old"])
    assert net.bias.tolist() == [1, 2]
    assert net.bias.dtype == np.float32


def test_a_tied_weight_has_both_names_and_needs_one():
    net = nn.SequentialCell(nn.Embedding(3, 2), nn.Dense(2, 3, has_bias=False))
    net[1].weight, net[1].parent = net[0].weight, net
    assert list(net.state_dict()) == ["0.weight", "1.weight"]
    net.load_state_dict({"1.weight": np.ones((3, 2))})
    assert net[0].weight.numpy().sum() == 6
    with pytest.raises(Error, match="are one parameter, but differ"):
        net.load_state_dict({"0.weight": np.ones((3, 2)), "1.weight": np.zeros((3, 2))})
