"""The `machine` fixture: each instruction set, on this processor, emulated, or under qemu."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
from kernels import cortex, emulation
from kernels.machine import Machine
from kernels.wasm import wasm_driver
from support.models import native_model
from support.tools import require_module, require_tool

from mslite.errors import Error
from mslite.ir.builder import Builder
from mslite.ir.graph import Port
from mslite.lite.builder.instruction_sets import CORTEX_M4, CORTEX_M4_TRIPLE, ISAS, instruction_sets
from mslite.lite.builder.library import (
    C_FLAGS,
    CORE,
    SYSTEM_LIBRARIES,
    compile_runtime,
)
from mslite.lite.builder.targets.linux import toolchain_for
from mslite.lite.builder.toolchain import Toolchain

# The oldest core that has each set: a newer instruction would trap.
ARM_CORES = {"neon": "cortex-a53", "dotprod": "cortex-a76", "i8mm": "max"}
# The emulator, its core and the folder of the C library, for targets with one set.
BOARDS = {
    "armv7": ("qemu-arm", "cortex-a7", "/usr/arm-linux-gnueabihf"),
    "riscv64": ("qemu-riscv64", "rv64", "/usr/riscv64-linux-gnu"),
}


def _runs_here(isa):
    build = Builder()
    with mock.patch.dict(os.environ, MSLITE_ISA=isa.name), suppress(Error):
        return native_model(build.finish([Port("y", build.constant(0))]))


NATIVE_SETS = [isa.name for isa in instruction_sets(Toolchain.host().triple) if _runs_here(isa)]
EMULATED_SETS = [isa.name for isa in emulation.SETS if "avx2" in NATIVE_SETS]
EVERY_SET = list(dict.fromkeys([*NATIVE_SETS, *EMULATED_SETS, *ARM_CORES, *BOARDS, "wasm32"]))
EVERY_SET.append(CORTEX_M4.name)
EXTENSIONS = {isa.name for sets in ISAS.values() for isa in sets[1:] if isa.extends}


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[x for x in items if cortex.is_left_out(x.nodeid)])
    items[:] = [x for x in items if not cortex.is_left_out(x.nodeid)]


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


def _machine(name, build_driver, folder):
    if name == "wasm32":
        command = wasm_driver(folder / name)
    elif name in NATIVE_SETS:
        command = [build_driver(Toolchain.host())]
    elif name in EMULATED_SETS:
        with emulation.emulating():
            command = [build_driver(Toolchain.host(), "-DEMULATED")]
    elif name == CORTEX_M4.name:
        require_module("ziglang")
        emulator, core, libraries = BOARDS["armv7"]
        toolchain = replace(toolchain_for("armv7-linux"), triple=CORTEX_M4_TRIPLE)
        program = build_driver(toolchain, cortex.libgcc())
        command = [require_tool(emulator), "-cpu", core, "-L", libraries, program]
    elif name in BOARDS:
        require_module("ziglang")
        emulator, core, libraries = BOARDS[name]
        program = build_driver(toolchain_for(f"{name}-linux"))
        command = [require_tool(emulator), "-cpu", core, "-L", libraries, program]
    else:
        cross = Toolchain("aarch64-unknown-linux-gnu", (require_tool("aarch64-linux-gnu-gcc"),))
        command = [require_tool("qemu-aarch64"), "-cpu", ARM_CORES[name]]
        command.append(build_driver(cross, "-static"))
    kind = cortex.CortexMachine if name == CORTEX_M4.name else Machine
    machine = kind("portable" if name in (*BOARDS, "wasm32") else name, command)
    machine.flushes_subnormals = name == "armv7"
    yield machine
    machine.close()


@pytest.fixture(scope="session", params=[name for name in EVERY_SET if name not in EXTENSIONS])
def machine(request, build_driver, tmp_path_factory):
    yield from _machine(request.param, build_driver, tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session", params=EVERY_SET)
def dot_machine(request, build_driver, tmp_path_factory):
    """Also the sets that add only dot products of bytes."""
    yield from _machine(request.param, build_driver, tmp_path_factory.getbasetemp())
