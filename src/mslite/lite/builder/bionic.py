"""Compiles and links for Android: with the user's NDK, or with zig's clang and stand-ins."""

import importlib.resources
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mslite.errors import Error
from mslite.lite.builder.library import C_FLAGS, CORE
from mslite.lite.builder.package import SMALL
from mslite.lite.builder.toolchain import Toolchain, run, zig

SOURCES = CORE.with_name("android")
MIN_SDK = 24

# Clang's name, and the kernels'. Linux's x86-64 kernels serve as they are. On Arm, Android keeps
# the register x18 for itself, and passes 32-bit code its floats in integer registers.
ABIS = {
    "arm64-v8a": ("aarch64-linux-android", "aarch64-unknown-linux-android24"),
    "armeabi-v7a": ("armv7a-linux-androideabi", "armv7-unknown-linux-androideabi24"),
    "x86_64": ("x86_64-linux-android", "x86_64-unknown-linux-gnu"),
}
_HEADERS = "errno fcntl pthread sched signal stdio stdlib string time unistd"
_HEADERS += " sys/auxv sys/mman sys/stat"
_LINKING = "--strip-all", "--gc-sections", "--build-id", "-zdefs", "-znoexecstack", "-znow"
_PAGES = "-zmax-page-size=16384", "-zcommon-page-size=16384"


@dataclass(frozen=True)
class Ndk:
    toolchain: Toolchain

    @staticmethod
    def for_abi(abi: str, compiler: tuple[str, ...], folder: Path) -> "Ndk":
        toolchain, probe = _toolchain(abi, *compiler), folder / "probe.c"
        probe.write_text("#include <android/api-level.h>\n")
        try:
            toolchain.run("-c", probe, "-o", probe.with_suffix(".o"))
        except Error as error:
            raise Error(
                f"'{compiler[0]}' does not compile for Android's {abi}. {error}",
                "give the NDK's toolchains/llvm/prebuilt/*/bin/clang, or leave out --cc",
            ) from None
        return Ndk(toolchain)

    def link(self, objects: Sequence[Path], library: Path) -> bytes:
        options = (f"-Wl,{x}" for x in (*_LINKING, *_PAGES, f"-soname={library.name}"))
        self.toolchain.run("-shared", *options, *objects, "-lm", "-o", library)
        return library.read_bytes()


@dataclass(frozen=True)
class StandIn:
    """What the NDK would provide, made from the declarations in `SOURCES`."""

    toolchain: Toolchain
    inputs: tuple[str | Path, ...]
    """For the linker."""

    @staticmethod
    def for_abi(abi: str, folder: Path) -> "StandIn":
        clang, includes = zig("clang"), write_headers(folder / "include")
        own = importlib.resources.files("ziglang") / "lib/include"
        flags = ["-nostdinc", "-isystem", str(includes), "-isystem", str(own)]
        flags += ["-mno-outline-atomics"] * (abi == "arm64-v8a")
        toolchain = _toolchain(abi, *clang, *flags)
        inputs: list[str | Path] = [_stub(toolchain, name, folder) for name in ("libm", "libc")]
        if abi == "arm64-v8a":
            inputs.append("--fix-cortex-a53-843419")
        if abi == "armeabi-v7a":
            inputs.append(helpers := folder / "arm_helpers.o")
            source = SOURCES / "arm_helpers.c"
            toolchain.run(*C_FLAGS, *SMALL, "-fno-builtin", "-c", source, "-o", helpers)
        return StandIn(toolchain, tuple(inputs))

    def link(self, objects: Sequence[Path], library: Path) -> bytes:
        _link_shared(library, *_LINKING, *_PAGES, *objects, *self.inputs)
        return library.read_bytes()


def write_headers(folder: Path) -> Path:
    (folder / "sys").mkdir(parents=True)
    (folder / "libc.h").write_bytes((SOURCES / "libc.h").read_bytes())
    parts = SOURCES / "libm.h", CORE / "platform/freestanding/math.h"
    (folder / "math.h").write_bytes(b"".join(path.read_bytes() for path in parts))
    for name in _HEADERS.split():
        (folder / f"{name}.h").write_text("#include <libc.h>\n")
    return folder


def _toolchain(abi: str, *compiler: str) -> Toolchain:
    target, triple = ABIS[abi]
    return Toolchain(triple, (*compiler, f"--target={target}{MIN_SDK}"))


def _stub(toolchain: Toolchain, name: str, folder: Path) -> Path:
    """A library of empty functions, which gives the linker their names, home and version."""
    functions = re.findall(r"^\w[\w ]* \**(\w+)\(.*;$", (SOURCES / f"{name}.h").read_text(), re.M)
    source, versions, compiled = (folder / f"{name}.{suffix}" for suffix in ("c", "map", "o"))
    source.write_text("".join(f"void {function}(void) {{}}\n" for function in functions))
    versions.write_text("LIBC { global: *; };")
    toolchain.run("-w", "-fno-builtin", "-fPIC", *SMALL, "-c", source, "-o", compiled)
    _link_shared(library := folder / f"{name}.so", f"--version-script={versions}", compiled)
    return library


def _link_shared(library: Path, *arguments: str | Path) -> None:
    run(*zig("ld.lld"), "-shared", f"-soname={library.name}", *arguments, "-o", library)
