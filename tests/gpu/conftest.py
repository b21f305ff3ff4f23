"""Tests run on OpenCL, which is PoCL in CI, and on CUDA where there is a GPU."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from gpu.devices import FAST_COMPILATION, require_device
from gpu.machine import GpuMachine

os.environ.update(FAST_COMPILATION)
# Without NVIDIA's driver, test_cuda.py says that it skips, and hundreds of others need not.
MAY_HAVE_CUDA = bool(shutil.which("nvidia-smi") or os.environ.get("MSLITE_REQUIRE_CUDA"))
GPUS = ["opencl:0", *["cuda"] * MAY_HAVE_CUDA]


@pytest.fixture(scope="session", params=GPUS)
def device(request):
    return require_device(request.param)


@pytest.fixture(scope="session")
def example_plugin(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("site"), Path(__file__).parents[2] / "examples/backend"
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", folder]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield "example"


@pytest.fixture(scope="session", params=[*GPUS, "example"])
def any_device(request):
    if request.param == "example":
        return request.getfixturevalue("example_plugin")
    return require_device(request.param)


@pytest.fixture(scope="session")
def machine(device):
    return GpuMachine(device)


@pytest.fixture(scope="session")
def dot_machine(machine):
    return machine
