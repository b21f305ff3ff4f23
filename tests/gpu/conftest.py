"""Every test runs on OpenCL, which is PoCL in CI, and on CUDA where there is a GPU."""

import os

import pytest
from gpu.devices import require_device
from gpu.machine import GpuMachine

# The cases need hundreds of kernels, and PoCL compiles them five times as fast like this.
# test_zoo.py runs commands without it.
os.environ.update(POCL_EXTRA_BUILD_FLAGS="-cl-opt-disable", POCL_WORK_GROUP_METHOD="loops")


@pytest.fixture(scope="session", params=["opencl:0", "cuda"])
def device(request):
    return require_device(request.param)


@pytest.fixture(scope="session")
def machine(device):
    return GpuMachine(device)


@pytest.fixture(scope="session")
def dot_machine(machine):
    return machine
