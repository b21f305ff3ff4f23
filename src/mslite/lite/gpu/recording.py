"""Collects the launches that compute a graph, before any tensor has a place."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from mslite._dtypes import DType
from mslite.errors import Error
from mslite.ir.graph import Graph, Node, Value
from mslite.ir.types import Array
from mslite.lite.gpu.drivers.driver import Gemm, Hardware
from mslite.lite.gpu.source import Kernel, Terms, assemble, file
from mslite.lite.gpu.tensors import Block, Tensor

# Kernels count in 32 bits, and need room to round a count up.
MAX_ELEMENTS = 2**31 - 2**20
_THREADS = 256


class Weights(Protocol):
    def __call__(self, *arrays: Array, layout: Callable[..., Array] | None = None) -> Tensor:
        """`layout(*arrays)` on the device. It is sent once, and stays while the arrays exist."""


class Launch(NamedTuple):
    work: Kernel | Gemm
    groups: int
    tensors: list[Tensor]
    numbers: bytes
    node: Node
    flops: float


@dataclass
class Target:
    hardware: Hardware
    in_float16: bool
    weights: Weights


class Recording:
    def __init__(self, graph: Graph, target: Target) -> None:
        self.graph, self.hardware, self.in_float16 = graph, target.hardware, target.in_float16
        self.weights = target.weights
        self.threads = min(1 << target.hardware.threads.bit_length() - 1, _THREADS)
        self.launches: list[Launch] = []
        self.tensors: dict[Value, Tensor] = {}
        self.postponed: dict[Value, Callable[[], Tensor]] = {}
        """Compressed weights, which are expanded only for a kernel that cannot read them."""
        self.fault = Tensor(Block(4), (), DType.INT32)
        """The first kernel that meets a bad index writes the number of its launch here, from 1."""
        self.node = graph.nodes[0]
        self.readers: dict[Value, list[Node]] = defaultdict(list)
        """The nodes that have each value as their first input."""
        for node in graph.nodes:
            self.readers[node.operands[0]].append(node)
        for port in graph.inputs:
            self.tensors[port.value] = self.like(port.value)

    def __getitem__(self, value: Value) -> Tensor:
        if value not in self.tensors:
            data = value.data
            self.tensors[value] = self.postponed[value]() if data is None else self.weights(data)
        return self.tensors[value]

    def optional(self, node: Node, index: int) -> Tensor | None:
        value = node.inputs[index] if index < len(node.inputs) else None
        return self[value] if value else None

    def new(self, shape: Sequence[Any], dtype: DType) -> Tensor:
        if (count := math.prod(shape)) > MAX_ELEMENTS:
            raise self.error(f"a GPU's tensor has at most {MAX_ELEMENTS} elements, not {count}")
        return Tensor(Block(count * dtype.numpy.itemsize), tuple(shape), dtype)

    def like(self, value: Value) -> Tensor:
        return self.new(value.shape, value.dtype)

    def error(self, cause: str) -> Error:
        return Error(f"{self.node.op.name} '{self.node.source}': {cause}")

    def fault_terms(self) -> Terms:
        return {"fault": self.fault, "FAULT": len(self.launches) + 1}

    def launch(
        self,
        name: str,
        texts: Sequence[str],
        groups: int,
        threads: int,
        terms: Terms,
        flops: float = 0,
    ) -> None:
        if groups:
            kernel, tensors, numbers = assemble(name, tuple(texts), threads, terms)
            self.launches.append(Launch(kernel, groups, tensors, numbers, self.node, flops))

    def each(
        self, name: str, texts: Sequence[str], count: int, terms: Terms, flops: float = 0
    ) -> None:
        """Run the function `element` of `texts` for `count` indices."""
        groups, texts = -(-count // self.threads), [*texts, file("each")]
        self.launch(name, texts, groups, self.threads, terms | {"COUNT": count}, flops)
