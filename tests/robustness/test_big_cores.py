"""Which cores the workers take, on chips that a folder describes as Linux does."""

import subprocess
from pathlib import Path

import pytest
from support.tools import require_tool

from mslite.lite.builder.library import C_FLAGS, CORE

PHONE = [325] * 4 + [870] * 3 + [1024]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("cores") / "program"
    sources = Path(__file__).with_name("big_cores.c"), CORE / "platform/posix.c"
    flags = *C_FLAGS, '-DMSL_CPU_FOLDER="."', "-I", CORE, "-pthread", "-o", path
    subprocess.run([require_tool("cc"), *flags, *sources, CORE / "platform/threads.c"], check=True)
    return path


@pytest.mark.parametrize("file", ["cpu_capacity", "cpufreq/cpuinfo_max_freq"])
@pytest.mark.parametrize(
    ("speeds", "threads", "allowed", "chosen"),
    [
        (PHONE, 2, "ff", "f0"),
        (PHONE, 4, "ff", "f0"),
        (PHONE, 5, "ff", None),
        (PHONE, 2, "3f", "30"),
        (PHONE, 2, "f", None),
        ([1024] * 4, 2, "f", None),
        ([1800000] * 10 + [2400000] * 2, 2, "fff", "c00"),
        (PHONE[:7], 2, "ff", None),
    ],
)
def test_workers_keep_to_the_fastest_that_suffice(
    program, tmp_path, file, speeds, threads, allowed, chosen
):
    for core, speed in enumerate(speeds):
        (path := tmp_path / f"cpu{core}" / file).parent.mkdir(parents=True)
        path.write_text(f"{speed}\n")
    found = subprocess.check_output([program, str(threads), allowed], cwd=tmp_path, text=True)
    assert found.split() == [chosen] * (threads - 1) * bool(chosen)
