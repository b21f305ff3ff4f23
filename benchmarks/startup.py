"""Opening a model, and the cost of a call: python benchmarks/startup.py FOLDER [NAME...]

Each trial is a new process, which imports its runtime and is then timed from opening the file to
the first answer. The runtimes alternate, and the files are in the system's cache.
"""

import argparse
import importlib
import re
import statistics
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from latency import MODELS, TOLERANCE
from peers import Arrays, Runner, open_onnxruntime, relative_error, sample_inputs

CALLS = 20_000


def open_converted(model: Path, threads: int) -> Runner:
    from mslite.lite import Interpreter

    interpreter = Interpreter(model, threads)
    return lambda inputs: list(interpreter.run(inputs).values())


RUNTIMES = {"mslite.lite": open_converted, "onnxruntime": open_onnxruntime}


def first_answer(module: str, model: Path, inputs: Arrays, threads: int):
    """Milliseconds, the process's peak megabytes, and the outputs."""
    importlib.import_module(module)
    start = time.perf_counter()
    run = RUNTIMES[module](model, threads)
    outputs, seconds = run(inputs), time.perf_counter() - start
    # getrusage would count the parent's memory too.
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return 1e3 * seconds, int(kilobytes) * 1024 / 1e6, outputs


def compare(files: list[Path], threads: int, trials: int) -> np.ndarray:
    """For each runtime, the median milliseconds and megabytes."""
    inputs, figures = sample_inputs(files[1]), []
    for _ in range(trials):
        results = []
        for module, file in zip(RUNTIMES, files, strict=True):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                results.append(process.submit(first_answer, module, file, inputs, threads).result())
        if not relative_error(results[0][2], results[1][2]) <= TOLERANCE:
            raise SystemExit(f"{files[1].stem}: the outputs differ")
        figures.append([result[:2] for result in results])
    return np.median(figures, axis=0)


def report_calls(folder: Path) -> None:
    import onnx
    import onnxruntime

    import mslite
    from mslite.lite import Interpreter

    text = '<ir_version: 8, opset_import: ["" : 17]> one (float[16] x) => (float[16] y) {y=Relu(x)}'
    onnx.save(onnx.parser.parse_model(text), folder / "one.onnx")
    ours = Interpreter(mslite.convert(folder / "one.onnx"))
    theirs, inputs = onnxruntime.InferenceSession(folder / "one.onnx"), {"x": np.ones(16, "f4")}
    calls = lambda: ours.run(inputs), lambda: theirs.run(None, inputs)
    turns = [[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(9)]
    own, peer = (1e6 * statistics.median(times) / CALLS for times in zip(*turns, strict=True))
    print(f"\nA call of one operator takes {own:.1f} µs, and {peer:.1f} in ONNX Runtime.")


def main() -> None:
    import mslite

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--trials", type=int, default=5)
    arguments = parser.parse_args()
    print("| Model | Threads | mslite, ms | ONNX Runtime | Ratio | mslite, MB | ONNX Runtime |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names:
            files = [Path(scratch, "model.msl"), arguments.folder / f"{name}.onnx"]
            mslite.convert(files[1], verify=False).save(files[0])
            for threads in arguments.threads:
                (ours, own_peak), (theirs, peak) = compare(files, threads, arguments.trials)
                times = f"{ours:.1f} | {theirs:.1f} | {theirs / ours:.1f}"
                print(f"| {name} | {threads} | {times} | {own_peak:.0f} | {peak:.0f} |", flush=True)
        report_calls(Path(scratch))


if __name__ == "__main__":
    main()
