"""What has no twin in PyTorch, or none with the same numbers, and layers under transforms."""

import numpy as np
import pytest
from support.twins import assert_close, compare, normal, pytorch, twins

from mslite.train import Tensor, grad, jit, nn, ops, set_seed, vmap

LENGTHS = np.array([2, 4])


@pytest.mark.parametrize(
    ("make", "call", "shape"),
    [
        (lambda: nn.Conv2d(2, 3, (2, 3), 2, "same"), {}, (2, 2, 5, 6)),
        (lambda: nn.ConvTranspose2d(2, 3, (1, 3), 2, "same"), {}, (2, 2, 3, 4)),
        (lambda: nn.AvgPool2d(3, 2, "same"), {}, (2, 2, 5, 6)),
        (lambda: nn.Dropout(0.4), {}, (2, 3, 4, 5)),
        (
            lambda: nn.LSTM(3, 4, 2, dropout=0.3, bidirectional=True),
            {"lengths": LENGTHS},
            (4, 2, 3),
        ),
        (lambda: nn.GRU(3, 4), {"lengths": LENGTHS}, (4, 2, 3)),
        (
            lambda: nn.TransformerEncoderLayer(4, 2, 6, 0.2, "gelu", batch_first=True),
            {"src_key_padding_mask": np.arange(3) >= np.array([[0], [2]]), "is_causal": True},
            (2, 3, 4),
        ),
    ],
)
def test_gradients_agree_with_finite_differences(make, call, shape):
    set_seed(0)
    cell, x = make().set_train(), normal(*shape)
    weights = cell.trainable_params()

    def loss(x):
        y = cell(x, **call)
        y = y[0] if isinstance(y, tuple) else y
        return (y * normal(*y.shape, seed=1)).sum()

    def with_one_mask(function, x):
        set_seed(1)
        return function(x)

    found = with_one_mask(jit(grad(loss, 0, weights)), x)
    gradients = [found[0], *found[1]] if weights else [found]
    starts, compiled, step = [x, *(w.numpy() for w in weights)], jit(loss), 4e-3
    moves = [normal(*start.shape, seed=2 + i) for i, start in enumerate(starts)]

    def moved(distance):
        x, *arrays = (start + distance * move for start, move in zip(starts, moves, strict=True))
        for weight, array in zip(weights, arrays, strict=True):
            weight.assign(array)
        return with_one_mask(compiled, x).item()

    slope = sum(np.sum(dx.numpy() * move) for dx, move in zip(gradients, moves, strict=True))
    # Two steps cancel the error from curvature, which lets them be long enough for float32.
    near, far = ((moved(n * step) - moved(-n * step)) / (2 * n * step) for n in (1, 2))
    assert slope == pytest.approx((4 * near - far) / 3, rel=3e-3)


def test_same_padding_divides_or_multiplies_sizes_by_the_stride():
    x, conv = normal(1, 2, 5, 6), nn.Conv2d(2, 3, 3, 2, pad_mode="same")
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 1)])
    np.testing.assert_allclose(conv(x), ops.conv2d(padded, conv.weight, conv.bias, 2), atol=1e-6)
    spread = nn.Conv2dTranspose(2, 3, 3, 2, pad_mode="same")
    full = ops.conv_transpose2d(x, spread.weight, spread.bias, 2)
    np.testing.assert_allclose(spread(x), full[..., :10, :12], atol=1e-6)
    np.testing.assert_allclose(nn.AvgPool2d(3, 1, "same")(np.ones_like(x)), np.ones_like(x), 1e-6)
    assert nn.MaxPool2d(2, pad_mode="same")(x).shape == (1, 2, 3, 3)


@pytest.mark.parametrize("shape", [(100, 90), (10, 9, 10, 11)])
def test_dropout_keeps_the_mean_and_draws_alike_under_jit(shape):
    layer, x = nn.Dropout(0.25), np.ones(shape, np.float32)
    compiled = jit(layer)
    np.testing.assert_array_equal(compiled(x), x)
    layer.set_train()
    draws = []
    for run in layer, compiled:
        set_seed(0)
        draws.append([run(x).numpy(), run(x).numpy()])
    np.testing.assert_array_equal(*draws)
    first, second = draws[0]
    np.testing.assert_allclose(np.unique(first), [0, 4 / 3], 1e-6)
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert (first != second).mean() == pytest.approx(2 * 0.25 * 0.75, abs=0.02)
    assert not ops.dropout(x, 1).numpy().any()


def test_dropout_of_channels():
    set_seed(0)
    y = nn.Dropout2d().set_train()(np.ones((4, 8, 3, 3), np.float32)).numpy()
    assert set(y.sum((2, 3)).flat) == {0, 18}


def test_batch_norm_has_pytorchs_second_derivative():
    torch, (cell, module) = pytorch(), twins("BatchNorm1d", 3)
    x, slope = normal(6, 3) + 2, normal(6, 3, seed=1)
    first = grad(lambda x: cell.set_train()(x) ** 3 * slope)
    given = torch.tensor(x, requires_grad=True)
    (dx,) = torch.autograd.grad(module(given) ** 3, given, torch.tensor(slope), create_graph=True)
    (expected,) = torch.autograd.grad((dx * dx).sum(), given)
    assert_close(grad(lambda x: first(x) ** 2)(x), expected)


@pytest.mark.parametrize(
    "layers",
    [
        lambda: [nn.Conv1d(4, 4, 3, padding=1), nn.MaxPool1d(1), nn.LayerNorm(4)],
        lambda: [nn.GRU(4, 4), lambda pair: pair[0], nn.TransformerEncoderLayer(4, 2, 6)],
    ],
)
def test_per_sample_gradients(layers):
    set_seed(0)
    net = nn.SequentialCell(*layers(), nn.Flatten(0), nn.Dense(16, 3))
    each = grad(lambda x, y: ops.cross_entropy(net(x), y), None, net.trainable_params())
    xs, labels = normal(2, 4, 4), np.array([2, 0])
    together, compiled = jit(vmap(each))(xs, labels), jit(each)
    for row in range(2):
        for rows, one in zip(together, compiled(xs[row], Tensor(labels[row])), strict=True):
            np.testing.assert_allclose(rows[row], one, 1e-4, 1e-5)


def test_a_seed_fixes_initial_weights():
    def weights(seed):
        set_seed(seed)
        return np.stack([nn.Dense(3, 3).weight.numpy() for _ in range(2)])

    np.testing.assert_array_equal(weights(1), weights(1))
    assert (weights(1) != weights(2)).all()
    assert (weights(1)[0] != weights(1)[1]).all()


def test_mindspores_spellings():
    torch = pytorch()
    cell = nn.SequentialCell([
        nn.Conv2d(2, 4, 3, pad_mode="pad", padding=1, group=2, has_bias=False),
        nn.HSwish(),
        nn.LayerNorm((5,), epsilon=0.1),
        nn.Dense(in_channels=5, out_channels=2),
    ])  # fmt: skip
    module = torch.nn.Sequential(
        torch.nn.Conv2d(2, 4, 3, padding=1, groups=2, bias=False),
        torch.nn.Hardswish(),
        torch.nn.LayerNorm(5, 0.1),
        torch.nn.Linear(5, 2),
    )
    compare(cell, module, normal(2, 2, 4, 5))


def test_containers_name_their_cells_and_jit_sees_them_change():
    net = nn.SequentialCell({"first": nn.Dense(2, 2, has_bias=False), "act": ops.relu})
    compiled, x = jit(net), normal(3, 2)
    compiled(x)
    net.append(nn.Dense(2, 5, has_bias=False))
    assert list(net.state_dict()) == ["first.weight", "2.weight"]
    assert compiled(x).shape == (3, 5)
    net[-1] = nn.Dense(2, 4)
    np.testing.assert_allclose(compiled(x), net[2](net[:2](x)), atol=1e-6)
    assert [*nn.CellList(cell for cell in net)] == [net["first"], ops.relu, net[2]]
    np.testing.assert_array_equal(nn.SequentialCell()(x), x)
    assert len(nn.SequentialCell(net)) == 1
