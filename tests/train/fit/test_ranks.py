"""Training on two MPI ranks."""

import json
import os
import runpy
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support.tools import require_tool

PROGRAMS = Path(__file__).with_name("programs.py")
programs = runpy.run_path(str(PROGRAMS))


def launch(*arguments):
    """This launcher and transport use pipes and shared memory, and open no network socket."""
    launcher = require_tool(str(Path(sysconfig.get_path("scripts"), "mpiexec.gforker")))
    settings = {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sm", "MPIEXEC_TIMEOUT": "240"}
    command = [launcher, "-n", "2", sys.executable, PROGRAMS, *arguments]
    return subprocess.run(
        command,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    process = launch("on_two_ranks", folder)
    assert process.returncode == 0, process.stderr
    return folder, process.stderr


@pytest.fixture(scope="module")
def ranks(launched):
    return [json.loads((launched[0] / f"{rank}.json").read_text()) for rank in range(2)]


def test_two_ranks_match_one_process_at_twice_the_batch(launched, ranks, tmp_path):
    def assert_close(found, expected):
        assert found.keys() == expected.keys()
        for name in expected:
            np.testing.assert_allclose(found[name], expected[name], 1e-5, 1e-6, err_msg=name)

    assert ranks[0]["same"] == ranks[1]["same"]
    for case, expected in programs["same_for_any_ranks"](tmp_path).items():
        assert_close(ranks[0]["same"][case], expected)
    paths = (folder / "19/checkpoint.safetensors" for folder in (launched[0], tmp_path))
    assert_close(*map(safetensors.numpy.load_file, paths))


def test_sharded_state_is_divided_and_resumes_exactly(ranks):
    sizes = [rank["state"] for rank in ranks]
    assert sum(sizes) == 2 * (32 + 8 + 24 + 3)
    assert max(sizes) == 2 * (32 + 3)
    assert ranks[0]["resumed"] == ranks[1]["resumed"]
    assert ranks[0]["resumed"].items() <= ranks[0]["same"]["19"].items()


def test_ranks_draw_their_own_numbers_and_keep_the_same_statistics(ranks):
    noisy = ranks[0]["noisy"]
    assert noisy == ranks[1]["noisy"]
    assert -1 < noisy["drawn"] < 0
    assert noisy["drawn"] != pytest.approx(-noisy["first draw"])
    assert np.any(noisy["norm.running_mean"])


def test_only_one_rank_reports_and_cores_are_divided(launched, ranks):
    folder, progress = launched
    assert progress.count("Epoch 2/2") == 3
    assert len(list(folder.glob("17/events.*"))) == 1
    cores = len(os.sched_getaffinity(0))
    assert [rank["threads"] for rank in ranks] == [min(max(cores // 2, 1), 8)] * 2


@pytest.mark.parametrize(
    ("case", "message"),
    [("nan", "the data holds NaN"), ("fault", "a fault"), ("other data", "different data")],
)
def test_a_failure_reaches_every_rank(ranks, case, message):
    assert all(message in rank[case] for rank in ranks)


@pytest.mark.parametrize("when", ["early", "late"])
def test_a_crash_outside_fit_ends_the_launch(tmp_path, when):
    process = launch("crash_on_rank_one", tmp_path, when)
    assert process.returncode != 0
    assert "a fault" in process.stderr
    assert "Timeout" not in process.stderr
