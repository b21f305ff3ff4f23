"""mslite-run."""

import os
import re

import numpy as np
import pytest
from support.models import normal, onnx_model

import mslite
from mslite.lite import Interpreter, Model


@pytest.mark.parametrize("order", ["C", "F"])
def test_it_reads_and_writes_what_numpy_does(native, models, runner, tmp_path, order):
    np.save(tmp_path / "x.npy", x := np.asarray(normal(2, 3, 9, 7), order=order))
    done = runner(native, models / "float.msl", tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    expected = Interpreter(models / "float.msl").run({"x": x})
    assert done.stdout.splitlines()[1] == "best [2, 1] {} {}".format(*expected["best"].flat)
    with np.load(tmp_path / "y.npz") as found:
        np.testing.assert_equal(dict(found), expected)


@pytest.mark.parametrize("shape", [(), (0, 2), (3,)], ids=str)
def test_scalars_empty_arrays_and_other_types(native, runner, tmp_path, shape):
    sizes = str(list(shape)) * bool(shape)
    source = onnx_model(f"(uint8{sizes} x) => (float16{sizes} y) {{ y = Cast <to = 10> (x) }}")
    source.graph.output[0].name = source.graph.node[0].output[0] = "größe/1"
    mslite.convert(source).save(tmp_path / "net.msl")
    np.save(tmp_path / "x.npy", np.full(shape, 200, np.uint8))
    runner(native, tmp_path / "net.msl", tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    with np.load(tmp_path / "y.npz") as found:
        np.testing.assert_array_equal(found["größe/1"], np.full(shape, 200, "f2"), strict=True)


def test_bench(native, runner, tmp_path):
    mslite.convert(onnx_model("(float[n, 3] x) => (float[n, 3] y) { y = Abs(x) }")).save(
        model := tmp_path / "net.msl"
    )
    first, second = runner(
        native, model, "--bench", "--runs", "7", "--threads", "3"
    ).stdout.splitlines()
    assert first == f"7 runs; threads: 3, instruction set: {Model(model).isa}"
    times = list(map(float, re.findall(r"([\d.]+) ms", second)))
    assert len(times) == 4
    assert times == sorted(times)


def test_it_takes_no_more_threads_than_it_has_cores(native, models, runner, tmp_path):
    np.save(x := tmp_path / "x.npy", normal(1, 3, 9, 9))
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        done = runner(native, models / "float.msl", x, "--bench", "--runs", "1")
    finally:
        os.sched_setaffinity(0, cores)
    assert "threads: 1," in done.stdout


def test_a_set_of_another_model_fails(native, models, runner):
    done = runner(native, models / "int8.msl", "--check", models / "float.replay")
    assert done.returncode == 0  # It is within what int8 allows.
    done = runner(native, models / "float.msl", "--check", models / "int8.replay")
    assert (done.returncode, done.stderr[:8]) == (1, "Failed: ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no model is given"),
        ("none.msl x.npy", "cannot read 'none.msl'"),
        ("net.msl", "the model has 1 inputs, not 0"),
        ("net.msl --bench", "input 'x' has dynamic sizes"),
        ("net.msl --fast", "'--fast' is unknown"),
        ("net.msl x.npy --threads 0", "--threads takes a number from 1 to 256"),
        ("net.msl x.npy --graph other", "the model has no graph 'other'"),
        ("net.msl --check --bench", "do not go together"),
        ("net.msl --check none.replay", "cannot read 'none.replay'"),
        ("net.msl net.msl", "it is no .npy file"),
        ("net.msl short.npy", "it is truncated"),
        ("net.msl texts.npy", "its type is not"),
        ("net.msl doubles.npy", "input 'x' is float64[1, 3, 9, 9], but the model expects"),
        ("net.msl x.npy -o x.npy", "the output would replace 'x.npy'"),
        ("net.msl x.npy -o ./net.msl", "the output would replace 'net.msl'"),
        ("net.msl x.npy -o none/y.npz", "cannot write 'none/y.npz'"),
    ],
)
def test_mistakes_exit_2(native, models, runner, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.msl").symlink_to(models / "float.msl")
    np.save("x.npy", normal(1, 3, 9, 9)), np.save("texts.npy", ["a"])
    np.save("doubles.npy", np.zeros((1, 3, 9, 9)))
    (tmp_path / "short.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    done = runner(native, *arguments.split())
    assert done.returncode == 2
    assert message in done.stderr
