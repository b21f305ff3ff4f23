"""What a model can prove with no replay set at hand."""

from typing import Any, Literal, NamedTuple

from mslite.errors import CheckError, NoCheckError
from mslite.ir.file import attachments
from mslite.replay.opening import open_model, runner_of


class Outcome(NamedTuple):
    verdict: Literal["passed", "failed", "none"]
    message: str
    isa: str
    has_set: bool


def check_itself(model: Any, threads: int | None, device: str, graph: str | None) -> Outcome:
    """Raises `mslite.Error` if the model has neither a self-check nor an embedded set."""
    runner = runner_of(open_model(model)[0], threads, device, graph)
    isa, has_set = runner.interpreter.model.isa, bool(runner.attachment(attachments.REPLAY))
    try:
        runner.interpreter.self_check()
    except CheckError as error:
        return Outcome("failed", f"{error}.".replace("the", "The", 1), isa, has_set)
    except NoCheckError:
        if not has_set:
            raise
        return Outcome("none", "The model has no self-check.", isa, has_set)
    return Outcome("passed", f"The self-check passed with the {isa} kernels.", isa, has_set)
