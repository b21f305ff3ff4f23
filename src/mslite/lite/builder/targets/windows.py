"""Windows 10 and later: the libraries and mslite-run, which need only the system's own DLLs."""

import re
from pathlib import Path

from mslite.lite.builder.library import C_FLAGS, CORE, compile_runtime
from mslite.lite.builder.package import RUNNER, SMALL, Request, header
from mslite.lite.builder.toolchain import Toolchain, archive, require_macro, run, zig, zig_libc

NAMES = ("x86_64-windows",)
_PLATFORM = "windows", "windows_helpers", "windows_saving", "threads"
# Windows walks a stack by its unwind tables.
_FLAGS = *SMALL, "-fasynchronous-unwind-tables"


def build(request: Request) -> dict[str, bytes]:
    compiler, scratch = request.compiler, request.scratch
    command = compiler or zig("cc", "-target", "x86_64-windows-gnu")
    toolchain = Toolchain("x86_64-w64-windows-gnu", command, _PLATFORM)
    for macro in "__x86_64__", "__MINGW64__":
        require_macro(toolchain, macro, scratch)
    objects = compile_runtime(toolchain, scratch, _FLAGS, request.kept)

    def compiled(source: Path, *flags: str) -> Path:
        target = scratch / f"run-{source.stem}.o"
        toolchain.run(*C_FLAGS, *_FLAGS, *flags, "-I", CORE, "-c", source, "-o", target)
        return target

    own = RUNNER / "windows"
    # GCC checks formats against an old printf of Microsoft's, which MinGW does not call.
    as_posix = "-include", str(own / "posix.h"), "-Wno-format"
    program = [compiled(source, *as_posix) for source in sorted(RUNNER.glob("*.c"))]
    program += compiled(own / "posix.c"), *objects
    (exports := scratch / "mslite.def").write_text("\n".join(["EXPORTS", *_exports(objects), ""]))
    shared, imports, runner = (scratch / x for x in ("mslite.dll", "mslite.lib", "mslite-run.exe"))
    if compiler:
        linking = "-s", "-Wl,--gc-sections"
        importing = f"-Wl,--out-implib,{imports}"
        toolchain.run("-shared", exports, *objects, *linking, importing, "-o", shared)
        toolchain.run("-municode", *program, *linking, "-o", runner)
    else:
        system = [_import_library(toolchain, name, scratch) for name in ("kernel32", "ucrtbase")]
        link = *zig("lld-link"), "-lldmingw", "-opt:ref", "-Brepro", "-nodefaultlib"
        as_library = "-dll", "-noentry", f"-def:{exports}", f"-implib:{imports}"
        run(*link, *as_library, *objects, *system, f"-out:{shared}")
        program.append(compiled(own / "start.c"))
        run(*link, "-subsystem:console", "-entry:start", *program, *system, f"-out:{runner}")
    return header() | {
        "lib/libmslite.a": archive(objects, scratch / "libmslite.a"),
        "lib/mslite.lib": imports.read_bytes(),
        "bin/mslite.dll": shared.read_bytes(),
        "bin/mslite-run.exe": runner.read_bytes(),
    }


def _exports(objects: list[Path]) -> list[str]:
    """The functions of mslite.h that this build has."""
    contents = b"".join(path.read_bytes() for path in objects).decode("latin-1")
    public = re.findall(r"^MSL_API [^(]*?(\w+)\(", (CORE / "mslite.h").read_text(), re.MULTILINE)
    return sorted(set(public) & set(re.findall(r"msl_\w+", contents, re.ASCII)))


def _import_library(toolchain: Toolchain, name: str, scratch: Path) -> Path:
    """From MinGW's list of what that DLL exports."""
    mingw, listing, library = zig_libc() / "mingw", scratch / f"{name}.def", scratch / f"{name}.lib"
    source = mingw / f"lib-common/{name}.def.in"
    toolchain.run("-E", "-P", "-I", mingw / "def-include", "-x", "c", source, "-o", listing)
    run(*zig("dlltool"), "-m", "i386:x86-64", "-d", listing, "-l", library)
    return library
