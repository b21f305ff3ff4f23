"""Reads the README and the pages under docs/."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    """Each block's language and text. One that is indented is a fragment, and has no language."""
    return [("" if indent else kind, x) for indent, kind, x in _BLOCK.findall(page.read_text())]


def prose(page):
    return _BLOCK.sub("", page.read_text())


def commands(text, programs=("mslite",)):
    """Those programs' commands among a block's lines, with their continuations joined."""
    lines = re.sub(r"\\\n|\n +(?=\[)", " ", text).splitlines()
    return [line for line in lines if line.partition(" ")[0] in programs]
