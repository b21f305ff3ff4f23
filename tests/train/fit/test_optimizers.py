"""Optimizers and schedules, against PyTorch's."""

import numpy as np
import pytest
from support.tools import require_module

import mslite
from mslite.train import Parameter, Tensor, jit, nn

SHAPES = [(5, 7), (33,), ()]


@pytest.fixture(scope="module")
def torch():
    return require_module("torch")


def draws(seed, dtype=np.float32):
    rng = np.random.default_rng(seed)
    return [np.asarray(rng.normal(size=shape), dtype) for shape in SHAPES]


def both_weights(torch, dtype=np.float32):
    arrays = draws(0, dtype)
    return [Parameter(Tensor(x, dtype)) for x in arrays], [torch.tensor(x) for x in arrays]


def step_peer(torch, peer, weights, gradients, clip=None):
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = torch.tensor(gradient)
    if clip:
        clip(weights)
    peer.step()


def assert_agree(ours, theirs, tolerance=2e-6):
    for mine, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine.numpy(), other.numpy(), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
        ("Adam", {}),
        ("Adam", {"betas": (0.0, 0.9), "eps": 0.01, "weight_decay": 0.1}),
        ("AdamW", {}),
        ("AdamW", {"betas": (0.5, 0.99), "weight_decay": 0.3}),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-7)])
def test_updates_follow_pytorch(torch, name, options, dtype, tolerance):
    ours, theirs = both_weights(torch, dtype)
    peer = getattr(torch.optim, name)(theirs, lr=0.03125, **options)
    options = dict(options)
    options.update(zip(("beta1", "beta2"), options.pop("betas", ()), strict=False))
    optimizer = getattr(nn, name)(ours, learning_rate=0.03125, **options)
    for step in range(1, 21):
        optimizer([Tensor(x, dtype) for x in draws(step, dtype)])
        step_peer(torch, peer, theirs, draws(step, dtype))
    assert_agree(ours, theirs, tolerance)


def test_groups_and_a_changing_rate_need_one_compilation(torch):
    def groups(weights):
        return [{"params": weights[:1], "lr": 0.2}, {"params": weights[1:], "weight_decay": 0}]

    ours, theirs = both_weights(torch)
    optimizer = nn.AdamW(groups(ours), 0.1, weight_decay=0.5)
    peer = torch.optim.AdamW(groups(theirs), 0.1, weight_decay=0.5)
    traces = []

    @jit
    def update(gradients):
        traces.append(None)
        optimizer(gradients)

    for step in range(1, 6):
        optimizer.learning_rate *= 0.5
        peer.param_groups[1]["lr"] *= 0.5
        update(draws(step))
        step_peer(torch, peer, theirs, draws(step))
    assert_agree(ours, theirs)
    assert len(traces) == 1


@pytest.mark.parametrize(("kind", "limit"), [("norm", 0.5), ("norm", 100), ("value", 0.5)])
def test_accumulated_gradients_are_averaged_and_then_clipped(torch, kind, limit):
    ours, theirs = both_weights(torch)
    schedule = nn.StepDecay(0.1, 2)
    optimizer = nn.SGD(ours, schedule, 0.9, accumulate=3, **{f"clip_{kind}": limit})
    peer = torch.optim.SGD(theirs, 0.1, 0.9)
    scheduler = torch.optim.lr_scheduler.StepLR(peer, 2)
    clip = getattr(torch.nn.utils, f"clip_grad_{kind}_")
    for step in range(4):
        batches = [draws(1 + 3 * step + part) for part in range(3)]
        for gradients in batches:
            assert_agree(ours, theirs)
            optimizer(gradients)
        means = [np.mean(parts, 0) for parts in zip(*batches, strict=True)]
        step_peer(torch, peer, theirs, means, lambda weights: clip(weights, limit))
        scheduler.step()
    assert_agree(ours, theirs)


@pytest.mark.parametrize(
    ("schedule", "make_peer"),
    [
        (nn.StepDecay(0.5, 7, factor=0.3), lambda s, o: s.StepLR(o, 7, 0.3)),
        (nn.ExponentialDecay(0.5, 2, factor=0.81), lambda s, o: s.ExponentialLR(o, 0.9)),
        (nn.CosineDecay(0.5, 29, final=0.01), lambda s, o: s.CosineAnnealingLR(o, 29, 0.01)),
        (nn.WarmUp(0.5, 5, start=0.1), lambda s, o: s.LinearLR(o, 0.2, total_iters=5)),
        (
            nn.WarmUp(nn.CosineDecay(0.5, 25), 5, start=0.1),
            lambda s, o: s.SequentialLR(
                o, [s.LinearLR(o, 0.2, total_iters=5), s.CosineAnnealingLR(o, 25)], [5]
            ),
        ),
        (lambda step: 0.5 / (step + 1), lambda s, o: s.LambdaLR(o, lambda step: 1 / (step + 1))),
    ],
)
def test_schedules_follow_pytorch(torch, schedule, make_peer):
    ours, theirs = both_weights(torch)
    optimizer, peer = nn.SGD(ours, schedule), torch.optim.SGD(theirs, 0.5)
    scheduler = make_peer(torch.optim.lr_scheduler, peer)
    for step in range(30):
        expected = pytest.approx(scheduler.get_last_lr()[0], rel=1e-5)
        assert optimizer.learning_rate == expected
        assert float(schedule(step)) == expected
        optimizer(draws(step))
        step_peer(torch, peer, theirs, draws(step))
        scheduler.step()
    assert_agree(ours, theirs)


def test_a_frozen_weight_is_left_alone():
    frozen, free = Parameter(1.0), Parameter(1.0)
    optimizer = nn.SGD([frozen, free], 0.25)
    update = jit(lambda: optimizer([1.0, 1.0]))
    update()
    frozen.requires_grad = False
    update()
    assert (float(frozen), float(free)) == (0.75, 0.5)


def test_a_cosine_stays_at_its_end():
    assert float(nn.CosineDecay(1, 10, final=0.25)(17)) == 0.25


def test_half_precision_weights_have_single_precision_state():
    weight = Parameter(np.ones(3, np.float16))
    nn.Adam([weight], 0.25)([np.array([0, 1e-4, -1e-4], np.float16)])
    assert weight.dtype == np.float16
    np.testing.assert_allclose(weight.numpy(), [1, 0.75, 1.25], atol=1e-3)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda w: nn.SGD([]), "needs float parameters"),
        (lambda w: nn.SGD(nn.Cell()), "trainable_params"),
        (lambda w: nn.SGD([w, {"params": w}]), "twice"),
        (lambda w: nn.SGD([{"params": [w], "beta1": 0}]), "'beta1'"),
        (lambda w: nn.SGD([w], float("nan")), "learning_rate"),
        (lambda w: nn.SGD([w], nesterov=True), "momentum"),
        (lambda w: nn.Adam([{"params": [w], "beta2": 1}]), "beta2"),
        (lambda w: nn.Adam([w], accumulate=0), "accumulate"),
        (lambda w: nn.Adam([w])([]), "0 gradients for 1"),
        (lambda w: nn.Adam([w])([np.ones(1)]), r"shape \(1,\)"),
        (lambda w: nn.Adam([w], lambda step: None)([w]), "one number"),
        (lambda w: setattr(nn.SGD([w], nn.WarmUp(1, 1)), "learning_rate", 1), "schedule"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(mslite.Error, match=message):
        misuse(Parameter([1.0, 2.0]))
