"""Questions about the names and statements of one function."""

import ast
from collections.abc import Iterable, Iterator

from mslite.train.capture.source import Definition

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and those inside them, but for the bodies of functions and classes."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):  # Its target is a variable of its own.
            yield from walk([node.iter, *node.ifs])
        elif not isinstance(node, _DEFINITIONS):
            yield from walk(ast.iter_child_nodes(node))


def contains(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in walk(nodes))


def may_jump(node: ast.AST) -> bool:
    """Whether a return, break or continue inside can skip what follows."""
    if isinstance(node, ast.For | ast.While):
        return contains(node.body, ast.Return) or any(map(may_jump, node.orelse))
    if isinstance(node, ast.Return | ast.Break | ast.Continue):
        return True
    return not isinstance(node, _DEFINITIONS) and any(map(may_jump, ast.iter_child_nodes(node)))


def always_jumps(block: list[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Return | ast.Break | ast.Continue)
        or (isinstance(node, ast.If) and always_jumps(node.body) and always_jumps(node.orelse))
        for node in block
    )


class Scope:
    def __init__(self, function: Definition, outer: "Scope | None") -> None:
        body = function.body if isinstance(function.body, list) else [function.body]
        nodes = list(walk(body))
        self.globals = {name for x in nodes if isinstance(x, ast.Global) for name in x.names}
        self.nonlocals = {name for x in nodes if isinstance(x, ast.Nonlocal) for name in x.names}
        self.parameters = [x.arg for x in ast.iter_child_nodes(function.args) if type(x) is ast.arg]
        self.locals = {*self.parameters, *filter(None, map(_bound, nodes))}
        self.locals -= self.globals | self.nonlocals
        self.inner: set[str] = (self.locals | (outer.inner if outer else set())) - self.globals
        """The variables that last only as long as the call that is being traced."""
        self.obstacle = next(filter(None, map(_obstacle, nodes)), None)
        """Why its blocks cannot become functions."""


def _bound(node: ast.AST) -> str | None:
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return node.id
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.MatchMapping():
            return node.rest
    return getattr(node, "name", None)


def _obstacle(node: ast.AST) -> str | None:
    match node:
        case ast.Yield() | ast.YieldFrom():
            return "a function that yields"
        case ast.Call(func=ast.Name(id="locals" | "vars" as name), args=[]):
            return f"a function that calls {name}()"
        case ast.Call(func=ast.Name(id="eval" | "exec" as name), args=[_]):
            return f"a function that calls {name}()"
        case ast.Try() if any(map(may_jump, node.finalbody)):
            return "a function that jumps out of `finally`"
        case ast.TryStar():
            return "a function with `except*`"
    return None
