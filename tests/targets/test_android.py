"""Android's libraries, over an imitation of its C library. Nothing here runs on Android."""

import os
import platform
import re
import struct
import subprocess
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support.java import Java
from support.models import normal, onnx_model
from support.tools import require_tool
from targets import phone
from targets.apk import build_apk, run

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


@pytest.fixture
def own_abi(system, monkeypatch):
    """This machine's, with its imitation where a JVM finds it."""
    abi = next(abi for abi, names in MACHINES.items() if names[1] == platform.machine())
    monkeypatch.setenv("LD_LIBRARY_PATH", str(system(abi)))
    return abi


def test_the_aar_runs_on_this_machines_jvm(aar, own_abi, models, tmp_path):
    java = Java((aar / "classes.jar",), aar / "jni" / own_abi)
    java = java.compile(tmp_path, HERE.with_name("java") / "Scenarios.java")
    for name in "float", "int8":
        found = java.run("Scenarios", "replay", models / f"{name}.msl", models / f"{name}.replay")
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


@pytest.fixture(scope="module")
def demo(aar, tmp_path_factory):
    """The APK, its classes, and its assets."""
    assets = phone.write_assets(folder := tmp_path_factory.mktemp("apk"))
    return *build_apk(folder, aar, assets, phone.DRIVER), assets


def stored_parts(apk):
    """The offset and the size of each entry that is not compressed."""
    content, parts = apk.read_bytes(), {}
    with zipfile.ZipFile(apk) as archive:
        for entry in archive.infolist():
            header = 30 + sum(struct.unpack_from("<HH", content, entry.header_offset + 26))
            if entry.compress_type == zipfile.ZIP_STORED:
                parts[entry.filename] = entry.header_offset + header, entry.file_size
    return parts


def test_the_demos_apk_is_signed_aligned_and_whole(demo):
    apk, *_ = demo
    assert "(APK Signature Scheme v2): true" in run("apksigner", "verify", "--verbose", apk)
    facts = run("aapt", "dump", "badging", apk)
    assert "sdkVersion:'24'\ntargetSdkVersion:'35'" in facts
    assert "launchable-activity: name='org.mslite.demo.MainActivity'" in facts
    assert "native-code: 'arm64-v8a' 'armeabi-v7a' 'x86_64'" in facts
    parts = stored_parts(apk)
    assert {"assets/model.msl", "assets/golden.replay", "resources.arsc"} <= set(parts)
    assert [parts[f"lib/{abi}/libmslite_jni.so"][0] % 16384 for abi in MACHINES] == [0, 0, 0]


def test_each_library_binds_the_native_methods_of_the_apk(demo, aar):
    listing = run("dexdump", demo[0])  # With the verifier of Android's runtime.
    assert "Class descriptor  : 'Lorg/mslite/demo/MainActivity;'" in listing
    method = r"in Lorg/mslite/Native;\)\s+name +: '(\w+)'\s+type.*\s+access.*NATIVE"
    declared = set(re.findall(method, listing))
    assert {"run", "fit"} <= declared
    for abi in MACHINES:
        symbols = run("readelf", "--dyn-syms", "-W", aar / f"jni/{abi}/libmslite_jni.so")
        assert set(re.findall(r"Java_org_mslite_Native_(\w+)", symbols)) == declared


def test_the_shrunk_classes_run_the_model_where_it_lies_in_the_apk(demo, aar, own_abi, tmp_path):
    (apk, classes, assets), pixels = demo, phone.tinted(0, 0)
    actions = "check", f"classify {phone.save_photo(tmp_path, pixels)}"
    java, part = Java((classes,), aar / "jni" / own_abi), stored_parts(apk)["assets/model.msl"]
    golden = assets / "golden.replay"
    checked, classified = phone.use(java, apk, tmp_path, *actions, part=part, golden=golden)
    assert checked.endswith("Replay: Passed, on 3 samples")
    assert classified.endswith(" kernels")
    (refusal,) = phone.use(java, apk, tmp_path, "check", part=part, golden=apk)
    assert "replay set" in refusal  # The native code still finds the exception.
