"""Latency on CUDA at batch 1, beside the fastest peer there: python benchmarks/gpu.py [NAME...]

The peer is PyTorch, replayed as a CUDA graph, with and without torch.compile. Both sides run the
same seeded weights. Without PyTorch for CUDA, timm and transformers, give --zoo FOLDER, as
latency.py takes it: the baseline is then CuPy, layer by layer.

Each model and precision has a process. They compile side by side, and use the GPU one at a time.
"""

import argparse
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from latency import MODELS

TURNS, RUNS = 10, 50
# Of the largest output, against float32 on the CPU.
TOLERANCES = {"float32": 1e-4, "tf32": 5e-2, "float16": 5e-2}
held = {}


def convert(name: str, precision: str, zoo: Path | None) -> None:
    if zoo:
        from gpu_cupy import CupyPeer

        held["peer"] = CupyPeer(zoo, name)
    else:
        from gpu_torch import TorchPeer

        held["peer"] = TorchPeer(name, precision)


def call_peer(method: str) -> None:
    getattr(held["peer"], method)()


def measure(precision: str) -> tuple[str, dict[str, tuple[float, float]]]:
    """Each contestant's median microseconds: with tensors on the GPU, and from host to host."""
    import cupy

    from mslite.lite import Interpreter

    peer, device = held["peer"], "cuda,float16" if precision == "float16" else "cuda"
    ours = Interpreter(peer.model, device=device)
    resident = {name: cupy.asarray(x) for name, x in peer.inputs.items()}
    calls = peer.calls() | {
        "mslite": (lambda: ours.run(resident), lambda: next(iter(ours.run(peer.inputs).values())))
    }
    for name, (_, through_host) in calls.items():
        error = np.abs(through_host() - peer.expected).max() / np.abs(peer.expected).max()
        if not error <= TOLERANCES[precision]:
            raise RuntimeError(f"{name} is off by {error:.1e} in {precision}")
    times = {call: [] for pair in calls.values() for call in pair}
    for _ in range(TURNS):
        for call, taken in times.items():
            for _ in range(RUNS):
                start = time.perf_counter()
                call()
                taken.append(1e6 * (time.perf_counter() - start))
    medians = {
        name: tuple(statistics.median(times[x]) for x in both) for name, both in calls.items()
    }
    return cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), medians


def report(precision: str, results: dict[str, dict[str, tuple[float, float]]]) -> None:
    peers = [name for name in next(iter(results.values())) if name != "mslite"]
    titles = [f"{name}, µs" for name in ("mslite", *peers)]
    print(f"\n| {precision} | {' | '.join(titles)} | Ratio | Host to host, µs | Ratio |")
    print("|---|" + "--:|" * (len(titles) + 3))
    ratios = []
    for model, medians in results.items():
        ours = medians["mslite"]
        ratios.append([min(medians[name][way] for name in peers) / ours[way] for way in (0, 1)])
        cells = " | ".join(f"{medians[name][0]:.0f}" for name in ("mslite", *peers))
        print(f"| {model} | {cells} | {ratios[-1][0]:.2f} | {ours[1]:.0f} | {ratios[-1][1]:.2f} |")
    means = [f"**{statistics.geometric_mean(each):.2f}**" for each in zip(*ratios, strict=True)]
    print(f"| **geometric mean** |{' |' * len(titles)} {means[0]} | | {means[1]} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--zoo", type=Path)
    parser.add_argument("--precisions", nargs="+", choices=TOLERANCES)
    arguments = parser.parse_args()
    precisions = arguments.precisions or (["float32"] if arguments.zoo else list(TOLERANCES))
    jobs = [(name, precision) for precision in precisions for name in arguments.names]
    os.environ.update(OMP_NUM_THREADS="1", TORCHINDUCTOR_COMPILE_THREADS="1", HF_HUB_OFFLINE="1")
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in jobs]
        pairs = list(zip(pools, jobs, strict=True))
        for started in [pool.submit(convert, *job, arguments.zoo) for pool, job in pairs]:
            started.result()
        for pool in pools:
            pool.submit(call_peer, "tune").result()
        for started in [pool.submit(call_peer, "compile") for pool in pools]:
            started.result()
        for precision in precisions:
            results = {}
            for pool, (name, _) in (pair for pair in pairs if pair[1][1] == precision):
                gpu, results[name] = pool.submit(measure, precision).result()
            report(precision, results)
        print(f"\nOn {gpu}.", flush=True)


if __name__ == "__main__":
    sys.exit(main())
