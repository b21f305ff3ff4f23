"""Asks a Cortex-M4 library what a model needs, by running its machine code in an emulator.

Nothing here repeats the core's or a kernel's arithmetic, so the answer is exact.
"""

import importlib.util
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mslite._dtypes import MAX_RANK, DType
from mslite.errors import Error
from mslite.lite._model import Model
from mslite.lite.builder.toolchain import INSTALL

Port = tuple[str, np.dtype[Any], Sequence[int]]

# Both are far beyond any microcontroller's memory.
_MAX_BYTES, _ARENA_BYTES = 64 << 20, 256 << 20
_MAX_SECONDS = 120
_PROGRAM_END, _STACK_TOP, _DATA, _ARENA = 0x0100_0000, 0x0200_0000, 0x0200_0000, 0x2000_0000
_OUT_OF_MEMORY, _MESSAGE_BYTES, _LOADED_SEGMENT = 4, 1024, 1


@dataclass(frozen=True)
class Needs:
    arena_bytes: int
    check_arena_bytes: int | None
    """With the self-check, if the model has one."""
    input_bytes: int
    input_shapes: dict[str, Sequence[int]]
    kernels: list[str]


def probe(
    program: bytes, model: Model, graph: str | None, inputs: Sequence[Port], runs: int
) -> Needs:
    """`program` is templates/probe.c, linked. Its `question` is filled in here."""
    sizes = [math.prod(shape) * dtype.itemsize for _, dtype, shape in inputs]
    if len(model._content) + sum(sizes) > _MAX_BYTES:
        raise _too_large(f"it and its inputs take over {_MAX_BYTES >> 20} MB")
    core, tensors = _Core(program), b""
    for (_, dtype, shape), size in zip(inputs, sizes, strict=True):
        tensors += packed_tensor(core.put(bytes(size)), dtype, shape)
    error, kernels = core.put(bytes(_MESSAGE_BYTES)), core.put(bytes(len(model._content)))
    words = core.put(bytes(model)), len(model._content), _ARENA, _ARENA_BYTES
    name = 0 if graph is None else core.put(graph.encode() + b"\0")
    fields = *words, name, core.put(tensors), len(inputs), runs, error, kernels, 0, 0
    question = core.put(struct.pack(f"<{len(fields)}I", *fields))
    if (status := core.call(question)) == _OUT_OF_MEMORY:
        raise _too_large(f"it needs over {_ARENA_BYTES >> 20} MB of RAM")
    if status:
        raise Error(core.text(error))
    names = set()
    while address := core.word(kernels):
        names.add(core.text(address))
        kernels += 4
    peak, check_peak = (core.word(question + 4 * i) for i in range(len(fields))[-2:])
    shapes = {name: shape for name, _, shape in inputs}
    return Needs(peak, check_peak or None, sum(sizes), shapes, sorted(names))


def packed_tensor(address: int, dtype: np.dtype[Any], shape: Sequence[int]) -> bytes:
    """An `msl_tensor` on a 32-bit machine."""
    sizes = *shape, *[0] * (MAX_RANK - len(shape))
    return struct.pack(f"<Iii4x{MAX_RANK}q", address, DType.of(dtype), len(shape), *sizes)


def require_emulator() -> None:
    if not importlib.util.find_spec("unicorn"):
        raise Error("sizing a model for cortex-m4 needs the unicorn package", INSTALL)


def _too_large(cause: str) -> Error:
    return Error(f"the model is too large for cortex-m4: {cause}", "quantize or prune it")


class _Core:
    def __init__(self, program: bytes) -> None:
        import unicorn
        from unicorn import arm_const

        self._names, self._free = arm_const, _DATA
        self._core: Any = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        self._core.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        self._core.mem_map(0, _DATA + 3 * _MAX_BYTES)
        self._core.mem_map(_ARENA, _ARENA_BYTES)
        self._core.hook_add(unicorn.UC_HOOK_INTR, self._compute)
        self._entry, table = struct.unpack_from("<II", program, 24)
        header_bytes, count = struct.unpack_from("<HH", program, 42)
        for at in range(table, table + count * header_bytes, header_bytes):
            kind, offset, address, _, size = struct.unpack_from("<5I", program, at)
            if kind == _LOADED_SEGMENT:
                self._core.mem_write(address, program[offset : offset + size])

    def put(self, content: bytes) -> int:
        address, self._free = self._free, self._free + len(content) + -len(content) % 8
        self._core.mem_write(address, content)
        return address

    def word(self, address: int) -> int:
        return int.from_bytes(self._core.mem_read(address, 4), "little")

    def text(self, address: int) -> str:
        found = bytes(self._core.mem_read(address, _MESSAGE_BYTES))
        return found.partition(b"\0")[0].decode(errors="replace")

    def call(self, argument: int) -> int:
        for register, word in ("R0", argument), ("SP", _STACK_TOP), ("LR", _PROGRAM_END | 1):
            self._core.reg_write(getattr(self._names, f"UC_ARM_REG_{register}"), word)
        self._core.emu_start(self._entry, _PROGRAM_END, timeout=_MAX_SECONDS * 10**6)
        if self._register("PC") != _PROGRAM_END:
            raise _too_large(f"emulating it takes over {_MAX_SECONDS} seconds")
        return self._register("R0")

    def _register(self, name: str) -> int:
        return int(self._core.reg_read(getattr(self._names, f"UC_ARM_REG_{name}")))

    def _compute(self, *_: object) -> None:
        """Serves `ask_host`."""
        name, address = self.text(self._register("R0")), self._register("R1")
        a, b = struct.unpack("<2d", self._core.mem_read(address, 16))
        with np.errstate(all="ignore"):
            function: Any = math.erf if name == "erf" else getattr(np, name)
            result = function(a, b) if name == "pow" else function(a)
        self._core.mem_write(address, struct.pack("<d", result))
