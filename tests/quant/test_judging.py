"""What a conversion reports of its loss, its budget, and what a replay then allows."""

from pathlib import Path

import numpy as np
import pytest
from quant.small import error, facts, mlp, weights
from support.models import normal, onnx_model, run_onnxruntime

import mslite
from mslite import replay
from mslite.lite import Interpreter
from mslite.lossy import metrics, risk

SAMPLES, UNSEEN = normal(60, 32), normal(400, 32, seed=1)


def scores(model, x):
    return Interpreter(model).run({"x": x})["y"]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.onnx").write_bytes(mlp().SerializeToString())
    np.savez("samples.npz", x=SAMPLES)
    np.savez("unseen.npz", x=UNSEEN)
    np.savez("narrow.npz", x=SAMPLES / 20)


def test_the_reported_accuracy_is_the_models():
    expected = run_onnxruntime(mlp(), {"x": UNSEEN})["y"].argmax(1)
    labels = np.where(np.arange(400) % 5, expected, (expected + 1) % 10)
    model = mslite.convert(
        mlp(), quant="int8", calibration=SAMPLES / 2, validation=(UNSEEN, labels)
    )
    found, told = scores(model, UNSEEN).argmax(1), facts(model)["assessment"]
    assert (told["before"], told["samples"]) == (80, 400)
    assert told["after"] == pytest.approx(100 * np.mean(found == labels))
    assert told["interval"][0] < told["drop"] < told["interval"][1]
    assert told["drop"] > 0


@pytest.mark.parametrize("preprocess", [None, {"scores": {"top_k": 3}}])
def test_agreement_counts_every_row_of_scores(preprocess):
    sequences = normal(20, 12, 32)
    sequences[:, 0] = sequences[0, 0]  # As a start token is.
    options = {"prune": 0.7, "validation": list(sequences), "preprocess": preprocess}
    model, rows = mslite.convert(mlp(), **options), sequences.reshape(-1, 32)
    same = scores(model, rows).argmax(1) == run_onnxruntime(mlp(), {"x": rows})["y"].argmax(1)
    assert facts(model)["assessment"]["after"] == pytest.approx(100 * same.mean(), abs=1e-3)


def test_labels_that_the_model_does_not_know_cannot_keep_a_budget():
    wrong = run_onnxruntime(mlp(), {"x": UNSEEN})["y"].argmin(1)
    options = {"prune": 0.7, "validation": (UNSEEN, wrong)}
    with pytest.raises(mslite.Error, match="agreement goes from 100"):
        mslite.convert(mlp(), **options, max_drop=1)
    assert facts(mslite.convert(mlp(), **options, metric="accuracy"))["assessment"]["before"] == 0


@pytest.mark.usefixtures("files")
def test_a_head_that_is_not_judged_is_told_of(cli):
    text = (
        "(float[n, 32] x) => (float[n, 8] a, float[n, 8] b) { a = MatMul(x, v) b = MatMul(x, w) }"
    )
    heads = onnx_model(text, v=weights(32, 8), w=weights(32, 8, seed=1))
    Path("heads.onnx").write_bytes(heads.SerializeToString())
    flags = "-o", "net.msl", "--quant", "int8", "--calibration", "samples.npz"
    assert "Only output 'a' counts for agreement" in cli("convert", "heads.onnx", *flags).out
    assert "Only" not in cli("convert", "heads.onnx", *flags, "--metric", "closeness").out
    assert "Only" not in cli("convert", "net.onnx", *flags).out


def test_a_function_as_the_metric():
    def within_a_tenth(found, expected):
        return np.mean(np.abs(found["y"] - expected["y"]) < 0.1)

    options = {"quant": "int8", "calibration": SAMPLES / 2, "validation": UNSEEN}
    model = mslite.convert(mlp(), **options, metric=within_a_tenth)
    share = within_a_tenth({"y": scores(model, UNSEEN)}, run_onnxruntime(mlp(), {"x": UNSEEN}))
    assert facts(model)["assessment"]["after"] == pytest.approx(100 * share, abs=0.1)
    with pytest.raises(mslite.Error, match="the metric returns None"):
        mslite.convert(mlp(), **options, metric=lambda found, expected: None)


def test_a_metric_that_cannot_fall_is_refused():
    single, options = mlp((32, 64, 1)), {"prune": 0.7, "validation": SAMPLES}
    for metric in "agreement", "characters":
        with pytest.raises(mslite.Error, match="but the model gives one"):
            mslite.convert(single, **options, metric=metric)
    with pytest.raises(mslite.Error, match="no score above 0"):
        mslite.convert(single, **options, metric=lambda a, b: np.abs(a["y"] - b["y"]).max())

    baked = {"scores": {"sigmoid": True, "threshold": 0.5}}
    model = mslite.convert(single, **options, metric="agreement", preprocess=baked)
    same = (scores(model, SAMPLES) >= 0.5) == (run_onnxruntime(single, {"x": SAMPLES})["y"] >= 0)
    assert facts(model)["assessment"]["after"] == pytest.approx(100 * same.mean(), abs=1e-3)


def test_characters_count_edits_after_collapsing():
    def trial(found, expected):
        return metrics.Trial({"y": np.eye(5)[found]}, {"y": np.eye(5)[expected]}, None, {})

    assert metrics.characters(trial([1, 1, 0, 1, 2, 3], [0, 1, 0, 1, 2, 3])) == 1
    assert metrics.characters(trial([1, 1, 1, 1, 2, 3], [0, 1, 0, 1, 2, 3])) == 0.75
    assert metrics.edit_distance("kitten", "sitting") == 3


def test_the_risk_from_a_hundred_samples_bounds_the_true_rate():
    random = np.random.default_rng(0)
    gaps, moves = np.abs(random.normal(0, 3, (400, 100))), random.normal(0, 0.08, (400, 100))
    rate = 100 * np.mean(moves < -gaps)
    found = np.array(
        [
            risk.changed_points(list(zip(*x, strict=True)), False)
            for x in zip(gaps, moves, strict=True)
        ]
    )
    assert np.mean(found > rate) > 0.85
    assert np.median(found) < 2 * rate


@pytest.mark.usefixtures("files")
def test_a_broken_budget_writes_nothing_and_says_what_is_reachable(cli, tmp_path):
    command = (
        "convert",
        "net.onnx",
        "-o",
        "net.msl",
        "--quant",
        "int8",
        "--validation",
        "unseen.npz",
    )
    refused = cli(*command, "--calibration", "narrow.npz", "--max-drop", "0")
    refused.assert_error("is reachable", status=1)
    assert not (tmp_path / "net.msl").exists()
    reachable = refused.err.split("To fix: --max-drop ")[1].split()[0]
    kept = cli(*command, "--calibration", "narrow.npz", "--max-drop", reachable, "--json")
    assert kept.json["lossy"]["assessment"]["drop"] == float(reachable)
    _, layers, verdict = cli(*command, "--calibration", "samples.npz").out.splitlines()
    assert layers == "Layers with weights: 2 in int8."
    assert verdict.startswith("On 400 validation samples")
    assert "95% interval" in verdict


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--quant int9", "did you mean 'int8'"),
        ("--quant int9 --sparsity 0.5", "did you mean 'int8'"),
        ("--calibration samples.npz", "--calibration has no effect"),
        ("--quant dynamic --max-drop 1", "needs samples"),
        ("--prune 0.5 --keep-float first", "use --keep-whole"),
        ("--quant w4 --calibrator kl", "--calibrator has no effect"),
        ("--quant auto", "needs samples"),
        ("--quant dynamic --tune 1", "needs samples"),
        ("--quant auto --calibration samples.npz --max-drop -1", "from 0 to 100"),
        ("--quant auto --calibration samples.npz --max-drop nan", "from 0 to 100"),
        ("--quant auto --calibration samples.npz --target toaster", "not a known target"),
        ("--quant int8 --calibration samples.npz --metric accuracy", "a label for every sample"),
        ("--quant int8 --calibration samples.npz --calibrator best", "not a known calibrator"),
    ],
)
def test_bad_options(cli, flags, message):
    cli("convert", "net.onnx", "-o", "net.msl", *flags.split()).assert_error(message)


def test_a_scheme_is_named_in_any_case_beside_sparsity():
    assert facts(mslite.convert(mlp(), sparsity=0.5, quant="W8"))["steps"] == ["sparsity", "w8"]


@pytest.mark.usefixtures("files")
def test_a_replay_allows_a_schemes_error_and_blames_no_pass_for_more():
    golden = replay.record("net.onnx", "unseen.npz")
    good, bad = (
        mslite.convert(mlp(), quant="int8", calibration=x) for x in (SAMPLES, SAMPLES / 20)
    )
    assert replay.check(good, golden)
    result = replay.check(bad, golden, source="net.onnx")
    assert not result
    assert "The model is quantized" in result.diagnosis[0]
    own = replay.check(good, replay.record(good, "samples.npz")).to_dict()
    assert own["tags"]["typical"]["tolerance"] == {"error": 1e-3, "changed": 0}


def chain(fragile):
    """The second of four layers reads a small signal on a large offset, if it is `fragile`."""
    offset = np.float32(60 * fragile) * np.sign(normal(256))
    arrays = {f"w{n}": weights(256, 256, seed=n) for n in range(4)}
    text = """(float[n, 256] x) => (float[n, 256] y) {
        [first] a = Gemm(x, w0, offset)
        [second] b = Gemm(a, w1, back)
        c = Relu(b)
        [third] d = Gemm(c, w2)
        e = Relu(d)
        [fourth] y = Gemm(e, w3)
    }"""
    return onnx_model(text, offset=offset, back=-offset @ arrays["w1"], **arrays)


@pytest.mark.parametrize(("fragile", "in_float"), [(False, []), (True, ["second"])])
def test_auto_keeps_in_float_what_hurts(fragile, in_float):
    source, options = chain(fragile), {"max_drop": 8, "metric": "closeness"}
    model = mslite.convert(source, quant="auto", calibration=normal(60, 256), **options)
    assert facts(model)["float_layers"] == in_float
    assert error(model, source, normal(50, 256, seed=1)) < 0.08


def test_auto_falls_back_to_float():
    options = {"max_drop": 0.001, "metric": "closeness"}
    model = mslite.convert(chain(False), quant="auto", calibration=normal(20, 256), **options)
    assert error(model, chain(False), normal(5, 256, seed=1)) < 1e-5


def test_auto_keeps_in_float_what_gains_nothing():
    text = "(float[n, 1, 32, 32] x) => (float[n, 2, 32, 32] y) { y = Conv(x, w) }"
    source = onnx_model(text, w=weights(2, 1, 1, 1))
    model = mslite.convert(source, quant="auto", calibration=normal(8, 1, 32, 32), max_drop=50)
    assert facts(model)["layers"] == {"float": 1}
