"""Measures what a changed graph has lost against the float model, and how certain that is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mslite._dtypes import is_discrete
from mslite._progress import tracked
from mslite.errors import Error
from mslite.ir.graph import Graph, Role
from mslite.ir.types import Array
from mslite.lossy import metrics, risk
from mslite.lossy.answers import answers
from mslite.lossy.examples import Examples
from mslite.lossy.metrics import Trial
from mslite.lossy.running import Program, run_example
from mslite.lossy.spool import Spool
from mslite.replay.evaluation import NORMAL_QUANTILE
from mslite.samples.decisions import (
    are_scores,
    class_count,
    decision,
    named,
    score_rows,
)

_LEAST_FOR_GAPS = 10
_LEAST_TELLING_ACCURACY = 20
_OF_ONE_OUTPUT = metrics.accuracy, metrics.agreement, metrics.characters


@dataclass(frozen=True)
class Assessment:
    """Scores are in points. `interval` holds the drop on like samples, with 95% confidence."""

    metric: str
    judged_on: str
    samples: int
    before: float
    after: float
    interval: tuple[float, float]
    closeness: float

    @property
    def drop(self) -> float:
        return round(self.before - self.after, 6)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"drop": self.drop}

    def __str__(self) -> str:
        low, high = self.interval
        differ = f"The outputs differ by {100 - self.closeness:.2g}%."
        if self.samples == 1:
            return f"{differ} That is on one input alone; to know more, give --validation samples."
        if self.metric == "accuracy" and self.before < _LEAST_TELLING_ACCURACY:
            differ += " If the labels are not this model's classes, use --metric agreement."
        return (
            f"On {self.samples} {self.judged_on}, {self.metric} goes from {self.before:.2f} to "
            f"{self.after:.2f}: a drop of {self.drop:.2f} points (95% interval {low:.2f} to "
            f"{high:.2f}). {differ}"
        )


class Judge:
    """Without a `metric`: accuracy by labels, else agreement of decisions, else closeness."""

    def __init__(self, graph: Graph, examples: Examples, judged_on: str, metric: Any) -> None:
        self.inputs, self.examples, self._judged_on = graph.inputs, examples, judged_on
        states = {port.state for port in graph.inputs}
        self._shown = {n: p.name for n, p in enumerate(graph.outputs) if p.name not in states}
        self.roles = {port.name: port.role for port in graph.outputs}
        self._expected = Spool(self._run(graph, "Running the float model"))
        self._last: tuple[Graph, Assessment, list[tuple[float, float]]] | None = None
        first = self.named(self._expected[0])
        self.decides = decision(first, self.roles) is not None
        self.notes: list[str] = []
        self.metric, self.score = metrics.metric_named(
            self._default_metric(first) if metric is None else metric
        )
        if self.score is metrics.accuracy:
            self._check_labels(first)
        else:
            self._check_can_fall(first, callable(metric))
        plain = [
            name for name in named(first, self.roles, Role.BY_TYPE) if not is_discrete(first[name])
        ]
        if self.score in _OF_ONE_OUTPUT and len(plain) > 1:
            self.notes.append(
                f"Only output '{plain[0]}' counts for {self.metric}. "
                "To judge all, use --metric closeness."
            )

    def assess(self, graph: Graph) -> Assessment:
        """`graph` has the float model's inputs and outputs."""
        return self._judged(graph)[0]

    def risk(self, graph: Graph) -> float:
        """A drop that unseen samples are unlikely to pass, and never less than the measured one."""
        assessment, gaps = self._judged(graph)
        bound = assessment.interval[1]
        if self._counts_decisions and len(gaps) == assessment.samples >= _LEAST_FOR_GAPS:
            bound = min(bound, risk.changed_points(gaps, self.score is metrics.accuracy))
        return max(bound, assessment.drop)

    @property
    def _counts_decisions(self) -> bool:
        return self.decides and self.score in (metrics.accuracy, metrics.agreement)

    def _judged(self, graph: Graph) -> tuple[Assessment, list[tuple[float, float]]]:
        if self._last and self._last[0] is graph:
            return self._last[1:]
        rows, gaps = [], []
        for n, found in enumerate(self._run(graph, "Judging")):
            expected, label = self._expected[n], self.examples.label(n)
            trial = Trial(self.named(found), self.named(expected), label, self.roles)
            before = self.score(trial._replace(found=trial.expected))
            rows.append((before, self.score(trial), metrics.closeness(trial)))
            ys = found[-1], expected[-1]
            if self._counts_decisions and _is_one_decision(ys[1]) and ys[0].shape == ys[1].shape:
                gaps.append(risk.gap_and_move(*(score_rows(y)[0] for y in ys)))
        befores, afters, close = 100 * np.array(rows).T
        low, high = _interval(befores - afters, self._counts_decisions)
        interval = round(max(low, 0) if befores.min() == 100 else low, 4), round(high, 4)
        was, now, closeness = (round(float(x.mean()), 4) for x in (befores, afters, close))
        result = Assessment(self.metric, self._judged_on, len(rows), was, now, interval, closeness)
        self._last = graph, result, gaps
        return result, gaps

    def named(self, outputs: Sequence[Array]) -> dict[str, Array]:
        """The outputs that callers see."""
        return {name: outputs[n] for n, name in self._shown.items()}

    def _run(self, graph: Graph, title: str) -> Iterator[list[Array]]:
        """The outputs, and then the scores that the first is read from, before any softmax."""
        outputs = [port.value for port in graph.outputs]
        program = Program(graph, outputs + (answers(graph) or outputs)[:1])
        for example in tracked(self.examples, len(self.examples), title):
            yield run_example(program, example)

    def _default_metric(self, first: dict[str, Array]) -> str:
        if not (self.decides and self.examples.has_labels):
            return "agreement" if self.decides else "closeness"
        self._check_labels(first)
        decided = (decision(self.named(outputs), self.roles) for outputs in self._expected)
        right = 100 * np.mean([x == self.examples.label(n) for n, x in enumerate(decided)])
        if right >= _LEAST_TELLING_ACCURACY:
            return "accuracy"
        # So little accuracy cannot drop, and would keep any budget.
        self.notes.append(
            f"The float model gets only {right:.0f}% of the labels right, so they are not used."
        )
        return "agreement"

    def _check_can_fall(self, first: dict[str, Array], is_function: bool) -> None:
        """Under a metric that no change can lower, any model would keep any budget."""
        if is_function:
            outputs = map(self.named, self._expected)
            if not any(self.score(Trial(y, y, None, self.roles)) > 0 for y in outputs):
                cause = "the metric gives the float model's own outputs no score above 0"
                raise Error(cause, "return a number from 0 to 1, 1 the best")
        elif self.score in (metrics.agreement, metrics.characters):
            scores, _ = Trial(first, first, None, self.roles).pair
            is_decided = self.score is metrics.agreement and self.decides
            if scores.shape[-1] == 1 and not (is_decided or is_discrete(scores)):
                raise Error(
                    f"{self.metric} picks the best of several scores, but the model gives one",
                    "use --metric closeness, or bake in a threshold under [scores]",
                )

    def _check_labels(self, outputs: dict[str, Array]) -> None:
        if not (self.decides and self.examples.has_labels):
            cause = "accuracy needs a model that gives classes, and a label for every sample"
            raise Error(cause, "choose another --metric")
        count = class_count(outputs, self.roles)
        for index in range(len(self.examples)):
            if not -1 <= (label := self.examples.label(index) or 0) < count:
                raise Error(
                    f"sample '{self.examples[index].name}' has label {label}, but the model has "
                    f"{count} classes",
                    "count classes from 0, or use --metric agreement",
                )


def _is_one_decision(scores: Array) -> bool:
    """A fixed batch has copies of one row."""
    return are_scores(scores) and len(np.unique(score_rows(scores), axis=0)) == 1


def _interval(drops: Array, is_count: bool) -> tuple[float, float]:
    """Where few decisions change, their spread says too little: one more each way is assumed."""
    mean, count = float(drops.mean()), len(drops)
    if count == 1:
        return -100, 100
    squares = float(np.square(drops - mean).sum()) + is_count * 2 * 100**2
    spread = NORMAL_QUANTILE * math.sqrt(squares / (count - 1) / count)
    return max(mean - spread, -100), min(mean + spread, 100)
