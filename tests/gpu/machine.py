"""Runs the cases of tests/kernels on a GPU's kernels."""

import importlib
from contextlib import nullcontext

import numpy as np
import pytest
from kernels.machine import Constant, Machine, Trial, one_node

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir import operators as ops
from mslite.ir.transforms.compressed import Stored
from mslite.lite.devices.opening import open_backend
from mslite.lite.devices.specialize import Specializer

POISON = 0xFF  # NaN as float32.
GUARD_BYTES = 256


class GpuMachine(Machine):
    """The CPU's names for kernels, tasks and faults mean nothing here."""

    def __init__(self, device, is_guarded=True):
        self.backend = open_backend(device)
        self._driver, self._guards = self.backend._driver, []
        allocate = self._driver.allocate

        def allocate_poisoned(size):
            buffer = allocate(size + GUARD_BYTES)
            self._driver.upload((buffer, 0), np.full(size + GUARD_BYTES, POISON, np.uint8))
            self._guards.append((buffer, size))
            return buffer

        if is_guarded:
            self._driver.allocate = allocate_poisoned

    def check(self, kernel, op, *operands, splits=False, **options):
        self._kernel = kernel
        super().check(kernel, op, *operands, **options)

    def check_repeatable(self, op, *operands):
        first, *others = (trial.result for _ in range(2) for trial in self.run(op, *operands))
        np.testing.assert_array_equal(others, [first])

    def check_fault(self, fault, op, *operands):
        with pytest.raises(Error) if not isinstance(op, ops.Densify) else nullcontext():
            self.run(op, *operands, dynamic=True)

    def run(self, op, *operands, dynamic=False):
        fixed = getattr(op, "shape_operands", ())
        operands = [
            Constant(x) if index in fixed and not isinstance(x, Constant) else x
            for index, x in enumerate(operands)
        ]
        graph = one_node(op, operands, dynamic)
        arrays = [np.asarray(x) for x in operands if not isinstance(x, Constant | Stored | None)]
        if isinstance(op, ops.Shape | ops.Densify):  # The host does these.
            return []
        if any(map(self._is_left_to_the_cpu, graph.nodes)):
            return []
        sparse = {node for node in graph.nodes if isinstance(node.op, ops.Densify)}
        static = Specializer(graph, sparse)([x.shape for x in arrays])
        self.plan = self.backend.compile(static)
        (result,) = self.plan(list(map(self.backend.hold, arrays)))
        self._check_guards()
        return [Trial(getattr(self, "_kernel", ""), "", result=np.asarray(result))]

    def _is_left_to_the_cpu(self, node):
        """Cases that sweep every type include some that a GPU declines. Nothing else may be."""
        reason = self.backend.declines(node)
        if not reason or isinstance(node.op, ops.Densify):
            return False
        dtypes = {x.dtype for x in (*node.operands, *node.outputs)}
        assert dtypes & {DType.FLOAT16, DType.FLOAT64} or DType.FLOAT32 not in dtypes, reason
        assert "no GPU kernel" not in reason
        return True

    def _check_guards(self):
        guards, self._guards = self._guards, []
        for place in guards:
            with self._driver.active():
                self._driver.download(place, found := np.zeros(GUARD_BYTES, np.uint8))
            assert (found == POISON).all(), "a kernel wrote past a buffer"
        self.backend._storage._arena = None  # So that the next one is fresh, and fits tightly.


def borrow(namespace, family, without=()):
    """Add a module of tests/kernels to `namespace`, but for the tests whose names start so."""
    module = vars(importlib.import_module(f"kernels.test_{family}"))
    skipped = tuple(f"test_{start}" for start in without)
    assert all(any(name.startswith(start) for name in module) for start in skipped)
    for name, member in module.items():
        if name.startswith("test_") and not name.startswith(skipped):
            namespace[f"test_{family}_{name.removeprefix('test_')}"] = member
        elif type(member).__name__ == "FixtureFunctionDefinition":
            namespace[name] = member
