"""The kinds of samples, and how far a model may stray on each."""

import struct
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import NamedTuple

from mslite._text import choose
from mslite.errors import Error

# Files store a tag as its place in this list.
STORED_TAGS = TYPICAL, BOUNDARY, PAST_FAILURE, HIGH_RISK = (
    "typical",
    "boundary",
    "past-failure",
    "high-risk",
)
# An attack ends near a decision's boundary. A file stores such a sample as a boundary one with a
# mark, and it has that tag's tolerances, so the C library and older releases can check it.
ADVERSARIAL = "adversarial"
TAGS = *STORED_TAGS, ADVERSARIAL


class Tolerance(NamedTuple):
    """`error` is relative to the golden output's size, and `changed` is a share of the samples."""

    error: float
    changed: float


# Float results differ by up to 1e-5 between runtimes, and a mistake in preprocessing by 1e-2 or
# more. A boundary sample is nearly a tie, so an allowed error can change its decision.
DEFAULTS = {
    TYPICAL: Tolerance(1e-3, 0),
    BOUNDARY: Tolerance(1e-3, 1),
    PAST_FAILURE: Tolerance(1e-3, 0),
    HIGH_RISK: Tolerance(1e-3, 0),
}
# The typical error of each lossy step, as a relative error of the worst sample and a share of
# changed decisions, with room to spare. The steps of one model add up.
LOSSY = {
    "fp16": Tolerance(0.02, 0.01),
    "w8": Tolerance(0.15, 0.03),
    "dynamic": Tolerance(0.3, 0.05),
    "int8": Tolerance(0.3, 0.05),
    "auto": Tolerance(0.3, 0.05),
    "w4": Tolerance(0.6, 0.15),
    "prune": Tolerance(1, 0.25),
    "sparsity": Tolerance(1, 0.25),
}
_STORED = struct.Struct("<2d")
ByTag = float | Mapping[str, float] | None


def encode_tolerances(steps: Iterable[str]) -> bytes:
    """The attachment of a model that these lossy steps have made."""
    error, changed = map(sum, zip(*(LOSSY[step] for step in steps), strict=True))
    shares = {TYPICAL: min(changed, 1), BOUNDARY: 1}
    return b"".join(_STORED.pack(error, shares.get(tag, 0)) for tag in STORED_TAGS)


def default_tolerances(attached: bytes) -> dict[str, Tolerance]:
    if len(attached) != _STORED.size * len(STORED_TAGS):
        return DEFAULTS
    return dict(zip(STORED_TAGS, map(Tolerance._make, _STORED.iter_unpack(attached)), strict=True))


def stored_tag(tag: str) -> str:
    return BOUNDARY if tag == ADVERSARIAL else tag


def tag_named(name: object) -> str:
    return choose(name, TAGS, "tag")


def by_tag(given: ByTag, option: str) -> dict[str, float]:
    """One number stands for every tag."""
    if given is None:
        return {}
    listed = given if isinstance(given, Mapping) else dict.fromkeys(STORED_TAGS, given)
    most = 1 if option == "max_changed" else float("inf")
    if not all(isinstance(x, Real) and 0 <= x <= most for x in listed.values()):
        raise Error(f"{option} takes numbers from 0 to {most}, not {given!r}")
    numbers = {tag_named(tag): float(x) for tag, x in listed.items()}
    if ADVERSARIAL in numbers:
        raise Error(f"adversarial samples have the {option} of boundary ones", "set that")
    if option == "max_changed" and numbers.pop(HIGH_RISK, 0) and isinstance(given, Mapping):
        raise Error("a high-risk sample may never change its decision")
    return numbers
