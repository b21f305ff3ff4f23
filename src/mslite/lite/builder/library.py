"""Compiles the C core and links it with the kernels."""

import os
import sys
import tempfile
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mslite._files import replacing
from mslite.lite.builder import tables
from mslite.lite.builder.instruction_sets import instruction_sets
from mslite.lite.builder.kernels import compile_kernels
from mslite.lite.builder.toolchain import Toolchain

CORE = Path(__file__).resolve().parents[1] / "core"
C_FLAGS = ["-std=c11", "-O2", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror"]
TRAINING = "(training)"
"""Among the names of the kernels to keep, it keeps the trainer."""
SYSTEM_LIBRARIES = ["-lm", "-pthread"]


def compile_runtime(
    toolchain: Toolchain,
    folder: Path,
    flags: Sequence[str] = (),
    kept: Collection[str] | None = None,
) -> list[Path]:
    """The runtime's object files. The core's, and the generated C, are written to `folder`.

    With `kept`, the tables list only the kernels of those names, and a linker drops the others.
    """
    kernels = compile_kernels(toolchain.triple, kept)
    declared = [kernel for item in kernels for kernel in item.kernels]
    (folder / "generated.h").write_text(tables.header(declared, kept))
    (folder / "generated.c").write_text(
        tables.source(kernels, instruction_sets(toolchain.triple), kept)
    )

    def compile_c(source: Path) -> Path:
        target = folder / f"{source.stem}.o"
        toolchain.run(*C_FLAGS, *flags, "-I", CORE, "-I", folder, "-c", source, "-o", target)
        return target

    left_out = ["platform"] + ["backend", "training"] * ("bare_metal" in toolchain.platform)
    sources = [x for x in sorted(CORE.rglob("*.c")) if x.parent.name not in left_out]
    sources += [CORE / f"platform/{name}.c" for name in toolchain.platform]
    if kept is not None and TRAINING not in kept:
        sources = [x for x in sources if x.parent.name != "training" and "saving" not in x.stem]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        core = list(pool.map(compile_c, [*sources, folder / "generated.c"]))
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
