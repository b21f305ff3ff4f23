"""Results go to standard output, and remarks to standard error. A model's names stay text."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from mslite._display import printable as printable
from mslite._display import share_text as share_text
from mslite._display import size_text as size_text

# A pipe gets whole lines, however long a layer's name is.
_PIPE_WIDTH = 4096


def say(line: str = "") -> None:
    click.echo(printable(line))


def note(line: str) -> None:
    click.echo(printable(line), err=True)


def print_json(facts: Mapping[str, Any]) -> None:
    click.echo(json.dumps(facts, allow_nan=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that ends in ">" is a column of numbers."""
    columns = (
        Column(
            Text(printable(header.removesuffix(">"))),
            justify="right" if header[-1] == ">" else "left",
            overflow="fold",
        )
        for header in headers
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=_PIPE_WIDTH)).print(table)


def shape_text(shape: Sequence[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def shapes_text(shapes: Mapping[str, Sequence[object]]) -> str:
    return ", ".join(f"{name} {shape_text(shape)}" for name, shape in shapes.items()) or "no inputs"
