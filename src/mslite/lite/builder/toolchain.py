"""A C compiler for one system: the host's, the user's own, or the one in the `ziglang` package."""

import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from mslite.errors import Error

_ZIG = (sys.executable, "-m", "ziglang")
INSTALL = 'in a clone, run: pip install ".[cross]"'


@dataclass(frozen=True)
class Toolchain:
    triple: str
    """For LLVM, which compiles the kernels."""
    compiler: tuple[str, ...]
    platform: tuple[str, ...] = ("posix", "threads", "saving")
    """The files of core/platform that serve this system."""

    @staticmethod
    def host() -> "Toolchain":
        system = shlex.split(os.environ.get("CC", "cc"))
        compiler = system if shutil.which(system[0]) else [*_ZIG, "cc"]
        vendor = "apple-darwin" if sys.platform == "darwin" else "unknown-linux-gnu"
        return Toolchain(f"{platform.machine()}-{vendor}", tuple(compiler))

    @property
    def is_zig(self) -> bool:
        return self.compiler[: len(_ZIG)] == _ZIG

    def run(self, *arguments: str | Path) -> None:
        run(*self.compiler, *arguments)
        if "-o" in arguments and not Path(arguments[arguments.index("-o") + 1]).exists():
            raise Error(f"'{self.compiler[0]}' wrote nothing, so it is no C compiler")


def run(*command: str | Path) -> None:
    words = list(map(str, command))
    try:
        result = subprocess.run(words, capture_output=True, errors="replace", check=False)
    except OSError as error:  # Such as a compiler that was built for another machine.
        raise Error(f"cannot start '{words[0]}': {error.strerror}") from None
    if result.returncode:
        tool = " ".join(words[2:4]) if tuple(words[:3]) == _ZIG else words[0]
        raise Error(f"{tool} failed:\n{(result.stderr or result.stdout)[-4000:]}")


def zig(*arguments: str) -> tuple[str, ...]:
    """The command for one of its tools, such as `cc` or `ld.lld`."""
    if not importlib.util.find_spec("ziglang"):
        raise Error("there is no cross compiler", f"{INSTALL}, or give your own with --cc")
    return *_ZIG, *arguments


def zig_libc() -> Path:
    """The folder of its headers, and of its lists of what systems' libraries export."""
    return Path(str(importlib.import_module("ziglang").__file__)).with_name("lib") / "libc"


def own_compiler(text: str) -> tuple[str, ...]:
    """What --cc names: a command, which may have arguments."""
    try:
        command = [text] if shutil.which(text) else shlex.split(text)
    except ValueError:
        command = []
    if not (command and shutil.which(command[0])):
        raise Error(f"the compiler '{text}' is not found")
    return tuple(command)


def require_macro(toolchain: Toolchain, macro: str, scratch: Path) -> None:
    """Finds a compiler for the wrong machine before the kernels take their minutes."""
    probe, complaint = scratch / "probe.c", f"it does not compile for {toolchain.triple}"
    probe.write_text(f"#ifndef {macro}\n#error {complaint}\n#endif\n")
    toolchain.run("-c", probe, "-o", probe.with_suffix(".o"))


def archive(objects: list[Path], library: Path) -> bytes:
    """Either archiver indexes the ELF objects of any machine."""
    has_zig = importlib.util.find_spec("ziglang")
    if not has_zig and not shutil.which("ar"):
        raise Error("there is no 'ar' to make the static library with", "install binutils")
    run(*(zig("ar") if has_zig else ["ar"]), "rcsD", library, *objects)
    return library.read_bytes()
