"""`mslite demo` ends with models that read digits, and a report."""

import sys
from pathlib import Path


def test_the_demo(cli, browser, folder):
    result = cli("demo", "my demo", "--json")
    assert (result.status, Path.cwd()) == (0, folder)
    assert "It passes with range = [-1, 1]" in result.err
    assert browser.open(result.json["report"]) == []
    assert browser.texts("#verdict") == ["passed"]
    assert [width > 0 for width in browser.each("article img", "x.naturalWidth")] == [True] * 8

    def accuracy(model, samples):
        return cli("eval", f"my demo/{model}", f"my demo/{samples}", "--json").json["accuracy"]

    assert accuracy("digits.msl", "digits") > 0.95
    assert accuracy("digits-small.msl", "digits") > 0.95
    sizes = [Path("my demo", x).stat().st_size for x in ("digits.msl", "digits-small.msl")]
    assert sizes[1] < 0.7 * sizes[0]
    assert accuracy("digits-small.msl", "digits-slanted-unseen") < 0.8
    assert accuracy("digits-tuned.msl", "digits-slanted-unseen") > 0.9


def test_it_replaces_no_file_of_the_user(cli):
    Path("digits.txt").write_text("mine")
    cli("demo", ".").assert_error("could replace")
    cli("demo", "digits.txt").assert_error("cannot write in 'digits.txt'")
    assert Path("digits.txt").read_text() == "mine"


def test_without_scikit_learn(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.datasets", None)
    cli("demo").assert_error("pip install scikit-learn")
    assert not list(Path().iterdir())
