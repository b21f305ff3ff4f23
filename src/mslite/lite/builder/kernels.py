"""Brings the kernels' object files up to date: in parallel, and cached by content."""

import fcntl
import json
import os
import re
import subprocess
import sys
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mslite._files import cache_folder
from mslite.errors import Error
from mslite.lite.builder.fingerprint import PACKAGE_ROOT, fingerprint
from mslite.lite.builder.instruction_sets import (
    CORTEX_M4,
    SUPERSEDED_ON_CORTEX_M4,
    baseline,
    instruction_sets,
    optimized_for,
)
from mslite.lite.kernels.language.isa import TARGET_VARIABLE, Isa

_COMPILER, _RETARGETER = "mslite.lite.builder.aot", "mslite.lite.builder.retarget"
_COMPACTOR = "mslite.lite.builder.compact"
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
    tool: str
    source: str
    """For its tool: the module, or the stem of the same kernels for another system."""

    @property
    def path(self) -> Path:
        return self.stem.with_suffix(".o")

    def serves(self, isa: Isa) -> bool:
        package = self.module.split(".")[-2]
        if self.isa is None or self.isa == isa or package == "half":  # That has its own probe.
            return True
        return self.isa.name == isa.extends and package not in _packages_for(isa)

    @property
    def is_compiled(self) -> bool:
        return self.path.exists() and self.stem.with_suffix(".json").exists()

    @property
    def kernels(self) -> list[dict[str, Any]]:
        dropped = SUPERSEDED_ON_CORTEX_M4 if self.isa == CORTEX_M4 else ()
        listed = json.loads(self.stem.with_suffix(".json").read_text())
        return [kernel for kernel in listed if kernel["name"] not in dropped]


def compile_kernels(triple: str, kept: Collection[str] | None = None) -> list[KernelObject]:
    """With `kept`, it may leave out the modules that the kernels of those names do not need."""
    batches = _batches(triple)
    if optimized_for(triple) != triple:
        sources = compile_kernels(optimized_for(triple))
        if kept is not None and baseline(triple) != CORTEX_M4:  # It has kernels that they lack.
            needed = {str(item.stem) for item in _needed(sources, kept)}
            batches = [[item for item in batch if item.source in needed] for batch in batches]
    objects = [item for batch in batches for item in batch]
    if all(item.is_compiled for item in objects):
        return objects

    def compile_batch(batch: list[KernelObject]) -> None:
        _compile(batch[0].tool, batch, triple, batch[0].isa or baseline(triple))

    lock_path = cache_folder("kernels") / f"{triple}.lock"
    with open(lock_path, "w") as lock, ThreadPoolExecutor(os.cpu_count()) as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another build may be compiling the same kernels.
        stale = [[item for item in batch if not item.is_compiled] for batch in batches]
        list(pool.map(compile_batch, filter(None, stale)))
    return objects


def _needed(objects: list[KernelObject], kept: Collection[str]) -> set[KernelObject]:
    """The ELF objects that declare these kernels, and all whose routines those name."""
    contents = {item: item.path.read_bytes().decode("latin-1") for item in objects}
    homes = {x: item for item in objects for x in re.findall(r"\.text\.(\w+)", contents[item])}
    kernels = [(item, x) for item in objects for x in item.kernels if x["name"] in kept]
    pending = [homes.get(word, item) for item, kernel in kernels for word in kernel.values()]
    needed = set()
    while pending:
        if (item := pending.pop()) not in needed:
            needed.add(item)
            pending += [homes[x] for x in re.findall(r"msl_\w+", contents[item]) if x in homes]
    return needed


def _batches(triple: str) -> list[list[KernelObject]]:
    """A process for each. The short ones come last, so that the cores finish together."""
    return [
        [
            _object(f"mslite.lite.kernels.{package}.{path.stem}", triple, isa)
            for package in packages
            if package in _packages_for(isa)
            for path in sorted((_KERNELS / package).glob("[!_]*.py"))
        ]
        for packages in (["scalar"], ["vector"], ["integer", "dot", "half"], ["micro"])
        for isa in (None, *instruction_sets(triple))
    ]


def _object(module: str, triple: str, isa: Isa | None) -> KernelObject:
    tool, source = _COMPILER, module
    target = f"{triple} {isa or baseline(triple)}"
    if baseline(triple) == CORTEX_M4 and module.split(".")[-2] in ("scalar", "micro"):
        tool = _COMPACTOR
    elif (origin := optimized_for(triple)) != triple:
        namesakes = (x for x in instruction_sets(origin) if isa and x.name == isa.name)
        namesake = isa and next(namesakes, baseline(origin))
        stem = _object(module, origin, namesake).stem
        tool, source, target = _RETARGETER, str(stem), f"{target} {stem.name}"
    key = fingerprint([module, tool], target)
    return KernelObject(module, isa, cache_folder("kernels") / key, tool, source)


def _packages_for(isa: Isa | None) -> list[str]:
    if isa is None:
        return ["scalar"]
    if "+fullfp16" in isa.features:
        return ["dot", "half"]
    if isa == CORTEX_M4:
        return ["vector", "integer", "micro"]
    return ["dot"] if isa.extends else ["vector", "integer", "dot"]


def _compile(tool: str, batch: list[KernelObject], triple: str, isa: Isa) -> None:
    inherited = os.environ.items()
    environment = {k: v for k, v in inherited if not k.startswith(("NUMBA_", "PYTHONSAFEPATH"))}
    environment |= _NUMBA_OPTIONS | {TARGET_VARIABLE: json.dumps([triple, asdict(isa)])}
    jobs = [word for item in batch for word in (item.source, str(item.stem))]
    command = [sys.executable, "-m", tool, *jobs]
    result = subprocess.run(
        command, cwd=PACKAGE_ROOT, env=environment, capture_output=True, text=True, check=False
    )
    if result.returncode:
        raise Error(f"a kernel does not compile:\n{result.stderr[-4000:]}")
