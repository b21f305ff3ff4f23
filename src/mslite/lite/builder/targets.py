"""The systems that the runtime is built for, and the compiler for each."""

import importlib.util
import shlex
import shutil
import sys
from typing import NamedTuple

from mslite.errors import Error, quoted
from mslite.lite.builder.library import Toolchain


class Target(NamedTuple):
    triple: str
    """For LLVM, which compiles the kernels."""
    zig: str
    """With the oldest glibc that the result runs on."""


TARGETS = {
    "x86_64-linux": Target("x86_64-unknown-linux-gnu", "x86_64-linux-gnu.2.28"),
    "aarch64-linux": Target("aarch64-unknown-linux-gnu", "aarch64-linux-gnu.2.28"),
    "armv7-linux": Target("armv7-unknown-linux-gnueabihf", "arm-linux-gnueabihf.2.28"),
    "riscv64-linux": Target("riscv64-unknown-linux-gnu", "riscv64-linux-gnu.2.28"),
}
INSTALL = 'in a clone, run: pip install ".[cross]"'


def toolchain_for(name: str, compiler: str | None) -> Toolchain:
    """`compiler` is the user's own command, which may have arguments."""
    if name not in TARGETS:
        raise Error(f"there is no target '{name}'", f"name one of {quoted(TARGETS)}")
    triple, zig = TARGETS[name]
    if compiler is None:
        if not importlib.util.find_spec("ziglang"):
            raise Error("there is no cross compiler", f"{INSTALL}, or give your own with --cc")
        return Toolchain(triple, (sys.executable, "-m", "ziglang", "cc", "-target", zig))
    try:
        command = [compiler] if shutil.which(compiler) else shlex.split(compiler)
    except ValueError:
        command = []
    if not (command and shutil.which(command[0])):
        raise Error(f"the compiler '{compiler}' is not found")
    return Toolchain(triple, tuple(command))
