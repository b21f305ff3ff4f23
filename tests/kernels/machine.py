"""Runs one node in driver.c, on one instruction set, and compares it with its reference."""

import os
import struct
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from mslite._dtypes import DType
from mslite.ir import dims
from mslite.ir.builder import Builder
from mslite.ir.evaluate import apply_reference
from mslite.ir.file.write import write_model
from mslite.ir.graph import Port
from mslite.ir.operator import Operator
from mslite.ir.transforms.compressed import Stored
from mslite.ir.types import TensorType
from mslite.lite.kernels.abi import FAULT_TEXTS

TRIALS = 3  # As driver.c lists them.


@dataclass
class Constant:
    """An operand that is stored in the model. Plain arrays are its inputs."""

    data: np.ndarray


class Chain(NamedTuple):
    """Two operators that one kernel runs. The first takes the operands."""

    first: Operator
    second: Operator


@dataclass
class Trial:
    kernel: str
    fault: str
    tasks: int = 0
    result: np.ndarray | None = None


class Machine:
    flushes_subnormals = False
    """32-bit NEON reads and writes them as zero, whatever its settings."""
    has_threads = True

    def __init__(self, isa, command):
        self.isa, self._command, self._process = isa, command, None

    def check(self, kernel, op, *operands, rtol=0.0, atol=0.0, expected=None, splits=False):
        """`kernel` must give the float64 reference, rounded: exactly, unless told otherwise.

        A case that is there to be divided among threads says so with `splits`.
        """
        trials = self.run(op, *operands)
        if expected is None:
            expected = reference(op, *operands)
        kernel = self.name_here(kernel, op, operands)
        for trial in trials:
            assert (trial.kernel, trial.fault) == (kernel, "")
            assert trial.result.shape == expected.shape
            with np.errstate(over="ignore"):
                rounded = expected.astype(trial.result.dtype)
            if (rtol or atol) and expected.dtype.kind == "f":
                wide = np.where(np.isinf(rounded), rounded, expected)
                np.testing.assert_allclose(trial.result.astype(wide.dtype), wide, rtol, atol)
            else:
                np.testing.assert_array_equal(trial.result, rounded)
        assert not (splits and self.has_threads) or trials[-1].tasks > 1

    def name_here(self, kernel, op, operands):
        return kernel

    def check_repeatable(self, op, *operands):
        """Neither the number of threads nor the order of tasks may change a bit."""
        first, *others = self.run(op, *operands)
        assert others[-1].tasks > 1 or not self.has_threads
        for trial in others:
            np.testing.assert_array_equal(trial.result, first.result)

    def check_fault(self, fault, op, *operands):
        for trial in self.run(op, *operands, dynamic=True):
            assert FAULT_TEXTS[fault] in trial.fault

    def run(self, op, *operands, dynamic=False):
        """With `dynamic`, float inputs declare no sizes, so only the kernel can refuse them."""
        graph = one_node(op, operands, dynamic)
        inputs = [np.asarray(x) for x in operands if not isinstance(x, Constant | Stored | None)]
        request = _blob(write_model([graph], {}).tobytes()) + _numbers(len(inputs))
        for x in inputs:
            request += _numbers(DType.of(x.dtype), x.ndim, *x.shape) + _blob(x.tobytes())
        self._process = self._process or subprocess.Popen(
            self._command,
            env=os.environ | {"MSLITE_ISA": self.isa},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._process.stdin.write(request)
        self._process.stdin.flush()
        return [self._read_trial(graph.outputs[0].value.dtype) for _ in range(TRIALS)]

    def close(self):
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError):
                process.communicate()
        return process and process.returncode

    def _read_trial(self, dtype):
        isa, kernel, fault = (self._read_blob().decode() for _ in range(3))
        assert isa == self.isa
        if fault:
            return Trial(kernel, fault)
        tasks, rank = self._read_numbers(2)
        shape = self._read_numbers(rank)
        result = np.frombuffer(self._read_blob(), dtype.numpy).reshape(shape)
        return Trial(kernel, fault, tasks, result)

    def _read_blob(self):
        return self._read(*self._read_numbers(1))

    def _read_numbers(self, count):
        return struct.unpack(f"{count}q", self._read(8 * count))

    def _read(self, size):
        content = self._process.stdout.read(size)
        if len(content) < size:
            pytest.fail(f"the driver ended with status {self.close()} (-11 is a stray access)")
        return content


def reference(op, *operands):
    def widened(operand):
        if isinstance(operand, Stored):
            return reference(operand.op, *operand.inputs).astype(np.float64)
        array = np.asarray(operand.data if isinstance(operand, Constant) else operand)
        return array.astype(np.float64) if array.dtype.kind == "f" else array

    if isinstance(op, Chain):
        return reference(op.second, reference(op.first, *operands))
    return apply_reference(op, [None if x is None else widened(x) for x in operands])[0]


def one_node(op, operands, dynamic):
    build = Builder()

    def declare(index, operand):
        if isinstance(operand, Stored):
            return operand.emit(build)
        if operand is None or isinstance(operand, Constant):
            return operand and build.constant(operand.data)
        x = np.asarray(operand)
        hidden = dynamic and x.dtype.kind == "f" and x.ndim
        shape = tuple(dims.unknown() for _ in x.shape) if hidden else x.shape
        return build.input(f"x{index}", TensorType(DType.of(x.dtype), shape))

    values = [declare(index, operand) for index, operand in enumerate(operands)]
    for step in op if isinstance(op, Chain) else [op]:
        values = [build(step, *values)]
    return build.finish([Port("y", *values)])


def _numbers(*numbers):
    return struct.pack(f"{len(numbers)}q", *numbers)


def _blob(content):
    return _numbers(len(content)) + content
