"""A training step beside PyTorch's: python benchmarks/training.py [NAME...]

Each library has a process of its own, and they take short turns, so that a change in the machine's
speed falls on both. PyTorch runs in each of its set-ups, and the fastest counts.
"""

import argparse
import itertools
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from networks import NETWORKS, Kit, batch_for

RATE, DROPOUT = 1e-3, 0.25
CHECKED_STEPS, TOLERANCE = 4, 5e-3
TURN_STEPS = 3
PAUSE_SECONDS = 0.1  # Idle threads spin for a while, and would slow the next turn.
loaded = []


def mslite_step(name: str, threads: int, dropout: float, weights: dict):
    from mslite.train import Tensor, jit, nn, set_threads, value_and_grad

    set_threads(threads)
    net = NETWORKS[name](Kit(nn, nn.Cell, "construct", {"has_bias": False}, dropout))
    net.set_train(True)
    if weights:
        net.load_state_dict(weights)
    optimizer, loss = nn.Adam(net.trainable_params(), RATE), nn.CrossEntropyLoss()
    differentiated = value_and_grad(lambda x, y: loss(net(x), y), None, optimizer.parameters)

    @jit
    def step(x, y):
        value, gradients = differentiated(x, y)
        optimizer(gradients)
        return value

    x, y = batch_for(name)
    return lambda: float(step(Tensor(x), Tensor(y)))


def torch_network(name: str, dropout: float):
    import torch
    from torch import nn

    torch.manual_seed(0)
    return NETWORKS[name](Kit(nn, nn.Module, "forward", {"bias": False}, dropout))


def torch_step(name: str, threads: int, dropout: float, channels_last: bool, update: str):
    import torch

    torch.set_num_threads(threads)
    net, (x, y) = torch_network(name, dropout), map(torch.from_numpy, batch_for(name))
    if channels_last:
        net, x = (item.to(memory_format=torch.channels_last) for item in (net, x))
    optimizer = torch.optim.Adam(net.parameters(), RATE, **{update: True})

    def step():
        optimizer.zero_grad()
        value = torch.nn.functional.cross_entropy(net(x), y)
        value.backward()
        optimizer.step()
        return value.item()

    return step


def load_torch(name: str, threads: int) -> tuple[dict, list[float]]:
    """The first weights, and the first losses without dropout."""
    layouts = [False, True] if batch_for(name)[0].ndim == 4 else [False]
    setups = itertools.product(layouts, ["fused", "foreach"])
    loaded[:] = [torch_step(name, threads, DROPOUT, *setup) for setup in setups]
    weights = {key: x.numpy() for key, x in torch_network(name, 0.0).state_dict().items()}
    step = torch_step(name, threads, 0.0, False, "fused")
    return weights, [step() for _ in range(CHECKED_STEPS)]


def load_mslite(name: str, threads: int, weights: dict) -> tuple[float, list[float]]:
    """The seconds of the first step, which compiles, and the first losses without dropout."""
    step = mslite_step(name, threads, 0.0, weights)
    losses = [step() for _ in range(CHECKED_STEPS)]
    loaded[:] = [mslite_step(name, threads, DROPOUT, weights)]
    return seconds_of(loaded[0]), losses


def seconds_of(step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def take_turn() -> list[list[float]]:
    """Each set-up's times. Its first step only fills the caches."""
    return [[seconds_of(step) for _ in range(1 + TURN_STEPS)][1:] for step in loaded]


def compare(name: str, threads: int, turns: int, average) -> tuple[float, float, float]:
    """Seconds: our first step, our later ones, and PyTorch's."""
    context = get_context("spawn")
    with ProcessPoolExecutor(1, context) as ours, ProcessPoolExecutor(1, context) as theirs:
        weights, expected = theirs.submit(load_torch, name, threads).result()
        first, found = ours.submit(load_mslite, name, threads, weights).result()
        if not np.allclose(found, expected, rtol=TOLERANCE, atol=0):
            sys.exit(f"{name}: the losses differ: {found} here, and {expected} in PyTorch")
        times = {ours: [], theirs: []}
        for _ in range(turns):
            for process, taken in times.items():
                time.sleep(PAUSE_SECONDS * (threads > 1))
                taken.append(process.submit(take_turn).result())
    best, peer = (min(map(average, np.hstack(taken))) for taken in times.values())
    return first, best, peer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(NETWORKS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=8)
    parser.add_argument("--minimum", action="store_true", help="in place of the median")
    arguments = parser.parse_args()
    average = min if arguments.minimum else statistics.median
    print("| Model | Threads | mslite, ms | PyTorch, ms | Ratio | First step, s |")
    print("|---|--:|--:|--:|--:|--:|")
    for threads, name in itertools.product(arguments.threads, arguments.names):
        first, ours, theirs = compare(name, threads, arguments.turns, average)
        cells = f"{1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.2f} | {first:.1f}"
        print(f"| {name} | {threads} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
