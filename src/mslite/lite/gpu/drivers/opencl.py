"""OpenCL 1.2, through PyOpenCL."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from mslite._files import cache_folder
from mslite.errors import Error
from mslite.ir.types import Array
from mslite.lite.gpu.drivers.driver import (
    Driver,
    Hardware,
    Place,
    TooManyThreadsError,
    out_of_memory,
)

try:
    import pyopencl as cl
except ImportError as error:
    raise Error(
        f"device 'opencl' needs PyOpenCL ({error})", 'in a clone, run: pip install ".[opencl]"'
    ) from None

_NO_MEMORY = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.INVALID_BUFFER_SIZE


class OpenClDriver(Driver):
    def __init__(self, index: int | None) -> None:
        self._device = device = _device_at(index)
        is_cpu = device.type & cl.device_type.CPU
        self.hardware = Hardware(
            name=device.name.strip() + (", a CPU" if is_cpu else ""),
            units=device.max_compute_units,
            threads=min(device.max_work_group_size, device.max_work_item_sizes[0]),
            local_bytes=device.local_mem_size,
            has_float64="cl_khr_fp64" in device.extensions.split(),
        )
        with self.active():
            self._queue = cl.CommandQueue(_context_of(device))

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            yield
        except cl.Error as error:
            if error.code in _NO_MEMORY:
                raise out_of_memory(self.hardware.name, error) from None
            raise Error(f"OpenCL failed on {self.hardware.name}: {error}") from None

    def build(self, sources: Sequence[tuple[str, str, int]]) -> list[Any]:
        kernels = []
        for name, source, threads in sources:
            # A kernel holds its arguments, so each interpreter needs its own.
            kernels.append(kernel := cl.Kernel(_program_of(self._device, source), name))
            limit = cl.kernel_work_group_info.WORK_GROUP_SIZE
            if kernel.get_work_group_info(limit, self._device) < threads:
                raise TooManyThreadsError
        return kernels

    def allocate(self, size: int) -> Any:
        if size > (most := self._device.max_mem_alloc_size):
            raise out_of_memory(self.hardware.name, f"a buffer needs {size} bytes, over {most}")
        return cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, size)

    def upload(self, place: Place, array: Array) -> None:
        cl.enqueue_copy(self._queue, place[0], array, dst_offset=place[1])

    def download(self, place: Place, array: Array) -> None:
        cl.enqueue_copy(self._queue, array, place[0], src_offset=place[1])

    def launch(
        self, kernel: Any, groups: int, threads: int, places: Sequence[Place], numbers: bytes
    ) -> None:
        for index, (buffer, offset) in enumerate(places):
            kernel.set_arg(2 * index, buffer)
            kernel.set_arg(2 * index + 1, np.uint64(offset))
        kernel.set_arg(2 * len(places), numbers)
        cl.enqueue_nd_range_kernel(self._queue, kernel, (groups * threads,), (threads,))

    def finish(self) -> None:
        self._queue.finish()


def _device_at(index: int | None) -> Any:
    """GPUs come first."""
    try:
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error:
        devices = []
    if not devices:
        raise Error("no OpenCL driver or device is found", "install the GPU's OpenCL driver")
    devices.sort(key=lambda device: not device.type & cl.device_type.GPU)
    listed = ", ".join(f"opencl:{n} is {device.name.strip()}" for n, device in enumerate(devices))
    if index is None and not devices[0].type & (cl.device_type.GPU | cl.device_type.ACCELERATOR):
        warnings.warn(f"OpenCL finds no GPU, and runs on the CPU ({listed})", stacklevel=2)
    if (index or 0) >= len(devices):
        raise Error(f"there is no device 'opencl:{index}' ({listed})")
    return devices[index or 0]


@cache
def _context_of(device: Any) -> Any:
    return cl.Context([device])


@cache
def _program_of(device: Any, source: str) -> Any:
    options = ["-cl-std=CL1.2", "-w"]
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        program = cl.Program(_context_of(device), source)
        return program.build(options, cache_dir=str(cache_folder("opencl")))
