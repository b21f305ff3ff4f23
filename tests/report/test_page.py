"""The report, as a browser shows it."""

import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from support.models import normal, onnx_model
from support.photos import LABELS, SETTINGS, classifier, photo, pipeline, save_photos
from tokenizers import Tokenizer, models

import mslite
from mslite._display import size_text
from mslite.converter import pipeline as converter
from mslite.converter.passes.patterns import named, produced_by
from mslite.converter.passes.rewriter import Pass, rewrite
from mslite.ir import operators as ops
from mslite.ir.file.read import read_model
from mslite.ir.graph import Role
from mslite.replay import check, record
from mslite.replay.opening import runner_of
from mslite.replay.report.page import write_report
from mslite.replay.report.subject import Subject

MARKUP = [
    "<script>a=1</script>",
    "<img src=x onerror=a>",
    "</text></svg><i>x",
    "\"'><i>&amp;{{7*7}}",
    "$\\frac{$ $x^2$",
    "入力 größe 🐈",
    "--><i>]]>",
]
OVERFLOWS = "document.documentElement.scrollWidth > document.documentElement.clientWidth"


def convert(network=None, labels=LABELS, **options):
    network = network or classifier()
    return mslite.convert(network, preprocess={"image": SETTINGS}, labels=labels, **options)


def chain(names):
    """A layer of each name, none of which can be fused."""
    model = onnx_model("(float[1, 8] v0) => (float[1, 8] y) { y = Softmax(v0) }")
    values = [*(f"v{i}" for i in range(len(names))), "y"]
    del model.graph.node[:]
    for name, x, y in zip(names, values, values[1:], strict=False):
        model.graph.node.append(helper.make_node("Softmax", [x], [y], name))
    return model


@pytest.fixture
def photos(folder):
    return save_photos(folder / "photos", 10)


def test_a_conversion_that_passes(browser, photos):
    model = convert(replay=record(pipeline(), photos), report="r.html")
    assert browser.open("r.html") == []
    assert browser.texts("#verdict") == ["passed"]
    size, latency, _, layers = browser.texts(".tile")
    assert f"{size_text(len(bytes(model)))} {size_text(classifier().ByteSize())} before" in size
    assert "s before" in latency
    after, before = (int(word) for word in layers.split() if word.isdigit())
    assert after < before
    assert browser.texts(".charts h2") == ["Error per layer", "Time per layer"]
    assert browser.texts(".charts text").count("stem") == 2
    assert [width > 0 for width in browser.each("article img", "x.naturalWidth")] == [True] * 8
    assert browser.texts(".golden p span:first-child") == browser.texts(".found p span:first-child")
    assert browser.texts("main > .panel h2") == ["By tag", "By class"]


def test_a_failed_replay_leads_with_its_cause(cli, browser, photos):
    record(pipeline(bgr=True), photos).save("set.replay")
    convert().save("net.msl")
    result = cli("replay", "check", "net.msl", "set.replay", "--report", "r.html", "--json")
    assert result.status == 1
    assert browser.open("r.html") == []
    assert browser.texts("#verdict") == ["failed"]
    assert browser.texts("header li") == result.json["failures"]
    assert "BGR" in browser.texts("header .diagnosis")[0]
    assert browser.texts("article.failed h3") == result.json["failed_samples"][:8]
    first = result.json["failed_samples"][0]
    assert browser.texts(".golden p span")[0] == LABELS[pipeline(bgr=True)(photos / first).argmax()]
    assert browser.texts(".found p span")[0] == LABELS[pipeline()(photos / first).argmax()]
    assert "before" not in "".join(browser.texts(".tile"))

    with pytest.raises(mslite.CheckError):
        convert(replay="set.replay", report="gate.html")
    browser.open("gate.html")
    assert "BGR" in browser.texts("header .diagnosis")[0]


def test_a_wrong_pass_is_reported_without_a_replay_set(cli, browser, monkeypatch):
    @rewrite(named("y", produced_by(ops.Softmax)))
    def forget(build, y):
        return build(ops.Exp(), y.producer.inputs[0])

    bad = Pass("bad", defaultdict(list, {ops.Softmax: [forget]}))
    monkeypatch.setattr(converter, "PASSES", (bad, *converter.PASSES))
    onnx.save(chain(["only"]), "net.onnx")
    cli("convert", "net.onnx", "-o", "net.msl", "--report", "r.html").assert_error("changed", 1)
    assert not Path("net.msl").exists()
    assert browser.open("r.html") == []
    assert browser.texts("#verdict") == ["failed"]
    assert "Output 'y' changed" in browser.texts("header li")[0]


@pytest.mark.parametrize(("verify", "verdict"), [(True, "passed"), (False, "not checked")])
def test_the_verdict_without_samples(browser, verify, verdict):
    mslite.convert(chain(["a", "b"]), verify=verify, report="r.html")
    browser.open("r.html")
    assert browser.texts("#verdict") == [verdict]
    assert "made-up inputs" in browser.texts("main .note")[0]


def test_markup_in_layers_stays_text(browser):
    mslite.convert(chain([*MARKUP, "a\x1b\u202eb"]), report="r.html")
    assert browser.open("r.html") == []
    for shown in browser.texts(".charts text"), browser.texts(".charts td"):
        assert {*MARKUP, "a\\x1b\\u202eb"} <= set(shown)
    assert browser.texts("script, i, img") == []


def test_markup_in_labels_and_samples_stays_text(browser, folder):
    names = [name.replace("/", "") for name in MARKUP]
    (folder / "photos").mkdir()
    for seed, name in enumerate(names):
        photo(seed).save(f"photos/{name}.png")
    convert(labels=[*MARKUP, *(f"<i>{n}" for n in range(3))]).save("<i>.msl")
    assert check("<i>.msl", record("<i>.msl", "photos"), report="r.html")
    assert browser.open("r.html") == []
    assert set(browser.texts("h3")) == {f"{name}.png" for name in names}
    assert browser.texts("h1 span") == ["<i>.msl"]
    shown = set(browser.texts(".answers span:first-child"))
    assert shown & set(MARKUP)
    assert shown <= {*MARKUP, "<i>0", "<i>1", "<i>2"}
    assert browser.texts("script, i, img:not([src^=data])") == []


def test_markup_in_texts_stays_text(browser, folder):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, "?"))
    tokenizer.save("tokenizer.json")
    (folder / "texts").mkdir()
    for number, text in enumerate(MARKUP):
        Path(f"texts/{number}.txt").write_text(text, "utf-8")
    network = onnx_model(
        "(int64[1, n] input_ids) => (float[1, n] y) { y = Cast<to = 1>(input_ids) }"
    )
    model = mslite.convert(network, preprocess={"text": {"tokenizer": "tokenizer.json"}})
    assert check(model, record(model, "texts"), report="r.html")
    assert browser.open("r.html") == []
    assert set(browser.texts("blockquote")) == set(MARKUP)
    assert browser.texts("script, i, img") == []


def test_the_policy_stops_a_script_that_got_in(browser):
    mslite.convert(chain(["a"]), report="r.html")
    page = Path("r.html").read_text().replace("<main>", "<script>document.title = 1</script><main>")
    Path("r.html").write_text(page)
    assert "Content Security Policy" in "".join(browser.open("r.html"))
    assert browser.value("document.title") == "The model: passed"


def test_light_and_dark_on_a_phone(browser, photos):
    model = convert(labels=[f"{n}{'long' * 5000}" for n in range(10)])
    check(model, record(model, photos), source=classifier(), report="r.html")
    for scheme, is_dark in ("light", False), ("dark", True):
        assert browser.open("r.html", 360, scheme) == []
        assert not browser.value(OVERFLOWS)
        page, ink = (
            int(browser.each(selector, f"getComputedStyle(x).{name}")[0][4:].split(",")[0])
            for selector, name in [("body", "backgroundColor"), (".charts text", "fill")]
        )
        assert (page < 60, ink > 140) == (is_dark, is_dark)
        assert min(browser.each(".charts text", "x.getBoundingClientRect().height")) >= 8


def test_many_layers_and_rows_stay_small(browser):
    deep = converter.convert_source(chain([f"/block.{n}/Softmax" for n in range(2000)]))
    facts = {"steps": ["a", "b"], "bits": {f"{MARKUP[1]}{n}": 8 for n in range(4999)}}
    model = converter.finish(read_model(deep.model._content)[0], {"lossy": facts}, {})
    write_report(Subject(runner_of(model), "deep", None, deep.originals), "r.html")
    assert Path("r.html").stat().st_size < 100_000
    assert browser.open("r.html", 360) == []
    assert not browser.value(OVERFLOWS)
    assert len(browser.texts(".charts text")) < 40
    assert len(browser.texts("details[open] tbody tr")) == 16
    assert browser.texts("main > .panel td")[:2] == [f"bits: {MARKUP[1]}0", "8"]
    assert "first 100 of 5000 rows" in browser.texts("main > .panel .note")[0]


@pytest.mark.parametrize(
    ("shape", "pictures", "plots"),
    [((1, 1, 9, 9), 3, 0), ((1, 3, 9, 9), 3, 0), ((1, 2, 2, 9000), 0, 2), ((1,), 0, 2)],
)
def test_arrays_are_pictures_or_plots(browser, shape, pictures, plots):
    model = onnx_model(f"(float{list(shape)} x) => (float{list(shape)} y) {{ y = Log(x) }}")
    np.savez("rows.npz", x=normal(*shape))
    check(model, record(lambda row: row["x"][None], "rows.npz"), report="r.html")
    assert browser.open("r.html") == []
    assert [n > 0 for n in browser.each("article img", "x.naturalWidth")] == [True] * pictures
    assert len(browser.texts("article .plot")) == plots


def test_detections_have_both_sets_of_boxes(browser, photos):
    network = onnx_model(
        """(uint8[h, w, 3] image) => (float[2, 4] boxes, float[2] scores) {
            boxes = Identity(b)
            scores = Identity(s)
        }""",
        b=np.float32([[2, 4, 22, 14], [10, 10, 30, 40]]),
        s=np.float32([0.9, 0.6]),
    )
    (graph,) = converter.convert_source(network).originals
    graph.outputs = [replace(port, role=Role.DETECTIONS) for port in graph.outputs]
    model = converter.finish([converter.optimize(graph)], {}, {})
    golden = {"boxes": np.float32([[3, 4, 22, 14]]), "scores": np.float32([0.8])}
    assert not check(model, record(lambda _: golden, photos), report="r.html")
    assert browser.open("r.html") == []
    box = "(b => [x.classList[0], b.x, b.y, b.width, b.height])(x.getBBox())"
    assert browser.each("article:first-child .picture path", box) == [
        ["golden", 3, 4, 19, 10],
        ["found", 2, 4, 20, 10],
        ["found", 10, 10, 20, 30],
    ]


@pytest.mark.parametrize(
    ("report", "message"),
    [("net.onnx", "would replace"), ("out.msl", "would replace"), ("no/r.html", "cannot write")],
)
def test_a_bad_destination_is_refused_first(cli, report, message):
    onnx.save(chain(["a"]), "net.onnx")
    cli("convert", "net.onnx", "-o", "out.msl", "--report", report).assert_error(message)
    with pytest.raises(mslite.Error, match="would replace"):
        check("net.onnx", "set.replay", report="net.onnx")
    assert [x.name for x in Path().iterdir()] == ["net.onnx"]
    assert onnx.load("net.onnx") == chain(["a"])


def test_weights_beside_the_source_count(browser):
    network = onnx.ModelProto.FromString(classifier().SerializeToString())
    onnx.save(network, "net.onnx", save_as_external_data=True, location="weights")
    size = sum(x.stat().st_size for x in Path().iterdir())
    mslite.convert("net.onnx", report="r.html")
    browser.open("r.html")
    assert f"{size_text(size)} before" in browser.texts(".tile")[0]


def test_only_a_report_loads_its_libraries():
    onnx.save(chain(["a"]), "net.onnx")
    code = "import sys, mslite.cli; mslite.convert('net.onnx'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "mslite.conversion" in loaded
    assert not {"jinja2", "matplotlib", "sklearn"} & set(loaded)
