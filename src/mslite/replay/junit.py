"""A check's result as JUnit XML, for a CI server: one test for each sample."""

import re
from xml.etree import ElementTree

from mslite._files import PathLike, replacing
from mslite.replay.checking import Result
from mslite.samples.sample import class_name

_NOT_IN_XML = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_junit(result: Result, path: PathLike) -> None:
    suite = ElementTree.Element("testsuite", name="mslite replay", errors="0")
    failing, labels = set(result._failing()), result._runner.labels
    _add(suite, "replay", "the whole set", None if result.passed else ("failure", str(result)))
    for index, row in enumerate(result._rows):
        outcome = None if row.is_answered else ("skipped", "It has no golden answer.")
        if index in failing:
            error, _, cause, changed = row.difference
            was, now = (class_name(number, labels) for number in (row.expected, row.found))
            decision = f"; the decision changed from '{was}' to '{now}'" * changed
            outcome = "failure", f"{cause or f'The error is {error:.2g}'}{decision}."
        _add(suite, f"replay.{row.tag}", row.name, outcome)
    _write(suite, path)


def write_self_check_junit(failures: list[str], path: PathLike) -> None:
    suite = ElementTree.Element("testsuite", name="mslite replay", errors="0")
    _add(suite, "replay", "the self-check", ("failure", "\n".join(failures)) if failures else None)
    _write(suite, path)


def _write(suite: ElementTree.Element, path: PathLike) -> None:
    suite.set("tests", str(len(suite)))
    for attribute, kind in ("failures", "failure"), ("skipped", "skipped"):
        suite.set(attribute, str(len(suite.findall(f"*/{kind}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    with replacing(path) as file:
        ElementTree.ElementTree(root).write(file, "utf-8", xml_declaration=True)


def _add(
    suite: ElementTree.Element, group: str, name: str, outcome: tuple[str, str] | None
) -> None:
    test = ElementTree.SubElement(
        suite, "testcase", classname=group, name=_NOT_IN_XML.sub("?", name)
    )
    if outcome:
        kind, text = outcome[0], _NOT_IN_XML.sub("?", outcome[1])
        ElementTree.SubElement(test, kind, message=text.partition("\n")[0]).text = text
