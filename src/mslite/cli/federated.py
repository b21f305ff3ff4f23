"""mslite federated"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

import click

from mslite.cli import options
from mslite.cli.output import note, print_json, say, share_text, size_text

Command = TypeVar("Command", bound=Callable[..., None])
_ADDRESS = "127.0.0.1:9092"


def _choice(flag: str, names: str, text: str) -> Any:
    """The first is the default."""
    choices = click.Choice(names.split(), case_sensitive=False)
    return click.option(flag, type=choices, default=names.split()[0], show_default=True, help=text)


def _number(
    flag: str, kind: type, metavar: str, text: str, default: float | None = None
) -> Callable[[Command], Command]:
    return click.option(
        flag, type=kind, metavar=metavar, default=default, show_default=True, help=text
    )


_ROUND_OPTIONS = (
    click.option("--rounds", type=int, metavar="N", required=True, help="How many, in all."),
    click.option("-o", "--output", metavar="OUT.msl", required=True, help="The trained model."),
    _number("--epochs", int, "N", "A client's passes over its samples in each round. [default: 5]"),
    _number("--lr", float, "RATE", "The clients' learning rate. [default: the model's own]"),
    _choice("--strategy", "fedadam fedavg fedprox", "How updates move the weights."),
    _number("--server-lr", float, "RATE", "The size of the server's step."),
    _number("--proximal", float, "MU", "FedProx's pull toward the server's weights."),
    _choice("--aggregate", "mean trimmed median", "The last two withstand poisoned updates."),
    _number("--fraction", float, "SHARE", "The share of clients that a round draws.", 1.0),
    _number("--quorum", int, "N", "A round with fewer updates changes nothing. [default: 2]"),
    click.option(
        "--compress",
        type=click.Choice(["int8", "int4", "int2"]),
        help="Send updates in fewer bits.",
    ),
    _number("--max-norm", float, "LENGTH", "Reject longer updates."),
    _number("--privacy", float, "EPSILON", "Make the rounds private, on this budget."),
    _number("--delta", float, "CHANCE", "The budget's other half. [default: 1e-5]"),
    _number("--noise", float, "MULTIPLIER", "[default: the least that the budget allows]"),
    _number("--clip", float, "LENGTH", "What a private round cuts each update to."),
    click.option("--secure", is_flag=True, help="Let the server see only the updates' mean."),
    _number("--seed", int, "N", "For the draw of clients and the order of samples.", 0),
    click.option("--validation", metavar="SAMPLES", help="Evaluate on these after each round."),
    click.option("--replay", metavar="SET.replay", help="Its high-risk samples gate each round."),
    click.option("--checkpoint", metavar="FILE", help="Store each round here, and resume from it."),
    options.report,
    options.as_json,
)


def _round_options(command: Command) -> Command:
    for option in reversed(_ROUND_OPTIONS):
        command = option(command)
    return command


def _taken(kind: Any, given: dict[str, Any]) -> Any:
    """A dataclass, of the options that are its fields."""
    return kind(**{field.name: given.pop(field.name) for field in fields(kind)})


def _show(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(facts)
        return
    say(f"Wrote {facts['output']}, from round {facts['published_round']} of {facts['rounds']}.")
    if facts["accuracy"] is not None:
        say(f"Validation accuracy: {share_text(facts['accuracy'])}")
    say(f"Uploaded by all clients: {size_text(facts['upload_bytes'])}")
    if spent := facts["privacy"]:
        say(f"Privacy spent: epsilon {spent['epsilon']:.3g} at delta {spent['delta']:g}")


@click.group()
def federated() -> None:
    """Train one model on many devices, whose samples stay where they are."""


@federated.command()
@click.argument("model", metavar="MODEL.msl")
@click.option("--clients", metavar="FOLDER", required=True, help="One SAMPLES for each client.")
@options.threads
@_round_options
def simulate(model: str, clients: str, threads: int | None, as_json: bool, **given: Any) -> None:
    """Run a server and its clients in this process."""
    from mslite.federated.rounds import Files
    from mslite.federated.settings import Settings
    from mslite.federated.simulation import simulate

    settings, files = _taken(Settings, given), _taken(Files, given)
    _show(simulate(model, clients, settings, files, note, threads), as_json)


@federated.command()
@click.argument("folder")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option(
    "--server",
    metavar="HOST:PORT",
    default=_ADDRESS,
    show_default=True,
    help="Where these clients will find the server.",
)
@options.as_json
def keys(folder: str, names: tuple[str, ...], server: str, as_json: bool) -> None:
    """Make a key file for each NAME, and the server's keys if FOLDER has none."""
    from mslite.federated.keys import make_keys

    paths = [str(path) for path in make_keys(folder, names, server)]
    if as_json:
        print_json({"keys": paths})
        return
    say("Hand each of these to its client, and to nobody else:")
    for path in paths:
        say(f"  {path}")


@federated.command()
@click.argument("model", metavar="MODEL.msl")
@click.option("--keys", metavar="FOLDER", required=True, help="Made by `mslite federated keys`.")
@click.option("--listen", metavar="HOST:PORT", default=_ADDRESS, show_default=True)
@_number("--deadline", float, "SECONDS", "How long a round waits for updates.", 300)
@_number("--wait", float, "SECONDS", "How long the first round waits for more than a quorum.", 30)
@_round_options
def server(model: str, keys: str, as_json: bool, **given: Any) -> None:
    """Lead rounds over TLS. It resumes from its checkpoint, by default OUT.msl.rounds."""
    from mslite.federated.rounds import Files
    from mslite.federated.server import serve
    from mslite.federated.settings import Settings

    given["checkpoint"] = given["checkpoint"] or f"{given['output']}.rounds"
    settings, files = _taken(Settings, given), _taken(Files, given)
    _show(serve(model, keys, settings, files, note, **given), as_json)


@federated.command()
@click.argument("model", metavar="MODEL.msl")
@click.argument("samples")
@click.option("--key", metavar="NAME.key", required=True, help="Made by `mslite federated keys`.")
@click.option("--server", metavar="HOST:PORT", help="[default: the one in the key file]")
@click.option("-o", "--output", metavar="OUT.msl", help="Write the model that the rounds end with.")
@click.option("--secure", is_flag=True, help="Refuse rounds without secure aggregation.")
@_number("--patience", float, "SECONDS", "How long the server may be out of reach.", 600)
@options.threads
@options.as_json
def client(model: str, samples: str, key: str, as_json: bool, **given: Any) -> None:
    """Join a server's rounds with local samples."""
    from mslite.federated.client import join

    facts = join(model, samples, key, note, **given)
    if as_json:
        print_json(facts)
    else:
        written = f" Wrote {facts['output']}." if facts["output"] else ""
        say(f"Trained in {facts['rounds']} rounds.{written}")


@federated.command()
@click.argument("folder", default="mslite-federated-demo")
@options.as_json
def demo(folder: str, as_json: bool) -> None:
    """Run a server, two Python clients and a Java client on this machine, in FOLDER."""
    from mslite.demo.federation import federate

    _show(federate(folder, note), as_json)
