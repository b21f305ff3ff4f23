"""The sections of a processing file. A model stores them with their defaults filled in."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from mslite._files import PathLike
from mslite._text import known_keys, read_toml
from mslite.converter.processing.options import (
    flag,
    number,
    one_of,
    option,
    read_section,
    several,
    text,
    whole,
)
from mslite.errors import Error

MAX_SIDE = 16384
INTERPOLATIONS = ("bilinear", "bicubic", "lanczos", "box", "nearest")
LAYOUTS = ("nchw", "nhwc", "ncwh", "nwhc")
_SOURCES = ("rgb", "bgr", "rgba", "bgra", "nv21", "nv21-video")


def _size(value: object) -> int | tuple[int, int]:
    sides = several(whole(1, MAX_SIDE), 1, 2)(value)
    return sides[0] if len(sides) == 1 else sides  # type: ignore[no-any-return]


def _threshold(value: object) -> float | dict[str, float]:
    if isinstance(value, Mapping):
        return {str(label): number(least) for label, least in value.items()}
    return number(value)


@dataclass(frozen=True)
class Image:
    input: str | None = option(text)
    source: str = option(one_of(*_SOURCES), "rgb")
    resize: int | tuple[int, int] | None = option(_size)
    letterbox: bool = option(flag, False)
    crop: int | tuple[int, int] | None = option(_size)
    multiple: int = option(whole(1, MAX_SIDE), 1)
    resize_rounding: str | None = option(one_of("down", "nearest"))
    crop_rounding: str = option(one_of("even", "down"), "even")
    fill: tuple[int, ...] = option(several(whole(0, 255), 1, 3), (0,))
    interpolation: str = option(
        one_of(*INTERPOLATIONS, linear="bilinear", cubic="bicubic", area="box"), "bilinear"
    )
    antialias: bool = option(flag, True)
    color: str | None = option(one_of("rgb", "bgr", "gray", grey="gray", grayscale="gray"))
    range: tuple[float, float] | None = option(several(number, 2))
    mean: tuple[float, ...] = option(several(number, 1, 3), (0.0,))
    std: tuple[float, ...] = option(several(number, 1, 3), (1.0,))
    layout: str | None = option(one_of(*LAYOUTS, chw="nchw", hwc="nhwc"))


@dataclass(frozen=True)
class Text:
    tokenizer: str = option(text, "tokenizer.json")
    max_length: int | None = option(whole(1, 1 << 24))


@dataclass(frozen=True)
class Scores:
    output: str | None = option(text)
    label_offset: int = option(whole(0, 1 << 24), 0)
    softmax: bool = option(flag, False)
    sigmoid: bool = option(flag, False)
    top_k: int | None = option(whole(1, 1 << 24))
    threshold: float | dict[str, float] | None = option(_threshold)


SECTIONS: dict[str, type] = {"image": Image, "text": Text, "scores": Scores}


@dataclass(frozen=True)
class Processing:
    image: Image | None = None
    text: Text | None = None
    scores: Scores | None = None

    @classmethod
    def read(cls, source: PathLike | Mapping[str, Any]) -> Self:
        if isinstance(source, Mapping):
            return cls.of(source, "the processing", Path())
        return cls.of(read_toml(source), f"'{source}'", Path(source).parent)

    @classmethod
    def of(cls, tables: object, where: str, folder: Path) -> Self:
        """`folder` is what the paths in it start from."""
        for kind, section in SECTIONS.items():
            if isinstance(tables, Mapping) and (stray := tables.keys() & section.__annotations__):
                raise Error(f"'{min(stray)}' in {where} is in no section", f"put it under [{kind}]")
        sections: dict[str, Any] = {
            name: read_section(SECTIONS[name], table, f"[{name}] of {where}")
            for name, table in known_keys(tables, SECTIONS, where).items()
        }
        if words := sections.get("text"):
            sections["text"] = replace(words, tokenizer=str(folder / words.tokenizer))
        return cls(**sections)

    def __bytes__(self) -> bytes:
        sections = {name: table for name, table in asdict(self).items() if table}
        return json.dumps(sections, sort_keys=True).encode() if sections else b""
