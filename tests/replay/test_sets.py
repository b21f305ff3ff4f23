"""Recording, tags, tolerances, adding, and the file."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support.models import normal, onnx_model, run_onnxruntime
from support.photos import LABELS, SETTINGS, classifier, photo, pipeline

import mslite
from mslite.replay import ReplaySet, check, record


def linear(weight):
    return mslite.convert(
        onnx_model("(float[n, 2] x) => (y) { y = MatMul(x, w) }", w=np.float32(weight))
    )


@pytest.mark.parametrize("options", [["--threads", "1"], ["--threads", "3"], ["--isa", "portable"]])
def test_an_unchanged_model_passes_however_it_runs(cli, options):
    assert cli("replay", "record", "net.msl", "photos", "-o", "set.replay").status == 0
    facts = cli("replay", "check", "net.msl", "set.replay", "--json", *options).json
    assert (facts["passed"], facts["samples"], facts["changed"]) == (True, 24, 0)
    assert str(facts[options[0][2:]]) == options[1]


def test_recording_is_repeatable():
    for name in "ab":
        record("net.msl", "photos").save(name)
    assert Path("a").read_bytes() == Path("b").read_bytes()


def test_the_closest_calls_become_boundary_samples():
    margins = np.random.default_rng(0).permutation(np.linspace(0.1, 0.9, 60))
    np.savez("rows.npz", x=np.float32([[1, 1 - margin] for margin in margins]))
    tags = np.array(record(linear(np.eye(2)), "rows.npz")._head.tags)
    assert sorted(np.flatnonzero(tags == "boundary")) == sorted(np.argsort(margins)[:3])
    assert record(lambda row: row["x"], "rows.npz")._head.tags == tags.tolist()


def test_a_tie_may_tip_unless_it_is_high_risk(cli):
    np.savez("rows.npz", x=np.float32([[1, 1.00001], [2, 0], [0, 3]]))
    before, after = linear(np.eye(2)), linear(np.diag([1.0001, 1]))
    assert check(after, record(before, "rows.npz")).to_dict()["tags"]["boundary"]["changed"] == 1
    assert check(after, record(before, "rows.npz")).passed
    risky = record(before, "rows.npz", tag="high risk")
    assert (
        "high-risk samples changed" in check(after, risky, max_changed=1, tolerance=9).failures[0]
    )
    with pytest.raises(mslite.Error, match="may never change"):
        check(after, risky, max_changed={"high-risk": 0.5})


def test_each_tag_has_its_own_tolerance(cli):
    np.savez("rows.npz", x=np.float32([[2, 0], [0, 3]]))
    np.save("one.npy", np.float32([5, 1]))
    linear(np.eye(2)).save("a.msl")
    linear(np.eye(2) * 1.01).save("b.msl")
    cli("replay", "record", "a.msl", "rows.npz", "-o", "set", "--tolerance", "typical=2%")
    assert cli("replay", "check", "b.msl", "set").status == 0
    assert cli("replay", "check", "b.msl", "set", "--tolerance", "0.005").status == 1
    cli("replay", "add", "set", "one.npy")
    assert cli("replay", "check", "b.msl", "set", "--json").json["failed_samples"] == ["one.npy"]
    assert cli("replay", "check", "b.msl", "set", "--tolerance", "Past_Failure=0.02").status == 0
    cli("replay", "check", "b.msl", "set", "--tolerance", "tipical=1").assert_error("'typical'?")


def test_an_output_near_zero_is_no_false_alarm():
    np.savez("rows.npz", x=np.float32([[1, 1], [3, 1], [1, 4]]))
    assert check(linear([[1], [-1.000001]]), record(linear([[1], [-1]]), "rows.npz")).passed


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda y: y * np.nan, "NaN"),
        (lambda y: y[:1], "has shape [1, 2], not [1]"),
        (lambda y: {"z": y}, "no output 'z'"),
    ],
)
def test_what_cannot_be_compared_fails(answer, cause):
    np.savez("rows.npz", x=normal(3, 2))
    assert (
        cause
        in check(linear(np.eye(2)), record(lambda row: answer(row["x"]), "rows.npz")).failures[0]
    )


def test_a_pipeline_of_several_inputs_and_outputs_on_samples_of_differing_shapes(folder):
    model = onnx_model(
        """(float[1, n] a, float[1, n] b) => (sum, best) {
            sum = Add(a, b)
            best = ArgMax<axis = 1>(sum)
        }"""
    )
    (folder / "arrays").mkdir()
    for n in 3, 5, 8:
        np.savez(f"arrays/{n}.npz", a=normal(1, n), b=normal(1, n, seed=1))
    golden = record(lambda path: run_onnxruntime(model, dict(np.load(path))), "arrays")
    assert check(model, golden).passed
    model.graph.node[1].op_type = "ArgMin"
    assert "changed their decision" in check(model, golden).failures[0]


def test_a_pipeline_may_give_labels():
    golden = record(pipeline(finish=lambda y: LABELS[y.argmax()].upper()), "photos")
    assert check("net.msl", golden).passed
    assert not check(
        mslite.convert("net.onnx", preprocess="image.toml", labels=LABELS[::-1]), golden
    )


def test_a_failing_pipeline_keeps_its_error_and_names_the_sample():
    with pytest.raises(ZeroDivisionError) as caught:
        record(lambda path: 1 / 0, "photos")
    assert "photo00.png" in caught.value.__notes__[0]
    with pytest.raises(mslite.Error, match="returns NoneType for sample 'photo00"):
        record(lambda path: None, "photos")


def test_an_unreadable_sample_is_named_and_nothing_is_written(cli, folder):
    (folder / "photos/photo05.png").write_bytes(b"\x89PNG and no more")
    cli("replay", "record", "net.msl", "photos", "-o", "set.replay").assert_error("photo05.png")
    assert not (folder / "set.replay").exists()


def test_a_failure_from_the_field_fails_until_it_is_mended(cli):
    cli("replay", "record", "net.msl", "photos", "-o", "set.replay")
    photo(99).save("field.png")
    right, wrong = (
        x["label"] for x in cli("run", "net.msl", "field.png", "--json").json["top"][:2]
    )
    assert (
        cli("replay", "add", "set.replay", "field.png", "--label", wrong, "--json").json["new"] == 1
    )
    cli("replay", "record", "net.msl", "set.replay", "-o", "set.replay")
    result = cli("replay", "check", "net.msl", "set.replay")
    assert result.status == 1
    assert f"'field.png' from '{wrong}' to '{right}'" in result.out
    assert (
        cli("replay", "add", "set.replay", "field.png", "--label", right, "--json").json["total"]
        == 25
    )
    assert cli("replay", "check", "net.msl", "set.replay").status == 0
    cli("replay", "add", "set.replay", "field.png", "--label", "clas a").assert_error("'class a'?")


def test_adding_a_high_risk_sample_again_keeps_its_tag(cli):
    record("net.msl", "photos", tag="high-risk").save("set.replay")
    for option, count in ((), 24), (("--tag", "typical"), 23):
        cli("replay", "add", "set.replay", "photos/photo03.png", *option)
        assert check("net.msl", "set.replay").to_dict()["tags"]["high-risk"]["samples"] == count


def test_an_added_sample_without_an_answer_is_kept_and_said(cli):
    record(pipeline(), "photos").save("set.replay")
    photo(99).save("field.png")
    assert "no golden answer" in cli("replay", "add", "set.replay", "field.png").err
    assert cli("replay", "check", "net.msl", "set.replay", "--json").json["unanswered"] == 1
    assert "1 of them have no golden answer" in str(check("net.msl", "set.replay"))
    cli(
        "replay",
        "add",
        "set.replay",
        "field.png",
        "photos/photo03.png",
        "--model",
        "net.msl",
        "--tag",
        "high-risk",
    )
    facts = cli("replay", "check", "net.msl", "set.replay", "--json").json
    assert (facts["unanswered"], facts["samples"], facts["tags"]["high-risk"]["samples"]) == (
        0,
        25,
        2,
    )


def test_junit_has_a_test_for_each_sample_and_names_stay_text(cli, folder):
    (folder / "photos/photo00.png").rename(folder / "photos/<a b='&'>\x01.png")
    record(pipeline(bgr=True), "photos").save("set.replay")
    assert cli("replay", "check", "net.msl", "set.replay", "--junit", "out.xml").status == 1
    (suite,) = ElementTree.parse("out.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("25", "25")
    assert "<a b='&'>?.png" in [test.get("name") for test in suite]
    assert "BGR" in suite[0][0].text


def test_samples_go_into_a_model_only_on_request(cli, folder):
    record(pipeline(), "photos").save("set.replay")
    pixels = np.asarray(photo(3)).tobytes()
    options = {"preprocess": {"image": SETTINGS}, "replay": "set.replay"}
    assert pixels not in bytes(mslite.convert(classifier(), **options))
    embedded = mslite.convert(classifier(), embed_replay=True, **options)
    assert pixels in bytes(embedded)
    assert check(embedded).to_dict()["samples"] == 24


def test_every_damage_to_a_set_is_noticed(folder):
    np.savez("rows.npz", x=normal(2, 2))
    model = linear(np.eye(2))
    record(model, "rows.npz").save("set")
    content = Path("set").read_bytes()
    cuts = [content[:at] for at in range(0, len(content), 8)]
    flips = [
        content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :] for at in range(len(content))
    ]
    for damaged in [*cuts, *flips[::3], content + bytes(24)]:
        Path("bad").write_bytes(damaged)
        with pytest.raises(mslite.Error, match=r"damaged|not a replay set|format version"):
            check(model, ReplaySet("bad"))


def test_memory_does_not_grow_with_the_samples(folder):
    program = """if True:
        import sys, tracemalloc
        from mslite.replay import check, record
        record("net.msl", "photos")
        tracemalloc.start()
        record("net.msl", sys.argv[1]).save("set.replay")
        assert check("net.msl", "set.replay")
        print(tracemalloc.get_traced_memory()[1])
    """
    peaks = []
    for count in 10, 100:
        np.savez_compressed("rows.npz", input=np.zeros((count, 300, 300, 3), np.uint8))
        peaks.append(int(subprocess.check_output([sys.executable, "-c", program, "rows.npz"])))
    assert peaks[1] - peaks[0] < 300 * 300 * 3  # Less than one sample, for ninety more.
