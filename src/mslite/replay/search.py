"""What the searches for a mistake in the inputs share: the samples to try, and how to judge."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mslite._dtypes import is_discrete
from mslite._progress import tracked
from mslite.errors import Error
from mslite.ir.types import Array
from mslite.replay.cases import Case
from mslite.replay.checking import Result, judge
from mslite.replay.comparison import Difference, by_name, magnitude
from mslite.replay.output_suspects import evident_suspect, score_pair
from mslite.samples.sample import Arrays

Attempt = Callable[[Case], Arrays]
"""Gives the model's outputs for a sample that is prepared in some other way."""
_TRIED_SAMPLES, _TRIED_DECISIONS = 3, 12
WORST_LOSS = 1e3


class Search:
    """Judges attempts on the worst samples, with any evident mistake in the scores undone."""

    def __init__(self, result: Result) -> None:
        self.result, self.second_cause = result, evident_suspect(result)
        failing = result._failing()
        numeric = [index for index in failing if result._rows[index].difference.error]
        self.has_numbers, self._failing_count = bool(numeric), len(failing)
        tried = numeric[:_TRIED_SAMPLES] or failing[:_TRIED_DECISIONS]
        self.cases = [result._set._case(index) for index in tried]
        self.tolerance = min(result._tolerances[case.tag].error for case in self.cases)
        # Well inside the tolerance, so that a setting that nearly fits cannot hide the right one.
        self.enough = min(self.tolerance, 1e-3) / 20

    def loss(self, attempt: Attempt) -> float:
        found = [self.difference(attempt, case) for case in self.cases]
        losses = [min(x.error, WORST_LOSS) if self.has_numbers else x.changed for x in found]
        return float(np.mean(losses))

    def difference(self, attempt: Attempt, case: Case) -> Difference:
        scales = {} if self.second_cause else self.result._set._head.scales
        try:
            return judge(*self._aligned(attempt, case), self.result._runner, scales).difference
        except Error:
            return Difference(math.inf, changed=True)

    def residuals(self, attempt: Attempt) -> Array:
        parts: list[Any] = [[0.0]]
        for case, found in (self._aligned(attempt, case) for case in self.cases):
            parts += [
                (found[name].astype(np.float64).ravel() - y.ravel()) / (magnitude(y) or 1)
                for name, y in by_name(case.outputs, found).items()
                if name in found and found[name].size == y.size and not is_discrete(y)
            ]
        return np.asarray(np.nan_to_num(np.concatenate(parts), posinf=0, neginf=0))

    def conclusion(self, attempt: Attempt, cause: str, condition: str, before: float) -> list[str]:
        """Names the cause, if the whole set bears it out. `before` is the loss without it."""
        recorded, left = self.result._set, 0
        for case in tracked(recorded._cases(), len(recorded), "Trying other settings"):
            found, limit = self.difference(attempt, case), self.result._tolerances[case.tag]
            left += found.error > limit.error or (found.changed and not limit.changed)
        # Any change tips a few decisions the right way, so it has to mend the set as a whole.
        if left > self._failing_count / (1 if self.has_numbers else 3):
            return []
        lines = [self.second_cause.explanation] if self.second_cause else []
        if not left:
            lead = "Second cause" if lines else "Cause"
            return [*lines, f"{lead}: the {cause}. It {'then ' * bool(lines)}passes {condition}."]
        return [
            *lines,
            f"Likely cause: the {cause}. The error falls from {before:.2g} to "
            f"{self.loss(attempt):.2g} {condition}, but {left} samples still fail.",
        ]

    def _aligned(self, attempt: Attempt, case: Case) -> tuple[Case, Arrays]:
        found = attempt(case)
        if self.second_cause and (pair := score_pair(case, found, self.result._runner.roles)):
            name, (golden, scores) = pair[0], self.second_cause.align(*pair[1])
            return replace(case, outputs={name: golden}), {name: scores}
        return case, found
