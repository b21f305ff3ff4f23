"""What each version of the format added. A file states the oldest version that can hold it."""

from mslite.ir import operators as ops
from mslite.ir.graph import Node
from mslite.ir.operator import Operator

MIR_VERSION = 2
# Only a .mir holds these markers, so the runtime's tables do not list them.
MARKER_OPCODES: dict[type[Operator], int] = {
    ops.StopGradient: 1000,
    ops.CustomGradient: 1001,
    ops.Extremum: 1002,
}

_FIRST_OPCODES = frozenset([*range(1, 28), 30, 35, 36, 37, 40, *range(100, 139)])
_ADDED_ATTRIBUTES: dict[tuple[type[Operator], str], int] = {(ops.MatMul, "transpose_a"): 2}
_ADDED_INPUTS: dict[tuple[type[Operator], int], int] = {(ops.Random, 1): 2}


def opcode_of(op: Operator) -> int:
    return MARKER_OPCODES.get(type(op)) or op.opcode


def is_stored(op: Operator, attribute: str) -> bool:
    """A later attribute is left out while it is zero, or older runtimes would refuse the file."""
    return (type(op), attribute) not in _ADDED_ATTRIBUTES or bool(getattr(op, attribute))


def version_of(node: Node) -> int:
    op, kind = node.op, type(node.op)
    opcodes = {opcode_of(op)}
    if isinstance(op, ops.Elementwise):
        opcodes.update(op.program[:: ops.STEP_WORDS])
    if isinstance(op, ops.Ending) and op.activation:
        opcodes.add(op.activation)
    return max(
        [
            1 if opcodes <= _FIRST_OPCODES else 2,
            *(_ADDED_ATTRIBUTES.get((kind, name), 1) for name, value in vars(op).items() if value),
            *(_ADDED_INPUTS.get((kind, at), 1) for at, x in enumerate(node.inputs) if x),
        ]
    )
