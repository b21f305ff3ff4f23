"""Before the rounds, checks their files. After them, writes the model and the report."""

from dataclasses import asdict
from typing import Any

from mslite._files import PathLike, check_destination
from mslite.errors import CheckError
from mslite.federated.judge import Judge
from mslite.federated.rounds import Files, Log, Rounds
from mslite.federated.settings import Settings


def prepare(model: PathLike, settings: Settings, files: Files, log: Log) -> Rounds:
    taken: list[PathLike | None] = [model, files.validation, files.replay]
    for path in files.output, files.checkpoint, files.report:
        if path is not None:
            check_destination(path, *taken)
            taken.append(path)
    return Rounds(Judge(model, files.validation, files.replay), settings, files, log)


def conclude(rounds: Rounds) -> dict[str, Any]:
    """Raises `CheckError` if no round gave a model to publish."""
    history, files, privacy = rounds.state.history, rounds.files, rounds.privacy
    best = next((x for x in reversed(history) if x.is_published), None)
    if best:
        rounds.judge.save(rounds.state.published, files.output)
        verdict = f"The model has the weights of round {best.number} of {rounds.done}."
    else:
        last = history[-1]
        verdict = f"no round gave a model to write: in the last, {last.skipped or last.gate}"
    if files.report is not None:
        from mslite.federated.report import write_report
        from mslite.replay.report.page import name_of

        write_report(files.report, name_of(files.output), verdict, rounds.settings, history)
    if not best:
        raise CheckError(verdict)
    spent = privacy and {
        "epsilon": privacy.budget.spent,
        "delta": privacy.budget.delta,
        "noise": privacy.noise,
        "clip": privacy.clip,
    }
    return {
        "output": str(files.output),
        "rounds": rounds.done,
        "published_round": best.number,
        "loss": best.loss,
        "accuracy": best.accuracy,
        "upload_bytes": sum(x.upload_bytes for x in history),
        "privacy": spent,
        "history": [asdict(x) for x in history],
    }
