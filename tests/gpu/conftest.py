"""Every test runs on OpenCL, which is PoCL in CI, and on CUDA where there is a GPU."""

import pytest
from gpu.devices import require_device
from gpu.machine import GpuMachine


@pytest.fixture(scope="session", params=["opencl:0", "cuda"])
def device(request):
    return require_device(request.param)


@pytest.fixture(scope="session")
def machine(device):
    return GpuMachine(device)


@pytest.fixture(scope="session")
def dot_machine(machine):
    return machine
