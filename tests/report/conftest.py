"""An empty working folder, and one browser for all the tests."""

import pytest
from support.browser import chromium


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def browser():
    with chromium() as opened:
        yield opened
