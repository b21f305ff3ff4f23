"""Android's libraries, over an imitation of its C library. Nothing here runs on Android."""

import os
import platform
import re
import subprocess
import zipfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support.models import normal, onnx_model
from support.tools import require_tool

import mslite
from mslite.lite.builder import bionic
from mslite.lite.builder.library import C_FLAGS, CORE
from mslite.lite.builder.package import SMALL
from mslite.lite.builder.targets.linux import toolchain_for
from mslite.replay import record

HERE = Path(__file__).with_name("android")
# The Linux target, qemu's name, and Debian's.
MACHINES = {
    "arm64-v8a": ("aarch64-linux", "aarch64", "aarch64-linux-gnu"),
    "armeabi-v7a": ("armv7-linux", "arm", "arm-linux-gnueabihf"),
    "x86_64": ("x86_64-linux", "x86_64", "x86_64-linux-gnu"),
}


def emulate(abi, core, *command, libraries=""):
    _, machine, system = MACHINES[abi]
    qemu = [require_tool(f"qemu-{machine}"), "-cpu", core, "-E", f"LD_LIBRARY_PATH={libraries}"]
    qemu += ["-U", "MSLITE_ISA"] + ["-L", f"/usr/{system}"] * (machine != platform.machine())
    return subprocess.run([*qemu, *map(str, command)], capture_output=True, text=True).stdout


def compile_program(abi, *arguments):
    toolchain_for(MACHINES[abi][0]).run(*C_FLAGS, *SMALL, "-s", *arguments, "-lm", "-pthread")


@pytest.fixture(scope="module")
def android(built):
    require_tool("javac")
    return built("android")


@pytest.fixture(scope="module")
def aar(android, tmp_path_factory):
    with zipfile.ZipFile(android / "mslite.aar") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("aar"))
    return folder


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    """A folder with an ABI's libc.so and libm.so, and an app."""

    @cache
    def imitate(abi):
        folder, toolchain = tmp_path_factory.mktemp(abi), toolchain_for(MACHINES[abi][0])
        (versions := folder / "versions").write_text("LIBC {};")
        toolchain.run(*C_FLAGS, "-fno-builtin", "-c", HERE / "bionic.c", "-o", folder / "bionic.o")
        flags = "-shared", "-s", f"-Wl,--version-script={versions}", "-lm", "-pthread"
        toolchain.run(folder / "bionic.o", *flags, "-o", folder / "libc.so")
        (folder / "libm.so").symlink_to("libc.so")
        compile_program(abi, "-I", CORE, HERE / "app.c", "-ldl", "-o", folder / "app")
        return folder

    return imitate


@pytest.fixture(scope="module")
def rare(models):
    """A model that calls libm and the compiler's helpers, beside the others."""
    source = onnx_model("""(double[n, 4] x, int64[n, 4] i)
        => (double[n, 4] y, int64[n, 4] q, int64[n, 4] r, float[n, 4] f) {
        sine = Sin(x)
        size = Abs(x)
        y = Pow(size, sine)
        scale = Constant <value = double {1e6}> ()
        wide = Mul(x, scale)
        whole = Cast <to = 7> (wide)
        q = Div(i, whole)
        r = Mod(i, whole)
        f = Cast <to = 1> (i)
    }""")
    (model := mslite.convert(source)).save(models / "rare.msl")
    x, i = np.float64(normal(3, 4)), np.int64(normal(3, 4, seed=1) * 1e15)
    np.savez(samples := models / "rare.npz", x=x, i=i)
    record(model, samples, tolerance=1e-9).save(models / "rare.replay")


@pytest.fixture
def app(system, tmp_path):
    def check(library, abi, core, model, golden):
        content = bytearray(library.read_bytes())
        if abi == "armeabi-v7a":
            content[37] &= ~2  # This machine's loader would refuse the flag for soft floats.
        (tmp_path / "libmslite.so").write_bytes(content)
        offset = 2**31 + 4100  # Past a 32-bit off_t. Some versions of qemu-arm wrap at 2**32.
        with open(tmp_path / "archive", "wb") as file:
            size = os.pwrite(file.fileno(), model.read_bytes(), offset)
        words = tmp_path / "libmslite.so", tmp_path / "archive", offset, size, golden
        return emulate(abi, core, system(abi) / "app", *words, libraries=system(abi)).strip()

    return check


@pytest.mark.parametrize(
    ("abi", "core", "isa"),
    [
        ("arm64-v8a", "cortex-a53", "neon"),
        ("arm64-v8a", "cortex-a76", "dotprod"),
        ("armeabi-v7a", "cortex-a7", "portable"),
        ("x86_64", "Nehalem", "portable"),
    ],
)
@pytest.mark.usefixtures("rare")
def test_the_hosts_replay_sets_pass(android, models, app, abi, core, isa):
    library = android / f"lib/{abi}/libmslite.so"
    for name in "float", "int8", "text", "rare":
        verdict = app(library, abi, core, models / f"{name}.msl", models / f"{name}.replay")
        assert verdict == f"passed with {isa}", name
    refusal = app(library, abi, core, models / "float.msl", "none")
    assert refusal == "cannot read 'none': No such file or directory"


def test_the_helpers_for_32_bit_arm_compute_as_the_compilers_do(tmp_path):
    text = (bionic.SOURCES / "arm_helpers.c").read_text()
    (tmp_path / "helpers.c").write_text(text.replace("__aeabi_", "own_"))
    compile_program("armeabi-v7a", "-I", tmp_path, HERE / "arithmetic.c", "-o", tmp_path / "app")
    assert emulate("armeabi-v7a", "cortex-a7", tmp_path / "app") == "same\n"


def test_the_aar_runs_on_this_machines_jvm(aar, system, models, java, tmp_path, monkeypatch):
    abi = next(abi for abi, names in MACHINES.items() if names[1] == platform.machine())
    monkeypatch.setenv("LD_LIBRARY_PATH", str(system(abi)))
    packed = replace(java, classpath=(aar / "classes.jar",), libraries=aar / "jni" / abi)
    packed = packed.compile(tmp_path, HERE.with_name("java") / "Scenarios.java")
    for name in "float", "int8":
        found = packed.run("Scenarios", "replay", models / f"{name}.msl", models / f"{name}.replay")
        assert found.startswith("Passed, on 4 samples")


@pytest.mark.parametrize("abi", MACHINES)
def test_the_libraries_suit_androids_loader(android, aar, abi):
    for library in android / f"lib/{abi}/libmslite.so", aar / f"jni/{abi}/libmslite_jni.so":
        facts = subprocess.check_output([require_tool("readelf"), "-ldW", library], text=True)
        assert set(re.findall(r"LOAD .* (\w+)\n", facts)) == {"0x4000"}
        start, size = re.search(r"GNU_RELRO +\w+ (\w+) \w+ \w+ (\w+)", facts).groups()
        assert (int(start, 16) + int(size, 16)) % 0x4000 == 0
        assert re.findall(r"\[(lib.*)\]", facts) == ["libm.so", "libc.so", library.name]
        assert not re.search("TEXTREL|RWE| TLS ", facts)
    assert b"msl_run" in (android / f"lib/{abi}/libmslite.a").read_bytes()


def test_arm64_leaves_androids_register_alone(android):
    objdump = require_tool("aarch64-linux-gnu-objdump")
    code = subprocess.check_output([objdump, "-d", android / "lib/arm64-v8a/libmslite.so"])
    assert re.search(rb"\bx17\b", code)
    assert not re.search(rb"\b[wx]18\b", code)


def test_another_compiler_is_refused(cli, tmp_path):
    arguments = "--target", "android", "--cc", require_tool("gcc"), "-o", str(tmp_path / "out")
    cli("build", *arguments).assert_error("give the NDK's")
