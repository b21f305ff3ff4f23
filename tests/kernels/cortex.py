"""The Cortex-M4's kernels, as they ship, inside a driver for Linux on a Cortex-A7.

That core has every instruction of theirs, and unlike an M4 it can protect pages.
"""

from kernels.machine import Machine, one_node

from mslite.lite.builder.instruction_sets import SUPERSEDED_ON_CORTEX_M4

_FOR_INTEGERS = {
    "elementwise_any_type": "elementwise_integers",
    "reduce_any_type": "reduce_integers",
}


class CortexMachine(Machine):
    has_threads = False

    def name_here(self, kernel, op, operands):
        (*_, node) = one_node(op, operands, dynamic=False).nodes
        dtypes = [x.dtype for x in [*node.operands, *node.outputs]]
        dtypes += [step.dtype for step in getattr(node.op, "steps", ())]
        if kernel in _FOR_INTEGERS and not any(dtype.is_float for dtype in dtypes):
            return _FOR_INTEGERS[kernel]
        return SUPERSEDED_ON_CORTEX_M4.get(kernel, kernel)
