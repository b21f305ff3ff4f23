"""The shapes of a matrix product over broadcast leading axes, whatever its element type."""

from typing import Annotated

from mslite._dtypes import MAX_RANK
from mslite.lite.kernels.abi import Fault, Node
from mslite.lite.kernels.language.functions import routine
from mslite.lite.kernels.language.memory import Ints, Struct
from mslite.lite.kernels.scalar.planning import last_size
from mslite.lite.kernels.scalar.walk import Walk, broadcast_into, finish_walk, start_walk


class Batches(Struct):
    """The strides of both operands over the leading axes, counted in matrices."""

    walk: Annotated[Walk, 1]
    strides: Annotated[Ints, 2 * MAX_RANK]


@routine
def plan_batches(node: Node, batches: Batches, transpose_a: bool, transpose_b: bool) -> int:
    """Check the first two inputs against each other, and set the output's shape."""
    a, b, y = node.inputs[0], node.inputs[1], node.outputs[0]
    depth, columns = b.shape[b.rank - 2], last_size(b)
    rows, features = a.shape[a.rank - 2], last_size(a)
    if transpose_a:
        rows, features = features, rows
    if transpose_b:
        depth, columns = columns, depth
    if features != depth:
        return Fault.FEATURES
    start_walk(batches.walk, y.rank - 2)
    for index in range(2):
        x, strides = node.inputs[index], batches.strides + index * MAX_RANK
        if not broadcast_into(batches.walk, x.shape, x.rank - 2, strides):
            return Fault.BROADCAST
    finish_walk(batches.walk, y, batches.strides, 2)
    y.shape[y.rank - 2], y.shape[y.rank - 1] = rows, columns
    return Fault.NONE
