"""What `mslite build` writes, for this machine and for emulated ones."""

import os
import platform
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from gpu.networks import SOURCES
from support.models import normal
from support.tools import require_module, require_tool

import mslite
from mslite.cli import main
from mslite.replay import record


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The folder for a target and further arguments."""
    require_module("ziglang")

    @cache
    def build(target, *arguments):
        folder = tmp_path_factory.mktemp("a folder")
        main(["build", "--target", target, "-o", str(folder), *map(str, arguments)])
        return folder

    return build


@pytest.fixture(scope="session")
def native(built):
    return built(f"{platform.machine()}-linux")


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder of models, each with a replay set that was recorded on the host."""
    folder = tmp_path_factory.mktemp("models")
    np.savez(images := folder / "images.npz", x=normal(4, 3, 10, 10))
    np.savez(texts := folder / "texts.npz", ids=np.arange(21).reshape(3, 7))
    for name, source, samples, options in (
        ("float", "image", images, {}),
        ("int8", "image", images, {"quant": "int8", "calibration": images}),
        ("text", "text", texts, {}),
    ):
        (model := mslite.convert(SOURCES[source], **options)).save(folder / f"{name}.msl")
        record(model, samples).save(folder / f"{name}.replay")
    return folder


@pytest.fixture
def runner():
    def run(folder, *arguments, machine=None, core=None):
        command = [folder / "bin/mslite-run", *arguments]
        if machine:
            machine = machine.removesuffix("v7")
            libraries = Path(f"/usr/{machine}-linux-gnu{'eabihf' * (machine == 'arm')}")
            prefix = ["-L", libraries] * (machine != platform.machine())
            command = [require_tool(f"qemu-{machine}"), "-cpu", core, *prefix, *command]
        environment = {name: x for name, x in os.environ.items() if name != "MSLITE_ISA"}
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    return run
