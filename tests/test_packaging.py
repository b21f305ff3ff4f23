"""What a user installs: a wheel, built from the sdist, that works away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.tools import require_tool

ROOT = Path(__file__).parents[1]


def run(*command, cwd, **variables):
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def tracked():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    names = run(require_tool("git"), "ls-files", "-z", cwd=ROOT).split("\0")
    return [name for name in names if (ROOT / name).is_file()]


@pytest.fixture(scope="module")
def wheel(tracked, tmp_path_factory):
    require_tool("cc")
    copy = tmp_path_factory.mktemp("source")
    for name in tracked:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    # Asked for neither, `build` makes the sdist and then the wheel from it.
    run(sys.executable, "-m", "build", "--no-isolation", cwd=copy)
    (built,) = copy.glob("dist/*.whl")
    return built


def test_the_wheel_ships_the_library_and_every_source(wheel, tracked):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if name.startswith("mslite/")}
    sources = {name.removeprefix("src/") for name in tracked if name.startswith("src/")}
    assert {"mslite/lite/core/mslite.h", "mslite/lite/kernels/vector/conv.py"} <= shipped
    assert shipped == sources | {"mslite/lite/libmslite.so"}
    assert not wheel.name.endswith("-any.whl")


def test_the_installed_command_converts_and_runs(wheel, tmp_path):
    site = tmp_path / "site"
    offline = "--no-index", "--no-deps", "--disable-pip-version-check"
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, wheel, cwd=tmp_path)

    def installed(*arguments):
        return run(sys.executable, *arguments, cwd=tmp_path, PYTHONPATH=str(site))

    # The checkout is installed in this environment too, and must not be what answers.
    library = installed("-c", "from mslite.lite import _native; print(_native.LIBRARY_PATH)")
    assert Path(library.strip()).is_relative_to(site)
    installed(ROOT / "examples/stripes.py", ".")
    installed(site / "bin/mslite", "convert", "stripes.onnx", "-o", "stripes.msl")
    facts = json.loads(installed(site / "bin/mslite", "run", "stripes.msl", "rising.npy", "--json"))
    assert facts["outputs"][1]["values"] == [2]
