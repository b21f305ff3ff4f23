"""Gives the rewritten form of a function, a method or a callable object."""

import ast
import copy
import functools
import inspect
import linecache
import os
import sysconfig
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

import mslite
from mslite.train.capture.expressions import RUNTIME
from mslite.train.capture.source import (
    FUTURE_FLAGS,
    NoSourceError,
    Source,
    code_objects,
    find_source,
)
from mslite.train.capture.statements import rewrite
from mslite.train.core.context import current
from mslite.train.core.location import UsageError

_PACKAGES = tuple(os.path.dirname(str(x.__file__)) + os.sep for x in (mslite, np))
_STANDARD = (
    sysconfig.get_path("stdlib") + os.sep,
    os.path.dirname(os.__file__) + os.sep,
    "<frozen",
)


def captured(function: Callable[..., Any]) -> Callable[..., Any]:
    """What to call in place of `function` now: while tracing, its rewritten form."""
    if not current().is_tracing:
        return function
    if isinstance(function, FunctionType):
        return _captured_function(function)
    if isinstance(function, MethodType):
        return MethodType(captured(function.__func__), function.__self__)
    if type(function) is functools.partial:
        return functools.partial(captured(function.func), *function.args, **function.keywords)
    if is_users(method := inspect.getattr_static(type(function), "__call__", None)):
        return MethodType(captured(method), function)
    return function


def is_users(function: object) -> bool:
    return isinstance(function, FunctionType) and not is_library(function.__code__.co_filename)


def is_library(file: str) -> bool:
    """Whether the file is mslite's own, NumPy's or the standard library's."""
    return file.startswith(_PACKAGES) or (file.startswith(_STANDARD) and "-packages" not in file)


def _captured_function(function: FunctionType) -> Callable[..., Any]:
    from mslite.train.capture import runtime  # It captures what the function calls.

    code = function.__code__
    if not is_users(function) or RUNTIME in code.co_freevars:
        return function
    linecache.lazycache(code.co_filename, function.__globals__)  # A loader may hold the source.
    rewritten = _rewritten(code, code.co_filename)
    if isinstance(rewritten, str):
        runtime.guard_names(function)
        return functools.partial(_call_unread, function, rewritten)
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    cells[RUNTIME] = CellType(runtime.Runtime(function))
    closure = tuple(cells[name] for name in rewritten.co_freevars)
    made = FunctionType(rewritten, function.__globals__, None, function.__defaults__, closure)
    made.__kwdefaults__, made.__qualname__ = function.__kwdefaults__, function.__qualname__
    return made


def _call_unread(function: FunctionType, reason: str, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except UsageError as error:
        cause = str(error).partition("\nTo fix:")[0]
        if "not known inside jit" in cause and "cannot read the source" not in cause:
            error.args = (
                f"{cause}\njit cannot read the source of {function.__name__}, and so cannot "
                f"capture its control flow: {reason}.\n"
                "To fix: put the function in a file or a notebook, and import it anew.",
            )
        raise


@functools.lru_cache(maxsize=1024)
def _rewritten(code: CodeType, file: str) -> CodeType | str:
    """The new code, or why there is none. Equal code objects can come from different files."""
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        return "it is asynchronous"
    try:
        return _compile(find_source(code), code)
    except NoSourceError as error:
        return str(error)
    except RecursionError:
        return "it is nested too deeply"


def _compile(source: Source, code: CodeType) -> CodeType:
    """Inside a function that has the same free variables, and a class of the same name."""
    node = copy.deepcopy(source.node)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    if isinstance(node, ast.FunctionDef):
        node.name, node.decorator_list = "<captured>", []  # Its name must mean what it did.
    rewrite(node, code.co_freevars)
    scope: Any = ast.parse(f"def scope({', '.join([RUNTIME, *code.co_freevars])}): pass").body[0]
    scope.body = [node if isinstance(node, ast.FunctionDef) else ast.Expr(node)]
    module: Any = ast.parse(f"class {source.class_name}: pass" if source.class_name else "")
    (module.body[0] if source.class_name else module).body = [scope]
    flags = code.co_flags & FUTURE_FLAGS
    compiled = compile(ast.fix_missing_locations(module), code.co_filename, "exec", flags, True)
    found = next(x for x in code_objects(compiled) if x.co_name in ("<captured>", "<lambda>"))
    return _renamed(found, code.co_name, code.co_qualname)


def _renamed(code: CodeType, name: str, qualified: str) -> CodeType:
    """Blocks go by the name of their function in a traceback."""

    def inner(x: CodeType) -> CodeType:
        if x.co_name.startswith("<block"):
            return _renamed(x, name, qualified)
        return _renamed(x, x.co_name, f"{qualified}.<locals>.{x.co_name}")

    constants = tuple(inner(x) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(co_name=name, co_qualname=qualified, co_consts=constants)
