"""System tools that some tests need."""

import os
import shutil

import pytest


def require_tool(name):
    """The tool's path. Without it a test skips, except in CI, which installs every tool."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path
