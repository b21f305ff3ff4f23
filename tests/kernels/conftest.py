"""The `machine` fixture: each instruction set that can run here, and NEON under qemu."""

import os
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
from kernels.machine import Machine
from support.models import native_model
from support.tools import require_tool

from mslite.ir.builder import Builder
from mslite.ir.graph import Port
from mslite.lite.builder.library import (
    C_FLAGS,
    CORE,
    SYSTEM_LIBRARIES,
    Toolchain,
    compile_runtime,
)
from mslite.lite.kernels.language.isa import instruction_sets


def _native_sets():
    """Every set up to the one that the runtime picks when nothing lowers it."""
    build = Builder()
    with mock.patch.dict(os.environ):
        os.environ.pop("MSLITE_ISA", None)
        best = native_model(build.finish([Port("y", build.constant(0))])).isa
    names = [isa.name for isa in instruction_sets(Toolchain.host().triple)]
    return names[: names.index(best) + 1]


NATIVE_SETS = _native_sets()


@pytest.fixture(scope="session")
def build_driver(tmp_path_factory):
    @cache
    def build(toolchain, *flags):
        folder = tmp_path_factory.mktemp("driver")
        objects, program = compile_runtime(toolchain, folder), folder / "driver"
        sources = ["-I", CORE, "-I", folder, Path(__file__).with_name("driver.c"), *objects]
        toolchain.run(*C_FLAGS, *flags, *sources, *SYSTEM_LIBRARIES, "-o", program)
        return program

    return build


@pytest.fixture(scope="session", params=list(dict.fromkeys([*NATIVE_SETS, "neon"])))
def machine(request, build_driver):
    if request.param in NATIVE_SETS:
        command = [build_driver(Toolchain.host())]
    else:
        cross = Toolchain("aarch64-unknown-linux-gnu", (require_tool("aarch64-linux-gnu-gcc"),))
        # The oldest core that phones have: a newer instruction would trap.
        command = [require_tool("qemu-aarch64"), "-cpu", "cortex-a53"]
        command.append(build_driver(cross, "-static"))
    machine = Machine(request.param, command)
    yield machine
    machine.close()
