"""mslite convert"""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.models import onnx_model

from mslite.converter import pipeline
from mslite.lite import Interpreter


def files():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture
def faulty_optimizer(monkeypatch):
    optimize = pipeline.optimize

    def skip_a_layer(graph):
        y, best = graph.outputs
        product = y.value.producer.inputs[1]
        return optimize(replace(graph, outputs=[replace(y, value=product), best]))

    monkeypatch.setattr(pipeline, "optimize", skip_a_layer)


def test_it_writes_what_the_python_function_does(cli):
    result = cli("convert", "net.onnx", "-o", "new.msl")
    assert (result.status, result.err) == (0, "")
    assert "Wrote new.msl" in result.out
    assert "Checked against the source" in result.out
    assert Path("new.msl").read_bytes() == Path("net.msl").read_bytes()


def test_json_says_whether_the_result_was_checked(cli):
    facts = cli("convert", "net.onnx", "-o", "new.msl", "--json").json
    assert facts.pop("relative_error") < 1e-6
    assert facts == {
        "output": "new.msl",
        "file_bytes": os.stat("new.msl").st_size,
        "verified": True,
    }
    facts = cli("convert", "net.onnx", "-o", "new.msl", "--json", "--no-verify").json
    assert (facts["verified"], facts["relative_error"]) == (False, None)


def test_a_check_that_cannot_be_made_is_a_warning(cli):
    source = onnx_model("(float[6] x, int64[2] s) => (float[a, b] y) { y = Reshape(x, s) }")
    onnx.save(source, "reshape.onnx")
    result = cli("convert", "reshape.onnx", "-o", "new.msl", "--json")
    assert (result.status, result.json["verified"]) == (0, False)
    assert "not checked" in result.err


@pytest.mark.parametrize(("shape", "batch"), [("5,4", 5), ("5x4", 5), ("[5, 4]", 5), ("-1,4", "n")])
def test_input_shape_fixes_sizes(cli, shape, batch):
    assert cli("convert", "net.onnx", "-o", "new.msl", "--input-shape", f"x={shape}").status == 0
    assert Interpreter("new.msl").inputs[0].shape == (batch, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.onnx -o net.msl", "cannot read 'missing.onnx'"),
        (
            "cut.onnx -o net.msl",
            "'cut.onnx' is not an ONNX, TFLite or MindIR model, or is truncated",
        ),
        ("x.npy -o net.msl", "'x.npy' is a NumPy array"),
        (". -o net.msl", "'.' is a folder, such as a SavedModel"),
        ("net.onnx -o net.onnx", "would replace 'net.onnx'"),
        ("net.onnx -o absent/net.msl", "cannot write 'absent/net.msl'"),
        ("net.onnx -o .", "cannot write '.'"),
        ("net.onnx -o net.msl --input-shape z=1,4", "'z'"),
        ("net.onnx -o net.msl --input-shape x=1,5", "'x'"),
        ("net.onnx -o net.msl --input-shape x=one", "NAME=1,3,224,224"),
        ("net.onnx", "--output"),
    ],
)
def test_bad_input_is_explained_and_changes_no_file(cli, arguments, message):
    Path("cut.onnx").write_bytes(Path("net.onnx").read_bytes()[:100])
    before = files()
    cli("convert", *arguments.split()).assert_error(message)
    assert files() == before


def test_a_failed_check_exits_1_and_changes_no_file(cli, faulty_optimizer):
    before = files()
    cli("convert", "net.onnx", "-o", "net.msl").assert_error("output 'y' changed", status=1)
    result = cli("convert", "net.onnx", "-o", "net.msl", "--json")
    assert result.status == 1
    assert "output 'y' changed" in result.json["error"]
    assert files() == before
    assert cli("convert", "net.onnx", "-o", "net.msl", "--no-verify").status == 0


@pytest.mark.parametrize(
    ("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 2)]
)
def test_a_write_that_stops_changes_no_file(cli, monkeypatch, failure, status):
    def stop_halfway(descriptor):
        os.ftruncate(descriptor, 100)
        raise failure

    monkeypatch.setattr(os, "fsync", stop_halfway)
    Path("net.msl").write_bytes(b"the old model")
    before = files()
    assert cli("convert", "net.onnx", "-o", "net.msl").status == status
    assert files() == before


KILLED = """
import os, signal
from mslite.cli import main

def die_halfway(descriptor):
    os.ftruncate(descriptor, 100)
    os.kill(os.getpid(), signal.SIGKILL)

os.fsync = die_halfway
main(["convert", "net.onnx", "-o", "net.msl"])
"""


def test_a_killed_conversion_leaves_the_old_file_whole():
    Path("net.msl").write_bytes(b"the old model")
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    assert Path("net.msl").read_bytes() == b"the old model"


def test_replacing_a_file_keeps_its_mode_and_the_links_to_it(cli):
    Path("old.msl").touch(mode=0o600)
    Path("link.msl").symlink_to("old.msl")
    assert cli("convert", "net.onnx", "-o", "link.msl").status == 0
    assert Path("link.msl").is_symlink()
    assert os.stat("old.msl").st_mode & 0o777 == 0o600
    assert Interpreter("old.msl").inputs[1] == ("shift", np.float32, (3,))
