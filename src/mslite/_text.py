"""Text, label lists, CSV tables and TOML, in the forms that editors and spreadsheets save."""

import codecs
import csv
import difflib
import io
import re
import tomllib
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from mslite._files import PathLike, reading
from mslite.errors import Error, quoted

MAX_TEXT_BYTES = 1 << 28

# UTF-32's mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_DELIMITERS = "\t;,|"  # A tie goes to the one that is least likely inside a cell.
_TITLE_ROWS = 20
_HARD_SPACE = "\xa0"  # What text pasted from a web page has for some spaces.


def read_text(path: PathLike) -> str:
    """The file's text, with every line ending as a line feed."""
    with reading(path) as file:
        data = b""
        while len(data) <= MAX_TEXT_BYTES and (more := file.read(max(len(data), 1 << 16))):
            data += more
    if len(data) > MAX_TEXT_BYTES:
        raise Error(f"'{path}' is larger than the limit for text, {MAX_TEXT_BYTES >> 20} MiB")
    try:
        text = _decode(data)
    except UnicodeDecodeError as error:
        raise Error(f"'{path}' is not text, at byte {error.start}", "save it as UTF-8") from None
    if "\0" in text:
        raise Error(f"'{path}' is not plain text", "save it as text or CSV, in UTF-8")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Joined files have marks at later lines too, and DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return data.decode(encoding)
    even, odd = data[::2].count(0), data[1::2].count(0)
    if max(even, odd) > len(data) / 8 and min(even, odd) < max(even, odd) / 8:
        return data.decode("utf-16-le" if odd > even else "utf-16-be")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252")


def read_labels(path: PathLike, count: int | None = None) -> list[str]:
    """One label a line. Blank lines are dropped, unless they are needed to make `count` labels.

    Some lists hold the place of an unused class with a blank line.
    """
    lines = [line.strip() for line in read_text(path).replace(_HARD_SPACE, " ").split("\n")]
    labels = [line for line in lines if line]
    if not labels:
        raise Error(f"'{path}' has no labels", "write one label on each line")
    while not lines[-1]:
        lines.pop()
    if len(lines) != count:
        lines = lines[lines.index(labels[0]) :]
    return lines if len(lines) == count else labels


class Row(NamedTuple):
    line: int
    cells: tuple[str, ...]


def read_table(path: PathLike, columns: Sequence[Collection[str]]) -> list[Row]:
    """The cells of some columns, each given as the headings that it may have, best first.

    Without a header the columns are the first ones, in order. An absent cell is "".
    """
    text = read_text(path)
    delimiters = _DELIMITERS
    if declared := re.match(r'"?sep=(.)"?[,;\t ]*(?=\n)', text, re.IGNORECASE):
        delimiters, text = declared[1], text[declared.end() :]

    def fitness(delimiter: str) -> tuple[bool, int]:
        rows = _split(text[: 1 << 16], delimiter, path)
        return bool(_header(rows, columns)), sum(len(row.cells) >= len(columns) for row in rows)

    rows = _split(text, max(delimiters, key=fitness), path)
    places: Sequence[int] = range(len(columns))
    if found := _header(rows, columns):
        header, places = found
        rows = [row for row in rows if row.line > header.line and row.cells != header.cells]
    elif rows:
        header = rows[0]
    for line, cells in rows:
        if any("\n" in cells[place] for place in places if place < len(cells)):
            raise Error(f"'{path}', line {line}: a cell runs over lines", "close its quote")
        if any(cells[max(len(header.cells), len(columns)) :]):
            raise Error(
                f"'{path}', line {line}: it has more cells than line {header.line}",
                "put double quotes around a cell that holds the separator",
            )
    return [
        Row(line, tuple(cells[place] if place < len(cells) else "" for place in places))
        for line, cells in rows
    ]


def _split(text: str, delimiter: str, path: PathLike) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    try:
        for record in reader:
            cells = tuple(cell.strip() for cell in record)
            if any(cells) and not (cells[0].startswith("#") and not any(cells[1:])):
                rows.append(Row(line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise Error(f"'{path}', line {line}: {error}", "close the quote that it opens") from None
    return rows


def _header(
    rows: Sequence[Row], columns: Sequence[Collection[str]]
) -> tuple[Row, list[int]] | None:
    """The header, which may follow a title, and where each column is in it."""
    for row in rows[:_TITLE_ROWS]:
        headings = [_key(cell.lstrip("#")) for cell in row.cells]
        matches = [[headings.index(x) for x in map(_key, c) if x in headings] for c in columns]
        if all(matches):
            return row, [places[0] for places in matches]
    return None


def read_toml(path: PathLike) -> dict[str, Any]:
    """Keys stay as written, since some are the user's own names. See `known_keys`."""
    text = read_text(path)
    try:
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(text)
        return tomllib.loads(text.replace(_HARD_SPACE, " "))
    except RecursionError:
        raise Error(f"'{path}' is nested too deeply") from None
    except ValueError as error:
        raise Error(
            f"'{path}' is not valid TOML: {error}",
            "write key = value, with text in straight quotes ('single' ones for a Windows path), "
            "true and false in lower case, and a point in decimals",
        ) from None


def known_keys(table: object, known: Collection[str], where: str) -> dict[str, Any]:
    """The table with its keys spelled as in `known`. `where` is like "[image] of 'a.toml'"."""
    if not isinstance(table, Mapping):
        raise Error(f"{where} must be a table of options, not {table!r}")
    result = {}
    for written, value in table.items():
        key = choose(written, known, f"option in {where}")
        if key in result:
            raise Error(f"option '{key}' is given twice in {where}")
        result[key] = value
    return result


def choose(value: object, choices: Collection[str], what: str) -> str:
    """The choice that `value` spells, in any letter case, and with dashes or underscores."""
    if isinstance(value, str) and value in choices:
        return value
    spellings = {_key(choice): choice for choice in choices}
    key = _key(str(value))
    if key in spellings:
        return spellings[key]
    remedy = f"use one of {abridged(list(choices), 20)}"
    if nearest := difflib.get_close_matches(key, spellings, n=1, cutoff=0.5):
        remedy = f"did you mean '{spellings[nearest[0]]}'? Otherwise {remedy}"
    raise Error(f"'{value}' is not a known {what}", remedy)


def abridged(names: Sequence[object], most: int = 5) -> str:
    return quoted(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def folded(name: str) -> str:
    """One form for every letter case and Unicode normalization of a name."""
    return unicodedata.normalize("NFKC", name).casefold()


@lru_cache(1 << 16)
def _key(name: str) -> str:
    return re.sub(r"[-_\s]+", "", folded(name))
