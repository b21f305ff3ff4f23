"""Latency beside ONNX Runtime or LiteRT: python benchmarks/latency.py FOLDER [NAME...]

FOLDER holds NAME.onnx or NAME.tflite, and its inputs, NAME.npz. Each runtime has a process of its
own, and they take short turns, so that a change in the machine's speed falls on both.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from peers import find_model, open_mslite, open_peer, relative_error, sample_inputs

MODELS = ["mobilenetv2", "mobilenetv3_small", "resnet18", "resnet50", "minilm", "distilbert_sst2"]
TURN_SECONDS = 0.2
PAUSE_SECONDS = 0.1  # Idle threads spin for a while, and would slow the next turn.
TOLERANCE = 1e-3
loaded = {}


def load(open_runtime, model: Path, threads: int):
    loaded.update(run=open_runtime(model, threads), inputs=sample_inputs(model))
    return loaded["run"](loaded["inputs"])


def take_turn() -> list[float]:
    loaded["run"](loaded["inputs"])  # The other runtime has emptied the caches.
    times = []
    while sum(times) < TURN_SECONDS or len(times) < 2:
        start = time.perf_counter()
        loaded["run"](loaded["inputs"])
        times.append(time.perf_counter() - start)
    return times


def take_turns(
    runtimes: list[tuple[Callable, Path]], threads: int, turns: int
) -> tuple[list[list[np.ndarray]], list[list[float]]]:
    """Each runtime's outputs for its model, and the seconds of each of its runs."""
    with ExitStack() as stack:
        pools = [
            stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in runtimes
        ]
        loads = [p.submit(load, *pair, threads) for p, pair in zip(pools, runtimes, strict=True)]
        outputs, times = [each.result() for each in loads], [[] for _ in runtimes]
        for _ in range(turns):
            for process, taken in zip(pools, times, strict=True):
                time.sleep(PAUSE_SECONDS * (threads > 1))
                taken += process.submit(take_turn).result()
    return outputs, times


def compare(model: Path, threads: int, turns: int) -> list[float]:
    """Median seconds: ours, then the peer's."""
    outputs, times = take_turns([(open_mslite, model), (open_peer, model)], threads, turns)
    if not relative_error(*outputs) <= TOLERANCE:
        sys.exit(f"{model.stem}: the outputs differ")
    return [statistics.median(taken) for taken in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=15)
    arguments = parser.parse_args()
    print("| Model | Threads | mslite, ms | Peer, ms | Ratio |\n|---|--:|--:|--:|--:|")
    for threads in arguments.threads:
        ratios = []
        for name in arguments.names:
            ours, theirs = compare(find_model(arguments.folder, name), threads, arguments.turns)
            ratios.append(theirs / ours)
            cells = (f"{number:.2f}" for number in (1e3 * ours, 1e3 * theirs, ratios[-1]))
            print(f"| {name} | {threads} | {' | '.join(cells)} |", flush=True)
        print(
            f"| **geometric mean** | {threads} | | | **{statistics.geometric_mean(ratios):.2f}** |"
        )


if __name__ == "__main__":
    main()
