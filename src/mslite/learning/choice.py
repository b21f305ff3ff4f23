"""What `--trainable` and its companions ask for."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from mslite.errors import Error

DEFAULT_RANK, MAX_RANK = 4, 256


@dataclass(frozen=True)
class Choice:
    """Patterns of the layers that learn whole, of those whose biases do, and of those that get
    adapters. `head` is the layer that gives the scores.
    """

    layers: tuple[str, ...] = ()
    biases: tuple[str, ...] = ()
    adapters: tuple[str, ...] = ()
    head: bool = False
    has_new_head: bool = False
    rank: int = DEFAULT_RANK


def read_choice(trainable: Any, has_new_head: bool, rank: Any) -> Choice | None:
    given = [trainable] if isinstance(trainable, str) else [] if trainable is None else trainable
    if not isinstance(given, list | tuple) or not all(isinstance(x, str) and x for x in given):
        raise Error(f"--trainable takes all, head, biases, adapters or a pattern, not {given!r}")
    found: dict[str, list[str]] = {"layers": [], "biases": [], "adapters": []}
    for text in given:
        kind, _, pattern = text.partition(":")
        if kind in ("biases", "adapters"):
            found[kind].append(pattern or "*")
        elif text != "head":
            found["layers"].append("*" if text == "all" else text)
    if rank is not None and not found["adapters"]:
        raise Error("--adapter-rank has no effect here", "add --trainable adapters")
    if rank is not None and not (isinstance(rank, Integral) and 1 <= int(rank) <= MAX_RANK):
        raise Error(f"--adapter-rank takes a number from 1 to {MAX_RANK}, not {rank!r}")
    if not given and not has_new_head:
        return None
    layers, biases, adapters = map(tuple, found.values())
    head = has_new_head or "head" in given
    return Choice(layers, biases, adapters, head, has_new_head, int(rank or DEFAULT_RANK))
