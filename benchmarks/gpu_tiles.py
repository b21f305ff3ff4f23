"""Times each tile of the GPU's product, and fits its costs: python benchmarks/gpu_tiles.py

It prints the numbers for `CORES` in lite/gpu/lowering/tiling.py, how much slower the present
choice is than the best, and cuBLAS's time over the best for the large products.
"""

import itertools
import statistics
from dataclasses import replace
from functools import partial
from unittest import mock

import cupy
import numpy as np
from scipy.optimize import nnls

from mslite.ir import operators as ops
from mslite.ir.builder import Builder
from mslite.ir.graph import Port
from mslite.ir.types import TensorType
from mslite.lite.devices.opening import open_backend
from mslite.lite.gpu.lowering import tiling

SIZES = (49, 128, 196, 784, 3136, 12544), (32, 96, 256, 768, 2048), (32, 144, 384, 1152, 4608)
SHAPES = [tiling.Shape(1, *n) for n in itertools.product(*SIZES) if 1e6 < np.prod(n) < 5e9]
REPEATS = 8


def microseconds(backend, graph, x) -> float:
    """Inside a CUDA graph, as in a model."""
    plan = backend.compile(graph)
    plan([x])
    places = plan._bind([x])
    replay = backend._driver.record(partial(plan._queue, plan.launches * REPEATS, places))
    start, stop = cupy.cuda.Event(), cupy.cuda.Event()
    replay(), start.record(), replay(), replay(), stop.record(), stop.synchronize()
    return 1e3 * cupy.cuda.get_elapsed_time(start, stop) / (2 * REPEATS)


def measure(backend, shape: tiling.Shape, in_halves: bool) -> tuple[dict, float]:
    """The time of each choice, and of cuBLAS."""
    random, build, hardware = np.random.default_rng(0), Builder(), backend._target.hardware
    x, weights = (random.standard_normal((n, shape.depth), "f") for n in shape[1:3])
    operands = build.input("x", TensorType.of(x)), *map(build.constant, (weights, weights[:, 0]))
    graph = build.finish([Port("y", build(ops.MatMul(transpose_b=True), *operands))])
    x, times = backend.hold(x), {}
    with mock.patch.object(tiling, "prefers_library", return_value=True):
        library = microseconds(backend, graph, x)
    for tile in tiling.tiles_for(hardware, in_halves):
        groups = shape.rows * shape.columns / (tile.rows * tile.columns)
        for parts in tiling.splits(shape, tile):
            if parts == 1 or groups * parts < 6 * hardware.units:
                choose = mock.Mock(return_value=(tile, parts))
                with mock.patch.multiple(tiling, choose=choose, prefers_library=lambda *_: False):
                    times[tile, parts] = microseconds(backend, graph, x)
    return times, library


def main() -> None:
    for cores in tiling.CORES:
        backend = open_backend("cuda,float16" if cores == "float16" else "cuda")
        hardware = replace(backend._target.hardware, tensor_formats=frozenset([cores]))
        backend._target.hardware, in_halves = hardware, cores == "float16"
        terms, weights, losses, gains = [], [], [], []
        for shape in SHAPES:
            times, library = measure(backend, shape, in_halves)
            best = min(times.values())
            losses.append(times.get(tiling.choose(shape, hardware, in_halves), np.nan) / best)
            gains += [library / best] * (np.prod(shape) > 2.5e8 and not in_halves)
            for choice, taken in times.items():
                # Relative errors count, and those of good choices most.
                weights.append((best / taken) ** 2)
                row = 1, *tiling.cost_terms(shape, hardware.units, *choice)
                terms.append(np.array(row) * weights[-1] / (1e3 * taken))
        scales = np.mean(terms, 0)
        costs = nnls(terms / scales, np.array(weights))[0] / scales
        print(f"{cores}: ({', '.join(f'{cost:.3g}' for cost in costs[1:])})")
        print(f"  the present choice takes {np.nanmean(losses):.2f} times the best")
        if gains:
            print(f"  cuBLAS takes {statistics.geometric_mean(gains):.2f} times the best")


if __name__ == "__main__":
    main()
