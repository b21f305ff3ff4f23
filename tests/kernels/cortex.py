"""The Cortex-M4's kernels, as they ship, inside a driver for Linux on a Cortex-A7.

That core has every instruction of theirs, and unlike an M4 it can protect pages.
"""

import os
import subprocess

from kernels.machine import Machine, one_node
from support.tools import require_tool

from mslite.lite.builder.instruction_sets import SUPERSEDED_ON_CORTEX_M4
from mslite.lite.builder.targets.cortex_m import MACHINE

# The tests of the kernels that only this core has, and one case of every other.
_OWN_TESTS = (
    "test_byte_layers.py",
    "test_byte_products.py",
    "test_conv.py",
    "test_coverage.py",
    "test_matmul.py",
    "test_normalization.py::test_softmax",
    "test_pointwise.py::test_extremes_of_every_type",
    "test_reduction.py::test_every_type_and_its_identity",
)
_FOR_INTEGERS = {
    "elementwise_any_type": "elementwise_integers",
    "elementwise_float32": "elementwise_integers",  # Elsewhere it takes booleans.
    "reduce_any_type": "reduce_integers",
}


def is_left_out(test_id):
    """The other kernels are 32-bit Arm's sources, and emulating all their cases takes minutes."""
    name = test_id.rpartition("kernels/")[2]
    is_other = "[cortex_m4" in name and not name.startswith(_OWN_TESTS)
    return is_other and not os.environ.get("MSLITE_ALL_KERNEL_TESTS")


def libgcc():
    """It does a firmware's float64 arithmetic. zig's would round subnormal quotients to zero."""
    command = require_tool("arm-none-eabi-gcc"), *MACHINE, "-print-libgcc-file-name"
    return subprocess.check_output(command, text=True).strip()


class CortexMachine(Machine):
    has_threads = False

    def name_here(self, kernel, op, operands):
        (*_, node) = one_node(op, operands, dynamic=False).nodes
        dtypes = [x.dtype for x in [*node.operands, *node.outputs]]
        dtypes += [step.dtype for step in getattr(node.op, "steps", ())]
        if kernel in _FOR_INTEGERS and not any(dtype.is_float for dtype in dtypes):
            return _FOR_INTEGERS[kernel]
        return SUPERSEDED_ON_CORTEX_M4.get(kernel, kernel)
