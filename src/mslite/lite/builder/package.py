"""What `mslite build` writes: the header, the libraries, the runner, and how to find them."""

import importlib.util
import shutil
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from string import Template

import mslite
from mslite._files import replacing
from mslite.errors import Error
from mslite.lite.builder.library import C_FLAGS, CORE, SYSTEM_LIBRARIES, Toolchain, compile_runtime

_RUNNER, _TEMPLATES = CORE.with_name("runner"), Path(__file__).with_name("templates")
# The core only plans, so it is compiled for size. Each function has a section, for cropping.
_SMALL: tuple[str, ...] = (
    "-Os",
    "-g0",
    "-ffunction-sections",
    "-fdata-sections",
    "-fomit-frame-pointer",
)
_SMALL += "-fno-unwind-tables", "-fno-asynchronous-unwind-tables"
_LINKING = "-s", "-Wl,--gc-sections", "-Wl,-z,noexecstack", *SYSTEM_LIBRARIES
_MACHINE_MACROS = {"armv7": "__ARM_PCS_VFP", "riscv64": "__riscv_float_abi_double"}
_FOUND_BY = {
    "mslite.pc": "lib/pkgconfig",
    "mslite-config.cmake": "lib/cmake/mslite",
}


def build_package(toolchain: Toolchain, folder: Path, kept: Collection[str] | None) -> list[Path]:
    """Returns the files. `kept` names the only kernels to include."""
    files = {"include/mslite.h": (CORE / "mslite.h").read_bytes()}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        _require_same_machine(toolchain, scratch)
        objects = compile_runtime(toolchain, scratch, _SMALL, kept)
        shared, runner = scratch / "libmslite.so", scratch / "mslite-run"
        naming = "-Wl,-z,defs", "-Wl,-soname,libmslite.so"
        toolchain.run("-shared", *naming, *objects, *_LINKING, "-o", shared)
        sources = sorted(_RUNNER.glob("*.c"))
        toolchain.run(*C_FLAGS, *_SMALL, "-I", CORE, *sources, *objects, *_LINKING, "-o", runner)
        _archiver().run("rcsD", static := scratch / "libmslite.a", *objects)
        files["lib/libmslite.a"] = static.read_bytes()
        files |= {"lib/libmslite.so": shared.read_bytes(), "bin/mslite-run": runner.read_bytes()}
    for name, place in _FOUND_BY.items():
        text = Template((_TEMPLATES / name).read_text()).safe_substitute(VERSION=mslite.__version__)
        files[f"{place}/{name}"] = text.encode()
    for name, content in files.items():
        _write(folder / name, content)
    (folder / "bin/mslite-run").chmod(0o755)
    return [folder / name for name in files]


def _require_same_machine(toolchain: Toolchain, scratch: Path) -> None:
    """Before the kernels take their minutes."""
    machine, probe = toolchain.triple.partition("-")[0], scratch / "probe.c"
    macro = _MACHINE_MACROS.get(machine, f"__{machine}__")
    probe.write_text(f"#ifndef {macro}\n#error it does not compile for {machine}\n#endif\n")
    toolchain.run("-c", probe, "-o", probe.with_suffix(".o"))


def _archiver() -> Toolchain:
    """Either one indexes the objects of any machine."""
    if importlib.util.find_spec("ziglang"):
        return Toolchain("", (sys.executable, "-m", "ziglang", "ar"))
    if not shutil.which("ar"):
        raise Error("there is no 'ar' to make the static library with", "install binutils")
    return Toolchain("", ("ar",))


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot create '{path.parent}': {error.strerror}") from None
    with replacing(path) as file:
        file.write(content)
