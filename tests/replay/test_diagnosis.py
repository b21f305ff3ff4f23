"""Each planted mistake fails the check, is named, and the printed setting mends it."""

import re
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support.photos import LABELS, SETTINGS, classifier, pipeline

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


def convert(path="net.msl", network=None, image=None, labels=LABELS, **scores):
    sections = {"image": SETTINGS | (image or {})} | ({"scores": scores} if scores else {})
    mslite.convert(network or classifier(), preprocess=sections, labels=labels).save(path)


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


def test_classes_that_are_counted_from_one():
    result = check("net.msl", record(pipeline(finish=lambda y: y.argmax() + 1), "photos"))
    assert "label offset" in result.diagnosis[0]


def test_another_network_is_not_blamed_on_preprocessing():
    convert(network=classifier(-1))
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

    def load_with_a_wrong_kernel(model, content, context=""):
        """The runtime computes with other weights than the file states."""
        graphs, manifest = converter.read_model(content)
        for node in graphs[0].nodes:
            if node.source == "middle" and isinstance(node.op, ops.Conv):
                x, weight, *others = node.inputs
                node.inputs = x, replace(weight, data=weight.data * 1.05), *others
        load(model, converter.write_model(graphs, manifest), context)
        model._running, model._content = model._content, content

    monkeypatch.setattr(mslite.lite.Model, "_open", load_with_a_wrong_kernel)
    result = cli("replay", "check", "net.msl", "set.replay")
    assert result.status == 1
    assert "the kernel is wrong for Conv 'middle'" in result.out
