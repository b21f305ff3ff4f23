"""Two things that CuPy has no call for, taken straight from NVIDIA's libraries."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_uint, c_void_p
from functools import cache
from typing import Any

import cupy
from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from mslite.errors import Error
from mslite.lite.gpu.drivers.driver import Gemm

_PROGRAMMATIC_STREAM_SERIALIZATION = 6
_FLOAT32, _COMPUTE_FLOAT32, _COMPUTE_FLOAT16, _ANY_ALGORITHM = 0, 68, 74, -1
_WORKSPACE_BYTES = 32 << 20  # What cuBLAS asks for on Hopper.


class LaunchAttribute(ctypes.Structure):
    _fields_ = (("id", c_int), ("pad", c_int), ("value", c_int64 * 8))


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(LaunchAttribute)),
        ("attribute_count", c_uint),
    )


_OVERLAP = ctypes.pointer(LaunchAttribute(_PROGRAMMATIC_STREAM_SERIALIZATION, 0, (1,)))


def launch_overlapped(
    function: int, groups: int, threads: int, pointers: Sequence[int], numbers: bytes, stream: int
) -> None:
    """From sm_90 on, a kernel can start early, and wait for the last one at `AWAIT_INPUTS`."""
    values = (c_void_p * len(pointers))(*pointers)
    start = ctypes.addressof(values)
    places = *range(start, start + ctypes.sizeof(values), 8), ctypes.cast(numbers, c_void_p)  # type: ignore[arg-type]
    config = LaunchConfig((groups, 1, 1), (threads, 1, 1), 0, stream, _OVERLAP, 1)
    arguments = (c_void_p * len(places))(*places)
    if status := _driver().cuLaunchKernelEx(byref(config), c_void_p(function), arguments, None):
        raise cupy.cuda.driver.CUDADriverError(status)


class Blas:
    """cuBLAS. CuPy refuses to call it while a graph is captured, which NVIDIA allows."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library, self._handle = library, c_void_p()
        # With a workspace of its own, it allocates nothing inside a graph.
        self._workspace = cupy.cuda.Memory(_WORKSPACE_BYTES)
        self._call("cublasCreate_v2", byref(self._handle))

    def multiply(self, gemm: Gemm, left: int, right: int, result: int, stream: int) -> None:
        """cuBLAS counts by columns, so it computes the transpose: right times left."""
        workspace = c_void_p(self._workspace.ptr), c_size_t(_WORKSPACE_BYTES)
        self._call("cublasSetStream_v2", self._handle, c_void_p(stream))
        self._call("cublasSetWorkspace_v2", self._handle, *workspace)
        (right_is_dense, *first), (left_is_dense, *second) = (
            _matrix(right, gemm.right_steps, gemm.depth),
            _matrix(left, gemm.left_steps, gemm.depth),
        )
        self._call(
            "cublasGemmStridedBatchedEx",
            self._handle,
            *(int(right_is_dense), int(not left_is_dense)),
            *(gemm.columns, gemm.rows, gemm.depth),
            *(byref(c_float(1)), *first, *second, byref(c_float(0))),
            *(c_void_p(result), _FLOAT32, gemm.columns, c_int64(gemm.rows * gemm.columns)),
            *(gemm.count, _COMPUTE_FLOAT16 if gemm.in_float16 else _COMPUTE_FLOAT32),
            _ANY_ALGORITHM,
        )

    def __del__(self) -> None:
        if self._handle:
            self._library.cublasDestroy_v2(self._handle)

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise Error(f"cuBLAS failed: {name} gave status {status}")


def _matrix(address: int, steps: tuple[int, int, int], depth: int) -> tuple[Any, ...]:
    """Whether its lines are dense, and its arguments. A single line is dense either way."""
    between, line_step, depth_step = steps
    is_dense = depth_step == 1
    leading = max(line_step, depth) if is_dense else depth_step
    return is_dense, c_void_p(address), _FLOAT32, leading, c_int64(between)


@cache
def blas_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    except DynamicLibNotFoundError:
        return None


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
