"""A model's accuracy on labelled samples, and its confusion matrix."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from mslite._progress import tracked
from mslite._text import choose
from mslite.errors import Error
from mslite.replay.opening import open_cases
from mslite.samples.decisions import class_count, decision
from mslite.samples.runner import Runner
from mslite.samples.sample import Sample, class_name

NORMAL_QUANTILE = 1.96  # Of a 95% interval.


@dataclass(frozen=True)
class Evaluation:
    """`counts` is by (label, decision)."""

    counts: Counter[tuple[int, int]]
    labels: tuple[str, ...]

    @property
    def classes(self) -> list[int]:
        """Those that occur, with -1 for no decision at the end."""
        return sorted({n for pair in self.counts for n in pair}, key=lambda n: (n < 0, n))

    def correct(self, offset: int = 0) -> int:
        return sum(n for (label, found), n in self.counts.items() if found - label == offset)

    def likely_offset(self) -> int:
        """The model's class minus the samples', if a shift of one explains the errors."""
        offset = max((1, -1), key=self.correct)
        is_likely = self.correct(offset) > max(self.counts.total() / 2, 3 * self.correct(), 2)
        return offset if is_likely else 0

    def to_dict(self) -> dict[str, Any]:
        total, classes = self.counts.total(), self.classes
        actual, decided = Counter[int](), Counter[int]()
        for (label, found), count in self.counts.items():
            actual[label] += count
            decided[found] += count
        return {
            "samples": total,
            "correct": self.correct(),
            "accuracy": self.correct() / total,
            "interval": _wilson_interval(self.correct(), total),
            "classes": [
                {
                    "class": n,
                    "label": class_name(n, self.labels),
                    "samples": actual[n],
                    "recall": self.counts[n, n] / actual[n] if actual[n] else None,
                    "precision": self.counts[n, n] / decided[n] if decided[n] else None,
                }
                for n in classes
            ],
            "confusion": [[self.counts[label, found] for found in classes] for label in classes],
        }


def evaluate(runner: Runner, samples: Any) -> Evaluation:
    counts, (total, cases) = Counter[tuple[int, int]](), open_cases(samples, runner)
    for case, _ in tracked(cases, total, "Evaluating"):
        label, outputs = _label(case.sample, runner.labels), runner.run(case.sample)[1]
        if (found := decision(outputs, runner.roles)) is None:
            raise Error(
                "the model's first output is neither a class nor a score for each class",
                "for a single score, convert with a threshold under [scores]",
            )
        count = class_count(outputs, runner.roles)
        if not -1 <= label < count:
            raise Error(
                f"sample '{case.sample.name}' has label {label}, but the model has {count} classes",
                "count classes from 0; starting at 1 is a label offset",
            )
        counts[label, found] += 1
    return Evaluation(counts, runner.labels)


def _label(sample: Sample, labels: tuple[str, ...]) -> int:
    if (number := sample.class_among(labels)) is not None:
        return number
    if sample.label_name and labels:
        what = f"class (it is the label of '{sample.name}')"
        return labels.index(choose(sample.label_name, labels, what))
    if sample.label_name:
        cause = f"sample '{sample.name}' has the label '{sample.label_name}'"
        raise Error(cause, "convert the model with --labels, or label samples by number")
    raise Error(
        f"sample '{sample.name}' has no label",
        "give it a row in labels.csv (file,label), a class's folder, or a 'label' in the .npz",
    )


def _wilson_interval(correct: int, total: int) -> list[float]:
    z = NORMAL_QUANTILE
    spread = z * math.sqrt(correct * (total - correct) / total + z * z / 4)
    return [min(max((correct + z * z / 2 + x) / (total + z * z), 0), 1) for x in (-spread, spread)]
