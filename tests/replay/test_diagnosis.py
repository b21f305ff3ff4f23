"""Each planted mistake fails the check, is named, and the printed setting mends it."""

import re
import tomllib
from dataclasses import replace

import numpy as np
import onnx
import pytest
from PIL import Image
from support.models import normal, onnx_model, run_onnxruntime
from support.photos import LABELS, SETTINGS, classifier, photo, pipeline

import mslite
from mslite.converter import blame
from mslite.converter import pipeline as converter
from mslite.converter.passes.patterns import produced_by
from mslite.converter.passes.rewriter import Pass, rewrite
from mslite.ir import operators as ops
from mslite.ir.operator import OPERATORS
from mslite.replay import check, record


def softmax(y):
    return np.exp(y) / np.exp(y).sum()


def network(x):
    return run_onnxruntime(classifier(), {"input": x[None].astype(np.float32)})["logits"]


def convert(path="net.msl", model=None, image=None, labels=LABELS, **scores):
    sections = {"image": SETTINGS | (image or {})} | ({"scores": scores} if scores else {})
    mslite.convert(model or classifier(), preprocess=sections, labels=labels).save(path)


def test_an_unchanged_pipeline_passes(cli):
    record(pipeline(), "photos").save("set.replay")
    result = cli("replay", "check", "net.msl", "set.replay", "--json")
    assert (result.status, result.json["changed"]) == (0, 0)
    assert 0 < result.json["max_error"] < 1e-5


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"bgr": True}, "BGR"),
        ({"top": 1}, "0..255"),
        ({"top": 1, "mean": 0, "std": 1}, "0..255"),
        ({"mean": 0.5, "std": 0.5}, "range"),
        ({"mean": 0, "std": 1}, "mean and deviation"),
        ({"mean": [0.4, 0.5, 0.35], "std": [0.3, 0.21, 0.26]}, "mean and deviation"),
        ({"mean": 0.3, "std": 0.4}, "mean = [0.3, 0.3, 0.3], std = [0.4, 0.4, 0.4] under"),
        ({"mean": 0.3, "std": 0.4, "resample": Image.BICUBIC}, "bicubic"),
        ({"mean": [0.2, 0.3, 0.6], "std": 0.4, "bgr": True}, "BGR"),
        ({"arrange": lambda x: x.reshape(3, 32, 32)}, "layout"),
        ({"arrange": lambda x: x.T}, "layout"),
        ({"resample": Image.BICUBIC}, "resize method"),
        ({"resample": Image.NEAREST}, "resize method"),
        ({"short": 32}, "crop"),
        ({"short": (32, 32)}, "crop"),
        ({"bgr": True, "top": 1, "mean": [103.939, 116.779, 123.68], "std": 1}, "BGR"),
        ({"bgr": True, "short": 40, "resample": Image.LANCZOS}, "resize method"),
        ({"finish": softmax}, "softmax"),
        ({"finish": lambda y: y[:, 1:]}, "label offset"),
        ({"bgr": True, "finish": lambda y: y.argmax()}, "BGR"),
        ({"bgr": True, "finish": lambda y: y.argmax(1)}, "BGR"),
    ],
)
@pytest.mark.filterwarnings("ignore:layout")
def test_a_suspect_in_the_pipeline(cli, mistake, named):
    record(pipeline(**mistake), "photos").save("set.replay")
    result = cli("replay", "check", "net.msl", "set.replay")
    assert result.status == 1
    cause = result.out.splitlines()[-1]
    assert cause.startswith("Cause")
    assert named in cause
    settings, section = re.search(r"(?:passes with|Set) (.*) under \[(\w+)\]", cause).groups()
    mended = {"image": dict(SETTINGS)}
    if settings.endswith(", no crop"):
        settings, mended["image"]["crop"] = settings.removesuffix(", no crop"), None
    mended.setdefault(section, {}).update(tomllib.loads(f"x = {{{settings}}}")["x"])
    assert check(mslite.convert("net.onnx", preprocess=mended), "set.replay").passed


@pytest.mark.parametrize(
    ("image", "named"),
    [
        ({"color": "bgr"}, 'color = "rgb"'),
        ({"range": [0, 255]}, "range = [0, 1]"),
        ({"mean": 0.5, "std": 0.5}, "mean = [0.485, 0.456, 0.406]"),
        ({"layout": "ncwh"}, 'layout = "nchw"'),
        ({"antialias": False}, "antialias = true"),
        ({"resize": 32}, "resize = 36"),
    ],
)
@pytest.mark.parametrize("recorded", [pipeline(), "net.msl"], ids=["pipeline", "model"])
def test_a_suspect_in_the_model(cli, image, named, recorded):
    record(recorded, "photos").save("set.replay")
    convert("new.msl", image=image)
    result = cli("replay", "check", "new.msl", "set.replay")
    assert result.status == 1
    assert named in result.out
    assert ("BGR" in result.out) == ("color" in image)


@pytest.mark.parametrize(
    ("finish", "named"),
    [
        (softmax, "softmax = true"),
        (lambda y: np.log(softmax(y)), "log-softmax"),
        (lambda y: y[:, 1:], "label_offset = 1"),
    ],
)
def test_a_mistake_in_the_scores_does_not_hide_one_in_the_pixels(finish, named):
    (alone,) = check("net.msl", record(pipeline(finish=finish), "photos")).diagnosis
    both = check("net.msl", record(pipeline(bgr=True, finish=finish), "photos")).diagnosis
    assert named in alone
    assert both[0] == alone
    assert 'passes with color = "bgr" under' in both[1]


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda x: x[::-1], "(RGB against BGR). It passes if input 'input' is reversed"),
        (lambda x: x * 255, "It passes if input 'input' is multiplied by 255."),
        (lambda x: x[::-1] * 2 - 1, "channels, then normalized with mean = [0.5], std = [0.5]."),
        (lambda x: x.transpose(0, 2, 1), "Cause: the layout."),
        (lambda x: x * x, "the weights or the inputs differ"),
    ],
)
def test_a_suspect_in_a_pipeline_of_arrays(mistake, named):
    np.savez("rows.npz", input=np.random.default_rng(0).random((4, 3, 32, 32), np.float32))
    golden = record(lambda row: network(mistake(row["input"])), "rows.npz")
    (cause,) = check("net.onnx", golden).diagnosis
    assert named in cause


def test_a_pipeline_that_does_not_round_its_pixels():
    def resizing_floats(path):
        planes = (x.convert("F").resize((32, 32), Image.BILINEAR) for x in Image.open(path).split())
        return network(np.stack(list(planes)) / 255 * 2 - 1)

    convert(image={"resize": [32, 32], "crop": None, "mean": 0.5, "std": 0.5})
    golden = record(resizing_floats, "photos")
    (hint,) = check("net.msl", golden).diagnosis
    assert "rounding of pixels" in hint
    assert check("net.msl", golden, tolerance=float(hint.split()[-1][:-1])).passed


def test_files_that_a_pipeline_decodes_differently():
    exif = Image.Exif()
    exif[0x0112] = 6
    photo(1).save("photos/turned.png", exif=exif)
    Image.fromarray(np.asarray(photo(2).convert("L")) * np.uint16(257)).save("photos/deep.png")
    depth, turn = sorted(check("net.msl", record(pipeline(), "photos")).diagnosis)
    assert "bit depth. The pipeline saw 'deep.png'" in depth
    assert "orientation. The pipeline saw 'turned.png'" in turn


@pytest.mark.parametrize(
    ("finish", "named"),
    [
        (lambda y: {"scores": y}, "Record answers under 'logits'"),
        (lambda y: y * np.nan, "no setting explains why output 'logits' is NaN"),
        (lambda y: y[:, :5], "no setting explains why output 'logits' has shape"),
        (lambda y: y * 0, "None of the usual suspects"),
    ],
)
def test_no_setting_is_blamed_for_an_odd_answer(finish, named):
    (cause,) = check("net.msl", record(pipeline(finish=finish), "photos")).diagnosis
    assert named in cause


def test_no_setting_is_blamed_for_one_failure_from_the_field(cli):
    record(pipeline(), "photos").save("set.replay")
    wanted = pipeline(bgr=True)("photos/photo00.png").argmax()
    assert wanted != pipeline()("photos/photo00.png").argmax()
    cli("replay", "add", "set.replay", "photos/photo00.png", "--label", str(wanted))
    assert "None of the usual suspects" in check("net.msl", "set.replay").diagnosis[0]


def test_a_lossy_tolerance_does_not_hide_a_mistake_in_the_pipeline():
    options = {"preprocess": "image.toml", "quant": "w8"}
    mslite.convert("net.onnx", replay=record(pipeline(), "photos"), **options)
    golden = record(pipeline(resample=Image.BICUBIC), "photos", max_changed=1)
    assert check(mslite.convert("net.onnx", **options), golden).passed
    with pytest.raises(mslite.CheckError, match="bicubic"):
        mslite.convert("net.onnx", replay=golden, **options)


def test_classes_that_are_counted_from_one():
    result = check("net.msl", record(pipeline(finish=lambda y: y.argmax() + 1), "photos"))
    assert "label offset" in result.diagnosis[0]


def test_another_network_is_not_blamed_on_preprocessing():
    convert(model=classifier(-1))
    result = check("net.msl", record(pipeline(), "photos"))
    assert not result.passed
    assert "None of the usual suspects" in result.diagnosis[0]


@pytest.mark.parametrize(
    ("labels", "named"),
    [
        (["background", *LABELS[:-1]], "label offset of +1"),
        ([*LABELS[:3], "cat", *LABELS[4:]], "Class 3 is 'cat', and was 'class d'"),
        ([], "which the model lacks"),
    ],
)
@pytest.mark.parametrize("recorded", [pipeline(), "net.msl"], ids=["pipeline", "model"])
def test_changed_labels(labels, named, recorded):
    golden = record(recorded, "photos", labels="labels.txt" if callable(recorded) else None)
    convert(labels=labels)
    assert named in check("net.msl", golden).failures[0]


def test_a_changed_threshold_fails_even_if_no_sample_shows_it(cli):
    convert(softmax=True, threshold=0.01)
    cli("replay", "record", "net.msl", "photos", "-o", "set.replay")
    assert cli("replay", "check", "net.msl", "set.replay").status == 0
    convert(softmax=True, threshold=0.02)
    result = cli("replay", "check", "net.msl", "set.replay")
    assert result.status == 1
    assert "threshold = 0.02. The set was recorded with threshold = 0.01" in result.out


def test_a_new_threshold_is_a_change():
    golden = record("net.msl", "photos")
    convert(threshold=-99)
    (failure,) = check("net.msl", golden).failures
    assert "threshold = -99" in failure


def test_a_threshold_in_percent_is_refused():
    with pytest.raises(mslite.Error, match="percent"):
        convert(softmax=True, threshold=50)


def test_changed_weights_are_traced_to_their_layer():
    golden = record("net.msl", "photos")
    convert("new.msl", classifier(1.1))
    assert "recorded model is Conv 'middle'" in check("new.msl", golden).diagnosis[0]
    assert "source is Conv 'middle'" in check("new.msl", golden, source="net.onnx").diagnosis[0]


def test_a_change_among_layers_of_one_row_is_traced_to_its_layer():
    text = """(float[1, 5, 4] x) => (y) { [body] a = MatMul(x, u) t = Tanh(a)
        [head] h = MatMul(t, v) y = Gather<axis = 1>(h, zero) }"""
    old, new = (
        onnx_model(text, u=normal(4, 6), v=normal(6, 3, seed=seed), zero=np.int64(0))
        for seed in (1, 2)
    )
    np.savez("rows.npz", x=normal(3, 5, 4))
    onnx.save(old, "rows.onnx")
    result = check(mslite.convert(new), record("rows.onnx", "rows.npz"), source="rows.onnx")
    assert "source is MatMul 'head'" in result.diagnosis[0]


def test_a_wrong_pass_is_named_and_nothing_is_written(cli, monkeypatch, folder):
    record(pipeline(), "photos").save("set.replay")
    rule = rewrite(produced_by(ops.Tanh, "x"))(lambda build, x: build(ops.Erf(), x))
    planted = Pass("planted", {op: [rule] * (op is ops.Tanh) for op in OPERATORS.values()})
    for module in converter, blame:
        monkeypatch.setattr(module, "PASSES", (planted, *module.PASSES))
    command = "convert", "net.onnx", "-o", "new.msl", "--preprocess", "image.toml", "--no-verify"
    result = cli(*command, "--replay", "set.replay")
    result.assert_error("the pass 'planted' changed Erf 'squash'", status=1)
    assert not (folder / "new.msl").exists()
    assert cli(*command).status == 0
    result = cli("replay", "check", "new.msl", "set.replay", "--source", "net.onnx")
    assert result.status == 1
    assert "the pass 'planted' changed Erf 'squash'" in result.out


def test_a_wrong_kernel_is_named(cli, monkeypatch):
    record(pipeline(), "photos").save("set.replay")
    load = mslite.lite.Model._open

    def load_with_a_wrong_kernel(model, content, *arguments, **options):
        """The runtime computes with other weights than the file states."""
        graphs, manifest = converter.read_model(content)
        for node in graphs[0].nodes:
            if node.source == "middle" and isinstance(node.op, ops.Conv):
                x, weight, *others = node.inputs
                node.inputs = x, replace(weight, data=weight.data * 1.05), *others
        load(model, converter.write_model(graphs, manifest), *arguments, **options)
        model._running, model._content = model._content, content

    monkeypatch.setattr(mslite.lite.Model, "_open", load_with_a_wrong_kernel)
    result = cli("replay", "check", "net.msl", "set.replay")
    assert result.status == 1
    assert "the kernel is wrong for Conv 'middle'" in result.out
