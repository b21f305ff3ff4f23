"""Writes the report: one HTML file that runs nothing and asks for nothing."""

import os
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

import mslite
from mslite._display import error_text, shortened
from mslite._files import PathLike, replacing
from mslite.replay.recording import checksum_of
from mslite.replay.report import sections
from mslite.replay.report.cards import worst_cards
from mslite.replay.report.subject import Subject

_MOST_ROWS, _MOST_SENTENCES, _LONGEST_TEXT = 100, 20, 1000


def write_report(subject: Subject, path: PathLike) -> None:
    result, measured = subject.result, sections.measure(subject)
    failures, findings = list(subject.failures), list(subject.findings)
    if result is not None:
        failures += result.failures
        findings.insert(0, str(result).partition("\n")[0])
    write_page(
        Path(__file__).with_name("page.html"),
        path,
        subject=subject,
        verdict="failed" if failures else "passed" if findings else "not checked",
        failures=failures[:_MOST_SENTENCES],
        diagnosis=[] if result is None else result.diagnosis,
        findings=findings,
        measured=measured,
        groups=[] if result is None else sections.group_tables(result),
        cards=[] if result is None else list(worst_cards(result)),
        most_rows=_MOST_ROWS,
        interpreter=subject.runner.interpreter,
        checksum=checksum_of(subject.runner),
    )


def write_page(template: Path, path: PathLike, /, **values: Any) -> None:
    """A template can use this folder's parts."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"error": error_text, "short": shortened}
    page = environment.get_template(template.name).render(values, version=mslite.__version__)
    with replacing(path) as file:
        file.write(page.encode())


def name_of(*models: Any) -> str:
    """The first that is a path, without its folders, which are no concern of a reader."""
    return next((Path(x).name for x in models if isinstance(x, str | os.PathLike)), "The model")


def _shown(value: object) -> object:
    """A text is bounded, and has no character that could hide or reorder others."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return shortened(str(value), _LONGEST_TEXT) if is_text else value
