"""The `device` fixture: check.c on this machine, and on an emulated Cortex-A53."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from support.tools import require_tool

from mslite.lite.builder.library import C_FLAGS, CORE, SYSTEM_LIBRARIES, compile_runtime
from mslite.lite.builder.toolchain import Toolchain

STATUSES = "ok", "bad file", "unsupported", "bad input", "memory", "cancelled", "failed", "no check"


class Verdict(NamedTuple):
    status: str
    first_failed: int
    tags: list[list[float]]
    message: str


@pytest.fixture(scope="session", params=["host", "aarch64"])
def program(request, tmp_path_factory):
    folder, toolchain, emulator = tmp_path_factory.mktemp("check"), Toolchain.host(), []
    if request.param == "aarch64":
        toolchain = Toolchain("aarch64-unknown-linux-gnu", (require_tool("aarch64-linux-gnu-gcc"),))
        emulator = [require_tool("qemu-aarch64"), "-cpu", "cortex-a53"]
    sources = [Path(__file__).with_name("check.c"), *compile_runtime(toolchain, folder)]
    flags = [*C_FLAGS, "-I", CORE, "-I", folder, *["-static"] * bool(emulator)]
    toolchain.run(*flags, *sources, *SYSTEM_LIBRARIES, "-o", folder / "check")
    return [*emulator, folder / "check"]


@pytest.fixture
def device(program, tmp_path):
    def check(mode, model, replay=None, **settings):
        model.save(tmp_path / "model.msl")
        if hasattr(replay, "save"):
            replay.save(tmp_path / "set.replay")
            replay = tmp_path / "set.replay"
        command = [*program, mode, tmp_path / "model.msl", *filter(None, [replay])]
        env = {name: x for name, x in os.environ.items() if name != "MSLITE_ISA"} | settings
        lines = subprocess.check_output(command, env=env, text=True).split("\n", 5)
        status, first = map(int, lines[0].split())
        tags = [list(map(float, line.split())) for line in lines[1:5]]
        return Verdict(STATUSES[status], first, tags, lines[5])

    return check
