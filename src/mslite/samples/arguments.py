"""A command's INPUT arguments: arrays and raw files for one run, or many samples."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from mslite._files import PathLike
from mslite.errors import Error
from mslite.lite._arrays import load_inputs, save_outputs, split_argument
from mslite.samples.folders import kind_of
from mslite.samples.runner import Runner
from mslite.samples.sample import Arrays
from mslite.samples.sources import open_paths, read_raw


def are_many(runner: Runner, arguments: Sequence[str]) -> bool:
    """Whether they are separate samples, and not the inputs of one run."""
    return any(map(os.path.isdir, arguments)) or sum(_is_raw(runner, x) for x in arguments) > 1


def read_arguments(runner: Runner, arguments: Sequence[str], texts: Sequence[str] = ()) -> Arrays:
    """The inputs of one run. A folder gives its first sample."""
    if not texts and any(map(os.path.isdir, arguments)):
        return runner.run(next(iter(open_paths(arguments, runner.input_names, runner.labels))))[0]
    raw = dict(runner.encode(*texts)) if texts else {}
    paths = {x: split_argument(x, runner.input_names)[1] for x in arguments if _is_raw(runner, x)}
    for path in paths.values():
        decoded = read_raw(path)
        try:
            raw |= runner.as_arrays(decoded)
        except Error as error:
            raise Error(f"'{path}': {error}") from None
    others = [name for name in runner.input_names if name not in raw]
    arrays = load_inputs([x for x in arguments if x not in paths], others)
    return runner.feed(raw | arrays) if raw else arrays


def run_each(
    runner: Runner, arguments: Sequence[str], destination: PathLike | None
) -> Iterator[tuple[str, Arrays]]:
    """Each sample's name and outputs. The saved outputs have the samples along their first axis."""
    kept = defaultdict(list)
    for sample in open_paths(arguments, runner.input_names, runner.labels):
        outputs = runner.run(sample)[1]
        for name, y in outputs.items() if destination is not None else ():
            kept[name].append(y[0] if y.shape[:1] == (1,) else y)
            if kept[name][-1].shape != kept[name][0].shape:
                raise Error(
                    f"output '{name}' has another shape for '{sample.name}', so one array cannot "
                    "hold them all",
                    "use --json, or run the samples one by one",
                )
        yield sample.name, outputs
    if destination is not None:
        save_outputs(destination, {name: np.stack(rows) for name, rows in kept.items()})


def _is_raw(runner: Runner, argument: str) -> bool:
    try:
        return kind_of(split_argument(argument, runner.input_names)[1]) != "arrays"
    except Error:  # Reading it as arrays says what is wrong.
        return False
