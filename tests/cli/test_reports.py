"""mslite inspect and mslite bench"""

import os

import numpy as np
import pytest
from support.models import onnx_model

import mslite
from mslite.lite import Interpreter


def test_inspect_shows_ports_operators_and_sizes(cli):
    result = cli("inspect", "net.msl")
    rows = [" ".join(line.split()) for line in result.out.splitlines()]
    assert (result.status, result.err) == (0, "")
    assert {"x float32 [n, 4]", "best int64 [n]", "MatMul 1"} <= set(rows)
    assert rows[-1].startswith("Arena: ")


@pytest.mark.parametrize("model", ["net.msl", "net.onnx"])
def test_inspect_gives_the_arena_that_a_run_takes(cli, model):
    facts = cli("inspect", model, "--input-shape", "x=500,4", "--threads", "1", "--json").json
    interpreter = Interpreter("net.msl", threads=1)
    interpreter.run({"x": np.ones((500, 4)), "shift": np.ones(3)})
    assert facts["arena_bytes"] == interpreter.memory.arena_bytes
    assert facts["input_shapes"] == {"x": [500, 4], "shift": [3]}


def test_inspect_json_describes_the_file(cli):
    facts = cli("inspect", "net.msl", "--json").json
    assert facts["inputs"][0] == {"name": "x", "dtype": "float32", "shape": ["n", 4]}
    assert [port["name"] for port in facts["outputs"]] == ["y", "best"]
    assert (facts["graphs"], facts["file_bytes"]) == (["main"], os.stat("net.msl").st_size)
    assert 4 * 3 * 4 <= facts["weight_bytes"] < facts["file_bytes"]
    assert facts["manifest"]["source"]["format"] == "onnx"


@pytest.mark.parametrize(
    ("arguments", "batch"), [((), 1), (("both.npz",), 2), (("--input-shape", "x=7,4"), 7)]
)
def test_bench_times_the_inputs_that_it_is_given(cli, arguments, batch):
    facts = cli("bench", "net.msl", *arguments, "--runs", "5", "--threads", "2", "--json").json
    assert (facts["runs"], facts["threads"], facts["input_shapes"]["x"]) == (5, 2, [batch, 4])
    assert list(facts["latency_ms"].values()) == sorted(facts["latency_ms"].values())


def test_the_profile_names_the_sources_layers(cli):
    arguments = "bench", "net.onnx", "--runs", "3", "--profile"
    names = [layer["name"] for layer in cli(*arguments, "--json").json["layers"]]
    assert {"project", "decide"} <= set(names) <= {"project", "move", "decide"}
    header, *rows = cli(*arguments).out.split("\n\n")[0].splitlines()
    assert "GFLOP/s" in header
    assert [row.split()[0] for row in rows] == names


@pytest.mark.parametrize("command", ["inspect", "bench"])
@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("z=1,4", "no input 'z'"),
        ("x=1,5", "expects float32[n, 4]"),
        ("x=4", "expects float32[n, 4]"),
        ("x=100000000000,4", "too large"),
        ("x=0,100000000000000000000", "too large"),
        ("x=" + "1," * 70 + "1", "dimensions"),
        ("x=-2,4", "NAME=1,3,224,224"),
    ],
)
def test_a_wrong_input_shape_is_explained(cli, command, shape, message):
    cli(command, "net.msl", "--input-shape", shape).assert_error(message)


def shapes_of(cli, signature, *arguments, **options):
    mslite.convert(onnx_model(signature), **options).save("other.msl")
    return cli("bench", "other.msl", *arguments, "--runs", "1", "--json").json["input_shapes"]


def test_made_up_axes_of_one_name_have_one_size(cli):
    signature = """(float[batch, time] x, float[batch] lengths, float[batch, time] mask)
        => (float[batch, time] y, float[batch] z) { y = Mul(x, mask)  z = Abs(lengths) }"""
    assert shapes_of(cli, signature)["lengths"] == [1]
    given = shapes_of(cli, signature, "--input-shape", "x=3,7")
    assert given == {"x": [3, 7], "lengths": [3], "mask": [3, 7]}


@pytest.mark.parametrize(("source", "shape"), [("rgb", [480, 640, 3]), ("nv21", [720, 640])])
def test_a_made_up_image_is_as_large_as_a_photo(cli, source, shape):
    signature = "(float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y) { y = Abs(x) }"
    assert shapes_of(cli, signature, preprocess={"image": {"source": source}}) == {"x": shape}


def test_a_made_up_sound_is_as_long_as_a_word(cli):
    signature = "(float[1, t] x) => (float[1, t] y) { y = Abs(x) }"
    assert shapes_of(cli, signature, preprocess={"audio": {"rate": 16000}}) == {"x": [16000]}
