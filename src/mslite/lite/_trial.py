"""Sizing and timing a model on made-up inputs."""

import time
from collections.abc import Callable, Mapping, Sequence
from itertools import chain

from mslite._samples import seeded_inputs
from mslite.errors import Error, unknown_input
from mslite.lite._arrays import Arrays
from mslite.lite._interpreter import Interpreter

# (batch, other dynamic sizes), tried in turn.
_SIZES = ((1, 128), (1, 224), (1, 16), (1, 1), (1, 16000), (720, 640))
# By the axes that baked processing names: a photo, an NV21 frame, and a second of speech.
_RAW_SIZES: dict[object, tuple[int, ...]] = {
    ("height", "width"): (480, 640),
    ("height*3/2", "width"): (720, 640),
    ("samples",): (16000,),
}
_DEFAULT_SECONDS, _FEWEST_RUNS, _MOST_RUNS = 2.0, 10, 10_000


def made_up_inputs(
    interpreter: Interpreter,
    fixed: Mapping[str, Sequence[int]],
    attempt: Callable[[Arrays], object],
) -> Arrays:
    """Inputs on which `attempt` succeeds. `fixed` gives some inputs' sizes; -1 leaves one open."""
    names = [port.name for port in interpreter.inputs]
    if unknown := [name for name in fixed if name not in names]:
        raise unknown_input(unknown[0], names)
    types = []
    for port in interpreter.inputs:
        declared = dict(enumerate(port.shape))
        given = fixed.get(port.name, [-1] * len(declared))
        types.append((port.dtype, [n if n >= 0 else declared.get(i) for i, n in enumerate(given)]))
    sizes = _named_sizes(interpreter, fixed)
    named = [(dtype, [sizes.get(n, n) for n in shape]) for dtype, shape in types]
    errors = []
    # Names are only hints: an exporter may give one name to axes of different sizes.
    for arrays in chain(seeded_inputs(named, _SIZES), seeded_inputs(types, _SIZES)):
        inputs = dict(zip(names, arrays, strict=True))
        try:
            attempt(inputs)
        except Error as error:
            errors.append(error)
        else:
            return inputs
    cause = str(errors[0]).partition("\n")[0] if errors else "they are too large"
    raise Error(f"no made-up inputs fit the model: {cause}", "give real ones, or --input-shape")


def _named_sizes(interpreter: Interpreter, fixed: Mapping[str, Sequence[int]]) -> dict[object, int]:
    """What an axis's name says of its size: it is a batch, a raw input's, or given elsewhere."""
    sizes: dict[object, int] = {}
    for port in interpreter.inputs:
        if raw := _RAW_SIZES.get(port.shape[:2]):
            sizes.update(zip(port.shape, raw, strict=False))
        elif port.shape[1:]:
            sizes.setdefault(port.shape[0], 1)
    for port in interpreter.inputs:
        given = zip(port.shape, fixed.get(port.name, ()), strict=False)
        sizes.update((name, size) for name, size in given if size >= 0)
    return {name: size for name, size in sizes.items() if isinstance(name, str) and name != "?"}


def time_runs(interpreter: Interpreter, inputs: Arrays, runs: int | None) -> list[float]:
    """Each run's seconds. Without a number of runs, about two seconds' worth."""
    times: list[float] = []
    deadline = time.perf_counter() + _DEFAULT_SECONDS
    while len(times) < (runs or _MOST_RUNS):
        interpreter.reset()  # A growing state would outgrow the other inputs.
        start = time.perf_counter()
        if not runs and start > deadline and len(times) >= _FEWEST_RUNS:
            break
        interpreter.run(inputs)
        times.append(time.perf_counter() - start)
    return times
