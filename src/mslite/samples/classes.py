"""From labels as people write them to class numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mslite._text import choose, folded
from mslite.errors import Error
from mslite.samples.sample import names_of


def as_numbers(labels: Iterable[str]) -> dict[str, int]:
    """Those labels that are class numbers, which programs write as 3, 3.0, 3,00 or 3e+00."""
    values = {label: _number(label) for label in labels}
    return {x: int(n) for x, n in values.items() if n is not None and n >= 0 and n.is_integer()}


def _number(label: str) -> float | None:
    text = folded(label)
    if re.fullmatch(r"[-+]?[0-9]{1,15}(\.[0-9]*|,[0-9]{1,2})?(e[-+]0[0-9])?", text):
        return float(text.replace(",", "."))
    return None


def typed_classes(labels: Sequence[str], used: Mapping[str, Path]) -> list[str]:
    """The class names of a table, where a slip in one cell must not become a class."""
    numbers = as_numbers(used)
    for label, sample in used.items():
        is_fraction = not (_number(label) or 0.0).is_integer()
        if label not in numbers and (is_fraction or len(numbers) > len(used) / 2):
            raise Error(
                f"'{sample}' has label '{label}', which is not a class number",
                "correct it in labels.csv, or give the list of classes if these are their names",
            )
    spellings: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        # Single letters are classes of their own in each case.
        spellings.setdefault(folded(label) if len(label) > 1 else label, label)
    return sorted(spellings.values())


def look_up(used: Mapping[str, Path], classes: Sequence[str]) -> dict[str, int]:
    """The number of each label. `used` has a sample for each, to name in errors."""
    numbers = as_numbers(used)
    if used.keys() <= numbers.keys() and not used.keys() <= set(classes):
        for label, sample in used.items():
            if numbers[label] >= len(classes):
                raise Error(
                    f"'{sample}' has label {label}, but there are only {len(classes)} classes",
                    "count classes from 0",
                )
        return numbers
    places = defaultdict(list)
    for place, line in enumerate(classes):
        for name in names_of(line):
            places[name].append(place)
    result = {}
    for label, sample in used.items():
        what = f"class (it is the label of '{sample}')"
        result[label], *others = places[choose(label, places, what)]
        if others:
            raise Error(f"several classes are called '{label}'", "label samples by number")
    return result
