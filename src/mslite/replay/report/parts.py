"""The pieces that the page lays out."""

from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup


class Table(NamedTuple):
    """Cells are shown as text. A header that ends in ">" is a column of numbers."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""


class Tile(NamedTuple):
    title: str
    after: str
    before: str = ""
    change: str = ""


class Chart(NamedTuple):
    """`shows_table` where the plot alone says too little; otherwise the table is folded."""

    title: str
    plot: Markup
    table: Table
    shows_table: bool
