"""Declaring a section of a TOML file, and checking the values that a user gives it."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import field, fields
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any, TypeVar

from mslite._text import choose, known_keys
from mslite.errors import Error

Section = TypeVar("Section")
Check = Callable[[Any], Any]
"""Gives the value in its one stored form, or raises ValueError with what it should be."""


def option(check: Check, default: Any = None) -> Any:
    return field(default=default, metadata={"check": check})


def read_section(kind: type[Section], table: object, where: str) -> Section:
    declared: Any = kind
    checks = {x.name: x.metadata["check"] for x in fields(declared) if x.metadata}
    values = {}
    for key, value in known_keys(table, checks, where).items():
        try:
            values[key] = None if value is None else checks[key](value)
        except ValueError as error:
            raise Error(f"'{key}' in {where} must be {error}, not {value!r}") from None
        except Error as error:
            raise Error(f"'{key}' in {where}: {error}") from None
    return kind(**{key: value for key, value in values.items() if value is not None})


def text(value: object) -> str:
    if not isinstance(value, str | PurePath):
        raise ValueError("text in quotes")
    return str(value)


def _unquoted(value: Any) -> Any:
    """What a number or a flag in quotes stands for."""
    if isinstance(value, str):
        with suppress(ValueError):
            return float(value)
        return {"true": True, "false": False}.get(value.strip().lower(), value)
    return value


def flag(value: object) -> bool:
    value = _unquoted(value)
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def number(value: Any) -> float:
    value = _unquoted(value)
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError("a number")
    return float(value)


def between(least: float, most: float) -> Check:
    def check(value: object) -> float:
        if not least <= number(value) <= most:
            raise ValueError(f"a number from {least:g} to {most:g}")
        return number(value)

    return check


def whole(least: int, most: int) -> Check:
    def check(value: Any) -> int:
        value = _unquoted(value)
        is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
        if isinstance(value, bool) or not is_whole or not least <= value <= most:
            raise ValueError(f"a whole number from {least} to {most}")
        return int(value)

    return check


def one_of(*choices: str, **aliases: str) -> Check:
    def check(value: object) -> str:
        spelled = aliases.get(str(value).lower(), value)
        return choose(spelled, choices, "value")

    return check


def several(check: Check, *counts: int) -> Check:
    """A list with one of these lengths, or with any but 0. A bare value is a list of one."""

    def check_each(value: Any) -> tuple[Any, ...]:
        listed = value.tolist() if hasattr(value, "tolist") else value
        listed = listed if isinstance(listed, list | tuple) else [listed]
        if not listed or (counts and len(listed) not in counts):
            raise ValueError(f"a list of {' or '.join(map(str, counts)) or 'numbers'}")
        return tuple(map(check, listed))

    return check_each
