"""Calibration samples in each form that users have them, and those that must be refused."""

import gc
import tracemalloc

import numpy as np
import pytest
from quant.small import cnn, facts, images, mlp
from support.models import normal, run_onnxruntime
from support.tools import require_module

import mslite

X = normal(12, 32)
LABELS = run_onnxruntime(mlp(), {"x": X})["y"].argmax(1)


def int8(samples, source=None, **options):
    source = source or mlp()
    return mslite.convert(source, quant="int8", calibration=samples, verify=False, **options)


def test_every_form_gives_the_same_model(tmp_path):
    np.savez(tmp_path / "rows.npz", x=X, other=np.arange(3))
    np.save(tmp_path / "rows.npy", X)
    (tmp_path / "folder").mkdir()
    for n, row in enumerate(X):
        np.savez(tmp_path / "folder" / f"{n:02}.npz", x=row)
    forms = [{"x": X}, list(X), (row[None] for row in X), [{"x": row} for row in X], X.tolist()]
    forms += [X.astype(np.float64), [(row,) for row in X]]
    forms += [tmp_path / name for name in ("rows.npz", "rows.npy", "folder")]
    assert {bytes(int8(form)) for form in forms} == {bytes(int8(X))}


def test_every_form_of_labels(tmp_path):
    torch = require_module("torch")
    np.savez(tmp_path / "rows.npz", x=X, label=LABELS)
    pairs = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(LABELS))
    forms = [tmp_path / "rows.npz", zip(X, LABELS, strict=True), (X, LABELS), pairs]
    forms.append(torch.utils.data.DataLoader(pairs, batch_size=5))
    model = int8({"x": X, "label": LABELS})
    assert facts(model)["assessment"]["metric"] == "accuracy"
    assert {bytes(int8(form)) for form in forms} == {bytes(model)}


def test_one_sample_is_enough():
    assert "too few to hold out" in facts(int8(X[:1]))["assessment"]["judged_on"]


def with_value(value):
    broken = X.copy()
    broken[7, 3] = value
    return broken


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (None, "needs samples"),
        ([], "no calibration samples"),
        (X[:0], "no calibration samples"),
        (with_value(np.nan), "sample 'item 7': input 'x' holds NaN"),
        (with_value(np.inf), "sample 'item 7': input 'x' holds NaN or infinity"),
        (X[:, :31], "sample 'item 0': .*31"),
        (X.reshape(12, 2, 4, 4), "sample 'item 0': .*'x'"),
        (X.astype(np.int32), "type int32"),
        ({"x": X, "label": LABELS[:5]}, "one row for each sample"),
        ({"x": X, "label": LABELS + 10}, "has 10 classes"),
        (5, "cannot be int"),
        ([None], "sample 'item 0'"),
        ("nowhere.npz", "nowhere.npz"),
    ],
)
def test_bad_samples_are_named(samples, message):
    with pytest.raises(mslite.Error, match=message):
        int8(samples)


def test_memory_does_not_grow_with_the_samples():
    def peak(count):
        gc.collect()  # When cycles are freed would otherwise depend on the tests before.
        tracemalloc.start()
        int8((np.tile(images(1, seed=n), (1, 1, 3, 3)) for n in range(count)), cnn())
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(4)  # The first conversion imports modules and fills caches.
    # Both are past the 256 samples that ranges come from. The added ones are 3 MB, and the values
    # inside the model thirty times that.
    assert peak(550) < peak(350) + 5e5
