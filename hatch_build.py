"""The wheel's build hook: compiles the kernels and the C core into the runtime library."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class RuntimeHook(BuildHookInterface):  # type: ignore[type-arg]
    def dependencies(self) -> list[str]:
        return [] if shutil.which(os.environ.get("CC", "cc").split()[0]) else ["ziglang"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # The folder finds the sources. On PYTHONPATH they would break pip's isolated environment.
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONSAFEPATH"}
        command = [sys.executable, "-m", "mslite.lite.builder"]
        subprocess.run(command, cwd=Path(self.root, "src"), env=environment, check=True)
        # The library does not link with Python, so one wheel serves every version of it.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"].append("/src/mslite/lite/libmslite.so")
