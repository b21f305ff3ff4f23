"""What a second thread gains: python benchmarks/threads.py FOLDER [NAME...]

One thread and two take turns, in mslite and in ONNX Runtime.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

from latency import MODELS, take_turns
from peers import Runner, open_mslite, open_onnxruntime


def open_with(open_runtime, threads: int, model: Path, _: int) -> Runner:
    return open_runtime(model, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--turns", type=int, default=10)
    arguments = parser.parse_args()
    openers = [partial(open_with, x, n) for x in (open_mslite, open_onnxruntime) for n in (1, 2)]
    print("| Model | mslite | ONNX Runtime |\n|---|--:|--:|")
    for name in arguments.names:
        runtimes = [(each, arguments.folder / f"{name}.onnx") for each in openers]
        times = list(map(statistics.median, take_turns(runtimes, 2, arguments.turns)[1]))
        print(f"| {name} | {times[0] / times[1]:.2f} | {times[2] / times[3]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
