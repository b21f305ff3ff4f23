"""mslite run"""

from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from mslite.cli import options
from mslite.cli.output import print_json, print_table, say, shape_text
from mslite.lite import Interpreter
from mslite.lite._arrays import load_inputs, save_outputs, split_argument

_SHOWN_ELEMENTS = 8


@click.command()
@click.argument("model")
@click.argument("inputs", nargs=-1)
@click.option("-o", "--output", metavar="OUT.npz", help="Save the outputs, keyed by name.")
@options.threads
@options.device
@options.graph
@options.memory_limit
@options.as_json
def run(
    model: str, inputs: tuple[str, ...], output: str | None, as_json: bool, **settings: Any
) -> None:
    """Run a model.

    INPUTS are an .npz keyed by input name, or .npy files: in the model's order, or as NAME=FILE.
    """
    interpreter = Interpreter(options.open_model(model), **settings)
    names = [port.name for port in interpreter.inputs]
    if output is not None:
        options.check_destination(output, model, *(split_argument(x, names)[1] for x in inputs))
    results = interpreter.run(load_inputs(inputs, names))
    if output is not None:
        save_outputs(output, results)
    if as_json:
        described = [_describe(name, y, with_values=output is None) for name, y in results.items()]
        print_json({"outputs": described, "output": output})
        return
    rows = ((name, y.dtype, shape_text(y.shape), _preview(y)) for name, y in results.items())
    print_table(["Output", "Type", "Shape", "Values"], rows)
    if output is not None:
        say(f"Wrote {output}.")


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
