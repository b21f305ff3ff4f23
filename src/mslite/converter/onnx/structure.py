"""What a graph's nodes read, and an order in which they can run."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence

import onnx

from mslite.errors import Error

MAX_NESTING = 16


def source_name(proto: onnx.NodeProto) -> str:
    return str(proto.name or next(iter(proto.output), ""))


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(nodes: Sequence[onnx.NodeProto], depth: int = 0) -> Iterator[onnx.NodeProto]:
    """These nodes, and those of every graph inside them."""
    if depth > MAX_NESTING:
        raise Error(f"the model nests graphs more than {MAX_NESTING} deep")
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node, depth + 1)


def stored_names(graph: onnx.GraphProto) -> set[str]:
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    return {tensor.name for tensor in (*graph.initializer, *sparse)}


def names_read(node: onnx.NodeProto) -> list[str]:
    return [*node.input, *(name for graph in subgraphs(node) for name in free_names(graph))]


def free_names(graph: onnx.GraphProto) -> list[str]:
    """The names that a graph takes from the graphs around it."""
    used = [output.name for output in graph.output]
    used += [name for node in graph.node for name in names_read(node)]
    defined = {"", *(info.name for info in graph.input), *stored_names(graph)}
    defined.update(name for node in graph.node for name in node.output)
    return [name for name in dict.fromkeys(used) if name not in defined]


def running_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Every node after those that it reads from, and otherwise in the order of the file."""
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    readers, waiting = defaultdict(list), []
    for index, node in enumerate(nodes):
        needed = {producers[name] for name in names_read(node) if name in producers}
        waiting.append(len(needed))
        for producer in needed:
            readers[producer].append(index)
    ready, order = [index for index, count in enumerate(waiting) if not count], []
    while ready:
        index = heapq.heappop(ready)
        order.append(nodes[index])
        for reader in readers[index]:
            waiting[reader] -= 1
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    for node, count in zip(nodes, waiting, strict=True):
        if count:
            raise Error(f"the nodes before {node.op_type} '{source_name(node)}' form a cycle")
    return order
