"""The `mslite` command. Exit status: 0 done, 1 a check failed, 2 bad input or usage."""

import io
import json
import sys
import warnings
from collections.abc import Sequence

import click

import mslite
from mslite.cli.bench import bench
from mslite.cli.build import build
from mslite.cli.convert import convert
from mslite.cli.demo import demo
from mslite.cli.eval import evaluate
from mslite.cli.federated import federated
from mslite.cli.finetune import finetune
from mslite.cli.inspect import inspect
from mslite.cli.output import note, printable
from mslite.cli.replay import replay
from mslite.cli.run import run

_INTERRUPTED = 130


@click.group(
    commands=[convert, run, inspect, bench, evaluate, replay, finetune, federated, build, demo],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(mslite.__version__, prog_name="mslite")
def commands() -> None:
    """Convert a trained model, check that it gives the same answers, and run it."""


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a name's characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            commands.main(arguments, "mslite", standalone_mode=False)
        return
    except click.ClickException as error:
        error.show()
        message, status = error.format_message(), 2
    except click.Abort:
        message, status = "interrupted", _INTERRUPTED
    except (mslite.Error, MemoryError) as error:
        message = str(error) or "out of memory"
        status = 1 if isinstance(error, mslite.CheckError) else 2
        click.echo("Error: " + "\n".join(map(printable, message.splitlines())), err=True)
    if "--json" in arguments:
        click.echo(json.dumps({"error": message}))
    sys.exit(status)
