"""What the commands share: options, and opening the model that they name."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from mslite._dtypes import MAX_RANK
from mslite._files import check_destination as check_destination
from mslite.lite import Model

if TYPE_CHECKING:
    from mslite.learning.attacks import Attack

Shapes = Mapping[str, Sequence[int]]


def _parse_shapes(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Shapes:
    shapes = {}
    for text in given:
        name, _, sizes = text.rpartition("=")
        try:
            listed = sizes.strip("[]() ").lower().replace("x", ",").split(",")
            shapes[name] = [int(size) for size in listed] if listed != [""] else []
        except ValueError:
            name = ""
        if not name or min(shapes[name], default=0) < -1:
            raise click.BadParameter(f"'{text}' is not of the form NAME=1,3,224,224")
        if len(shapes[name]) > MAX_RANK:
            raise click.BadParameter(f"'{text}' has more than {MAX_RANK} dimensions")
    return shapes


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
input_shape = click.option(
    "--input-shape",
    "shapes",
    metavar="NAME=1,3,224,224",
    multiple=True,
    callback=_parse_shapes,
    help="An input's sizes; -1 leaves one open. Repeat it for other inputs.",
)
report = click.option("--report", metavar="FILE.html", help="Write a report, pass or fail.")
threads = click.option("--threads", type=int, help="How many to use. [default: the cores, up to 8]")
device = click.option(
    "--device", default="cpu", show_default=True, help="cpu, cuda, opencl, or like cuda:1,float16."
)
graph = click.option("--graph", metavar="NAME", help="Which of the model's graphs to use.")
memory_limit = click.option(
    "--memory-limit", type=int, metavar="BYTES", help="Refuse to hold more, weights aside."
)


def attack(command: Any) -> Any:
    for option in (
        click.option("--attack-steps", type=int, metavar="N", help="Of PGD. [default: 10]"),
        click.option("--epsilon", type=float, help="How far the attack may move each element."),
        click.option("--attack", metavar="fgsm|pgd", help="Add adversarial copies of the samples."),
    ):
        command = option(command)
    return command


def read_attack(model: Any, settings: dict[str, Any]) -> "Attack | None":
    """Takes the options of `attack` out of `settings`."""
    method, epsilon, steps = map(settings.pop, ("attack", "epsilon", "attack_steps"))
    if method is None:
        if epsilon is not None or steps is not None:
            raise click.UsageError("--epsilon and --attack-steps need --attack.")
        return None
    from mslite.learning.attacks import Attack

    return Attack(model, epsilon, method, steps)


def open_model(path: str, shapes: Shapes | None = None) -> Model:
    """A converted model as it is, and any other converted in memory."""
    from mslite.replay.opening import open_model

    return open_model(path, shapes)[0]


@contextmanager
def instruction_set(name: str | None) -> Iterator[None]:
    """Models that are loaded inside use this one."""
    before = os.environ.get("MSLITE_ISA", "")
    os.environ["MSLITE_ISA"] = before if name is None else name.lower()
    try:
        yield
    finally:
        os.environ["MSLITE_ISA"] = before
