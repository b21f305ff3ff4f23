"""CUDA, through CuPy. Work goes to CuPy's current stream."""

import os
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, cached_property
from typing import Any

import numpy as np

from mslite.errors import Error
from mslite.ir.types import Array
from mslite.lite.gpu.drivers.driver import Driver, Gemm, Hardware, Place, Signal, out_of_memory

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
# Elsewhere, TF32 is too slow for three of its products to beat one in float32.
_FAST_TF32 = 80, 87, 90, 100, 103
_OUT_OF_MEMORY = 2  # To both the runtime and the driver.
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
        self.overlaps = self._architecture >= 90
        self.hardware = hardware_of(
            facts["name"].decode(), self._architecture, facts["multiProcessorCount"]
        )
        # Its own pool, so that closing frees its memory, and addresses repeat from run to run.
        self._pool = cupy.cuda.MemoryPool()

    def active(self) -> AbstractContextManager[None]:
        return _Active(self._index, self.hardware.name)

    def build(self, sources: Sequence[tuple[str, str, int]]) -> list[Any]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            paths = list(pool.map(lambda x: nvrtc.compiled(x[1], self._architecture), sources))
        pairs = zip(paths, sources, strict=True)
        return [_loaded(str(path), name, self._index) for path, (name, _, _) in pairs]

    def allocate(self, size: int) -> Any:
        held = self._pool.total_bytes()
        buffer = self._pool.malloc(size)
        if self._pool.total_bytes() > held:  # Under a growing state, no freed block fits again.
            self._pool.free_all_blocks()
        return buffer

    def upload(self, place: Place, array: Array) -> None:
        # From ordinary memory, this returns once the array has been read.
        way = runtime.memcpyHostToDevice
        runtime.memcpyAsync(_address(place), array.ctypes.data, array.nbytes, way, _stream())

    def download(self, place: Place, array: Array) -> None:
        way = runtime.memcpyDeviceToHost
        runtime.memcpyAsync(array.ctypes.data, _address(place), array.nbytes, way, _stream())
        self.finish()

    def launch(
        self, kernel: Any, groups: int, threads: int, places: Sequence[Place], numbers: bytes
    ) -> None:
        pointers = list(map(_address, places))
        if self.overlaps:
            nvidia.launch_overlapped(
                kernel.kernel.ptr, groups, threads, pointers, numbers, _stream()
            )
        else:
            by_value = np.frombuffer(numbers, f"V{len(numbers)}")
            kernel((groups,), (threads,), (*map(np.uint64, pointers), by_value))

    def finish(self) -> None:
        runtime.streamSynchronize(_stream())

    def signal(self) -> Signal:
        return _HostSignal(self)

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
        if not isinstance(array, cupy.ndarray):
            kind, index = getattr(array, "__dlpack_device__", lambda: (0, 0))()
            if kind not in (_DLPACK_CUDA, _DLPACK_MANAGED):
                return None
            try:
                with cupy.cuda.Device(index):
                    array = cupy.from_dlpack(array)
            except (BufferError, RuntimeError, TypeError, ValueError) as error:
                raise Error(f"an input cannot be read on the GPU: {error}") from None
        if array.size and (index := array.data.device_id) != self._index:
            raise Error(f"an input is on cuda:{index}, but the model is on cuda:{self._index}")
        if not array.flags.c_contiguous or array.data.ptr % _ALIGNMENT:
            with self.active():
                array = array.copy()
        return (array.data, 0), array

    def export(self, place: Place, like: Any, copy: bool) -> Any:
        array = cupy.ndarray(like.shape, like.dtype, place[0] + place[1])
        if copy:
            with self.active():
                array = array.copy()
                self.finish()
        return array

    def close(self) -> None:
        vars(self).pop("_blas", None)
        self._pool.free_all_blocks()

    @cached_property
    def _blas(self) -> nvidia.Blas:
        library = nvidia.blas_library()
        assert library
        return nvidia.Blas(library)


class _Active:
    """A generator would be plainer, but a whole inference can take 100 microseconds."""

    __slots__ = "_before", "_index", "_name"

    def __init__(self, index: int, name: str) -> None:
        self._index, self._name = index, name

    def __enter__(self) -> None:
        self._before = runtime.getDevice()
        runtime.setDevice(self._index)  # It also gives a new thread its context.

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._before != self._index:
            runtime.setDevice(self._before)
        if error is None:
            return
        is_cuda = isinstance(error, runtime.CUDARuntimeError | cupy.cuda.driver.CUDADriverError)
        is_full = is_cuda and error.status == _OUT_OF_MEMORY  # type: ignore[attr-defined]
        if is_full or isinstance(error, cupy.cuda.memory.OutOfMemoryError):
            raise out_of_memory(self._name, error) from None
        if is_cuda:
            raise Error(f"CUDA failed on {self._name}: {error}") from None


class _HostSignal(Signal):
    """Kernels write straight to pinned memory, so reading it costs no copy."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self.place = driver, (cupy.cuda.alloc_pinned_memory(4), 0)
        self._cell = np.frombuffer(self.place[0], np.int32, 1).data
        self._cell[0] = 0

    def take(self) -> int:
        self._driver.finish()
        number, self._cell[0] = self._cell[0], 0
        return number


def hardware_of(name: str, architecture: int, units: int) -> Hardware:
    formats = frozenset(
        ["float16"] * (architecture >= 75) + ["tf32"] * (architecture in _FAST_TF32)
    )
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
