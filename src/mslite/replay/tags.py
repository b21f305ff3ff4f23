"""The kinds of samples, and how far a model may stray on each."""

from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

from mslite._text import choose
from mslite.errors import Error

# Files store a tag as its place in this list.
TAGS = TYPICAL, BOUNDARY, PAST_FAILURE, HIGH_RISK = (
    "typical",
    "boundary",
    "past-failure",
    "high-risk",
)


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
ByTag = float | Mapping[str, float] | None


def tag_named(name: object) -> str:
    return choose(name, TAGS, "tag")


def by_tag(given: ByTag, option: str) -> dict[str, float]:
    """One number stands for every tag."""
    if given is None:
        return {}
    listed = given if isinstance(given, Mapping) else dict.fromkeys(TAGS, given)
    most = 1 if option == "max_changed" else float("inf")
    if not all(isinstance(x, Real) and 0 <= x <= most for x in listed.values()):
        raise Error(f"{option} takes numbers from 0 to {most}, not {given!r}")
    numbers = {tag_named(tag): float(x) for tag, x in listed.items()}
    if option == "max_changed" and numbers.pop(HIGH_RISK, 0) and isinstance(given, Mapping):
        raise Error("a high-risk sample may never change its decision")
    return numbers
