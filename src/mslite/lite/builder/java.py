"""Compiles the Java interface with a JDK: the classes, and the C that binds them."""

import os
import re
import shutil
import subprocess
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mslite.errors import Error
from mslite.lite.builder.library import C_FLAGS, CORE, TRAINING
from mslite.lite.builder.package import SMALL
from mslite.lite.builder.toolchain import Toolchain, run
from mslite.lite.builder.zipping import zipped

SOURCES = CORE.with_name("java")
LIBRARY = "libmslite_jni.so"
_INSTALL = "install a JDK (on Debian, default-jdk-headless), or set JAVA_HOME to one"


@dataclass(frozen=True)
class Jdk:
    home: Path

    @staticmethod
    def find() -> "Jdk":
        """The one in JAVA_HOME, or else the one whose javac is on the path."""
        javac = shutil.which("javac", path=_bin_of(os.environ.get("JAVA_HOME")))
        javac = javac or shutil.which("javac")
        if not javac:
            raise Error("there is no javac to compile the Java interface with", _INSTALL)
        home = Path(javac).resolve().parents[1]
        if not (home / "include/jni.h").exists():  # On macOS, and in version managers, a launcher.
            command = javac, "-J-XshowSettings:properties", "-version"
            settings = subprocess.run(command, capture_output=True, text=True, check=False).stderr
            home = Path(found[1]) if (found := re.search(r"java\.home = (.*)", settings)) else home
        if not (home / "include/jni.h").exists():
            raise Error(f"the JDK in '{home}' has no include/jni.h", _INSTALL)
        return Jdk(home)

    def jar(self, scratch: Path) -> bytes:
        folder = scratch / "classes"
        # Java 8 is what Android takes. Newer compilers call it obsolete.
        flags = "-J-XX:TieredStopAtLevel=1", "--release", "8", "-Xlint:-options", "-g"
        sources = sorted(SOURCES.rglob("*.java"))
        run(self.home / "bin/javac", *flags, "-encoding", "UTF-8", "-d", folder, *sources)
        classes = sorted(folder.rglob("*.class"))
        return zipped({x.relative_to(folder).as_posix(): x.read_bytes() for x in classes})

    def bindings(
        self, toolchain: Toolchain, scratch: Path, kept: Collection[str] | None
    ) -> list[Path]:
        """The object files of the native methods. `kept` is as for `compile_runtime`."""
        includes = [f"-I{folder}" for folder in (CORE, SOURCES, self.home / "include")]
        names = ["running"] + ["training"] * (kept is None or TRAINING in kept)
        objects = {SOURCES / f"{name}.c": scratch / f"java-{name}.o" for name in names}
        for source, target in objects.items():
            toolchain.run(*C_FLAGS, *SMALL, *includes, "-c", source, "-o", target)
        return list(objects.values())


def _bin_of(home: str | None) -> str:
    return os.path.join(home, "bin") if home else ""
