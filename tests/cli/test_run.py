"""mslite run"""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.models import normal, onnx_model


@pytest.mark.parametrize(
    "arguments",
    [
        "net.msl both.npz",
        "net.onnx both.npz",
        "net.msl x.npy shift.npy",
        "net.msl shift=shift.npy x=x.npy",
        "net.msl shift.npy x=x.npy",
        "net.msl x=both.npz shift.npy",
        "net.msl both.npz --threads 3 --device cpu --graph main --memory-limit 100000",
    ],
)
def test_outputs_are_saved_by_name(cli, outputs, arguments):
    result = cli("run", *arguments.split(), "-o", "out.npz")
    assert (result.status, result.err) == (0, "")
    assert "Wrote out.npz" in result.out
    with np.load("out.npz") as saved:
        assert list(saved) == ["y", "best"]
        for name, expected in outputs.items():
            np.testing.assert_allclose(saved[name], expected, rtol=1e-5, strict=True)


def test_a_model_is_told_by_its_content(cli):
    shutil.copy("net.msl", "converted.onnx")
    shutil.copy("net.onnx", "source.msl")
    expected = cli("run", "net.msl", "both.npz")
    assert expected.out.splitlines()[1].split()[:4] == ["y", "float32", "[2,", "3]"]
    assert cli("run", "converted.onnx", "both.npz") == expected
    assert cli("run", "source.msl", "both.npz") == expected


def test_json_holds_the_values_unless_they_are_saved(cli, outputs):
    y, best = cli("run", "net.msl", "both.npz", "--json").json["outputs"]
    np.testing.assert_allclose(y["values"], outputs["y"], rtol=1e-5)
    assert best.pop("values") == outputs["best"].tolist()
    assert best == {"name": "best", "dtype": "int64", "shape": [2]}
    assert cli("run", "net.msl", "both.npz", "--json", "-o", "out.npz").json["outputs"][1] == best


@pytest.mark.parametrize(("x", "y"), [(1.0, 0), (0.0, None), (-1.0, None)])
def test_json_has_null_for_what_is_not_finite(cli, x, y):
    onnx.save(onnx_model("(float x) => (float y) { y = Log(x) }"), "log.onnx")
    np.save("scalar.npy", x)
    assert cli("run", "log.onnx", "scalar.npy", "--json").json["outputs"][0]["values"] == y
    assert cli("run", "log.onnx", "scalar.npy").status == 0


@pytest.mark.parametrize("command", ["run", "bench"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("z=x.npy shift.npy", "no input 'z'"),
        ("x.npy", "input 'shift' is missing"),
        ("other.npz", "input 'x', 'shift' is missing (the files hold 'z')"),
        ("x.npy shift.npy x.npy", "more arrays than the model has inputs"),
        ("both.npz x=x.npy", "'x' is given twice"),
        ("shift.npy x.npy", "input 'x' is float32[3], but the model expects float32[n, 4]"),
        ("pixels.npy shift.npy", "input 'x' has type uint8, but the model expects float32"),
        ("objects.npy shift.npy", "'objects.npy' is truncated, damaged, or not plain numbers"),
        ("missing.npy shift.npy", "cannot read 'missing.npy'"),
        ("x=missing.npy shift.npy", "cannot read 'missing.npy'"),
        ("epoch=3/missing.npy shift.npy", "cannot read 'epoch=3/missing.npy'"),
        pytest.param("x=" + "long" * 100, "cannot read", id="long"),
        ("x=. shift.npy", "cannot read '.'"),
        ("net.onnx shift.npy", "'net.onnx' is not an .npy or .npz file"),
        ("both.npz --threads 0", "threads"),
        ("both.npz --device tpu", "device 'tpu'"),
        ("both.npz --graph train", "no graph 'train'"),
    ],
)
def test_a_wrong_input_is_explained(cli, command, arguments, message):
    np.savez("other.npz", z=normal(2, 4))
    np.save("pixels.npy", np.ones((2, 4), np.uint8))
    np.save("objects.npy", np.array([None]))
    cli(command, "net.msl", *arguments.split()).assert_error(message)


def test_the_memory_limit_is_applied(cli):
    cli("run", "net.msl", "both.npz", "--memory-limit", "8").assert_error("memory limit is 8")


@pytest.mark.parametrize("arguments", [("both.npz",), ("x.npy", "shift.npy")])
def test_a_truncated_input_is_named(cli, arguments):
    path = Path(arguments[0])
    content = path.read_bytes()
    for size in range(0, len(content), 7):
        path.write_bytes(content[:size])
        cli("run", "net.msl", *arguments).assert_error(f"'{path}'")


@pytest.mark.parametrize("arguments", [("packed.npz",), ("x.npy", "shift.npy")])
def test_a_damaged_input_gives_an_error_or_a_result(cli, arguments):
    np.savez_compressed("packed.npz", x=normal(2, 4), shift=normal(3))
    path, statuses = Path(arguments[0]), set()
    content = path.read_bytes()
    for at, byte in enumerate(content):
        path.write_bytes(content[:at] + bytes([byte ^ 0x41]) + content[at + 1 :])
        statuses.add(cli("run", "net.msl", *arguments, "--threads", "1", "--json").status)
    assert statuses == {0, 2}


@pytest.mark.parametrize(
    ("argument", "output"),
    [("x.npy", "net.msl"), ("x.npy", "x.npy"), ("x=x.npy", "x.npy")]
    + [(argument, "a=b.npy") for argument in ("a=b.npy", "x=a=b.npy")],
)
def test_the_output_never_replaces_a_source(cli, argument, output):
    shutil.copy("x.npy", "a=b.npy")
    before = Path(output).read_bytes()
    cli("run", "net.msl", argument, "shift.npy", "-o", output).assert_error("would replace")
    assert Path(output).read_bytes() == before
