"""One raw input, decoded, and what is known of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from mslite._text import folded

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
FIRST = ""
"""The name of an array that is for whichever input or output comes first."""


class Picture(NamedTuple):
    pixels: NDArray[Any]
    """uint8 RGB [height, width, 3]."""


class Sound(NamedTuple):
    wave: NDArray[Any]
    """float32 mono, in -1..1."""
    rate: int


Raw: TypeAlias = Picture | Sound | str | Arrays


@dataclass(frozen=True)
class Sample:
    """Its class is `label_name` if a model has that label, and else the number `label`."""

    name: str
    raw: Raw
    label: int | None = None
    label_name: str = ""
    values: NDArray[Any] | None = field(default=None, compare=False)
    """The numbers of an array `label`, which need not be a class."""

    def class_among(self, labels: tuple[str, ...]) -> int | None:
        return find_label(self.label_name, labels) if self.label_name and labels else self.label


def find_label(name: str, labels: tuple[str, ...]) -> int | None:
    places = _places(labels)
    return places.get(name, places.get(_plain(name)))


def class_name(number: int | None, labels: Sequence[str]) -> str:
    if number is None or number < 0:
        return "none"
    return labels[number] if number < len(labels) and labels[number] else str(number)


def names_of(label: str) -> tuple[str, ...]:
    """ImageNet's lists have lines like "n01440764 tench", and either half names the class."""
    halves = re.fullmatch(r"(n\d{8})\W+(.+)", label)
    return label, *(halves.groups() if halves else ())


@lru_cache(maxsize=4)
def _places(labels: tuple[str, ...]) -> dict[str, int]:
    places: dict[str, int] = {}
    for number, label in reversed(list(enumerate(labels))):
        places.update(dict.fromkeys(map(_plain, names_of(label)), number))
    return places | {label: number for number, label in reversed(list(enumerate(labels)))}


def _plain(name: str) -> str:
    return re.sub(r"[-_\s]+", " ", folded(name)).strip()
