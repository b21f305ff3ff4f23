"""The report of a conversion, whether or not its checks passed."""

from collections.abc import Sequence
from typing import Any

from mslite.conversion.config import Config
from mslite.converter.pipeline import Conversion
from mslite.errors import CheckError
from mslite.replay.checking import Result
from mslite.replay.opening import runner_of
from mslite.replay.report.subject import Subject, Table


def report_conversion(
    config: Config,
    source: Any,
    conversion: Conversion,
    result: Result | None = None,
    failure: CheckError | None = None,
    tables: Sequence[Table] = (),
) -> None:
    """`tables` are the facts of other steps."""
    from mslite.replay.report.page import name_of, write_report

    verdict, findings = conversion.verdict, []
    if not verdict.skipped:
        findings.append(
            "On made-up inputs, the conversion differs from its source by "
            f"{verdict.error:.1e} of the largest output."
        )
    failures = [line[:1].upper() + line[1:] for line in str(failure or "").splitlines()]
    runner, name = runner_of(conversion.model), name_of(config.output, source)
    subject = Subject(runner, name, source, conversion.originals, result, findings, failures, tables)
    write_report(subject, config.report)
