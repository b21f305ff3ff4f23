"""The plots of a lossy conversion's score against its latency and size."""

import numpy as np
import pytest
from quant.small import facts, mlp
from support.models import normal, run_onnxruntime

import mslite
from mslite._display import size_text
from mslite.lite import Interpreter

SAMPLES, UNSEEN = normal(60, 32), normal(200, 32, seed=1)


def rows(browser, chart):
    cells = browser.texts(f".charts section:nth-child({chart}) td")
    return [cells[n : n + 3] for n in range(0, len(cells), 3)]


def test_each_step_is_a_point(browser):
    options = {"prune": 0.5, "tune": 0, "calibration": SAMPLES, "validation": UNSEEN}
    model = mslite.convert(mlp(), **options, quant="int8", report="r.html")
    assert bytes(model) == bytes(mslite.convert(mlp(), **options, quant="int8"))
    assert browser.open("r.html") == []
    titles = ["Agreement against latency", "Agreement against size"]
    assert browser.texts(".charts h2")[:2] == titles
    assert "runs on the sample 'item" in browser.texts("main .note")[0]

    def agreement(model):
        found = Interpreter(model).run({"x": UNSEEN})
        expected = run_onnxruntime(mlp(), {"x": UNSEEN})
        return f"{100 * np.mean(found['y'].argmax(1) == expected['y'].argmax(1)):.2f}"

    whole, pruned, both = rows(browser, 2)
    assert whole == ["float32", "100.00", size_text(len(bytes(mslite.convert(mlp()))))]
    assert pruned[:2] == ["prune", agreement(mslite.convert(mlp(), **options))]
    assert both == ["prune + int8", agreement(model), size_text(len(bytes(model)))]
    assert [row[:2] for row in rows(browser, 1)] == [whole[:2], pruned[:2], both[:2]]
    assert browser.texts(".charts text").count("prune + int8") == 2
    assert browser.texts("main > .panel h2")[1] == "Prune: channels"
    first = next(x for x in facts(model)["prune"]["channels"] if x["layer"] == "first")
    assert f"first {first['after']} 64" in browser.texts("main > .panel tr")


def test_a_refused_model_is_a_point(browser):
    with pytest.raises(mslite.Error, match="beyond --max-drop") as refusal:
        mslite.convert(mlp(), prune=0.7, validation=UNSEEN, max_drop=1, report="r.html")
    assert browser.open("r.html") == []
    _, (name, score, _) = rows(browser, 1)
    assert name == "prune, refused"
    assert f"from 100.00 to {score}" in str(refusal.value)


def test_what_auto_refused_is_shown(browser):
    options = {"calibration": SAMPLES, "validation": UNSEEN, "max_drop": 0, "metric": "closeness"}
    model = mslite.convert(mlp((32, 512, 512)), quant="auto", **options, report="r.html")
    assert browser.open("r.html") == []
    _, *refused, result = rows(browser, 2)
    assert len(refused) == len(facts(model)["tries"]) > 0
    assert all(float(score) < 100 for _, score, _ in refused)
    assert result[:2] == ["auto", "100.00"]


def test_markup_in_a_metrics_name_stays_text(browser):
    def metric(found, expected):
        return 1.0

    metric.__name__ = "a<img src=x>$x^"
    mslite.convert(mlp(), quant="w8", validation=UNSEEN, metric=metric, report="r.html")
    assert browser.open("r.html") == []
    assert browser.texts(".charts h2")[0] == "A<img src=x>$x^ against latency"
