"""The Java interface, on this machine's virtual machine, under its checks of JNI."""

import json
import os
import platform
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from gpu.networks import SOURCES
from support.models import onnx_model

import mslite
from mslite.lite import Interpreter, Model, Trainer
from mslite.replay import record


@pytest.fixture(scope="module")
def scenario(java, tmp_path_factory):
    source = Path(__file__).with_name("java") / "Scenarios.java"
    run = partial(java.compile(tmp_path_factory.mktemp("classes"), source).run, "Scenarios")
    return lambda *arguments, **options: run(*arguments, **options).splitlines()


@pytest.fixture
def expected(models):
    """Python's answers for the picture that the scenarios make up."""
    return Interpreter(models / "float.msl").run({"x": picture(9)})


@pytest.fixture(scope="module")
def trainable(models):
    mslite.convert(SOURCES["image"], trainable="all").save(models / "trainable.msl")
    return models / "trainable.msl"


def picture(height):
    return np.float32(np.arange(3 * height * 7) % 11 - 5).reshape(1, 3, height, 7)


def assert_starts(lines, starts):
    assert [line[: len(start)] for line, start in zip(lines, starts, strict=True)] == starts


def assert_scores(line, expected):
    np.testing.assert_array_equal(np.float32([json.loads(line)]), expected["y"])


def saved(folder, text, **options):
    mslite.convert(onnx_model(text), **options).save(folder / "net.msl")
    return folder / "net.msl"


@pytest.mark.parametrize("name", ["float", "int8"])
def test_the_hosts_replay_sets_pass(scenario, models, name):
    lines = scenario("replay", models / f"{name}.msl", models / f"{name}.replay")
    assert lines[0] == "Passed, on 4 samples"
    assert lines[1].startswith("true 4 0 -1 ")
    assert lines[6].startswith("NO_CHECK: ")


def test_a_set_of_another_model_fails_and_an_embedded_one_passes(scenario, models, tmp_path):
    samples, own, other = models / "images.npz", models / "float.replay", tmp_path / "int8.replay"
    mslite.convert(SOURCES["image"], replay=own, embed_replay=True).save(tmp_path / "net.msl")
    record(models / "int8.msl", samples, tag="high-risk").save(other)
    verdict, figures, *tags, embedded, _ = scenario("replay", tmp_path / "net.msl", other)
    assert verdict.startswith("Failed: ")
    assert figures.startswith("false 4 4 0 ")
    assert 1e-3 < float(figures.split()[-1]) < 0.1
    assert (tags, embedded) == (["0", "0", "0", "4"], "Passed, on 4 samples")


def test_a_run_gives_pythons_answers(scenario, models, expected):
    ports, reused, best = scenario("run", models / "float.msl")
    isa = Model(models / "float.msl").isa
    assert ports == f"[x float32[-1, 3, -1, -1]] [y float32[-1, 10], best int64[-1, 1]] {isa}"
    assert_scores(reused.removeprefix("true "), expected)
    assert best == f"int64[1, 1] {expected['best'].item()}"


def test_a_model_opens_from_any_buffer(scenario, models, expected):
    heap, unaligned, mapped = scenario("buffers", models / "float.msl")
    for line in heap, unaligned, mapped:
        assert_scores(line, expected)


def test_a_model_opens_from_a_descriptor_at_any_offset(scenario, models, expected, tmp_path):
    model, offsets = (models / "float.msl").read_bytes(), [0, 100_001, 200_004, 300_008, 2**33]
    with open(tmp_path / "archive", "w+b") as file:
        for offset in offsets:
            os.pwrite(number := file.fileno(), model, offset)
        parts = [(number, offset, len(model)) for offset in offsets]
        parts += (number, 2**33 + 1, len(model)), (number, -1, 9), (number, 8, 64), (-1, 0, 9)
        lines = scenario("descriptor", *np.ravel(parts), pass_fds=[number])
    for line in lines[:10:2]:
        assert_scores(line, expected)
    assert lines[10:] == [
        "BAD_FILE: cannot read the model: the part is not inside the file",
        "BAD_FILE: cannot read the model: the part is not inside the file",
        "BAD_FILE: this is not an mslite model",
        "BAD_FILE: cannot read the model: Bad file descriptor",
    ]


def test_float16_is_as_in_python_and_only_for_an_idle_model(scenario, models, expected):
    busy, idle, scores = scenario("float16", models / "float.msl")
    assert busy == "the model is in use: choose float16 first"
    try:
        expected = Interpreter(models / "float.msl", device="cpu,float16").run({"x": picture(9)})
    except mslite.Error:
        assert idle == "UNSUPPORTED: float16 arithmetic needs an Armv8.2 processor"
    else:
        assert idle == "done"
    assert_scores(scores, expected)


def test_texts_survive(scenario, tmp_path):
    source = onnx_model("(float[1, 3] x) => (float[1, 3] y) { y = Softmax(x) }")
    source.graph.input[0].name = source.graph.node[0].input[0] = "größe𠀋"
    mslite.convert(source, labels=["猫", "🐈 chat", "é"]).save(path := tmp_path / "модель 🐈.msl")
    assert scenario("texts", path) == [
        "[猫, 🐈 chat, é] [größe𠀋 float32[1, 3]] null",
        f"BAD_FILE: cannot read '{path}?': No such file or directory",
        f"BAD_INPUT: '{path}\\0' holds a NUL character",
        "BAD_INPUT: the model has no graph '🐈'; it has: 'main'",
    ]


def test_mistakes_throw_and_leave_it_usable(scenario, models):
    starts = [
        "BAD_FILE: this is not an mslite model",
        "BAD_FILE: ",
        "BAD_INPUT: threads must be from 1 to 256",
        "OUT_OF_MEMORY: ",
        "BAD_INPUT: the model has 1 inputs, not 0",
        "BAD_INPUT: tensor 0 is null",
        "BAD_INPUT: input 'x' is int32[2], but the model expects",
        "BAD_INPUT: the model has 2 outputs, not 1",
        "BAD_INPUT: the model takes [x float32[-1, 3, -1, -1]], not [y]",
        "BAD_INPUT: float32[2, 3] takes 24 bytes, not 20",
        "BAD_INPUT: [-2, -3] is no shape",
        "BAD_INPUT: float32[4294967296, 4294967296] takes",
        "UNSUPPORTED: 1099511627776 bytes are more than a Java buffer holds",
        "BAD_INPUT: the tensor is float32[1, 3, 1, 7], not int64",
        "done",
    ]
    assert_starts(scenario("mistakes", models / "float.msl"), starts)


def test_use_after_close_throws_and_outputs_stay(scenario, models, expected):
    *refusals, kept = scenario("closing", models / "float.msl")
    assert refusals == ["the model is closed"] * 6 + ["the interpreter is closed"] * 2
    assert_scores(kept, expected)


def test_cancel_and_close_stop_a_run(scenario, tmp_path):
    counting = """(int64 trips) => (float y) <float one = {1}> {
        y = Loop(trips, , one) <body = step (int64 i, bool going, float a) => (bool more, float b) {
            more = Identity(going)
            b = Add(a, one)
        }>
    }"""
    cancelled, later, closed = scenario("stopping", saved(tmp_path, counting))
    assert (cancelled[:10], later, closed[:10]) == ("CANCELLED:", "4.0", "CANCELLED:")


def test_close_can_race_with_runs_and_unmaps_the_model(scenario, models):
    assert scenario("racing", models / "float.msl") == ["false"]


def test_states_and_shared_buffers(scenario, tmp_path):
    summing = """(float[1] x, float[1] h) => (float[1] sum, float[1, 1] same, float[1] next)
        <int64[1] first = {0}> {
        sum = Add(x, h)
        same = Unsqueeze(x, first)
        next = Identity(sum)
    }"""
    path = saved(tmp_path, summing, state={"h": "next"})
    assert scenario("streaming", path) == ["1.0 1.0", "3.0 2.0", "3.0 3.0"]


def test_a_trainer_takes_pythons_steps(scenario, trainable, tmp_path):
    *figures, names, scores = scenario("training", trainable, tmp_path / "tuned 🐈.msl")
    trainer = Trainer(trainable, threads=1)
    x, labels = [picture(height)[0] for height in range(4, 10)], np.arange(4, 10) % 3
    first = trainer.get_weights()
    expected = [trainer.step({"x": x[:3]}, labels[:3], 0.5)]
    trainer.set_weights(first), trainer.reset()
    sgd = {"optimizer": "sgd", "momentum": 0.5, "proximal": 0.25, "pace": 2}
    expected.append(trainer.step({"x": x[3:5]}, labels[3:5], **sgd))
    trainer.reset(), trainer.add({"x": x}, labels)
    expected.append(trainer.fit(7, batch_size=2, seed=2**32 - 3))
    expected += [score.loss for score in trainer.accept(range(6))]
    expected.append(trainer.evaluate(range(2, 5)).accuracy)
    assert list(map(float, " ".join(figures).split())) == expected
    assert names == f"true [{', '.join(first)}]"
    assert (tmp_path / "tuned 🐈.msl").read_bytes() == bytes(trainer.to_model())
    assert_scores(scores, trainer.predict({"x": picture(9)}))


def test_a_trainer_refuses_mistakes_and_risky_weights(scenario, trainable, models, tmp_path):
    record(trainable, models / "images.npz", tag="high-risk").save(tmp_path / "set.replay")
    *_, last = Trainer(trainable).get_weights()
    starts = [
        "BAD_INPUT: the model is not trainable",
        f"BAD_INPUT: the weight '{last}' holds NaN",
        f"BAD_INPUT: the weight '{last}' is float32[",
        "BAD_INPUT: the model has no trainable weight 'tail'",
        "BAD_INPUT: the label is 10, but the model has 10 classes",
        *["BAD_INPUT: the trainer has only 6 samples"] * 2,
        "BAD_INPUT: EPOCHS must be positive",
        "BAD_FILE: cannot write",
        "true",
        "the tuned model fails 4 of 4 high-risk samples",
        "2",
        "CANCELLED: ",
        "the trainer is closed",
    ]
    paths = trainable, models / "float.msl", tmp_path / "set.replay"
    assert_starts(scenario("trainingMistakes", *paths), starts)


def test_without_a_jdk_it_says_what_to_install(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    arguments = "--target", f"{platform.machine()}-linux-java", "-o", str(tmp_path / "out")
    cli("build", *arguments).assert_error("install a JDK")
