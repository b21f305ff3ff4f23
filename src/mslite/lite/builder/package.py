"""What every target of `mslite build` shares: the request, the flags, and writing the files."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Any

import mslite
from mslite._files import replacing
from mslite.errors import Error
from mslite.lite._model import Model
from mslite.lite.builder.library import CORE

RUNNER, TEMPLATES = CORE.with_name("runner"), Path(__file__).with_name("templates")
# The core only plans, so it is compiled for size. Each function has a section, for cropping.
SMALL: tuple[str, ...] = ("-Os", "-g0", "-ffunction-sections", "-fdata-sections")
SMALL += "-fomit-frame-pointer", "-fno-unwind-tables", "-fno-asynchronous-unwind-tables"


@dataclass(frozen=True)
class Request:
    target: str
    compiler: tuple[str, ...] | None
    """The user's own."""
    models: Sequence[Model]
    kept: Collection[str] | None
    """The only kernels to include: those that `models` need on the host."""
    scratch: Path
    paths: Sequence[str] = ()
    """Of `models`."""
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Of their inputs, for a target that fixes its memory."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What the target adds to the report."""


def header() -> dict[str, bytes]:
    return {"include/mslite.h": (CORE / "mslite.h").read_bytes()}


def filled(template: str, **values: str) -> bytes:
    text = Template((TEMPLATES / template).read_text())
    return text.safe_substitute(values, VERSION=mslite.__version__).encode()


def check_folder(folder: Path) -> None:
    """Fails before the build takes its minutes, and creates nothing."""
    nearest = next((x for x in (folder, *folder.parents) if os.path.lexists(x)), folder)
    if not os.path.isdir(nearest):
        raise Error(f"cannot write into '{nearest}': it is not a folder")
    if nearest != folder and not os.access(nearest, os.W_OK):
        raise Error(f"cannot create '{folder}': '{nearest}' is not writable")


def write_files(files: Mapping[str, bytes], folder: Path) -> list[Path]:
    for name, content in files.items():
        path = folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"cannot create '{path.parent}': {error.strerror}") from None
        with replacing(path) as file:
            file.write(content)
        if name.startswith("bin/"):
            path.chmod(0o755)
    return [folder / name for name in files]
