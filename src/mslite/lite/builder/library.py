"""Compiles the C core and links it with the kernels."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from mslite._files import replacing
from mslite.errors import Error
from mslite.lite.builder import tables
from mslite.lite.builder.kernels import compile_kernels
from mslite.lite.kernels.language.isa import instruction_sets

CORE = Path(__file__).resolve().parents[1] / "core"
C_FLAGS = ["-std=c11", "-O2", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror"]
SYSTEM_LIBRARIES = ["-lm", "-pthread"]


@dataclass(frozen=True)
class Toolchain:
    triple: str
    compiler: tuple[str, ...]

    @staticmethod
    def host() -> "Toolchain":
        system = shlex.split(os.environ.get("CC", "cc"))
        compiler = system if shutil.which(system[0]) else [sys.executable, "-m", "ziglang", "cc"]
        vendor = "apple-darwin" if sys.platform == "darwin" else "unknown-linux-gnu"
        return Toolchain(f"{platform.machine()}-{vendor}", tuple(compiler))

    def run(self, *arguments: str | Path) -> None:
        command = [*self.compiler, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            raise Error(f"{shlex.join(self.compiler)} failed:\n{result.stderr[-4000:]}")


def compile_runtime(
    toolchain: Toolchain,
    folder: Path,
    flags: Sequence[str] = (),
    kept: Collection[str] | None = None,
) -> list[Path]:
    """The runtime's object files. The core's, and the generated C, are written to `folder`.

    With `kept`, the tables list only the kernels of those names, and a linker drops the others.
    """
    kernels = compile_kernels(toolchain.triple)
    (folder / "generated.h").write_text(tables.header())
    (folder / "generated.c").write_text(
        tables.source(kernels, instruction_sets(toolchain.triple), kept)
    )

    def compile_c(source: Path) -> Path:
        target = folder / f"{source.stem}.o"
        toolchain.run(*C_FLAGS, *flags, "-I", CORE, "-I", folder, "-c", source, "-o", target)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        core = list(pool.map(compile_c, [*sorted(CORE.rglob("*.c")), folder / "generated.c"]))
    return core + [kernel.path for kernel in kernels]


def build_shared_library(destination: Path) -> None:
    toolchain = Toolchain.host()
    # A kernel that can raise pulls in Python's symbols: find that out now, not at load.
    strict = [] if sys.platform == "darwin" else ["-Wl,-z,defs", "-Wl,-z,noexecstack"]
    with tempfile.TemporaryDirectory() as scratch:
        objects, library = compile_runtime(toolchain, Path(scratch)), Path(scratch, "library")
        toolchain.run("-shared", *strict, *objects, *SYSTEM_LIBRARIES, "-o", library)
        with replacing(destination) as file:
            file.write(library.read_bytes())
