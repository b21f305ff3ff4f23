"""Every kind of kernel, in a simulator that reports races, stray accesses and broken limits."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.tools import require_module, require_tool

TESTS = Path(__file__).parents[1]
KERNELS = TESTS.parent / "src/mslite/lite/gpu/kernels"


def simulate(tmp_path, *arguments, limits=()):
    """What the script printed, and what Oclgrind did."""
    require_module("pyopencl")
    log = tmp_path / "log"
    checks = "--data-races", "--uniform-writes", "--log", log, *limits
    # PyOpenCL's wheel brings its own loader, which `oclgrind` cannot put itself in front of.
    (driver,) = Path(require_tool("oclgrind")).parents[1].glob("lib/**/liboclgrind-rt-icd.so")
    (tmp_path / "oclgrind.icd").write_text(str(driver))
    environment = {"OCL_ICD_VENDORS": tmp_path, "PYTHONPATH": TESTS, "MSLITE_CACHE": tmp_path}
    command = "oclgrind", *checks, "env", "-u", "LD_PRELOAD", sys.executable, *arguments
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.startswith("Oclgrind")
    return done.stdout, log.read_text()


@pytest.mark.parametrize(
    "limits",
    [("--compute-units", "40"), ("--max-wgsize", "32", "--local-mem-size", "4096")],
    ids=["large", "small"],
)
def test_no_race_and_no_stray_access(tmp_path, limits):
    printed, log = simulate(tmp_path, TESTS / "gpu/simulated.py", limits=limits)
    assert not log, log[:3000]
    assert set(re.findall(r"\w+\.cl", printed)) == {path.name for path in KERNELS.glob("*.cl")}


@pytest.mark.parametrize(
    ("flaw", "report"), [("BARRIER();", "data race"), ("if (i < COUNT)", "Invalid ")]
)
def test_it_would_notice(tmp_path, flaw, report):
    assert report in simulate(tmp_path, TESTS / "gpu/simulated.py", flaw)[1]
