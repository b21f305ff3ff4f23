"""What a back end implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from mslite.errors import Error
from mslite.ir.graph import Graph, Node, Value

Compiled: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]


@dataclass(frozen=True)
class Request:
    """What the user asked for. "npu:1,float16" gives index 1 and the option "float16"."""

    index: int | None = None
    options: frozenset[str] = frozenset()
    memory_limit: int | None = None
    profile: bool = False


class Backend(ABC):
    """One interpreter's hold on a device. It implements `declines`, and `run` or `compile`.

    It is given NumPy arrays and its own arrays, and changes none. Its own have `shape` and `dtype`,
    and `numpy.asarray` brings them to the host. A failure that users can cause is an
    `mslite.Error`.
    """

    options: ClassVar[frozenset[str]] = frozenset()
    """Those that it knows. With "float16", its self-check allows for that precision."""
    description = ""
    """The hardware's name."""
    arena_bytes = 0
    """What it holds beside the weights."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @abstractmethod
    def declines(self, node: Node) -> str | None:
        """Why the CPU must run this node, or None. Some of its sizes may not be integers yet."""

    def run(self, node: Node, *inputs: Any) -> Any:
        """One node's result. An omitted input is None."""
        raise NotImplementedError(f"{type(self).__name__} implements neither run nor compile")

    def compile(self, graph: Graph) -> Compiled:
        """A function from the graph's inputs to new arrays of its outputs. All sizes are known."""

        def run_nodes(inputs: Sequence[Any]) -> list[Any]:
            arrays = dict(zip((port.value for port in graph.inputs), inputs, strict=True))
            for node in graph.nodes:
                operands = (x and arrays.get(x, x.data) for x in node.inputs)
                arrays[node.outputs[0]] = self.run(node, *operands)
            return [arrays[port.value] for port in graph.outputs]

        return run_nodes

    def adopt(self, array: Any) -> Any:
        """A caller's array as its own, if that lies on the device. Otherwise None."""
        return None

    def export(self, array: Any, copy: bool) -> Any:
        """An output, on the device, for a caller who gave an array that `adopt` took."""
        raise NotImplementedError(f"{type(self).__name__} implements adopt, but not export")

    def hold(self, array: Any) -> Any:
        """An array that will be read many times, moved to the device if that helps."""
        return array

    def close(self) -> None:
        """Release the device."""
        return


def require_memory(size: int, limit: int | None) -> None:
    if limit and size > limit:
        raise Error(
            f"these inputs need {size} bytes, and the limit is {limit}",
            "raise memory_limit, or use smaller inputs",
        )


def sizes(value: Value) -> tuple[int, ...]:
    """A back end gets static shapes."""
    shape: Any = value.shape
    return tuple(shape)
