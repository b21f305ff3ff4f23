"""mslite demo"""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

import click

from mslite.cli import options
from mslite.cli.output import print_json, say


@click.command()
@click.argument("folder", default="mslite-demo")
@options.as_json
@click.pass_context
def demo(context: click.Context, folder: str, as_json: bool) -> None:
    """Train, shrink, check, run and tune a small model, in FOLDER. [default: mslite-demo]"""
    from mslite.demo.story import tell

    def execute(arguments: Sequence[str]) -> None:
        context.find_root().command.main(arguments, "mslite", standalone_mode=False)

    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        report = tell(folder, say, execute)
    if as_json:
        print_json({"report": str(report)})
    else:
        say()
        say(f"Open the report in a browser: {report}")
