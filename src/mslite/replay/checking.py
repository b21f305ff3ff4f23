"""Runs a model on a replay set, and judges it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mslite._dtypes import is_discrete
from mslite._files import PathLike, check_destination
from mslite._progress import tracked
from mslite.errors import CheckError, Error
from mslite.ir.file import attachments
from mslite.ir.graph import Graph
from mslite.lite.devices.opening import is_in_float16
from mslite.replay.cases import Case, class_of
from mslite.replay.changes import find_changes
from mslite.replay.comparison import Difference, by_name, compare
from mslite.replay.opening import open_with_source, runner_of
from mslite.replay.recording import file_checksum
from mslite.replay.sets import ReplaySet
from mslite.replay.tags import (
    ADVERSARIAL,
    BOUNDARY,
    HIGH_RISK,
    TAGS,
    ByTag,
    Tolerance,
    by_tag,
    default_tolerances,
    encode_tolerances,
    stored_tag,
)
from mslite.samples.decisions import decision, scores_name
from mslite.samples.runner import Runner
from mslite.samples.sample import Arrays, class_name


class Row(NamedTuple):
    """One sample's outcome. Decisions and the label are classes' numbers, where there are any."""

    name: str
    tag: str
    difference: Difference
    expected: int | None
    found: int | None
    label: int | None
    is_answered: bool


@dataclass(frozen=True)
class Result:
    """`failures` says what is beyond its tolerance, and `diagnosis` what the likely cause is."""

    failures: list[str]
    diagnosis: list[str]
    _rows: list[Row] = field(repr=False)
    _tolerances: dict[str, Tolerance] = field(repr=False)
    _runner: Runner = field(repr=False)
    _set: ReplaySet = field(repr=False)

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        verdict = f"The replay check of {len(self._rows)} samples {'passed' if self else 'failed'}."
        if count := sum(not row.is_answered for row in self._rows):
            verdict += f" {count} of them have no golden answer, so they were run but NOT checked."
        return "\n".join([verdict, *self.failures, *self.diagnosis])

    def require(self) -> None:
        """Raises `mslite.CheckError` unless it passed."""
        if not self.passed:
            raise CheckError(str(self).replace("The", "the", 1))

    def to_dict(self) -> dict[str, Any]:
        """What `mslite replay check --json` prints."""
        labels, interpreter = self._runner.labels, self._runner.interpreter
        tags = _grouped(self._rows, lambda row: TAGS.index(row.tag))
        classes = _grouped(self._rows, lambda row: row.expected if row.label is None else row.label)
        return {
            "passed": self.passed,
            "failures": self.failures,
            "diagnosis": self.diagnosis,
            "isa": interpreter.model.isa,
            "device": interpreter.device,
            "threads": interpreter.threads,
            **_totals(self._rows),
            "unanswered": sum(not row.is_answered for row in self._rows),
            "tags": {
                TAGS[tag]: _totals(rows) | {"tolerance": self._tolerances[TAGS[tag]]._asdict()}
                for tag, rows in tags.items()
            },
            "classes": [
                {"class": number, "label": class_name(number, labels), **_totals(rows)}
                for number, rows in classes.items()
            ],
            "failed_samples": [self._rows[index].name for index in self._failing()],
        }

    def _failing(self) -> list[int]:
        """The samples that break their tag's tolerance, worst first."""
        groups = _grouped(self._rows, lambda row: stored_tag(row.tag))
        strict = {tag for tag, rows in groups.items() if _too_many(rows, self._tolerances[tag])}
        return [
            index
            for index in self._worst()
            if (row := self._rows[index]).difference.error > self._tolerances[row.tag].error
            or (row.difference.changed and stored_tag(row.tag) in strict)
        ]

    def _worst(self) -> list[int]:
        differences = [(row.difference.changed, row.difference.error) for row in self._rows]
        return sorted(range(len(differences)), key=differences.__getitem__, reverse=True)


def check(
    model: Any,
    replay: PathLike | ReplaySet | None = None,
    *,
    source: Any = None,
    tolerance: ByTag = None,
    max_changed: ByTag = None,
    threads: int | None = None,
    device: str = "cpu",
    graph: str | None = None,
    report: PathLike | None = None,
) -> Result:
    """Compares `model` with a set, or with the one that is embedded in it.

    With the `source` that it was converted from, a diagnosis can name a wrong pass too.
    `report` is an HTML file to write, whatever the result.
    """
    if report is not None:
        check_destination(report, model, replay, source)
    converted, source, originals = open_with_source(model, source)
    recorded = replay if isinstance(replay, ReplaySet | None) else ReplaySet(replay)
    graph = graph or (recorded._head.about.get("model", {}).get("graph") if recorded else None)
    runner = runner_of(converted, threads, device, graph)
    if recorded is None:
        if not (embedded := runner.attachment(attachments.REPLAY)):
            raise Error("the model holds no replay set", "name one, or convert with --embed-replay")
        recorded = ReplaySet._of(embedded)
    result = check_with(runner, recorded, originals, tolerance, max_changed)
    if report is not None:
        from mslite.replay.report.page import name_of, write_report
        from mslite.replay.report.subject import Subject

        write_report(Subject(runner, name_of(model), source, originals, result), report)
    return result


def check_with(
    runner: Runner,
    recorded: ReplaySet,
    originals: Sequence[Graph],
    tolerance: ByTag = None,
    max_changed: ByTag = None,
) -> Result:
    head = recorded._head
    errors = head.errors | by_tag(tolerance, "tolerance")
    changed = head.changed | by_tag(max_changed, "max_changed")
    changed.pop(HIGH_RISK, None)
    lossy = runner.attachment(attachments.TOLERANCES)
    if lossy and head.about.get("model", {}).get("checksum") == file_checksum(runner):
        lossy = b""  # A model is held to its own answers as tightly as a float one.
    if not lossy and is_in_float16(runner.interpreter.device):
        lossy = encode_tolerances(["fp16"])
    tolerances = {
        tag: Tolerance(errors.get(tag, default.error), changed.get(tag, default.changed))
        for tag, default in default_tolerances(lossy).items()
    }
    tolerances[ADVERSARIAL] = tolerances[BOUNDARY]
    changes = find_changes(head, runner)
    rows = []
    for case in tracked(recorded._cases(), len(recorded), "Checking"):
        rows.append(judge(case, runner.run(case.sample)[1], runner, head.scales))
    failures = list(changes)
    for tag, members in _grouped(rows, lambda row: stored_tag(row.tag)).items():
        failures += _failures(tag, members, tolerances[tag], runner.labels)
    result = Result(failures, [], rows, tolerances, runner, recorded)
    if failures and not changes:
        from mslite.replay.diagnosis import diagnose  # It needs this module, and onnx.

        result.diagnosis.extend(diagnose(result, originals))
    return result


def judge(case: Case, found: Arrays, runner: Runner, scales: dict[str, float]) -> Row:
    decided, stated = decision(found, runner.roles), stated_decision(case, found, runner)
    if stated is None:
        golden = by_name(case.outputs, found)
        difference = compare(case.outputs, found, runner.roles, scales)
        expected = decision(golden, runner.roles) if golden else None
    else:
        if decided is None:
            raise Error(f"sample '{case.sample.name}' has a class, but the model gives no classes")
        difference, expected = Difference(changed=stated != decided), stated
    label, is_answered = (
        case.sample.class_among(runner.labels),
        bool(case.outputs) or stated is not None,
    )
    return Row(case.sample.name, case.tag, difference, expected, decided, label, is_answered)


def stated_decision(case: Case, found: Arrays, runner: Runner) -> int | None:
    """The golden class, if the answer is only that."""
    if isinstance(case.decision, str):
        if not runner.labels:
            cause = f"the answer for sample '{case.sample.name}' is the label '{case.decision}'"
            raise Error(cause, "convert the model with --labels")
        return class_of(case.decision, runner.labels)
    golden = by_name(case.outputs, found)
    if list(golden) == [scores_name(found, runner.roles)]:
        (answer,) = golden.values()
        if is_discrete(answer) and answer.size == 1:
            return int(answer.item())
    return case.decision


def _failures(tag: str, rows: list[Row], limit: Tolerance, labels: Sequence[str]) -> list[str]:
    failures, total = [], f"of {len(rows)} {tag} samples"
    if beyond := [row for row in rows if row.difference.error > limit.error]:
        worst = max(beyond, key=lambda row: row.difference.error)
        error, output, cause, _ = worst.difference
        how = cause or f"output '{output}' is off by {error:.2g} of its largest value"
        failures.append(
            f"{len(beyond)} {total} differ by more than {limit.error:g}. For '{worst.name}', {how}."
        )
    if _too_many(rows, limit):
        first, *others = (row for row in rows if row.difference.changed)
        was, now = (class_name(number, labels) for number in (first.expected, first.found))
        how = f" from '{was}' to '{now}'" if was != now else ""
        failures.append(f"{1 + len(others)} {total} changed their decision, '{first.name}'{how}.")
    return failures


def _too_many(rows: list[Row], limit: Tolerance) -> bool:
    return sum(row.difference.changed for row in rows) > limit.changed * len(rows)


def _grouped(rows: list[Row], key: Callable[[Row], Any]) -> dict[Any, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return {name: groups[name] for name in sorted(x for x in groups if x is not None)}


def _totals(rows: list[Row]) -> dict[str, Any]:
    """An infinite error is None, as is an accuracy without labels."""
    error = max(row.difference.error for row in rows)
    labelled = [row for row in rows if row.label is not None and row.found is not None]
    answered = [row for row in labelled if row.expected is not None]
    return {
        "samples": len(rows),
        "max_error": error if error < float("inf") else None,
        "changed": sum(row.difference.changed for row in rows),
        "accuracy": _share([row.found == row.label for row in labelled]),
        "golden_accuracy": _share([row.expected == row.label for row in answered]),
    }


def _share(flags: list[bool]) -> float | None:
    return sum(flags) / len(flags) if flags else None
