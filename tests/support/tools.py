"""System tools and large packages that some tests need."""

import importlib.util
import os
import shutil

import pytest


def require_tool(name):
    """The tool's path. Without it a test skips, except in CI, which installs every tool."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def require_module(name):
    """As `require_tool`, for a package that is too large for the `dev` extra."""
    if importlib.util.find_spec(name) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return importlib.import_module(name)
