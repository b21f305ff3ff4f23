"""`mslite build --target cortex-m4`, linked by GCC into firmware for qemu's mps2-an386."""

import os
import re
import struct
import subprocess
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from gpu.networks import SOURCES
from support.models import normal, onnx_model
from support.tools import require_module, require_tool

import mslite
from mslite.lite import Interpreter, Model
from mslite.lite.builder.probe import packed_tensor
from mslite.lite.builder.targets import cortex_m
from mslite.replay import record

ROOT = Path(__file__).parents[2]
EXAMPLE, TINY = ROOT / "examples/firmware", ROOT.parent / "shared/data/mlperf-tiny"
JOB_ADDRESS = 0x2100_0000
IMAGE = {"x": (1, 3, 10, 10)}
RECURRENT = onnx_model(
    """(float[5, 1, 3] x, float[1, 1, 4] h) => (float[5, 1, 1, 4] y, float[1, 1, 4] next) {
        y, next = GRU <hidden_size = 4> (x, w, r, , , h)
    }""",
    w=normal(1, 12, 3),
    r=normal(1, 12, 4),
)
# Quantized, it is integers from end to end.
BYTES = onnx_model(
    """(float[1, 3, 10, 10] x) => (float[1, 7] y) {
        a = Conv <pads = [1, 0, 1, 2], strides = [2, 1]> (x, first)
        b = Relu(a)
        c = Conv <pads = [2, 2, 2, 2], dilations = [2, 2], group = 6> (b, each)
        d = Add(c, b)
        e = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (d)
        flat = Flatten(e)
        y = MatMul(flat, head)
    }""",
    first=normal(6, 3, 3, 3),
    each=normal(6, 1, 3, 3),
    head=normal(60, 7),
)


def link(folder, *sources):
    """As docs/microcontrollers.md does it."""
    command = [require_tool("arm-none-eabi-gcc"), "-mcpu=cortex-m4", "-mfloat-abi=hard", "-Os"]
    command += "-Wall", "-Werror", "-nostartfiles", "--specs=nano.specs", "-T", EXAMPLE / "board.ld"
    command += "-Wl,--gc-sections,--fatal-warnings", "-I", folder / "include", "-I", EXAMPLE
    command += *sources, EXAMPLE / "board.c", folder / "lib/libmslite.a", "-lm"
    subprocess.run([*command, "-o", folder / "firmware.elf"], check=True)
    return folder / "firmware.elf"


def emulate(firmware, *options):
    command = [require_tool("qemu-system-arm"), "-M", "mps2-an386", "-nographic", "-semihosting"]
    command += "-kernel", firmware, *options
    return subprocess.run(command, capture_output=True, text=True, input="", timeout=300)


def tiny(name):
    if not TINY.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{TINY} is absent")
    return _converted(name)


@cache
def _converted(name):
    return mslite.convert(TINY / f"{name}.tflite")


@pytest.fixture(scope="module", autouse=True)
def _tools():
    require_module("unicorn")
    require_module("ziglang")


@pytest.fixture(scope="module")
def whole(built):
    return link(built("cortex-m4"), Path(__file__).with_name("firmware.c"))


@pytest.fixture
def board(whole, tmp_path):
    def run(model, samples, replay=b"", stride=0, firmware=whole):
        """The lines that firmware.c prints, by their first word, in the arena that was stated."""
        needs = cortex_m.measure(model, given={name: x.shape for name, x in samples[0].items()})
        job = bytearray(64)

        def put(content):
            job.extend(bytes(-len(job) % 8) + content)
            return JOB_ADDRESS + len(job) - len(content)

        arrays = [x for sample in samples for x in sample.values()]
        tensors = b"".join(packed_tensor(put(x.tobytes()), x.dtype, x.shape) for x in arrays)
        words = put(bytes(model)), put(replay), len(bytes(model)), len(replay), needs.arena_bytes
        words += needs.check_arena_bytes, stride, len(samples), len(samples[0]), put(tensors)
        struct.pack_into("<10I", job, 0, *words)
        (tmp_path / "job").write_bytes(job)
        done = emulate(firmware, "-device", f"loader,file={tmp_path / 'job'},addr={JOB_ADDRESS}")
        assert done.returncode == 0, done.stderr
        lines = defaultdict(list)
        for name, value in map(str.split, done.stderr.splitlines()):
            lines[name].append(bytes.fromhex(value) if name == "output" else int(value))
        assert (lines["peak"], lines["self-check"]) == ([needs.arena_bytes], [0])
        return lines

    return run


def host_outputs(model, samples):
    interpreter = Interpreter(model)
    return [y for sample in samples for y in interpreter.run(sample).values()]


def assert_close(found, expected):
    for content, y in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.frombuffer(content, y.dtype), y.ravel(), 1e-4, 1e-6)


@pytest.mark.parametrize(
    "name", ["kws_ref_model", "pretrainedResnet_quant", "vww_96_int8", "ad01_int8"]
)
def test_mlperf_tiny_gives_the_hosts_bits(board, name):
    model, random = tiny(name), np.random.default_rng(0)
    (port,) = Interpreter(model).inputs
    noise = random.integers(-128, 128, (1, *port.shape[1:]), np.int8)
    samples = [{port.name: x} for x in (noise, noise // 8, np.sort(noise, 1))]
    expected = [y.tobytes() for y in host_outputs(model, samples)]
    assert len(set(expected)) > 1
    assert board(model, samples)["output"] == expected


def test_keyword_spotting_fits_its_budget(built, tmp_path):
    tiny("kws_ref_model").save(path := tmp_path / "net.msl")
    folder = built("cortex-m4", "--for", path)
    firmware = link(folder, EXAMPLE / "main.c", folder / "src/net_model.c")
    done = emulate(firmware)
    assert done.returncode == 0, done.stderr
    sizes = subprocess.check_output([require_tool("arm-none-eabi-size"), firmware], text=True)
    text, data, bss = map(int, sizes.splitlines()[1].split()[:3])
    assert text + data - path.stat().st_size <= 40_000
    assert data + bss + int(re.search(r"stack bytes: (\d+)", done.stderr)[1]) <= 32_000


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    np.savez(images := folder / "images.npz", x=normal(4, 3, 10, 10))
    for name, options in ("float", {}), ("int8", {"quant": "int8", "calibration": images}):
        model = mslite.convert(SOURCES["image"], input_shape=IMAGE, target="cortex-m4", **options)
        model.save(folder / f"{name}.msl")
        record(model, images).save(folder / f"{name}.replay")
    return folder


@pytest.mark.parametrize("name", ["float", "int8"])
def test_replay_sets_pass_and_a_smaller_arena_fails_cleanly(board, small, name):
    model, samples = Model(small / f"{name}.msl"), [{"x": normal(*IMAGE["x"])}]
    lines = board(model, samples, (small / f"{name}.replay").read_bytes(), stride=8)
    assert lines["replay"] == [0]
    assert_close(lines["output"], host_outputs(model, samples))


def test_a_quantized_model_gives_the_hosts_bits(board, small):
    model = mslite.convert(BYTES, quant="int8", calibration=small / "images.npz")
    assert {"smlad_conv", "smlad_depthwise"} <= set(cortex_m.measure(model).kernels)
    samples = [{"x": normal(*IMAGE["x"], seed=seed)} for seed in range(3)]
    assert board(model, samples)["output"] == [y.tobytes() for y in host_outputs(model, samples)]


def test_a_replay_set_with_other_answers_fails(board, small, tmp_path):
    wrong = record(lambda row: np.full((1, 10), 0.1, np.float32), small / "images.npz")
    wrong.save(tmp_path / "wrong.replay")
    replay, samples = (tmp_path / "wrong.replay").read_bytes(), [{"x": normal(*IMAGE["x"])}]
    assert board(Model(small / "float.msl"), samples, replay)["replay"] == [6]  # MSL_CHECK_FAILED


def test_attention_and_normalization(board, models):
    model, samples = Model(models / "text.msl"), [{"ids": np.arange(7)[None]}]
    assert board(model, samples, (models / "text.replay").read_bytes())["replay"] == [0]


def test_a_loop_and_a_state_stay_within_the_arena(board):
    model = mslite.convert(RECURRENT, state={"h": "next"})
    samples = [{"x": normal(5, 1, 3, seed=seed)} for seed in range(5)]
    assert_close(board(model, samples, stride=40)["output"], host_outputs(model, samples))


def test_gcc_builds_a_cropped_library_that_names_what_it_lacks(cli, board, models, tmp_path):
    names = [tmp_path / f"{name}.msl" for name in ("net", "Net", "msl", '9 * "é"')]
    for path in names:
        path.write_bytes((models / "int8.msl").read_bytes())  # Its sizes are dynamic.
    chosen = [word for path in names for word in ("--for", path)]
    compiler, folder = require_tool("arm-none-eabi-gcc"), tmp_path / "out"
    shape = "--input-shape", "x=2,3,9,12"
    chosen += *shape, "--cc", compiler, "-o", folder
    facts = cli("build", "--target", "cortex-m4", *map(str, chosen), "--json").json
    assert list(facts["models"]) == ["net_model", "net_model_2", "the_msl_model", "the_9_model"]
    assert {"smlad_conv", "smlad_depthwise"} <= set(facts["kernels"])
    stated = cli("inspect", str(names[0]), *shape, "--target", "cortex-m4", "--json").json
    header = (folder / "include/net_model.h").read_text()
    assert f"NET_MODEL_ARENA_BYTES {stated['arena_bytes']}\n" in header
    assert "NET_MODEL_INPUT_SHAPES {{2, 3, 9, 12}}\n" in header

    done = emulate(link(folder, "-DSELF_CHECK", EXAMPLE / "main.c", *folder.glob("src/*.c")))
    assert (done.returncode, done.stderr.splitlines()[0]) == (0, "The self-check passed.")
    firmware = link(folder, Path(__file__).with_name("firmware.c"))
    with pytest.raises(AssertionError, match=r"Conv '.*': no kernel takes"):
        board(Model(models / "float.msl"), [{"x": normal(*IMAGE["x"])}], firmware=firmware)


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("image", {}, "axis 2 of input 'x' is dynamic"),
        ("sorted", {}, "depends on the data"),
        ("control", {}, "depends on the data"),
        ("cache", {"state": {"past": "present"}}, "its state 'past' grows"),
    ],
)
def test_a_model_without_bounds_is_refused(cli, tmp_path, source, options, cause):
    mslite.convert(SOURCES[source], verify=False, **options).save(path := str(tmp_path / "m.msl"))
    cli("inspect", path, "--target", "cortex-m4").assert_error(cause)
    output = tmp_path / "out"
    cli("build", "--target", "cortex-m4", "--for", path, "-o", str(output)).assert_error(cause)
    assert not output.exists()


def test_inspect_takes_shapes_and_refuses_what_does_not_fit(cli, tmp_path):
    mslite.convert(SOURCES["image"], verify=False).save(path := str(tmp_path / "m.msl"))

    def inspect(shape, *more):
        return cli("inspect", path, "--target", "cortex-m4", "--input-shape", f"x={shape}", *more)

    small, large = (inspect(f"1,3,{n},{n}", "--json").json["arena_bytes"] for n in (8, 32))
    assert small < large
    assert f"Arena: {small} bytes on cortex-m4" in inspect("1,3,8,8").out
    inspect("1,4,8,8").assert_error("input 'x' is float32[1, 4, 8, 8]")
    inspect("1,3,9000,9000").assert_error("too large for cortex-m4")
    cli("inspect", path, "--target", "cortex-m0").assert_error("there is no target 'cortex-m0'")
