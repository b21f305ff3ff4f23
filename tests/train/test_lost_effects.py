"""Code that would run without doing what it says is refused, and its neighbours still work."""

import copy
import math

import numpy as np
import pytest

from mslite import Error
from mslite.train import Parameter, Tensor, custom_gradient, grad, jit, nn, ops

both_modes = pytest.mark.parametrize("mode", [lambda f: f, jit], ids=["eager", "jit"])


def chained(x):
    x[0][1] = 5


def augmented(x):
    x[0][1] += 5


def reshaped(x):
    x.reshape(-1)[1] = 5


def transposed(x):
    x.T[1] = 5


@both_modes
@pytest.mark.parametrize("assign", [chained, augmented, reshaped, transposed])
def test_assigning_to_a_nameless_copy_is_refused(mode, assign):
    with pytest.raises(Error, match=r"assigns to a copy.*\nAt .*test_lost_effects.py"):
        mode(assign)(ops.zeros((2, 2)))


@both_modes
def test_a_copy_that_is_kept_can_be_assigned_to(mode):
    def change(x):
        row, rows = x[0], [x[1]]
        for at in range(2):
            row[at] = 5
            rows[0][at] += at
        x[0] += 1
        return row, rows[0], x

    found = mode(change)(ops.zeros((2, 2)))
    assert [y.tolist() for y in found] == [[5, 5], [0, 1], [[1, 1], [0, 0]]]


def test_jit_refuses_an_assignment_that_another_argument_would_miss():
    def assign(x, y):
        x[0] = 5
        return y

    with pytest.raises(Error, match="another name"):
        jit(assign)(*[ops.zeros(2)] * 2)


def test_a_row_can_be_deep_copied():
    assert copy.deepcopy(ops.eye(2)[1]).tolist() == [0, 1]


@both_modes
@pytest.mark.parametrize("read", [np.sum, np.mean, np.asarray, lambda x: np.dot(x, x)])
def test_numpy_cannot_drop_a_part_of_a_gradient(mode, read):
    with pytest.raises(Error, match="NumPy"):
        mode(grad(lambda x: (x + read(x)).sum()))(ops.ones(2))


def test_math_warns_that_it_drops_a_part_of_a_gradient():
    with pytest.warns(UserWarning, match="no gradient follows") as caught:
        grad(lambda x: x + math.sin(x))(2.0)
    assert caught[0].filename == __file__


def test_elements_can_be_read_on_purpose_inside_grad():
    def scaled(x, k):
        return x * np.sum(x.detach()) * x.numpy() * x.item() * np.sum(k) * float(k)

    assert grad(scaled)(Tensor(2.0), Tensor(3.0)).item() == 72


def test_a_custom_gradient_can_compute_with_numpy():
    sinc = custom_gradient(lambda x: (Tensor(np.sinc(x)), lambda dy: 3 * dy))
    assert grad(sinc)(0.5).item() == 3


def test_an_index_with_axes_keeps_them_in_numpy():
    array = np.arange(6).reshape(3, 2)
    assert array[Tensor([1])].tolist() == [[2, 3]]
    assert array[Tensor(1)].tolist() == [2, 3]
    assert Tensor(array)[: Tensor([1])].tolist() == [[0, 1]]


def test_a_tensor_cannot_take_the_place_of_a_parameter():
    layer = nn.Dense(2, 2)
    with pytest.raises(Error, match=r"weight\.assign"):
        layer.weight = layer.weight - 1
    layer.weight -= 1
    layer.bias = Parameter(np.ones(2))
    assert list(layer.parameters_dict()) == ["weight", "bias"]
