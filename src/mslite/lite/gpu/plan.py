"""A graph of static shapes, ready to run on a GPU."""

import time
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mslite.errors import Error
from mslite.lite._facts import Layer
from mslite.lite.gpu.arena import lay_out
from mslite.lite.gpu.drivers.driver import Gemm, Place
from mslite.lite.gpu.lowering.movement import duplicate
from mslite.lite.gpu.recording import Launch, Recording
from mslite.lite.gpu.source import Kernel
from mslite.lite.gpu.storage import Storage
from mslite.lite.gpu.tensors import Block, DeviceArray, Tensor, aligned

_ARENA, _OUTPUTS, _FAULT, _FIRST_INPUT = range(4)
_KEPT_REPLAYS = 16


class Plan:
    """Inputs are read where they lie. Each run's outputs share one new buffer."""

    def __init__(self, recording: Recording, storage: Storage, profile: bool) -> None:
        self._storage, self._driver, self._profile = storage, storage.driver, profile
        self._graph = graph = recording.graph  # Its constants keep their copies on the device.
        self._inputs = [recording[port.value] for port in graph.inputs]
        self._homes = {x.block: (_FIRST_INPUT + n, 0) for n, x in enumerate(self._inputs)}
        self._homes[recording.fault.block] = _FAULT, 0
        self._output_bytes = 0
        self._outputs = [self._as_output(recording, recording[p.value]) for p in graph.outputs]
        self.launches = recording.launches
        uses = [
            [x.block for x in launch.tensors if not x.is_constant and x.block not in self._homes]
            for launch in self.launches
        ]
        offsets, self._arena_bytes = lay_out(uses)
        self._homes |= {block: (_ARENA, offset) for block, offset in offsets.items()}
        self._can_fault = any(recording.fault in launch.tensors for launch in self.launches)
        works = (launch.work for launch in self.launches)
        self._kernels = storage.kernels(work for work in works if isinstance(work, Kernel))
        self._replays: dict[Hashable, Callable[[], None] | None] = {}
        self._seconds, self._runs = [0.0] * len(self.launches), 0
        storage.arena(self._arena_bytes, self._output_bytes)

    def __call__(self, inputs: Sequence[Any]) -> list[DeviceArray]:
        driver = self._driver
        with driver.active():
            places = self._bind(inputs)
            if self._profile:
                self._time(places)
            else:
                self._replay_for(places)()
            buffer = places[_OUTPUTS][0]
            outputs = [DeviceArray(driver, (buffer, at), *of) for at, of in self._outputs]
            if not self._can_fault:
                driver.finish()
            elif number := self._storage.fault.take():
                node = self.launches[number - 1].node
                raise Error(f"{node.op.name} '{node.source}': an index is out of range")
        return outputs

    @property
    def layers(self) -> list[Layer]:
        return [
            Layer(x.node.source, x.node.op.name, _name_of(x), seconds, x.flops * self._runs)
            for x, seconds in zip(self.launches, self._seconds, strict=True)
        ]

    def _as_output(self, recording: Recording, y: Tensor) -> tuple[int, tuple[Any, Any]]:
        """Its offset among the outputs, its shape and its type."""
        if y.is_constant or y.block in self._homes or y.size_bytes < y.block.size:
            y = duplicate(recording, y)
        self._homes[y.block] = _OUTPUTS, aligned(self._output_bytes)
        self._output_bytes = aligned(self._output_bytes) + y.block.size
        return self._homes[y.block][1], (y.shape, y.dtype.numpy)

    def _bind(self, inputs: Sequence[Any]) -> list[Place]:
        """Inputs from the host go to the end of the arena, so their addresses repeat."""
        size, offsets = self._arena_bytes, {}
        for index, x in enumerate(inputs):
            if not (isinstance(x, DeviceArray) and x.driver is self._driver):
                offsets[index] = aligned(size)
                size = offsets[index] + self._inputs[index].block.size
        arena, _ = self._storage.arena(size, self._output_bytes)
        outputs = self._driver.allocate(max(self._output_bytes, 1))
        places = [(arena, 0), (outputs, 0), self._storage.fault.place]
        for index, x in enumerate(inputs):
            places.append((arena, offsets[index]) if index in offsets else x.place)
            if index in offsets and self._inputs[index].block.size:
                self._driver.upload(places[-1], np.asarray(x, order="C"))
        return places

    def _replay_for(self, places: Sequence[Place]) -> Callable[[], None]:
        """Recording costs more than a run, so it waits until the same addresses come again."""
        key = self._driver.identify(places)
        if replay := self._replays.get(key):
            return replay
        work = partial(self._queue, self.launches, places)
        if key is None or not self.launches:
            return work
        replay = self._replays[key] = self._driver.record(work) if key in self._replays else None
        if len(self._replays) > _KEPT_REPLAYS:
            del self._replays[next(iter(self._replays))]
        return replay or work

    def _queue(self, launches: Sequence[Launch], places: Sequence[Place]) -> None:
        for work, groups, tensors, numbers, _, _ in launches:
            bound = [self._place_of(x.block, x.offset, places) for x in tensors]
            if isinstance(work, Gemm):
                self._driver.multiply(work, *bound)
            else:
                self._driver.launch(self._kernels[work], groups, work.threads, bound, numbers)

    def _place_of(self, block: Block, offset: int, places: Sequence[Place]) -> Place:
        if block.buffer is not None:
            return block.buffer, offset
        home, start = self._homes[block]
        return places[home][0], places[home][1] + start + offset

    def _time(self, places: Sequence[Place]) -> None:
        self._runs += 1
        for index, launch in enumerate(self.launches):
            self._driver.finish()
            start = time.perf_counter()
            self._queue([launch], places)
            self._driver.finish()
            self._seconds[index] += time.perf_counter() - start


def _name_of(launch: Launch) -> str:
    return "cublas" if isinstance(launch.work, Gemm) else launch.work.name.removeprefix("msl_")
