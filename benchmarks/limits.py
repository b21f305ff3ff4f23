"""Each layer's share of the machine's limit: python benchmarks/limits.py FOLDER [NAME...]

A layer's limit is the longer of its plain multiply-adds at the peak rate, and of reading its
weights from memory. Winograd's method and the caches can pass it.
"""

import argparse
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from latency import MODELS
from peers import Arrays, find_model, sample_inputs

import mslite
from mslite.export import export
from mslite.ir.file.read import read_model
from mslite.lite import Interpreter, Layer, Model
from mslite.train import Tensor

PRODUCTS = [(128, 768, 3072), (512, 512, 512), (1024, 1024, 1024), (2048, 2048, 2048)]
RUNS = 30


def measure_machine(folder: Path) -> tuple[float, float]:
    source, program = Path(__file__).with_name("peak.c"), folder / "peak"
    flags = ["-O3", "-march=native", "-ffp-contract=fast", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, source, "-o", program], check=True)
    flops, bandwidth = map(float, subprocess.check_output(program).split())
    return flops, bandwidth


def best_times(model: Model, inputs: Arrays) -> list[Layer]:
    """The layers, with the figures of each one's quickest run on one thread."""
    interpreter, totals = Interpreter(model, threads=1, profile=True), []
    for _ in range(RUNS):
        interpreter.run(inputs)
        totals.append([layer.seconds for layer in interpreter.layers])
    pairs = zip(interpreter.layers, np.diff(totals, axis=0).min(axis=0), strict=True)
    return [layer._replace(seconds=best, flops=layer.flops / RUNS) for layer, best in pairs]


def weight_bytes(model: Model) -> Counter[tuple[str, str]]:
    sizes: Counter[tuple[str, str]] = Counter()
    for node in read_model(np.frombuffer(bytes(model), np.uint8))[0][0].nodes:
        if node.op.name != "Gather":  # It reads a few rows of its table.
            constants = (x.data.nbytes for x in node.operands if x.data is not None)
            sizes[node.source, node.op.name] += sum(constants)
    return sizes


def report_products(folder: Path, peak: float) -> None:
    print("\n| Rows, depth, columns | GFLOP/s | Share of the peak |\n|---|--:|--:|")
    for rows, depth, columns in PRODUCTS:
        random = np.random.default_rng(0)
        x, weight = (random.normal(size=(n, depth)).astype(np.float32) for n in (rows, columns))
        export(lambda x, w=weight: x @ Tensor(w.T), Tensor(x), folder / "product.mir")
        model = mslite.convert(folder / "product.mir", verify=False)
        (layer,) = best_times(model, {Interpreter(model).inputs[0].name: x})
        rate = layer.flops / layer.seconds
        print(f"| {rows}, {depth}, {columns} | {rate / 1e9:.0f} | {rate / peak:.0%} |")


def report_model(path: Path, peak: float, bandwidth: float, count: int) -> None:
    model = mslite.convert(path, verify=False)
    layers, sizes = best_times(model, sample_inputs(path)), weight_bytes(model)
    limits = [(max(x.flops / peak, sizes[x.name, x.op] / bandwidth), x) for x in layers]
    share = sum(limit for limit, _ in limits) / sum(layer.seconds for layer in layers)
    print(f"\n{path.stem} reaches {share:.0%} of its limit. These layers lose the most:\n")
    print("| Layer | Kernel | µs | Share of its limit |\n|---|---|--:|--:|")
    for limit, layer in sorted(limits, key=lambda pair: pair[0] - pair[1].seconds)[:count]:
        if layer.seconds:
            cells = layer.name, layer.kernel, f"{1e6 * layer.seconds:.0f}"
            print(f"| {' | '.join(cells)} | {limit / layer.seconds:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--layers", type=int, default=5, help="how many to list for each model")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        peak, bandwidth = measure_machine(Path(scratch))
        print(f"One core does {peak / 1e9:.0f} GFLOP/s, and reads {bandwidth / 1e9:.0f} GB/s.")
        report_products(Path(scratch), peak)
    for name in arguments.names:
        report_model(find_model(arguments.folder, name), peak, bandwidth, arguments.layers)


if __name__ == "__main__":
    main()
