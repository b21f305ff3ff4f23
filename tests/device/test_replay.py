"""The C library gives a replay set the verdict that Python gives."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from device.examples import dense, detector, image_model, pictures, rows, set_of, tables, unanswered
from support.models import normal, onnx_model
from support.photos import LABELS, SETTINGS, classifier
from support.tools import require_module

import mslite
from mslite.converter.pipeline import with_attachment
from mslite.replay import check, record
from mslite.replay.tags import STORED_TAGS, encode_tolerances
from mslite.samples.sample import FIRST, Sound

V1 = Path(__file__).with_name("formats") / "v1.replay"
HALF = "(float16[n, 4] x) => (float16[n, 4] y) { y = Neg(x) }"
BYTES = "(int8[3, 4] x) => (int8[3, 4] y) { y = Identity(x) }"
CLASS = "(float[n, 4] x) => (int64[n] y) { y = ArgMax<axis = 1, keepdims = 0>(x) }"
FIXED = "(float[3, 4] x) => (float[3, 4] y) { y = MatMul(x, w) }"
MAP = """(float[1, 4] x) => (float[1, 2, 2] y) {
    s = Constant<value_ints = [1, 2, 2]>() y = Reshape(x, s) }"""
SUMMING = """(float[1, 4] x, float[1, 4] h) => (float[1, 4] y, float[1, 4] g) {
    g = Add(x, h)  y = Neg(g) }"""


def changed(model, samples, change, only=2, **options):
    """`model`, and its set with one answer changed."""
    recorded = record(model, samples, **options)
    if "tag" in options:  # Recording makes boundary samples of those that a tolerance could tip.
        recorded._head.tags[:] = [options["tag"]] * len(recorded)
    cases = (change(x) if only in (i, None) else x for i, x in enumerate(recorded._cases()))
    return model, set_of(cases, recorded._head)


def golden(change, name="y"):
    return lambda case: replace(case, outputs=case.outputs | {name: change(case.outputs[name])})


def stated(answer):
    def state(case):
        best = int(next(iter(case.outputs.values())).argmax())
        return replace(case, outputs={}, decision=answer(best))

    return state


def each_table(change):
    return lambda case: replace(case, outputs={k: change(y) for k, y in case.outputs.items()})


def images(recorder=None, **settings):
    return image_model(**settings), record(image_model(**recorder or {}), pictures())


def own(model, samples):
    return model, record(model, samples)


def lossy():
    return with_attachment(dense(), "tolerances", encode_tolerances(["w8"]))


def sounds(rate, is_prepared):
    model = dense("(float[1, n] x) => (float[1, n] y) { y = Neg(x) }")
    model = with_attachment(model, "processing", b'{"audio": {"input": "x", "rate": 8000}}')
    samples = unanswered(Sound(normal(100, seed=seed), rate) for seed in range(4))
    return changed(model, samples, lambda x: x if is_prepared else replace(x, prepared={}), None)


def same(case):
    return case


# The status that is expected, a part of C's message, and the model with its set.
TABLE = {
    "unchanged": ("ok", "", images),
    "other weights": ("failed", "output 'logits' is off by", lambda: images(gain=1.1)),
    "slightly other weights": ("ok", "", lambda: images(gain=1.0001)),
    "swapped colours": ("failed", 'color = "bgr"', lambda: images(color="bgr")),
    "other labels": ("failed", "other labels", lambda: images(labels=tuple(LABELS[::-1]))),
    "a threshold": ("ok", "", lambda: images({"threshold": 0.3}, threshold=0.3)),
    "another threshold": (
        "failed",
        "threshold = 0.9",
        lambda: images({"threshold": 0.3}, threshold=0.9),
    ),
    "no threshold": ("failed", "[scores]", lambda: images({"threshold": 0.3})),
    **{
        source: ("ok", "", lambda source=source: images({"source": source}, source=source))
        for source in ("bgr", "rgba", "bgra", "nv21")
    },
    "images for arrays": ("bad input", "--preprocess", lambda: (dense(), pictures())),
    "sounds": ("ok", "", lambda: sounds(8000, is_prepared=False)),
    "resampled sounds": ("ok", "", lambda: sounds(16000, is_prepared=True)),
    "no answers": ("ok", "", lambda: (dense(), rows())),
    "doubles": ("ok", "", lambda: own(dense(), rows(dtype=np.float64))),
    "halves in": ("ok", "", lambda: own(dense(), rows(dtype=np.float16))),
    "halves out": ("ok", "", lambda: own(dense(HALF), rows())),
    "a rounded half": ("ok", "", lambda: changed(dense(HALF), rows(), golden(lambda y: y * 1.002))),
    "integers for floats": ("bad input", "int32", lambda: (dense(), rows(dtype=np.int32))),
    "narrowed integers": ("ok", "", lambda: own(dense(BYTES), rows(dtype=np.int64))),
    "wide integers": (
        "bad input",
        "do not fit",
        lambda: (dense(BYTES), unanswered([{"x": np.full(4, 200)}])),
    ),
    "a wrong shape": (
        "bad input",
        "sample 's0'",
        lambda: (dense(), unanswered([{"x": normal(5)}])),
    ),
    "a missing input": ("bad input", "'a' is missing", lambda: (detector(), rows())),
    "a fixed batch": ("ok", "", lambda: own(dense(FIXED), rows())),
    "states": (
        "ok",
        "",
        lambda: own(mslite.convert(onnx_model(SUMMING), state={"h": "g"}), rows()),
    ),
    "an error": ("failed", "'s2'", lambda: changed(dense(), rows(), golden(lambda y: y * 1.01))),
    "an allowed error": (
        "ok",
        "",
        lambda: changed(dense(), rows(), golden(lambda y: y * 1.01), tolerance=0.1),
    ),
    "a lossy model": (
        "ok",
        "",
        lambda: (lossy(), changed(dense(), rows(), golden(lambda y: y * 1.01))[1]),
    ),
    "a lossy model's own set": (
        "failed",
        "'s2'",
        lambda: changed(lossy(), rows(), golden(lambda y: y * 1.01)),
    ),
    "NaN": ("failed", "NaN", lambda: changed(dense(), rows(), golden(lambda y: y * np.nan))),
    "NaN on both sides": ("ok", "", lambda: own(dense(), unanswered([{"x": normal(4) * np.nan}]))),
    "no batch axis": ("ok", "", lambda: changed(dense(), rows(), golden(np.ravel))),
    "another shape": ("failed", "shape", lambda: changed(dense(MAP), rows(), golden(np.ravel))),
    "another name": (
        "failed",
        "lacks",
        lambda: changed(dense(), rows(), lambda x: replace(x, outputs={"z": x.outputs["y"]})),
    ),
    "no name": (
        "ok",
        "",
        lambda: changed(dense(), rows(), lambda x: replace(x, outputs={FIRST: x.outputs["y"]})),
    ),
    **{
        f"a {tag} decision": (
            "ok" if tag == "boundary" else "failed",
            "" if tag == "boundary" else f"1 of 8 {tag} samples changed their decision",
            lambda tag=tag: changed(dense(), rows(), golden(np.negative), tag=tag, tolerance=9),
        )
        for tag in STORED_TAGS
    },
    "an allowed change": (
        "ok",
        "",
        lambda: changed(
            dense(), rows(), golden(np.negative), tag="typical", tolerance=9, max_changed=0.125
        ),
    ),
    "another class": (
        "failed",
        "went from",
        lambda: changed(dense(CLASS), rows(), golden(lambda y: y + 1)),
    ),
    "a class as an array": (
        "ok",
        "",
        lambda: changed(dense(), rows(), golden(lambda y: y.argmax(1)), None),
    ),
    "a stated class": ("ok", "", lambda: changed(dense(), rows(), stated(same), None)),
    "a wrong stated class": (
        "failed",
        "'s2'",
        lambda: changed(dense(), rows(), stated(lambda c: c + 1)),
    ),
    "a class of no classes": (
        "bad input",
        "no classes",
        lambda: changed(dense(MAP), rows(), stated(same)),
    ),
    "a stated label": (
        "ok",
        "",
        lambda: changed(
            image_model(), pictures(), stated(lambda c: LABELS[c].upper().replace(" ", "_")), None
        ),
    ),
    "an unknown label": (
        "failed",
        "to 'class",
        lambda: changed(image_model(), pictures(), stated(lambda c: "cat")),
    ),
    "a label without labels": (
        "bad input",
        "--labels",
        lambda: changed(dense(), rows(), stated(str)),
    ),
    "reordered detections": (
        "ok",
        "",
        lambda: changed(detector(), tables(), each_table(lambda y: y[::-1]), None),
    ),
    "a new detection": (
        "failed",
        "changed",
        lambda: changed(detector(), tables(), each_table(lambda y: y[1:])),
    ),
    "a lost detection": (
        "failed",
        "changed",
        lambda: changed(detector(), tables(), each_table(lambda y: y[[0, 1, 1]])),
    ),
    "a moved box": (
        "failed",
        "'boxes'",
        lambda: changed(detector(), tables(), golden(lambda y: y + 0.1, "boxes")),
    ),
    "a new threshold": (
        "failed",
        "[scores] processing, which the set was recorded without",
        lambda: (
            mslite.convert(classifier(), preprocess={"image": SETTINGS, "scores": {"top_k": 2}}),
            record(mslite.convert(classifier(), preprocess={"image": SETTINGS}), pictures()),
        ),
    ),
    "a renamed box": (
        "failed",
        "changed",
        lambda: changed(detector(), tables(), golden(lambda y: y + 5, "classes")),
    ),
}


@cache
def checked_in_python(name):
    model, recorded = TABLE[name][2]()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mslite.replay.diagnosis.diagnose", lambda *_: [])
        try:
            return model, recorded, check(model, recorded, threads=1)
        except mslite.Error:
            return model, recorded, None


@pytest.mark.parametrize("name", TABLE)
def test_c_gives_the_verdict_of_python(device, name):
    model, recorded, result = checked_in_python(name)
    verdict = device("file", model, recorded)
    assert verdict.status == TABLE[name][0], verdict.message
    assert TABLE[name][1] in verdict.message
    assert verdict.status == ("bad input" if result is None else "ok" if result else "failed")
    if result is None:
        return
    assert verdict.first_failed == min(result._failing(), default=-1)
    for tag, counts in zip(STORED_TAGS, verdict.tags, strict=True):
        found = [row.difference for row in result._rows if row.tag == tag]
        errors = [x.error for x in found]
        beyond = sum(error > result._tolerances[tag].error for error in errors)
        expected = [len(found), beyond, sum(x.changed for x in found), max(errors, default=0)]
        assert counts == pytest.approx(expected, abs=1e-5)


def test_a_wrong_kernel_fails_a_set(device):
    assert device("memory", *images()).status == "ok"
    assert device("memory", *images(), WRONG_OP="MatMul").status == "failed"


def test_a_version_1_set_still_passes(device):
    model = dense("(float[n, 4] x) => (float[n, 4] y) { y = Neg(x) }")
    assert check(model, V1).to_dict()["samples"] == 4
    assert device("file", model, V1)[:3] == ("ok", -1, [[1, 0, 0, 0]] * 4)
    assert device("file", dense(), V1).status == "failed"


@pytest.mark.parametrize(
    ("damage", "status", "message"),
    [
        (lambda x: x[:-8], "bad file", "truncated"),
        (lambda x: x + bytes(8), "bad file", "damaged"),
        (lambda x: x[:-20] + b"\xff" + x[-19:], "bad file", "damaged"),
        (lambda x: x[:8] + b"\x02" + x[9:], "unsupported", "version 2"),
        (lambda x: b"no set at all, but some text", "bad file", "not a replay set"),
    ],
)
def test_a_bad_set_is_explained(device, tmp_path, damage, status, message):
    (tmp_path / "bad").write_bytes(damage(V1.read_bytes()))
    verdict = device("file", dense(), tmp_path / "bad")
    assert (verdict.status, message in verdict.message) == (status, True)


def test_a_missing_set_is_explained(device, tmp_path):
    assert "cannot read" in device("file", dense(), tmp_path / "missing").message
    assert device("embedded", dense()).status == "no check"


def test_a_sound_at_another_rate_is_explained(device):
    verdict = device("file", *sounds(16000, is_prepared=False))
    assert (verdict.status, "another rate" in verdict.message) == ("unsupported", True)


def text_model(folder):
    tokenizers = require_module("tokenizers")
    words = {"[UNK]": 0, "good": 1, "bad": 2}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    text = """(int64[1, n] ids) => (float[1, 4] y) {
        e = Gather(w, ids)  y = ReduceMean<axes = [1], keepdims = 0>(e) }"""
    sections = {"text": {"tokenizer": str(folder / "tokenizer.json")}}
    model = mslite.convert(onnx_model(text, w=normal(3, 4)), preprocess=sections)
    return model, unanswered(["good good", "bad", "so so"])


@pytest.mark.parametrize("make", [text_model, lambda _: (image_model(source="nv21"), pictures(3))])
def test_embedding_prepares_what_a_device_cannot(device, tmp_path, make):
    model, samples = make(tmp_path)
    _, bare = changed(model, samples, lambda case: replace(case, prepared={}), None)
    assert device("file", model, record(model, samples)).status == "ok"
    verdict = device("file", model, bare)
    assert (verdict.status, "--embed-replay" in verdict.message) == ("unsupported", True)
    verdict = device("embedded", mslite.convert(bytes(model), replay=bare, embed_replay=True))
    assert (verdict.status, sum(counts[0] for counts in verdict.tags)) == ("ok", 3)
