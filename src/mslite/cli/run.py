"""mslite run"""

import math
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from mslite.cli import options
from mslite.cli.output import print_json, print_table, say, shape_text
from mslite.lite import Interpreter
from mslite.lite._arrays import save_outputs, split_argument
from mslite.samples.arguments import are_many, read_arguments, run_each
from mslite.samples.decisions import detections, ranked
from mslite.samples.runner import Runner
from mslite.samples.sample import Arrays, class_name

_SHOWN_ELEMENTS, _SHOWN_CLASSES = 8, 5


@click.command()
@click.argument("model")
@click.argument("inputs", nargs=-1)
@click.option(
    "--text", "texts", multiple=True, help="For a model with a tokenizer; twice for a pair."
)
@click.option("-o", "--output", metavar="OUT.npz", help="Save the outputs, keyed by name.")
@options.threads
@options.device
@options.graph
@options.memory_limit
@options.as_json
def run(
    model: str,
    inputs: tuple[str, ...],
    texts: tuple[str, ...],
    output: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Run a model.

    INPUTS are images, WAV or .txt files, or a folder of samples. Arrays are an .npz keyed by input
    name, or .npy files: in the model's order, or as NAME=FILE.
    """
    if len(texts) > 2:
        raise click.UsageError("--text is one text or a pair; run more as a folder of .txt files.")
    runner = Runner(Interpreter(options.open_model(model), **settings), settings["graph"])
    if output is not None:
        paths = (split_argument(x, runner.input_names)[1] for x in inputs)
        options.check_destination(output, model, *paths)
    if not texts and are_many(runner, inputs):
        _run_each(runner, inputs, output, as_json)
        return
    results = runner.interpreter.run(read_arguments(runner, inputs, texts))
    if output is not None:
        save_outputs(output, results)
    if as_json:
        print_json(_facts(runner, results, with_values=output is None) | {"output": output})
        return
    if found := _detected(runner, results):
        boxes = ([x["label"], f"{x['score']:.4g}", *(f"{n:.5g}" for n in x["box"])] for x in found)
        print_table(["Label", "Score>", "Left>", "Top>", "Right>", "Bottom>"], boxes)
    elif found is not None:
        say("Nothing is detected.")
    elif answers := _answers(runner, results):
        print_table(["Label", "Score>"], ((x["label"], f"{x['score'] or 0:.4g}") for x in answers))
    elif answers is not None:
        say("No class reaches its threshold.")
    else:
        rows = ((name, y.dtype, shape_text(y.shape), _preview(y)) for name, y in results.items())
        print_table(["Output", "Type", "Shape", "Values"], rows)
    if output is not None:
        say(f"Wrote {output}.")


def _run_each(runner: Runner, inputs: tuple[str, ...], output: str | None, as_json: bool) -> None:
    described = []
    for name, results in run_each(runner, inputs, output):
        if as_json:
            described.append({"name": name} | _facts(runner, results, with_values=output is None))
        elif (found := _detected(runner, results)) is not None:
            listed = ", ".join(f"{x['label']} {x['score']:.4g}" for x in found)
            say(f"{name}: {listed or 'none'}")
        elif (answers := _answers(runner, results)) is not None:
            best = (f"{x['label']} {x['score'] or 0:.4g}" for x in answers[:1])
            say(f"{name}: {next(best, 'none')}")
        else:
            say(f"{name}: {_preview(next(iter(results.values())))}")
    if as_json:
        print_json({"samples": described, "output": output})
    elif output is not None:
        say(f"Wrote {output}.")


def _answers(runner: Runner, results: Arrays) -> list[dict[str, Any]] | None:
    """The best classes, if the model is known to be a classifier."""
    best = ranked(results, runner.roles, _SHOWN_CLASSES)
    if best is None or not (runner.labels or runner.processing):
        return None
    return [
        {
            "class": n,
            "label": class_name(n, runner.labels),
            "score": x if math.isfinite(x) else None,
        }
        for n, x in best
    ]


def _detected(runner: Runner, results: Arrays) -> list[dict[str, Any]] | None:
    found = detections({name: np.nan_to_num(y) for name, y in results.items()}, runner.roles)
    return found and [{"label": class_name(x["class"], runner.labels)} | x for x in found]


def _facts(runner: Runner, results: Arrays, with_values: bool) -> dict[str, Any]:
    outputs = [_describe(name, y, with_values) for name, y in results.items()]
    if (found := _detected(runner, results)) is not None:
        return {"outputs": outputs, "detections": found}
    answers = _answers(runner, results)
    return {"outputs": outputs} | ({} if answers is None else {"top": answers})


def _describe(name: str, y: NDArray[Any], with_values: bool) -> dict[str, Any]:
    facts = {"name": name, "dtype": str(y.dtype), "shape": y.shape}
    if with_values:  # JSON has no NaN and no infinity.
        facts["values"] = np.where(np.isfinite(y), y.astype(object), np.array(None)).tolist()
    return facts


def _preview(y: NDArray[Any]) -> str:
    first = (
        f"{n:.4g}" if isinstance(n, float) else str(n) for n in y.flat[:_SHOWN_ELEMENTS].tolist()
    )
    return " ".join(first) + (" ..." if y.size > _SHOWN_ELEMENTS else "")
