"""Runs each page's Python blocks and `mslite` commands in order, in a folder of its own.

A TOML block that starts with its name in a comment becomes that file.
"""

import re
import shlex
import shutil
import subprocess
import tomllib
from contextlib import chdir
from pathlib import Path

import pytest
from docs.pages import PAGES, blocks, commands

from docs import reader
from mslite.converter.missing import SUPPLIED

LEFT_OUT = {
    r"--device (cuda|opencl)|device=\"cuda\"|\.cuda\(\)": "needs a GPU; see tests/gpu",
    r"--device example": "installs a plug-in; see tests/gpu",
    r"^mslite build|--target cortex-m4": "compiles for minutes; see tests/targets",
    r"^mslite federated (keys|server|client)": "is for several machines; see tests/federated",
    r"\$ASSETS": "is for a phone; see tests/targets",
    r"^mslite .* \[--": "is a synopsis",
    r"mindspore\.export": "needs MindSpore",
}


def examples(page):
    for language, text in blocks(page):
        if language == "sh":
            yield from ((language, line) for line in commands(text, ("mslite", "mkdir")))
        elif language in ("python", "toml"):
            yield language, text


def runnable(page):
    return [x for x in examples(page) if not any(re.search(y, x[1]) for y in LEFT_OUT)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("reader")):
        reader.write_files()
    return folder


@pytest.fixture(autouse=True)
def forget_registrations():
    yield
    SUPPLIED.clear()


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.stem)
def test_the_examples_of(page, files, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    variables = reader.variables(page.stem) | {"__name__": "__main__"}
    for number, (language, text) in enumerate(runnable(page)):
        if text.startswith("mkdir "):
            subprocess.run(shlex.split(text), check=True)
        elif language == "sh":
            result = cli(*shlex.split(text, comments=True)[1:])
            assert result.status == 0, f"{text}\n{result.out}{result.err}"
        elif language == "python":
            script = Path(f"example_{number}.py").absolute()
            script.write_text(text)  # jit reads its function's source.
            exec(compile(text, script, "exec"), variables)
        else:
            tomllib.loads(text)
            if named := re.match(r"# (\S+\.toml)\n", text):
                Path(named[1]).write_text(text)


@pytest.mark.parametrize("pattern", LEFT_OUT)
def test_what_is_left_out_is_still_in_the_docs(pattern):
    assert any(re.search(pattern, text) for page in PAGES for _, text in examples(page))
