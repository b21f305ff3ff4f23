"""Agreement with ONNX Runtime or LiteRT, conversion time and arena size.

python benchmarks/zoo.py FOLDER [NAME...]

Each model runs in one interpreter at batch 1 and 3, and a text model at several lengths too.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from peers import Arrays, find_model, open_peer, relative_error, sample_inputs

import mslite
from mslite.ir.evaluate import evaluate
from mslite.ir.file.read import read_model
from mslite.ir.operators import Reshape
from mslite.lite import Interpreter, Model

MODELS = ["resnet18", "resnet50", "mobilenetv2", "mobilenetv3_small", "mobilenetv3_large"]
MODELS += ["efficientnet_b0", "vit_base", "minilm", "distilbert_sst2"]
LENGTHS = [1, 17, 50]


def variants(sample: Arrays, interpreter: Interpreter) -> Iterator[Arrays]:
    yield sample
    if not all(port.shape and isinstance(port.shape[0], str) for port in interpreter.inputs):
        return
    batch = {
        name: np.concatenate([x, x[..., ::-1], np.roll(x, 9, -1)]) for name, x in sample.items()
    }
    yield batch
    if all(x.ndim == 2 and x.dtype == np.int64 for x in sample.values()):
        for inputs in sample, batch:
            yield from ({name: x[:, :length] for name, x in inputs.items()} for length in LENGTHS)


def peak_live_bytes(model: Model, inputs: Arrays) -> int:
    """The largest set of computed tensors that are alive at once, from the NumPy reference."""
    (graph,), _ = read_model(np.frombuffer(bytes(model), np.uint8))
    sizes, holders, spans = {}, {}, {}

    def note_size(node, value, y):
        sizes[value] = y.nbytes
        return y

    evaluate(graph, [inputs[port.name] for port in graph.inputs], note_size)
    for step, node in enumerate(graph.nodes):
        for value in filter(spans.__contains__, (holders.get(x, x) for x in node.operands)):
            spans[value][1] = step
        if isinstance(node.op, Reshape):
            holders[node.outputs[0]] = holders.get(node.inputs[0], node.inputs[0])
        else:
            spans |= {value: [step, step] for value in node.outputs}
    alive = np.zeros(len(graph.nodes), np.int64)
    outputs = {holders.get(port.value, port.value) for port in graph.outputs}
    for value, (first, last) in spans.items():
        alive[first : None if value in outputs else last + 1] += sizes[value]
    return int(alive.max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--tolerance", type=float, default=1e-4)
    arguments, worst = parser.parse_args(), 0.0
    print("| Model | Conversion, s | Error | Arena, MB | Arena over live tensors |")
    print("|---|--:|--:|--:|--:|")
    for name in arguments.names:
        path, start = find_model(arguments.folder, name), time.perf_counter()
        model = mslite.convert(path)
        seconds = time.perf_counter() - start
        interpreter, peer, sample = (
            Interpreter(model, 2),
            open_peer(path, 2),
            sample_inputs(path),
        )
        interpreter.run(sample)
        arena = interpreter.memory.arena_bytes
        error = np.max(
            [
                relative_error(list(interpreter.run(x).values()), peer(x))
                for x in variants(sample, interpreter)
            ]
        )
        ratio, worst = arena / peak_live_bytes(model, sample), np.max([worst, error])
        print(
            f"| {name} | {seconds:.1f} | {error:.0e} | {arena / 1e6:.2f} | {ratio:.2f} |",
            flush=True,
        )
    sys.exit(not worst <= arguments.tolerance)


if __name__ == "__main__":
    main()
