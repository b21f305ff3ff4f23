"""A file that is old still opens, and one that is wrong gets an error."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.models import onnx_model

import mslite
from mslite.ir.file import container, versions
from mslite.lite import Interpreter, Model

# Never write this file again: it stands for the models that users have already converted.
VERSION_1 = Path(__file__).with_name("formats") / "v1.msl"
FILTERS = (np.arange(36, dtype=np.float32).reshape(2, 2, 3, 3) % 7 - 3) / 4
BIAS = np.float32([0.5, -0.25])
VERSION_1_SOURCE = onnx_model(
    """(float[1, 2, h, w] x, int64 trips)
        => (float[1, 2, a, b] halved, float[t, 1, 2, a, b] steps, int64[4, n] positive) {
        [conv] responses = Conv(x, filters, bias)
        [rectify] rectified = Relu(responses)
        [halve] halved, steps = Loop(trips, "", rectified) <
            body = body (int64 i, bool going, float[1, 2, a, b] old)
                => (bool on, float[1, 2, a, b] new, float[1, 2, a, b] step) {
                on = Identity(going)
                new = Mul(old, half)
                step = Neg(new)
            }>
        [find] positive = NonZero(rectified)
    }""",
    filters=FILTERS,
    bias=BIAS,
    half=np.float32(0.5),
)


@pytest.mark.parametrize("source", ["stored", "converted now"])
def test_version_1_gives_the_right_answers(source):
    interpreter = Interpreter(VERSION_1 if source == "stored" else mslite.convert(VERSION_1_SOURCE))
    for height, width, trips in (5, 6, 3), (9, 4, 1):
        # Small integers keep every sum exact.
        x = np.random.default_rng(0).integers(-4, 5, (1, 2, height, width)).astype(np.float32)
        windows = sliding_window_view(x, (3, 3), axis=(2, 3))
        y = np.maximum(np.einsum("nchwij,fcij->nfhw", windows, FILTERS) + BIAS[:, None, None], 0)

        halved, steps, positive = interpreter.run({"x": x, "trips": trips}).values()

        np.testing.assert_array_equal(halved, y / 2**trips, strict=True)
        np.testing.assert_array_equal(steps, [-y / 2 ** (i + 1) for i in range(trips)], strict=True)
        np.testing.assert_array_equal(positive, np.nonzero(y), strict=True)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_a_model_loads_from_bytes_and_saves_them(kind, tmp_path):
    Model(kind(VERSION_1.read_bytes())).save(tmp_path / "copy.msl")
    assert (tmp_path / "copy.msl").read_bytes() == VERSION_1.read_bytes()


def test_saving_over_an_open_model_leaves_it_running(tmp_path):
    path, inputs = tmp_path / "model.msl", {"x": np.ones((1, 2, 4, 4)), "trips": 2}
    Model(VERSION_1).save(path)
    interpreter = Interpreter(path)
    expected = interpreter.run(inputs)
    mslite.convert(onnx_model("(float x) => (float y) { y = Abs(x) }")).save(path)
    np.testing.assert_equal(interpreter.run(inputs), expected)


@pytest.mark.parametrize("name", ["missing.msl", ".", "nul\0.msl"])
def test_an_unreadable_path_is_named(name, tmp_path):
    with pytest.raises(mslite.Error, match="cannot read") as caught:
        Model(tmp_path / name)
    assert str(tmp_path / name) in str(caught.value)


@pytest.mark.parametrize(
    "content",
    [b"", b"hello", bytes(4096), VERSION_1_SOURCE.SerializeToString()],
    ids=["empty", "text", "zeros", "onnx"],
)
def test_a_foreign_file_is_refused(content, tmp_path):
    (tmp_path / "other.msl").write_bytes(content)
    for source in content, tmp_path / "other.msl":
        with pytest.raises(mslite.Error, match="not an mslite model"):
            Model(source)


def test_a_model_is_a_path_or_bytes():
    with pytest.raises(mslite.Error, match="a path or bytes, not int"):
        Interpreter(0)


def test_every_truncation_is_refused():
    content = VERSION_1.read_bytes()
    for size in range(len(content)):
        with pytest.raises(mslite.Error, match="truncated" if size >= 12 else "not an mslite"):
            Model(content[:size])


def test_trailing_bytes_are_refused():
    with pytest.raises(mslite.Error, match="damaged"):
        Model(VERSION_1.read_bytes() + bytes(64))


def test_every_bit_flip_is_refused():
    content = bytearray(VERSION_1.read_bytes())
    for bit in range(8 * len(content)):
        content[bit // 8] ^= 1 << bit % 8
        with pytest.raises(mslite.Error):
            Model(content)
        content[bit // 8] ^= 1 << bit % 8


def test_a_newer_file_names_the_version_that_it_needs(monkeypatch):
    version = container.FORMAT_VERSION
    monkeypatch.setattr(versions, "version_of", lambda node: version + 6)
    message = f"needs format version {version + 6}, but this release reads up to version {version}"
    with pytest.raises(mslite.Error, match=message):
        mslite.convert(VERSION_1_SOURCE, verify=False)


def test_mutated_structure_gives_an_error_or_a_result():
    script = Path(__file__).with_name("mutate_model.py")
    command = [sys.executable, script, VERSION_1, "10000"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    outcomes = result.stdout.split()
    assert result.returncode == 0, f"seed {len(outcomes)} crashed:\n{result.stderr}"
    assert set(outcomes) == {"refused", "failed", "ran"}
