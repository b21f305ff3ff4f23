"""A self-check passes on every instruction set, and fails on a wrong kernel."""

import html
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from converter.random_models import random_model
from device.examples import dense, image_model, rows
from support.models import normal, onnx_model
from support.photos import LABELS, classifier

import mslite
from mslite.converter.pipeline import finish, with_attachment
from mslite.ir.file import attachments
from mslite.ir.file.read import read_model
from mslite.lite import Interpreter, Model
from mslite.replay import record

WEIGHTS = {
    "w": normal(64, 64),
    "twins": np.repeat(normal(64, 1), 64, 1) * (1 + 1e-7 * normal(64, 64)),
    "big": np.float32(3e4),
    "low": np.float32(-30),
    "step": np.float32(0.05),
    "level": np.uint8(128),
    "five": np.array([5]),
    "q": (normal(64, 64) * 40).astype(np.int8).view(np.uint8),
}
# Each has an answer that rounding alone can change, or none at all for some inputs.
DELICATE = {
    "ties": "(int64[] y) { a = MatMul(x, twins)  y = ArgMax<axis = 1>(a) }",
    "ranks": "(float[] s, int64[] y) { a = MatMul(x, twins)  s, y = TopK(a, five) }",
    "cancellation": """(float[] y) { a = MatMul(x, w)  b = Add(a, big)  c = Sub(b, big)
        y = Sub(c, a) }""",
    "rounding errors": "(float[] y) { a = Exp(x)  b = Log(a)  y = Sub(b, x) }",
    "a steep function": "(float[] y) { a = MatMul(x, w)  b = Mul(a, big)  y = Sin(b) }",
    "a shape from ties": """(int64[] y) { a = MatMul(x, twins)  m = ReduceMean<axes = [1]>(a)
        b = Greater(a, m)  y = NonZero(b) }""",
    "NaN": "(float[] y) { a = MatMul(x, w)  y = Log(a) }",
    "infinity": "(float[] y) { a = MatMul(x, w)  b = Mul(a, low)  y = Exp(b) }",
    "saturation": "(float[] y) { a = MatMul(x, w)  b = Mul(a, low)  y = Softmax(b) }",
    "halves": "(float16[] y) { a = MatMul(x, w)  b = Tanh(a)  y = Cast<to = 10>(b) }",
    "levels": """(uint8[] y) { a = MatMul(x, w)  b = QuantizeLinear(a, step, level)
        c = DequantizeLinear(b, step, level)  d = MatMul(c, w)
        y = QuantizeLinear(d, step, level) }""",
    "random": "(float[] y, float[] z) { y = RandomNormalLike(x)  z = MatMul(x, w) }",
}
INTEGER = """(uint8[8, 64] x) => (uint8[8, 64] y) { s = Constant<value_float = 9.0>()
    y = QLinearMatMul(x, step, level, q, step, level, s, level) }"""
BLIND = """(float[1, 64] x) => (int64[2, n] y) {
    a = MatMul(x, w)  b = Greater(a, big)  y = NonZero(b) }"""
STREAMING = """(float[1, 64] x, float[1, 64] h) => (float[1, 64] y, float[1, 64] g) {
    g = MatMul(x, w)  y = Add(x, h) }"""
ENDLESS = """(float[4] x) => (float[4] y) {
    y = Loop("", "", x) <body = b (int64 i, bool c, float[4] a) => (bool d, float[4] e) {
        d = Identity(c)  e = Neg(a) }> }"""


@cache
def converted(text, **options):
    return mslite.convert(onnx_model(text, **WEIGHTS), verify=False, **options)


@pytest.mark.parametrize("name", DELICATE)
def test_rounding_raises_no_alarm(device, name):
    verdict = device("self", converted(f"(float[64, 64] x) => {DELICATE[name]}"))
    assert verdict.status == ("no check" if name == "rounding errors" else "ok"), verdict.message


@cache
def random_models():
    return [mslite.convert(random_model(seed)[0], verify=False) for seed in range(25)]


def test_random_models_raise_no_alarm(device):
    verdicts = [device("self", model) for model in random_models()]
    assert [x.message for x in verdicts if x.status not in ("ok", "no check")] == []
    assert sum(x.status == "ok" for x in verdicts) >= 23


@pytest.mark.parametrize(
    ("make", "op", "message"),
    [
        (image_model, "Conv", "layer 'stem' is off by"),
        (image_model, "MatMul", "layer 'head' is off by"),
        (lambda: converted(INTEGER), "QuantizedMatMul", "should be exact"),
        (lambda: converted(BLIND), "MatMul", "is off by"),
    ],
)
def test_one_wrong_element_of_a_kernel_is_found(device, make, op, message):
    assert device("self", make()).status == "ok"
    verdict = device("self", make(), WRONG_OP=op)
    assert (verdict.status, message in verdict.message) == ("failed", True), verdict.message


def test_every_graph_is_checked(device):
    first, second = (read_model(model._content)[0][0] for model in (converted(INTEGER), dense()))
    model = finish([first, replace(second, name="other")], {}, {})
    assert device("self", model).status == "ok"
    assert "graph 'other' failed" in device("self", model, WRONG_OP="MatMul").message


def test_the_bytes_do_not_depend_on_the_host(monkeypatch):
    best = bytes(mslite.convert(classifier()))
    if Model(best).isa.startswith("avx"):
        monkeypatch.setenv("MSLITE_ISA", "portable")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(5), raising=False)
    assert bytes(mslite.convert(classifier())) == best
    assert len(attachments.read_attachments(Model(best)._content)["self-check"]) < 1200


def test_streaming_state_stays():
    interpreter = Interpreter(mslite.convert(onnx_model(STREAMING, **WEIGHTS), state={"h": "g"}))
    interpreter.run({"x": normal(1, 64)})
    before = interpreter.state["h"]
    interpreter.self_check()
    np.testing.assert_array_equal(interpreter.state["h"], before)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("(float[4] x) => (float[4] y) { y = RandomUniformLike(x) }", "random numbers"),
        ("(float[1, n] x) => (float[] y) { y = MatMul(x, odd) }", "no seeded input fits"),
        (ENDLESS, "no seeded input fits"),
    ],
)
def test_a_model_says_why_it_has_none(cli, tmp_path, text, reason):
    model = mslite.convert(onnx_model(text, odd=normal(13, 2)), verify=False)
    with pytest.raises(mslite.Error, match=f"has no self-check.*{reason}") as raised:
        Interpreter(model).self_check()
    assert not isinstance(raised.value, mslite.CheckError)
    model.save(path := tmp_path / "model.msl")
    cli("replay", "check", str(path)).assert_error(reason)
    assert reason in cli("inspect", str(path)).out


def test_a_failure_in_python_and_on_the_command_line(cli, tmp_path):
    right, other = (mslite.convert(classifier(gain)) for gain in (1.0, 1.01))
    digests = bytes(attachments.read_attachments(right._content)["self-check"])
    wrong = with_attachment(other, "self-check", digests)
    with pytest.raises(mslite.CheckError, match="layer 'middle'"):
        Interpreter(wrong).self_check()
    path, junit = str(tmp_path / "model.msl"), tmp_path / "junit.xml"
    for model, status in (right, 0), (wrong, 1):
        model.save(path)
        report = tmp_path / f"{status}.html"
        result = cli(
            "replay", "check", path, "--json", "--junit", str(junit), "--report", str(report)
        )
        assert (result.status, result.json["passed"]) == (status, not status)
        assert f'failures="{status}"' in junit.read_text()
        assert (result.json["failures"] or ["The self-check passed"])[0] in html.unescape(
            report.read_text()
        )
    assert cli("replay", "check", path, "--report", path).status == 2
    assert bytes(Model(path)) == bytes(wrong)


def test_commands_show_and_check_what_a_model_carries(cli, tmp_path):
    path = str(tmp_path / "model.msl")
    recorded = record(dense(), rows())
    mslite.convert(bytes(dense()), replay=recorded, embed_replay=True).save(path)
    out = cli("replay", "check", path).out
    assert "The self-check passed" in out
    assert "check of 8 samples passed" in out
    assert "Self-check: yes\nEmbedded samples: 8" in cli("inspect", path).out
    image_model().save(path)
    out = cli("inspect", path).out
    assert "Labels: 10 ('class a', " in out
    assert "crop = 32" in out
    assert (Model(path).labels, dense().labels) == (tuple(LABELS), ())
