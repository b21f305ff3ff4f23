"""Latency beside ONNX Runtime, LiteRT, MNN and ncnn: python benchmarks/latency.py FOLDER [NAME...]

FOLDER holds NAME.onnx or NAME.tflite, and its inputs, NAME.npz. Each runtime has a process of its
own, and they take short turns, so that a change in the machine's speed falls on all.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from peers import (
    find_model,
    open_litert,
    open_mslite,
    open_onnxruntime,
    relative_error,
    sample_inputs,
)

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


def peers_for(model: Path, mobile: Path | None) -> dict[str, Callable]:
    if model.suffix == ".tflite":
        return {"LiteRT": open_litert}
    peers = {"ONNX Runtime": open_onnxruntime}
    if mobile:
        from mobile_peers import open_mnn, open_ncnn

        peers |= {"MNN": partial(open_mnn, mobile), "ncnn": partial(open_ncnn, mobile)}
    return peers


def compare(model: Path, mobile: Path | None, threads: int, turns: int) -> dict[str, float]:
    """Median milliseconds: ours, then those of the model's own runtime, then the others'."""
    runtimes = {"mslite": open_mslite} | peers_for(model, mobile)
    outputs, times = take_turns([(each, model) for each in runtimes.values()], threads, turns)
    for name, found in zip(runtimes, outputs, strict=True):
        if not relative_error(found, outputs[1]) <= TOLERANCE:
            print(f"{model.stem}: the outputs of {name} are wrong", file=sys.stderr)
            if name == "mslite":
                sys.exit(1)
    return {name: 1e3 * statistics.median(x) for name, x in zip(runtimes, times, strict=True)}


def draw(results: dict[int, dict[str, dict[str, float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = figure.subplots(1, len(results), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (threads, models) in zip(panels, results.items(), strict=True):
        rows = list(models.values())
        for index, runtime in enumerate(rows[0]):
            speeds = [list(row.values())[1] / row[runtime] for row in rows]
            height = 0.8 / len(rows[0])
            places = np.arange(len(rows)) + (index + 0.5) * height - 0.4
            panel.barh(places, speeds, height, label=runtime)
        panel.set_yticks(range(len(rows)), list(models))
        panel.set_title(f"{threads} thread{'s' * (threads > 1)}")
        panel.set_xlabel(f"Speed, with {list(rows[0])[1]} as 1")
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--mobile", type=Path, help="add MNN and ncnn; a folder for their models")
    parser.add_argument("--chart", type=Path, help="a picture to draw, of models of one format")
    arguments = parser.parse_args()
    results = {threads: {} for threads in arguments.threads}
    for threads, models in results.items():
        columns, ratios = None, []
        for name in arguments.names:
            model = find_model(arguments.folder, name)
            times = models[name] = compare(model, arguments.mobile, threads, arguments.turns)
            if columns != (columns := [*times, "Ratio", "To the fastest"]):
                print(f"\n| {threads} thread{'s' * (threads > 1)} | {' | '.join(columns)} |")
                print(f"|---|{'--:|' * len(columns)}")
            ours, *theirs = times.values()
            ratios.append((theirs[0] / ours, min(theirs) / ours))
            cells = (f"{number:.2f}" for number in (*times.values(), *ratios[-1]))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
        means = (f"**{statistics.geometric_mean(x):.2f}**" for x in zip(*ratios, strict=True))
        print(f"| **geometric mean** |{' |' * len(times)} {' | '.join(means)} |")
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
