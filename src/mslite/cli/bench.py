"""mslite bench"""

from typing import Any

import click
import numpy as np

from mslite.cli import options
from mslite.cli.output import print_json, print_table, say, shapes_text
from mslite.lite import Interpreter, Layer
from mslite.lite._trial import made_up_inputs, time_runs
from mslite.samples.arguments import read_arguments
from mslite.samples.runner import Runner

_WARM_UP_RUNS = 4
_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}


@click.command()
@click.argument("model")
@click.argument("inputs", nargs=-1)
@click.option("--runs", type=click.IntRange(1), help="How many to time. [default: 2 s worth]")
@click.option("--profile", is_flag=True, help="Give each layer's time and GFLOP/s.")
@options.input_shape
@options.threads
@options.device
@options.graph
@options.as_json
def bench(
    model: str,
    inputs: tuple[str, ...],
    runs: int | None,
    shapes: options.Shapes,
    as_json: bool,
    **settings: Any,
) -> None:
    """Time a model, on INPUTS as `run` takes them, or on made-up ones."""
    interpreter = Interpreter(options.open_model(model, shapes), **settings)
    if inputs:
        arrays = dict(read_arguments(Runner(interpreter, settings["graph"]), inputs))
    else:
        arrays = made_up_inputs(interpreter, shapes, interpreter.run)
    time_runs(interpreter, arrays, _WARM_UP_RUNS)
    before = interpreter.layers
    times = 1e3 * np.array(time_runs(interpreter, arrays, runs))
    facts: dict[str, Any] = {
        "input_shapes": {name: x.shape for name, x in arrays.items()},
        "isa": interpreter.model.isa,
        "device": interpreter.device,
        "threads": interpreter.threads,
        "runs": len(times),
        "latency_ms": {name: np.percentile(times, rank) for name, rank in _PERCENTILES.items()},
    }
    if settings["profile"]:
        pairs = zip(before, interpreter.layers, strict=True)
        facts["layers"] = [_layer(old, new, len(times)) for old, new in pairs if new.seconds]
    if as_json:
        print_json(facts)
        return
    if settings["profile"]:
        _print_layers(facts["layers"])
    machine = f"threads: {interpreter.threads}, {interpreter._kernels}"
    say(f"{len(times)} runs of {shapes_text(facts['input_shapes'])}; {machine}")
    say("  ".join(f"{name} {ms:.3f} ms" for name, ms in facts["latency_ms"].items()))


def _layer(before: Layer, after: Layer, runs: int) -> dict[str, Any]:
    seconds, flops = after.seconds - before.seconds, after.flops - before.flops
    names = {"name": after.name, "op": after.op, "kernel": after.kernel}
    return names | {"ms": 1e3 * seconds / runs, "gflops": flops / seconds / 1e9 if seconds else 0}


def _print_layers(layers: list[dict[str, Any]]) -> None:
    total = sum(layer["ms"] for layer in layers) or 1
    rows = (
        (x["name"], x["kernel"], f"{x['ms']:.3f}", f"{x['ms'] / total:.1%}", f"{x['gflops']:.1f}")
        for x in layers
    )
    print_table(["Layer", "Kernel", "ms>", "Share>", "GFLOP/s>"], rows)
    say()
