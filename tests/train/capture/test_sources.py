"""Functions from files, notebooks and nowhere."""

import functools
import importlib.util
import linecache
import subprocess
import sys

import pytest

import mslite
from mslite.train import Tensor, jit

TEXT = "def f(x):\n    return x * 2 if x > 0 else x\n"


def results(function):
    compiled = jit(function)
    return [compiled(Tensor(x)).item() for x in (1.0, -1.0)]


def imported(path, text):
    path.write_text(text, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_without_source_straight_code_traces_and_follows_globals():
    names = {"scale": 2}
    exec("def g(x): return x * scale\ndef f(x): return g(x) if x.ndim == 0 else x", names)
    compiled = jit(names["f"])
    assert compiled(Tensor(1.0)).item() == 2
    names["scale"] = 3
    assert compiled(Tensor(1.0)).item() == 3


def test_without_source_control_flow_says_why():
    names = {}
    exec(TEXT, names)
    with pytest.raises(mslite.Error, match=r"(?s)<string>:2.*source of f.*keeps no source"):
        results(names["f"])


def test_command_line_program():
    text = f"from mslite.train import *\n{TEXT}print(jit(f)(Tensor(3)).item())"
    assert subprocess.check_output([sys.executable, "-c", text, "extra"]).strip() == b"6"


def test_notebook_cell(monkeypatch):
    name, names = "<cell-7>", {}
    monkeypatch.setitem(linecache.cache, name, (len(TEXT), None, TEXT.splitlines(True), name))
    exec(compile(TEXT, name, "exec"), names)
    assert results(names["f"]) == [2, -1]


@pytest.mark.parametrize("edit", [("2", "3"), (">", "<"), ("def", "\ndef"), ("return", "(")])
def test_a_file_edited_since_import_is_not_believed(tmp_path, edit):
    module = imported(tmp_path / "edited.py", TEXT)
    (tmp_path / "edited.py").write_text(TEXT.replace(*edit))
    with pytest.raises(mslite.Error, match="has changed since it was imported"):
        results(module.f)


def test_a_reloaded_module(tmp_path):
    assert results(imported(tmp_path / "twice.py", TEXT).f) == [2, -1]
    assert results(imported(tmp_path / "twice.py", TEXT.replace("2", "20")).f) == [20, -1]


def test_lambdas_on_one_line(tmp_path):
    text = "é, f, g = 'é', lambda x: x if x > 0 else 0, lambda n=1: lambda x: n if x > 0 else x\n"
    module = imported(tmp_path / "lambdas.py", "from __future__ import annotations\n" + text)
    assert (results(module.f), results(module.g(5))) == ([1, 0], [5, -1])


def test_decorators_defaults_and_pytests_asserts():
    def doubled(function):
        @functools.wraps(function)
        def wrapper(x):
            return function(x) * 2 if x > 0 else function(x)

        return wrapper

    @doubled
    def function(x, shift=3, *others, gain=5):
        assert x.ndim == 0, "one number"
        if x < 0:
            x = x * gain
        assert not others
        return x + shift

    assert results(function) == [8, -2]


def test_recursion_that_python_ends():
    def power(x, n=3):
        return (x if x > 0 else x * 2) * power(x, n - 1) if n else 1

    assert results(power) == [1, -8]


def test_early_returns_do_not_nest_and_elifs_do(tmp_path):
    def chain(keyword, count):
        tests = "".join(f"    {keyword} x < {n - count + 1}: return {n}\n" for n in range(count))
        text = f"def f(x):\n    if x.ndim: return 0\n{tests}    return -1\n"
        return imported(tmp_path / f"{keyword}{count}.py", text).f

    assert results(chain("if", 40)) == [-1, 39]
    assert results(chain("elif", 16)) == [-1, 15]
    with pytest.raises(mslite.Error, match=r"(?s)more than 16 deep.*elif17.py:19"):
        results(chain("elif", 17))
