"""Brings the kernels' object files up to date: in parallel, and cached by content."""

import fcntl
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mslite._files import cache_folder
from mslite.errors import Error
from mslite.lite.builder.fingerprint import PACKAGE_ROOT, fingerprint
from mslite.lite.kernels.language.isa import TARGET_VARIABLE, Isa, instruction_sets

_COMPILER = "mslite.lite.builder.aot"
_KERNELS = PACKAGE_ROOT / "mslite/lite/kernels"

# Numba must hand over plain, unoptimized IR: LLVM tunes it later for the real target.
_NUMBA_OPTIONS = {
    "NUMBA_OPT": "0",
    "NUMBA_LOOP_VECTORIZE": "0",
    "NUMBA_SLP_VECTORIZE": "0",
    "NUMBA_CPU_NAME": "generic",
    "NUMBA_CPU_FEATURES": "",
}


@dataclass(frozen=True)
class KernelObject:
    """One kernel module, compiled. `isa` is None where one object serves every set."""

    module: str
    isa: Isa | None
    stem: Path

    @property
    def path(self) -> Path:
        return self.stem.with_suffix(".o")

    def serves(self, isa: Isa) -> bool:
        if self.isa is None or self.isa == isa:
            return True
        package = self.module.split(".")[-2]
        return self.isa.name == isa.extends and package not in _packages_for(isa)

    @property
    def is_compiled(self) -> bool:
        return self.path.exists() and self.stem.with_suffix(".json").exists()

    @property
    def kernels(self) -> list[dict[str, Any]]:
        return list(json.loads(self.stem.with_suffix(".json").read_text()))


def compile_kernels(triple: str) -> list[KernelObject]:
    folder = cache_folder("kernels")
    sets, batches = instruction_sets(triple), []
    # A process for each batch. The short ones come last, so that the cores finish together.
    for packages in ["scalar"], ["vector"], ["integer", "dot"]:
        for isa in None, *sets:
            modules = [
                f"mslite.lite.kernels.{package}.{path.stem}"
                for package in packages
                if package in _packages_for(isa)
                for path in sorted((_KERNELS / package).glob("[!_]*.py"))
            ]
            keys = {name: fingerprint([name, _COMPILER], f"{triple} {isa}") for name in modules}
            batches.append([KernelObject(name, isa, folder / key) for name, key in keys.items()])
    objects = [item for batch in batches for item in batch]
    if not all(item.is_compiled for item in objects):
        with open(folder / "lock", "w") as lock, ThreadPoolExecutor(os.cpu_count()) as pool:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Another build may be compiling the same kernels.
            stale = [[item for item in batch if not item.is_compiled] for batch in batches]
            list(pool.map(lambda batch: _compile(batch, triple), filter(None, stale)))
    return objects


def _packages_for(isa: Isa | None) -> list[str]:
    if isa is None:
        return ["scalar"]
    return ["dot"] if isa.extends else ["vector", "integer", "dot"]


def _compile(batch: list[KernelObject], triple: str) -> None:
    isa = batch[0].isa
    inherited = os.environ.items()
    environment = {k: v for k, v in inherited if not k.startswith(("NUMBA_", "PYTHONSAFEPATH"))}
    environment |= _NUMBA_OPTIONS | {TARGET_VARIABLE: f"{triple}:{isa.name if isa else ''}"}
    jobs = [f"{item.module}={item.stem}" for item in batch]
    command = [sys.executable, "-m", _COMPILER, *jobs]
    result = subprocess.run(
        command, cwd=PACKAGE_ROOT, env=environment, capture_output=True, text=True, check=False
    )
    if result.returncode:
        raise Error(f"a kernel does not compile:\n{result.stderr[-4000:]}")
