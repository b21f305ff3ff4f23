"""Small helpers for checking shapes and dividing work."""

from mslite._dtypes import DType
from mslite.lite.kernels.abi import Node, Tensor
from mslite.lite.kernels.language.functions import inline, routine
from mslite.lite.kernels.language.memory import Floats, Ints

# Handing work to another thread costs about as much as moving this many elements.
_ELEMENTS_PER_TASK = 8192
# More tasks than threads let a fast core take over from a slow one.
_TASKS_PER_THREAD = 4
# Far beyond any tensor, and far below where arithmetic on sizes would overflow.
_MAX_ELEMENTS = 2.0**48


@inline
def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


@inline
def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


@routine
def size_between(x: Tensor, start: int, stop: int) -> int:
    size = 1
    for axis in range(start, stop):
        size *= x.shape[axis]
    return size


@inline
def last_size(x: Tensor) -> int:
    return x.shape[x.rank - 1]


@inline
def optional_floats(node: Node, index: int, offset: int) -> Floats:
    return Floats(node.inputs[index].data) + offset if node.inputs[index] else Floats(0)


@routine
def copy_shape(target: Tensor, source: Tensor) -> None:
    for axis in range(source.rank):
        target.shape[axis] = source.shape[axis]


@routine
def take_shape(node: Node, operand: int) -> bool:
    """Give the output the sizes that an input lists. False if they cannot be its shape."""
    listed, y, elements = node.inputs[operand], node.outputs[0], 1.0
    if listed.size != y.rank:
        return False
    for axis in range(y.rank):
        size = y.shape[axis] = Ints(listed.data)[axis]
        elements *= max(size, 1)
        if size < 0 or elements > _MAX_ELEMENTS:
            return False
    return True


@routine
def same_shape(a: Tensor, b: Tensor) -> bool:
    same = a.rank == b.rank
    for axis in range(a.rank):
        same = same and a.shape[axis] == b.shape[axis]
    return same


@routine
def all_float32(node: Node) -> bool:
    for index in range(node.input_count):
        if node.inputs[index] and node.inputs[index].dtype != DType.FLOAT32:
            return False
    return node.outputs[0].dtype == DType.FLOAT32


@routine
def keeps_type_and_rank(node: Node) -> bool:
    x, y = node.inputs[0], node.outputs[0]
    return x.dtype == y.dtype and x.rank == y.rank


@routine
def divide_work(node: Node, pieces: int, elements_per_piece: int) -> None:
    """Set `node.tasks` for work that can be cut into at most `pieces`."""
    worthwhile = int(min(float(pieces) * elements_per_piece / _ELEMENTS_PER_TASK, 1e6))
    tasks = min(worthwhile, pieces, node.threads * _TASKS_PER_THREAD)
    if tasks > node.threads:
        tasks -= tasks % node.threads
    node.tasks = max(tasks, 1) if node.threads > 1 else 1


@inline
def share(node: Node, task: int, pieces: int) -> tuple[int, int]:
    """The range of pieces that belongs to a task."""
    return pieces * task // node.tasks, pieces * (task + 1) // node.tasks
