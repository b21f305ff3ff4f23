"""What a kernel's object code depends on: kernel sources, and the declarations that they import."""

import ast
import hashlib
import importlib
from collections.abc import Sequence
from enum import EnumType
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mslite.ir import operators as _operators  # noqa: F401  (fills OPERATORS)
from mslite.ir.operator import OPERATORS, Operator, attribute_types

PACKAGE_ROOT = Path(__file__).resolve().parents[3]
_COMPILED_PACKAGES = ("mslite.lite.kernels", "mslite.lite.builder")


def fingerprint(modules: Sequence[str], target: str) -> str:
    parts, pending = {}, list(modules)
    while pending:
        module = pending.pop()
        if module not in parts:
            parts[module], imported = _describe_module(module)
            pending += imported
    text = repr([modules, target, _tool_versions(), sorted(parts.items())])
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@cache
def _tool_versions() -> str:
    return f"{version('numba')} {version('llvmlite')}"


def _path_of(module: str) -> Path:
    return PACKAGE_ROOT.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _describe_module(module: str) -> tuple[str, list[str]]:
    """A digest of the module itself, and the kernel modules that it imports."""
    tree = ast.parse(_path_of(module).read_bytes())
    facts, imported = [ast.dump(tree)], []
    for statement in tree.body:
        if not isinstance(statement, ast.ImportFrom) or not statement.module:
            continue
        source, names = statement.module, [alias.name for alias in statement.names]
        if source.startswith(_COMPILED_PACKAGES):
            candidates = [source, *(f"{source}.{name}" for name in names)]
            imported += [name for name in candidates if _path_of(name).is_file()]
        elif source.startswith("mslite."):
            facts += [_describe(getattr(importlib.import_module(source), name)) for name in names]
    return hashlib.sha256(repr(facts).encode()).hexdigest(), imported


def _describe(declared: Any) -> str:
    """The numbers in a declaration. A change to a reference or a shape rule compiles nothing."""
    if isinstance(declared, EnumType):
        return repr(dict(declared.__members__))
    if isinstance(declared, type) and Operator in declared.__mro__[1:]:
        family = sorted(
            (code, op.__name__) for code, op in OPERATORS.items() if issubclass(op, declared)
        )
        return repr([family, attribute_types(declared)])
    return repr(declared) if isinstance(declared, int | float | tuple) else ""
