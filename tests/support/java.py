"""Compiles and runs Java programs against mslite's Java interface."""

import os
import platform
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from support.tools import require_tool

from mslite.cli import main

QUICK_START = "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"


@dataclass(frozen=True)
class Java:
    classpath: tuple[Path, ...]
    libraries: Path

    def compile(self, folder, *sources):
        """A `Java` that also has these sources' classes, which are written to `folder`."""
        flags = "--release", "8", "-Xlint:all,-options,-try", "-Werror", "-encoding", "UTF-8"
        launch = [require_tool("javac"), *(f"-J{x}" for x in QUICK_START)]
        subprocess.run([*launch, *flags, "-cp", self._joined, "-d", folder, *sources], check=True)
        return replace(self, classpath=(*self.classpath, folder))

    def command(self, main_class, *arguments):
        flags = "-Xcheck:jni", "--enable-native-access=ALL-UNNAMED", "-Dfile.encoding=UTF-8"
        paths = "-cp", self._joined, f"-Djava.library.path={self.libraries}"
        launch = require_tool("java"), "-XX:+IgnoreUnrecognizedVMOptions", *QUICK_START
        return [*launch, *flags, *paths, main_class, *map(str, arguments)]

    def run(self, main_class, *arguments, **options):
        """What it prints. It must succeed, with no complaint from the checks of JNI."""
        command = self.command(main_class, *arguments)
        environment = os.environ | {"LC_ALL": "C.UTF-8"}
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", timeout=300, env=environment, **options
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "WARNING" not in done.stdout + done.stderr, done.stdout + done.stderr
        return done.stdout

    @property
    def _joined(self):
        return os.pathsep.join(map(str, self.classpath))


@pytest.fixture(scope="session")
def java(tmp_path_factory):
    """The jar and the native library for this machine, as `mslite build` makes them."""
    require_tool("javac")
    folder, target = tmp_path_factory.mktemp("java"), f"{platform.machine()}-linux-java"
    main(["build", "--target", target, "--cc", require_tool("cc"), "-o", str(folder)])
    return Java((folder / "lib/mslite.jar",), folder / "lib")
