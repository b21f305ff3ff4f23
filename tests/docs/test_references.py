"""What the docs point to exists: pages, headings, files, flags and C names."""

import re

import click
import pytest
from docs.pages import PAGES, ROOT, blocks, commands, prose

from mslite import cli

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
LITE = ROOT / "src/mslite/lite"


def links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, part) for path, part in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", x.lower()).replace(" ", "-") for x in headings}


def spans(page):
    text = prose(page)
    if page.stem == "migrating":  # Only a table's last column is ours.
        text = "\n".join(re.findall(r"\|([^|\n]*)\|$", text, re.MULTILINE))
    return [" ".join(x.split()) for x in re.findall(r"`([^`]+)`", text)]


def flags_in(text):
    return set(re.findall(r"(?<![\w,-])--[a-zA-Z][\w-]*", text))


def flags_of(command):
    own = {"--help", *(x for y in command.params for x in y.opts + y.secondary_opts)}
    return own.union(*map(flags_of, getattr(command, "commands", {}).values()))


@each_page
def test_links_lead_somewhere(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    assert [(path.name, x) for path, x in links(page) if x and x not in anchors(path)] == []


def test_the_readme_leads_to_every_page():
    listed = {path for path, _ in links(PAGES[0]) if path.suffix == ".md"}
    assert set(PAGES[1:]) <= listed | {path for page in listed for path, _ in links(page)}


@each_page
def test_commands_have_the_flags_that_they_are_shown_with(page):
    for line in commands("\n".join([text for _, text in blocks(page)] + spans(page))):
        command, line = cli.commands, line.partition(" #")[0]
        for word in line.split()[1:]:
            if isinstance(command, click.Group) and word.isalpha():
                command = command.commands[word]
        assert flags_in(line) <= flags_of(command), line


@each_page
def test_flags_in_the_text_exist(page):
    programs = [*LITE.glob("runner/*.c"), *ROOT.glob("benchmarks/*.py")]
    known = flags_of(cli.commands).union(*(flags_in(x.read_text()) for x in programs))
    assert flags_in(" ".join(x for x in spans(page) if x.startswith("--"))) - known == set()


@each_page
def test_c_names_exist(page):
    def names(text):
        return set(re.findall(r"\b(?:msl|MSL)_\w*[^\W_]\b", text))

    known = names("".join(x.read_text() for x in LITE.rglob("*.h")))
    assert names(page.read_text()) - known == set()
