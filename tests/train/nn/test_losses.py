"""Each loss and its gradients against PyTorch's, eager and jitted."""

import numpy as np
import pytest
from support.twins import compare, normal, twins

from mslite import Error
from mslite.train import Tensor, grad, jit, nn, ops

LOGITS, LABELS = 3 * normal(5, 4), np.array([3, 0, 1, 1, 2])
MAPS, MAP_LABELS = normal(2, 4, 3, 2), np.arange(12).reshape(2, 3, 2) % 4
WEIGHT = np.array([0.5, 2, 1, 3], np.float32)
SHARES = np.exp(normal(5, 4, seed=1))
SHARES /= SHARES.sum(1, keepdims=True)

CASES = [
    (
        "CrossEntropyLoss",
        {"weight": WEIGHT, "ignore_index": 1, "label_smoothing": 0.2},
        MAPS,
        MAP_LABELS,
    ),
    ("CrossEntropyLoss", {"weight": WEIGHT, "label_smoothing": 0.1}, LOGITS, SHARES),
    ("NLLLoss", {"weight": WEIGHT, "ignore_index": 1}, LOGITS, LABELS),
    ("MSELoss", {}, LOGITS, SHARES),
    ("KLDivLoss", {"log_target": True}, LOGITS, np.log(SHARES)),
]
MEAN_ONLY = [
    ("CrossEntropyLoss", {}, LOGITS * 100, LABELS),
    ("CrossEntropyLoss", {}, LOGITS, np.array([3, -100, 1, 1, -100])),
    ("CrossEntropyLoss", {}, np.where(np.arange(4) == 2, -np.inf, LOGITS)[:4], LABELS[:4]),
    ("CrossEntropyLoss", {}, LOGITS[0], np.array(2)),
    ("CrossEntropyLoss", {}, MAPS, np.abs(MAPS[::-1])),
    ("NLLLoss", {}, MAPS, MAP_LABELS),
    ("L1Loss", {}, LOGITS, SHARES),
    ("SmoothL1Loss", {"beta": 2.0}, LOGITS, SHARES),
    ("SmoothL1Loss", {"beta": 0.0}, LOGITS, SHARES),
    ("HuberLoss", {"delta": 2.0}, LOGITS, SHARES),
    ("BCELoss", {"weight": WEIGHT}, SHARES, SHARES[::-1].copy()),
    ("BCEWithLogitsLoss", {"weight": WEIGHT, "pos_weight": WEIGHT + 1}, LOGITS, SHARES),
    ("BCEWithLogitsLoss", {}, np.float32([0, 0, 200, -200]), np.float32([0, 1, 0, 0])),
    ("KLDivLoss", {"reduction": "batchmean"}, LOGITS, SHARES),
]


@pytest.mark.filterwarnings("ignore:reduction")
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(("name", "options", "prediction", "target"), CASES)
def test_reductions(name, options, prediction, target, reduction):
    compare(*twins(name, **options, reduction=reduction), prediction, target)


@pytest.mark.parametrize(("name", "options", "prediction", "target"), MEAN_ONLY)
def test_loss(name, options, prediction, target):
    compare(*twins(name, **options), prediction, target)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "uint32", "uint64"])
def test_labels_of_any_integer_type(dtype):
    expected = ops.cross_entropy(LOGITS, LABELS).item()
    assert jit(ops.cross_entropy)(LOGITS, LABELS.astype(dtype)).item() == pytest.approx(expected)


@pytest.mark.parametrize("label", [4, -1])
@pytest.mark.parametrize("loss", [nn.CrossEntropyLoss(), nn.NLLLoss(reduction="none")])
def test_a_label_out_of_range_is_refused(loss, label):
    labels = np.array([0, 1, label, 2, 3])
    with pytest.raises(Error, match=f"labels from 0 to 3, for 4 classes, but one is {label}"):
        loss(LOGITS, labels)
    for run in jit(loss), jit(grad(loss)):
        with pytest.raises(
            Error, match=r"^in '\w+': \w+ expects labels from 0 to 3, for 4 classes\n"
        ):
            run(LOGITS, labels)


@pytest.mark.parametrize(
    "name",
    ["MSELoss", "L1Loss", "HuberLoss", "SmoothL1Loss", "BCELoss", "BCEWithLogitsLoss", "KLDivLoss"],
)
def test_a_column_does_not_broadcast_against_a_row(name):
    with pytest.raises(Error, match=r"shape \(5, 1\), but got \(5,\)"):
        getattr(nn, name)()(SHARES[:, :1], SHARES[:, 0])


def test_binary_cross_entropy_stays_finite_when_certain():
    p, y = np.float32([0, 1, 0, 1, 1e-44]), np.float32([0, 1, 1, 0, 1])
    losses = ops.binary_cross_entropy(p, y, reduction="none").numpy()
    np.testing.assert_array_equal(losses[:4], [0, 0, 100, 100])
    assert np.isfinite(grad(ops.binary_cross_entropy)(p, y).numpy()).all()


def test_binary_cross_entropy_takes_any_sigmoid_and_refuses_logits():
    x = np.linspace(-120, 120, 4001, dtype=np.float32)
    loss = jit(lambda x: ops.binary_cross_entropy(ops.sigmoid(x), x > 0))
    assert 0 < loss(x).item() < 0.02
    for run in nn.BCELoss(), jit(nn.BCELoss()):
        with pytest.raises(Error, match="probabilities from 0 to 1"):
            run(LOGITS, SHARES)


def test_a_zero_target_adds_nothing_to_the_divergence():
    log_p = np.float32([[0, -np.inf]])
    assert ops.kl_div(log_p, np.float32([[1, 0]])).item() == 0


@pytest.mark.parametrize(
    "loss", [ops.cross_entropy, ops.binary_cross_entropy, ops.kl_div, ops.huber_loss]
)
def test_a_nan_reaches_the_loss(loss):
    assert np.isnan(jit(loss)(Tensor([[np.nan, 0.5]]), Tensor([[0.5, 0.5]])).item())
