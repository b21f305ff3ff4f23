"""A way to call the command in this process."""

import json
from typing import NamedTuple

import pytest

from mslite.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def assert_error(self, message, status=2):
        assert (self.status, self.out) == (status, "")
        assert self.err.count("Error: ") == 1
        assert message in self.err


@pytest.fixture
def cli(capsys):
    """An exception that would reach the user as a traceback fails the test."""

    def call(*arguments):
        try:
            main(arguments)
            status = 0
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return call
