"""`mslite build`: its libraries on other processors, cropped, and inside an app's own build."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from gpu.test_zoo import ZOO
from support.models import onnx_model
from support.tools import require_tool

import mslite
from mslite.lite.builder.cropping import FLOAT16_TWINS
from mslite.lite.builder.kernels import compile_kernels
from mslite.lite.builder.targets import linux

EXAMPLES = Path(__file__).parents[2] / "examples"
ARM = {"machine": "aarch64", "core": "cortex-a76"}


@pytest.mark.parametrize(
    ("machine", "core", "isa"),
    [
        ("aarch64", "cortex-a53", "neon"),
        ("aarch64", "cortex-a76", "dotprod"),
        ("armv7", "cortex-a7", "portable"),
        ("riscv64", "rv64", "portable"),
        ("x86_64", "Nehalem", "portable"),
        ("x86_64", "Haswell", "avx2"),
    ],
)
@pytest.mark.parametrize("name", ["float", "int8", "text"])
def test_the_hosts_replay_sets_pass(built, models, runner, machine, core, isa, name):
    arguments = models / f"{name}.msl", "--check", models / f"{name}.replay"
    done = runner(built(f"{machine}-linux"), *arguments, machine=machine, core=core)
    assert done.returncode == 0, done.stderr
    assert f"passed with the {isa} kernels" in done.stdout
    assert done.stdout.endswith("The replay check passed.\n")


def test_a_cropped_library_runs_its_models_and_names_what_it_lacks(built, models, runner):
    cropped = built("aarch64-linux", "--for", models / "float.msl", "--for", models / "int8.msl")
    for name in "float", "int8":
        assert runner(cropped, models / f"{name}.msl", "--check", **ARM).returncode == 0
    refused = runner(cropped, models / "text.msl", "--check", **ARM)
    assert refused.returncode == 2
    assert "Gather 'words': no kernel takes" in refused.stderr
    assert "build it with --for this model too" in refused.stderr


def test_sizes(built):
    assert (built("aarch64-linux") / "lib/libmslite.so").stat().st_size <= 1_000_000
    if not (source := ZOO / "mobilenetv2.onnx").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"there is no model zoo in {ZOO}")
    assert (built("aarch64-linux", "--for", source) / "lib/libmslite.so").stat().st_size <= 150_000


def test_the_users_own_compiler(built, models, runner):
    folder = built("aarch64-linux", "--cc", require_tool("aarch64-linux-gnu-gcc"))
    assert runner(folder, models / "int8.msl", "--check", **ARM).returncode == 0


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stripes")
    subprocess.run([sys.executable, EXAMPLES / "stripes.py", folder], check=True)
    mslite.convert(folder / "stripes.onnx", labels=folder / "labels.txt").save(folder / "net.msl")
    return folder / "net.msl"


@pytest.mark.parametrize("library", ["mslite::mslite", "mslite::shared"])
def test_cmake_finds_it(native, stripes, tmp_path, library):
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.16)
        project(app C)
        find_package(mslite 1000 QUIET)
        if(mslite_FOUND)
          message(FATAL_ERROR "It claims to be a later release")
        endif()
        find_package(mslite 0.1 REQUIRED)
        add_executable(app "{EXAMPLES}/classify.c")
        target_link_libraries(app {library})""")
    cmake = require_tool("cmake")
    subprocess.run([cmake, ".", f"-DCMAKE_PREFIX_PATH={native}"], cwd=tmp_path, check=True)
    subprocess.run([cmake, "--build", "."], cwd=tmp_path, check=True)
    assert "vertical" in subprocess.check_output([tmp_path / "app", stripes], text=True)


def test_pkg_config_finds_it(native, stripes, tmp_path):
    require_tool("pkg-config"), require_tool("cc")
    (place := tmp_path / "mslite").symlink_to(native)  # A shell would split a path with spaces.
    command = 'cc "$1" $(pkg-config --cflags --libs mslite) -o app && ./app "$2"'
    paths = {"PKG_CONFIG_PATH": f"{place}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{place}/lib"}
    arguments = "sh", "-c", command, "sh", EXAMPLES / "classify.c", stripes
    assert b"vertical" in subprocess.check_output(arguments, cwd=tmp_path, env=os.environ | paths)


def test_json_lists_the_files(cli, models, tmp_path):
    arguments = "--target", "x86_64-linux", "--for", str(models / "float.msl"), "-o", str(tmp_path)
    facts = json.loads(cli("build", *arguments, "--json").out)
    assert facts["files"] == {str(x): x.stat().st_size for x in tmp_path.rglob("*") if x.is_file()}
    assert "conv_depthwise" in facts["kernels"]


def test_a_model_may_need_no_kernel_and_nothing_in_float16(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(linux, "build", lambda request: {})
    mslite.convert(onnx_model("(float[2] x) => (float[2] x) {}")).save(model := tmp_path / "m.msl")
    arguments = "--target", "aarch64-linux", "--for", str(model), "-o", str(tmp_path), "--float16"
    done = cli("build", *arguments, "--json")
    assert done.json["kernels"] == []
    assert "no layer here can multiply in float16" in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--target pdp11 -o out", "there is no target 'pdp11'"),
        ("--target x86_64-linux -o out --cc no-such-cc", "the compiler 'no-such-cc' is not found"),
        ("--target x86_64-linux -o out --cc aarch64-linux-gnu-gcc", "not compile for x86_64"),
        ("--target x86_64-linux -o out --for none.msl", "cannot read 'none.msl'"),
        ("--target cortex-m4 -o out --input-shape x=1,2", "name it with --for"),
        ("--target x86_64-linux -o out --cc ./taken", "cannot start './taken'"),
        ("--target x86_64-linux -o out --cc true", "'true' wrote nothing"),
        ("--target x86_64-linux -o taken", "it is not a folder"),
        ("--target x86_64-linux -o taken/out", "cannot write into 'taken': it is not a folder"),
    ],
)
def test_mistakes_write_nothing(cli, tmp_path, monkeypatch, arguments, message):
    require_tool("aarch64-linux-gnu-gcc")
    monkeypatch.chdir(tmp_path)
    Path("taken").touch(0o755)
    cli("build", *arguments.split()).assert_error(message)
    assert os.listdir() == ["taken"]


@pytest.mark.parametrize("name", ["float", "text"])
def test_float16_arithmetic_moves_answers_within_the_checks(built, models, runner, name):
    model, folder = models / f"{name}.msl", built("aarch64-linux")
    arguments = model, "--check", models / f"{name}.replay"
    exact, halved = (runner(folder, *arguments, *x, **ARM) for x in ([], ["--float16"]))
    assert halved.returncode == 0, halved.stderr
    assert halved.stdout != exact.stdout
    refused = runner(folder, *arguments, "--float16", machine="aarch64", core="cortex-a53")
    assert refused.returncode == 2
    assert "needs an Armv8.2 processor" in refused.stderr


def test_a_cropped_library_has_float16_kernels_on_request(built, models, runner):
    both = "--for", models / "float.msl", "--for", models / "int8.msl"
    arguments = models / "float.msl", "--check", "--float16"
    assert (
        "build it with --float16" in runner(built("aarch64-linux", *both), *arguments, **ARM).stderr
    )
    assert runner(built("aarch64-linux", *both, "--float16"), *arguments, **ARM).returncode == 0


def test_cropping_knows_every_float16_kernel():
    objects = compile_kernels("aarch64-unknown-linux-gnu")
    halves = {kernel["name"] for x in objects if ".half." in x.module for kernel in x.kernels}
    assert halves == set(FLOAT16_TWINS.values())
