"""CUDA, through CuPy. Work goes to CuPy's current stream."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np

from mslite.errors import Error
from mslite.ir.types import Array
from mslite.lite.gpu.drivers.driver import Driver, Gemm, Hardware, Place, out_of_memory

try:
    import cupy
    from cupy.cuda import runtime

    from mslite.lite.gpu.drivers import nvidia, nvrtc
except ImportError as error:
    raise Error(
        f"device 'cuda' needs CuPy and NVRTC ({str(error).strip().splitlines()[0]})",
        'in a clone, run: pip install ".[cuda]"',
    ) from None

_DLPACK_CUDA, _DLPACK_MANAGED = 2, 13
_ALIGNMENT = 16  # Of a load of four floats.


class CudaDriver(Driver):
    def __init__(self, index: int | None) -> None:
        try:
            count = runtime.getDeviceCount()
        except runtime.CUDARuntimeError as error:
            raise Error(
                f"no NVIDIA GPU can be used ({error})",
                "install a driver for CuPy's version of CUDA, and check it with nvidia-smi",
            ) from None
        if (index or 0) >= count:
            raise Error(f"there is no device 'cuda:{index}': the machine has {count}")
        self._index = runtime.getDevice() if index is None else index
        facts = runtime.getDeviceProperties(self._index)
        self._architecture = 10 * facts["major"] + facts["minor"]
        self.hardware = hardware_of(
            facts["name"].decode(), self._architecture, facts["multiProcessorCount"]
        )
        # Its own pool, so that closing frees its memory, and addresses repeat from run to run.
        self._pool = cupy.cuda.MemoryPool()

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self._index):
                yield
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise out_of_memory(self.hardware.name, error) from None
        except (runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
            if error.status == runtime.errorMemoryAllocation:
                raise out_of_memory(self.hardware.name, error) from None
            raise Error(f"CUDA failed on {self.hardware.name}: {error}") from None

    def build(self, sources: Sequence[tuple[str, str, int]]) -> list[Any]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            paths = list(pool.map(lambda x: nvrtc.compiled(x[1], self._architecture), sources))
        pairs = zip(paths, sources, strict=True)
        return [_loaded(str(path), name, self._index) for path, (name, _, _) in pairs]

    def allocate(self, size: int) -> Any:
        return self._pool.malloc(size)

    def upload(self, place: Place, array: Array) -> None:
        # From ordinary memory, this returns once the array has been read.
        places = _address(place), array.ctypes.data
        runtime.memcpyAsync(*places, array.nbytes, runtime.memcpyHostToDevice, _stream())

    def download(self, place: Place, array: Array) -> None:
        places = array.ctypes.data, _address(place)
        runtime.memcpyAsync(*places, array.nbytes, runtime.memcpyDeviceToHost, _stream())
        self.finish()

    def launch(
        self, kernel: Any, groups: int, threads: int, places: Sequence[Place], numbers: bytes
    ) -> None:
        pointers = list(map(_address, places))
        if self._architecture >= 90:
            nvidia.launch_overlapped(
                kernel.kernel.ptr, groups, threads, pointers, numbers, _stream()
            )
        else:
            by_value = np.frombuffer(numbers, f"V{len(numbers)}")
            kernel((groups,), (threads,), (*map(np.uint64, pointers), by_value))

    def finish(self) -> None:
        runtime.streamSynchronize(_stream())

    def multiply(self, gemm: Gemm, left: Place, right: Place, result: Place) -> None:
        self._blas.multiply(gemm, _address(left), _address(right), _address(result), _stream())

    def identify(self, places: Sequence[Place]) -> Hashable:
        return tuple(map(_address, places))

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                work()
            finally:
                graph = stream.end_capture()
        replay: Callable[[], None] = graph.launch
        return replay

    def adopt(self, array: Any) -> tuple[Place, Any] | None:
        kind, index = getattr(array, "__dlpack_device__", lambda: (0, 0))()
        if kind not in (_DLPACK_CUDA, _DLPACK_MANAGED):
            return None
        if index != self._index:
            raise Error(f"an input is on cuda:{index}, but the model is on cuda:{self._index}")
        try:
            view = array if isinstance(array, cupy.ndarray) else cupy.from_dlpack(array)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise Error(f"an input cannot be read on the GPU: {error}") from None
        if not view.flags.c_contiguous or view.data.ptr % _ALIGNMENT:
            view = view.copy()
        return (view.data, 0), view

    def export(self, place: Place, like: Any, copy: bool) -> Any:
        array = cupy.ndarray(like.shape, like.dtype, place[0] + place[1])
        return array.copy() if copy else array

    def close(self) -> None:
        vars(self).pop("_blas", None)
        self._pool.free_all_blocks()

    @cached_property
    def _blas(self) -> nvidia.Blas:
        assert (library := nvidia.blas_library())
        return nvidia.Blas(library)


def hardware_of(name: str, architecture: int, units: int) -> Hardware:
    formats = frozenset(x for x, first in (("float16", 75), ("tf32", 80)) if architecture >= first)
    has_blas = nvidia.blas_library() is not None
    return Hardware(name, units, 1024, 48 << 10, True, formats, has_blas)


@cache
def _loaded(path: str, name: str, device: int) -> Any:
    return cupy.RawModule(path=path).get_function(name)


def _address(place: Place) -> int:
    address: int = place[0].ptr + place[1]
    return address


def _stream() -> int:
    pointer: int = cupy.cuda.get_current_stream().ptr
    return pointer
