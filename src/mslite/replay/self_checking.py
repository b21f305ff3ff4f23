"""What a model can prove with no replay set at hand."""

from typing import Any, Literal, NamedTuple

from mslite._files import PathLike
from mslite.errors import CheckError, NoCheckError
from mslite.ir.file import attachments
from mslite.lite import Interpreter
from mslite.replay.opening import open_model, open_with_source, runner_of


class Outcome(NamedTuple):
    verdict: Literal["passed", "failed", "none"]
    message: str
    isa: str
    has_set: bool


def check_itself(model: Any, threads: int | None, device: str, graph: str | None) -> Outcome:
    """Raises `mslite.Error` if the model has neither a self-check nor an embedded set."""
    opened = open_model(model)[0]
    has_set = attachments.REPLAY in attachments.read_attachments(opened._content)
    try:
        Interpreter(opened, threads, device, graph=graph).self_check()
    except CheckError as error:
        cause = str(error).partition("\n")[0]
        return Outcome("failed", f"{cause}.".replace("the", "The", 1), opened.isa, has_set)
    except NoCheckError:
        if not has_set:
            raise
        return Outcome("none", "The model has no self-check.", opened.isa, has_set)
    where = f"with the {opened.isa} kernels" if device == "cpu" else f"on '{device}'"
    return Outcome("passed", f"The self-check passed {where}.", opened.isa, has_set)


def report_outcome(
    outcome: Outcome, model: Any, source: Any, path: PathLike, **settings: Any
) -> None:
    """`settings` are those of `check_itself`."""
    from mslite.replay.report.page import name_of, write_report
    from mslite.replay.report.subject import Subject

    converted, source, originals = open_with_source(model, source)
    findings, failures = [outcome.message], []
    if outcome.verdict == "failed":  # A device that fails the check refuses to run the model.
        findings, failures, settings["device"] = [], findings, "cpu"
    runner = runner_of(converted, **settings)
    write_report(Subject(runner, name_of(model), source, originals, None, findings, failures), path)
