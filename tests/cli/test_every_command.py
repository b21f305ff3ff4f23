"""What the commands have in common: usage, bad models, and names that stay text."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.models import onnx_model

import mslite


def test_help_and_version(cli):
    assert mslite.__version__ in cli("--version").out
    for command in "convert", "run", "inspect", "bench":
        assert command in cli("--help").out
        assert "--json" in cli(command, "-h").out


@pytest.mark.parametrize("arguments", [(), ("fly",), ("run",), ("run", "net.msl", "--fast")])
def test_wrong_usage_exits_2(cli, arguments):
    result = cli(*arguments)
    assert result.status == 2
    assert "Usage: mslite" in result.err


@pytest.mark.parametrize("command", ["run", "inspect", "bench"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (None, "cannot read 'bad.msl'"),
        (lambda content: b"", "not an mslite model"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: content[:40], "truncated"),
        (lambda content: content[:-20] + b"\xff" + content[-19:], "damaged"),
        (lambda content: b"<html>Not found</html>", "not an ONNX, TFLite or MindIR model"),
    ],
    ids=["missing", "empty", "short", "head", "damaged", "foreign"],
)
def test_a_bad_model_is_explained(cli, command, spoil, message):
    if spoil:
        Path("bad.msl").write_bytes(spoil(Path("net.msl").read_bytes()))
    cli(command, "bad.msl").assert_error(message)
    result = cli(command, "bad.msl", "--json")
    assert result.status == 2
    assert message in result.json["error"]
    assert "'bad.msl'" in result.json["error"]


def save_negation(name):
    """Its input is `name`, and its output and its layer are named after that."""
    model = onnx_model("(float[n] x) => (float[n] y) { y = Neg(x) }")
    graph, (node,) = model.graph, model.graph.node
    graph.input[0].name = node.input[0] = name
    graph.output[0].name = node.output[0] = f"{name} out"
    node.name = f"{name} layer"
    onnx.save(model, "odd.onnx")


@pytest.mark.parametrize(
    "name", ["two words", "größe 入力", "[bold]x[/red]", ":smile:", "a=b", "/a/b:0", "%s%d{0}"]
)
def test_odd_names_stay_text(cli, name):
    save_negation(name)
    model, array = (f"{name.replace('/', '')}.{suffix}" for suffix in ("msl", "npy"))
    np.save(array, np.float32([1, 2]))

    assert model in cli("convert", "odd.onnx", "-o", model, "--input-shape", f"{name}=2").out
    assert f"{name} out" in cli("inspect", model).out
    assert cli("inspect", model, "--json").json["inputs"][0]["name"] == name
    assert f"{name} layer" in cli("bench", model, "--profile", "--runs", "1").out
    for argument in array, f"{name}={array}":
        assert f"{name} out" in cli("run", model, argument, "-o", "out.npz").out
        with np.load("out.npz") as saved:
            assert saved[f"{name} out"].tolist() == [-1, -2]
    cli("run", model, "x.npy").assert_error(f"input '{name}' is float32[2, 4]")


def test_control_characters_never_reach_the_terminal(cli):
    save_negation("\x1b[2Jx")
    for arguments in ["inspect"], ["bench", "--profile", "--runs", "1"], ["run"]:
        result = cli(*arguments, "odd.onnx")
        assert "\\x1b[2Jx" in result.out + result.err
        assert "\x1b" not in result.out + result.err


def test_a_narrow_encoding_escapes_what_it_cannot_show():
    save_negation("入力")
    command = [sys.executable, "-m", "mslite", "inspect", "odd.onnx"]
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "\\u5165\\u529b out" in result.stdout
