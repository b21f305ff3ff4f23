"""Brings the kernels' object files up to date: in parallel, and cached by content."""

import ast
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mslite.errors import Error
from mslite.lite.kernels.language.isa import TARGET_VARIABLE, Isa, instruction_sets

PACKAGE_ROOT = Path(__file__).resolve().parents[3]
_COMPILER = "mslite.lite.builder.aot"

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

    @property
    def kernels(self) -> list[dict[str, Any]]:
        return list(json.loads(self.stem.with_suffix(".json").read_text()))


def compile_kernels(triple: str) -> list[KernelObject]:
    folder = _cache_folder()
    variants = [("scalar", None), *(("vector", isa) for isa in instruction_sets(triple))]
    objects, batches = [], []
    for package, isa in variants:
        paths = sorted((PACKAGE_ROOT / "mslite/lite/kernels" / package).glob("[!_]*.py"))
        modules = [f"mslite.lite.kernels.{package}.{path.stem}" for path in paths]
        batch = [KernelObject(name, isa, folder / _key(name, triple, isa)) for name in modules]
        objects += batch
        batches.append([item for item in batch if not item.stem.with_suffix(".json").exists()])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda batch: _compile(batch, triple), filter(None, batches)))
    return objects


def _cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("MSLITE_CACHE") or user_cache / "mslite") / "kernels"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot create '{folder}': {error.strerror}", "set MSLITE_CACHE") from None
    return folder


def _compile(batch: list[KernelObject], triple: str) -> None:
    isa = batch[0].isa
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment |= _NUMBA_OPTIONS | {
        TARGET_VARIABLE: f"{triple}:{isa.name if isa else ''}",
        "PYTHONPATH": os.pathsep.join([str(PACKAGE_ROOT), *filter(None, sys.path)]),
    }
    jobs = [f"{item.module}={item.stem}" for item in batch]
    command = [sys.executable, "-m", _COMPILER, *jobs]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        raise Error(f"a kernel does not compile:\n{result.stderr[-4000:]}")


def _key(module: str, triple: str, isa: Isa | None) -> str:
    digest = hashlib.sha256(f"{module} {triple} {isa} {_tool_versions()}".encode())
    sources, pending = set(), [module, _COMPILER]
    while pending:
        name = pending.pop()
        if name not in sources and _source_of(name):
            sources.add(name)
            pending += _imports(name)
    for name in sorted(sources):
        digest.update(_source_of(name))
    return digest.hexdigest()[:32]


@cache
def _tool_versions() -> str:
    return f"{version('numba')} {version('llvmlite')}"


@cache
def _source_of(module: str) -> bytes:
    """The text of one of our modules, or nothing for any other name."""
    base = PACKAGE_ROOT.joinpath(*module.split("."))
    paths = [base.with_suffix(".py"), base / "__init__.py"] if module.startswith("mslite.") else []
    return next((path.read_bytes() for path in paths if path.is_file()), b"")


@cache
def _imports(module: str) -> list[str]:
    names = []
    for statement in ast.parse(_source_of(module)).body:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            names += [statement.module, *(f"{statement.module}.{a.name}" for a in statement.names)]
    return names
