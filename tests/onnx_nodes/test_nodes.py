"""Runs every node test once, and holds the results against the table of exclusions."""

from pathlib import Path

import pytest
from onnx_nodes.coverage import page
from onnx_nodes.exclusions import MAY_PASS_BY_CHANCE, excluded
from onnx_nodes.suite import failure_of, node_tests

PAGE = Path(__file__).parents[2] / "docs" / "onnx-coverage.md"


@pytest.fixture(scope="module")
def failures():
    results = {name: failure_of(test) for name, test in node_tests().items()}
    return {name: reason for name, reason in results.items() if reason is not None}


@pytest.fixture(scope="module")
def excused():
    return set().union(*excluded(node_tests()).values())


def test_every_test_passes_unless_it_is_excluded(failures, excused):
    unexpected = [f"{name}: {reason}" for name, reason in failures.items() if name not in excused]
    assert not unexpected, "\n".join(unexpected)


def test_no_excluded_test_passes(failures, excused):
    assert sorted(excused - failures.keys() - MAY_PASS_BY_CHANCE) == []


def test_every_exclusion_matches_a_test():
    assert [pattern for pattern, names in excluded(node_tests()).items() if not names] == []


def test_at_least_97_percent_pass(failures):
    assert len(node_tests()) >= 1948, "ONNX 1.24 has this many"
    assert len(failures) <= 0.03 * len(node_tests())


def test_the_coverage_page_is_current():
    assert PAGE.read_text() == page(), "run `make onnx-coverage`"
