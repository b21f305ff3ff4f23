"""The back ends "cuda" and "opencl". They differ in their driver alone."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from mslite.errors import Error
from mslite.ir.graph import Graph, Node
from mslite.lite.devices.backend import Backend, Request
from mslite.lite.gpu import lowering
from mslite.lite.gpu.drivers.driver import Driver, TooManyThreadsError
from mslite.lite.gpu.plan import Plan
from mslite.lite.gpu.recording import Target
from mslite.lite.gpu.storage import Storage
from mslite.lite.gpu.tensors import DeviceArray

_FEWEST_THREADS = 16


class GpuBackend(Backend):
    options = frozenset(["float16"])

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._driver = driver = self.open_driver(request.index)
        self.description = driver.hardware.name
        with driver.active():
            self._storage = Storage(driver, request.memory_limit)
        self._target = Target(driver.hardware, "float16" in request.options, self._storage.weights)

    @abstractmethod
    def open_driver(self, index: int | None) -> Driver: ...

    @property
    def arena_bytes(self) -> int:  # type: ignore[override]
        return self._storage.arena_bytes

    def declines(self, node: Node) -> str | None:
        return lowering.declines(node, self._target.hardware)

    def compile(self, graph: Graph) -> Plan:
        while (hardware := self._target.hardware).threads >= _FEWEST_THREADS:
            try:
                with self._driver.active():
                    recording = lowering.lower(graph, self._target)
                    return Plan(recording, self._storage, self.request.profile)
            except TooManyThreadsError:
                self._target.hardware = replace(hardware, threads=hardware.threads // 2)
        raise Error(f"{hardware.name} runs fewer than {_FEWEST_THREADS} threads in a group")

    def adopt(self, array: Any) -> DeviceArray | None:
        if not (found := self._driver.adopt(array)):
            return None
        place, view = found
        return DeviceArray(self._driver, place, view.shape, view.dtype)

    def export(self, array: Any, copy: bool) -> Any:
        held = self.hold(array)
        return self._driver.export(held.place, held, copy)

    def hold(self, array: Any) -> Any:
        if isinstance(array, DeviceArray):
            return array
        with self._driver.active():
            return DeviceArray.of(self._driver, np.asarray(array))

    def close(self) -> None:
        with self._driver.active():
            self._storage.close()


class CudaBackend(GpuBackend):
    def open_driver(self, index: int | None) -> Driver:
        from mslite.lite.gpu.drivers.cuda import CudaDriver  # It needs its extra.

        return CudaDriver(index)


class OpenClBackend(GpuBackend):
    def open_driver(self, index: int | None) -> Driver:
        from mslite.lite.gpu.drivers.opencl import OpenClDriver  # It needs its extra.

        return OpenClDriver(index)
