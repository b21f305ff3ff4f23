"""How conversion's time and memory grow with the graph: python benchmarks/scaling.py"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from onnx import TensorProto, helper, numpy_helper

SIZES = [2_000, 20_000]
BLOCK = [
    ("Conv", ["x", "w"], "c"),
    ("Relu", ["c"], "r"),
    ("Sigmoid", ["r"], "g"),
    ("Mul", ["g", "x"], "m"),
    ("Shape", ["m"], "s"),
    ("Flatten", ["m"], "f"),
    ("Softmax", ["f"], "p"),
    ("Reshape", ["p", "s"], "u"),
    ("Add", ["u", "x"], "a"),
    ("Tanh", ["a"], "y"),
]


def network(nodes: int):
    random, made, weights = np.random.default_rng(0), [], []
    blocks = nodes // len(BLOCK)
    for i in range(blocks):
        weights.append(numpy_helper.from_array(random.random((4, 4, 1, 1), np.float32), f"w{i}"))
        for op, inputs, output in BLOCK:
            names = [f"y{i - 1}" if name == "x" else f"{name}{i}" for name in inputs]
            made.append(helper.make_node(op, names, [f"{output}{i}"]))
    ends = (
        [helper.make_tensor_value_info(f"y{i}", TensorProto.FLOAT, ["batch", 4, 4, 4])]
        for i in (-1, blocks - 1)
    )
    graph = helper.make_graph(made, "blocks", *ends, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def measure(nodes: int) -> tuple[float, float]:
    """Seconds, and the megabytes that converting adds to the process's peak."""
    from mslite import convert

    model = network(nodes)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    convert(model)
    seconds = time.perf_counter() - start
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


if __name__ == "__main__":
    print("| Nodes | Seconds | Added peak memory, MB |\n|--:|--:|--:|")
    for nodes in SIZES:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            seconds, megabytes = process.submit(measure, nodes).result()
        print(f"| {nodes} | {seconds:.1f} | {megabytes:.0f} |", flush=True)
