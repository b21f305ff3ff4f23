"""What stays on the device between runs: weights, kernels, and the arena."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir.types import Array
from mslite.lite.devices.backend import require_memory
from mslite.lite.gpu.drivers.driver import Driver, Place
from mslite.lite.gpu.recording import MAX_ELEMENTS
from mslite.lite.gpu.source import Kernel
from mslite.lite.gpu.tensors import Block, DeviceArray, Tensor


class Storage:
    def __init__(self, driver: Driver, memory_limit: int | None) -> None:
        self.driver, self._memory_limit = driver, memory_limit
        self.arena_bytes = 0
        self._arena: Any = None
        self._weights: dict[object, tuple[Tensor, object]] = {}
        self._kernels: dict[Kernel, Any] = {}
        self.fault = driver.signal()

    def weights(self, *arrays: Array, layout: Callable[..., Array] | None = None) -> Tensor:
        key, held = (layout, *map(id, arrays)), self._weights
        if key not in held:
            array = layout(*arrays) if layout else arrays[0]
            if array.size > MAX_ELEMENTS:
                raise Error(f"a GPU's tensor has at most {MAX_ELEMENTS} elements, not {array.size}")
            block = Block(array.nbytes, DeviceArray.of(self.driver, array).place[0])
            watchers = [weakref.ref(x, lambda _: held.pop(key, None)) for x in arrays]
            held[key] = Tensor(block, array.shape, DType.of(array.dtype)), watchers
        return held[key][0]

    def kernels(self, wanted: Iterable[Kernel]) -> dict[Kernel, Any]:
        if missing := [kernel for kernel in dict.fromkeys(wanted) if kernel not in self._kernels]:
            self._kernels.update(zip(missing, self.driver.build(missing), strict=True))
        return self._kernels

    def arena(self, size: int, beside: int = 0) -> Place:
        """It grows to fit the largest plan. `beside` also counts against the limit."""
        require_memory(size + beside, self._memory_limit)
        if size > self.arena_bytes or self._arena is None:
            self._arena, self.arena_bytes = None, 0
            self._arena, self.arena_bytes = self.driver.allocate(max(size, 1)), size
        return self._arena, 0

    def close(self) -> None:
        self._weights.clear()
        self._arena, self.arena_bytes = None, 0
        self.driver.close()

    def __del__(self) -> None:
        vars(self).get("_weights", {}).clear()  # Its watchers make a cycle.
