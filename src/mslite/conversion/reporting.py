"""The report of a conversion, whether or not its checks passed."""

from typing import Any

from mslite.conversion.config import Config
from mslite.converter.pipeline import Conversion
from mslite.errors import CheckError
from mslite.replay.checking import Result
from mslite.replay.opening import runner_of
from mslite.replay.report.subject import Subject, Trail


def report_conversion(
    config: Config,
    source: Any,
    conversion: Conversion,
    trail: Trail,
    result: Result | None = None,
    failure: CheckError | None = None,
) -> None:
    from mslite.replay.report.page import name_of, write_report

    verdict, findings = conversion.verdict, []
    if conversion.loss:
        findings += str(conversion.loss).splitlines()
    elif failure and not verdict.skipped:
        findings.append(
            "The figures and layers below are the float model's, before any lossy step."
        )
    if not verdict.skipped:
        which = "float model" if findings else "conversion"
        findings.append(
            f"On made-up inputs, the {which} differs from its source by "
            f"{verdict.error:.1e} of the largest output."
        )
    failures = [line[:1].upper() + line[1:] for line in str(failure or "").splitlines()]
    runner, name = runner_of(conversion.model), name_of(config.output, source)
    originals = conversion.originals
    subject = Subject(runner, name, source, originals, result, findings, failures, trail)
    write_report(subject, config.report)
