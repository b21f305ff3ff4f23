"""Rewrites a function so that each block is a function, which its `Frame` can run or trace.

    if x > 0:               def block1():
        y = x                   nonlocal x, y
    ...              →          y = x
                            frame.branch(x > 0, block1, None)

A return, break or continue only tells the frame, which then decides whether the rest runs.
"""

import ast
import itertools
from typing import Any

from mslite.train.capture.expressions import (
    RUNTIME,
    Expressions,
    call,
    deferred,
    parameters,
    placed,
)
from mslite.train.capture.scopes import Scope, always_jumps, may_jump, walk
from mslite.train.capture.source import Definition

_FRAME, _ITEM = "__frame__", "__item__"
_MAX_FOLDED = 4


def rewrite(function: Definition, free: tuple[str, ...]) -> None:
    _Statements(free).define(function, None)


class _Statements(Expressions):
    def __init__(self, free: tuple[str, ...]) -> None:
        self.free = free
        self._serials = itertools.count()

    def define(self, node: Any, outer: Scope | None) -> None:
        self.scope = scope = Scope(node, outer)
        node.args = self.visit(node.args) if outer is None else node.args
        if isinstance(node, ast.Lambda):
            node.body = self.visit(node.body)
            return
        node.returns = None
        if scope.obstacle:
            node.body = [*self._declarations(set()), *self._block(node.body)]
            return
        variables: list[Any] = [ast.Name(name, ast.Load()) for name in sorted(scope.locals)]
        frame = call(node, "Frame", deferred(ast.Tuple(variables, ast.Load())))
        end = placed(ast.Return(None), node.body[-1])
        node.body = [
            *self._declarations(set()),
            *(ast.parse(f"{x}: 0").body[0] for x in sorted(scope.locals - {*scope.parameters})),
            ast.Assign([ast.Name(_FRAME, ast.Store())], frame),
            *self._block([*node.body, end]),
            ast.Return(call(end, "result", on=_FRAME)),
        ]

    def visit_FunctionDef(self, node: Any) -> Any:
        outer = self.scope
        node.args = self.visit(node.args)
        self.define(node, outer)
        self.scope = outer
        return node

    visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: Any) -> Any:
        return node

    visit_AsyncFunctionDef = visit_ClassDef

    def visit_Global(self, node: Any) -> Any:
        return ast.Pass()

    visit_Nonlocal = visit_Global

    def _declarations(self, variables: set[str]) -> list[Any]:
        scope = self.scope
        groups = (ast.Global, scope.globals), (ast.Nonlocal, scope.nonlocals | variables)
        return [kind(sorted(names)) for kind, names in groups if names]

    def _block(self, statements: list[Any]) -> list[Any]:
        """Each stretch after a possible jump is a block of its own, so that graphs stay shallow."""
        stretches: list[tuple[Any, list[Any]]] = [(None, [])]
        for index, node in enumerate(statements):
            rest, jumps = statements[index + 1 :], not self.scope.obstacle and may_jump(node)
            if jumps and isinstance(node, ast.If) and sum(map(may_jump, rest)) < _MAX_FOLDED:
                # The rest belongs to the one branch that reaches it, which saves a second If.
                for ending, other in (node.body, node.orelse), (node.orelse, node.body):
                    if always_jumps(ending):
                        other += rest
                        rest = []
            is_last = not rest or isinstance(node, ast.Return | ast.Break | ast.Continue)
            checks, rewritten = self._checks(node), self.visit(node)
            stretches[-1][1].extend(
                checks + (rewritten if type(rewritten) is list else [rewritten])
            )
            if is_last:
                break
            if jumps:
                stretches.append((node, []))
        (_, block), *later = stretches
        for at, stretch in later:
            block += self._step(at, "proceed", [], self._function(at, stretch))
        return block or [ast.Pass()]

    def _checks(self, node: ast.stmt) -> list[Any]:
        """Assigning to a variable of another scope is an effect."""
        fields = (getattr(node, field, []) for field in ("target", "targets", "items"))
        targets = [x for field in fields for x in (field if isinstance(field, list) else [field])]
        names = {x.id for x in walk(targets) if type(x) is ast.Name and type(x.ctx) is not ast.Load}
        shared = sorted(names - self.scope.locals)
        return [ast.Expr(call(node, "assigning", name, None)) for name in shared]

    def _step(self, at: ast.AST, method: str, first: list[Any], *blocks: Any) -> list[Any]:
        """Define these blocks, and call the frame with them."""
        defined = [block for block in blocks if block]
        given = (block and ast.Name(block.name, ast.Load()) for block in blocks)
        return [*defined, placed(ast.Expr(call(at, method, *first, *given, on=_FRAME)), at)]

    def _function(self, at: ast.AST, body: list[Any], *arguments: str) -> Any:
        node: Any = ast.parse("def block(): pass").body[0]
        node.name, node.args = f"<block{next(self._serials)}>", parameters(*arguments)
        node.body = [*self._declarations(self.scope.locals), *body]
        return placed(node, at)

    def _optional(self, at: ast.AST, statements: list[Any]) -> Any:
        return self._function(at, self._block(statements)) if statements else None

    def _in_place(self, node: Any) -> Any:
        """A statement that stays Python's, around rewritten blocks."""
        for field in "body", "orelse", "finalbody":
            if getattr(node, field, None):
                setattr(node, field, self._block(getattr(node, field)))
        return node

    def visit_If(self, node: ast.If) -> Any:
        if self.scope.obstacle:
            node.test = self.python_test(node.test, self.scope.obstacle)
            return self._in_place(node)
        arms = self._optional(node, node.body), self._optional(node, node.orelse)
        return self._step(node, "branch", [self.test(node.test)], *arms)

    def visit_While(self, node: ast.While) -> Any:
        if self.scope.obstacle:
            node.test = self.python_test(node.test, self.scope.obstacle)
            return self._in_place(node)
        test = self._function(node, [ast.Return(self.test(node.test))])
        blocks = self._optional(node, node.body), self._optional(node, node.orelse)
        return self._step(node, "repeat_while", [], test, *blocks)

    def visit_For(self, node: ast.For) -> Any:
        if self.scope.obstacle:
            node.target, node.iter = self.visit(node.target), self.visit(node.iter)
            return self._in_place(node)
        is_new = isinstance(node.iter, ast.Call | ast.GeneratorExp)
        take = placed(ast.Assign([self.visit(node.target)], ast.Name(_ITEM, ast.Load())), node)
        body = self._function(node, [take, *self._block(node.body)], _ITEM)
        first = [self.visit(node.iter), is_new]
        return self._step(node, "repeat_for", first, body, self._optional(node, node.orelse))

    def visit_Return(self, node: ast.Return) -> Any:
        self.generic_visit(node)
        return node if self.scope.obstacle else self._step(node, "leave", [node.value])

    def visit_Break(self, node: Any) -> Any:
        method = "stop" if isinstance(node, ast.Break) else "skip"
        return node if self.scope.obstacle else self._step(node, method, [])

    visit_Continue = visit_Break

    def visit_With(self, node: ast.With) -> Any:
        name = f"__with{next(self._serials)}__"
        first = ast.withitem(call(node, "Unsuppressed"), ast.Name(name, ast.Store()))
        node.items = [first, *map(self.visit, node.items), ast.withitem(ast.Name(name, ast.Load()))]
        return self._in_place(node)

    def visit_Match(self, node: ast.Match) -> Any:
        node.subject = call(node, "subject", self.visit(node.subject))
        for case in node.cases:
            case.guard = case.guard and self.python_test(case.guard, "the guard of a `case`")
            self._in_place(case)
        return node

    def visit_Try(self, node: Any) -> Any:
        jumps = not self.scope.obstacle and may_jump(node)
        orelse, node.orelse = node.orelse, []
        for part in node, *node.handlers:
            self._in_place(part)
        if orelse and jumps:
            node.orelse = self._step(node, "proceed", [], self._optional(node, orelse))
        elif orelse:
            node.orelse = self._block(orelse)
        if node.handlers:  # To handle a refusal would take a path that eager code does not.
            refusal = ast.Attribute(ast.Name(RUNTIME, ast.Load()), "UsageError", ast.Load())
            node.handlers.insert(0, ast.ExceptHandler(refusal, None, [ast.Raise(None, None)]))
        if jumps and node.finalbody:
            node.finalbody = self._step(node, "clean_up", [], self._function(node, node.finalbody))
        return node

    visit_TryStar = visit_Try

    def visit_Raise(self, node: ast.Raise) -> Any:
        return [ast.Expr(call(node, "raising")), self.generic_visit(node)]

    def visit_Assert(self, node: ast.Assert) -> Any:
        node.test = self.python_test(node.test, "an assert")
        node.msg = node.msg and self.visit(node.msg)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None:
            return ast.Pass()
        return self.visit(placed(ast.Assign([node.target], node.value), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if not isinstance(node.target, ast.Name):
            return self.generic_visit(node)
        name = placed(ast.Name(node.target.id, ast.Load()), node)
        if name.id in self.scope.inner:
            old = self.visit(name)
        else:
            old = call(node, "updating", name, deferred(name))
        new = call(node, "in_place", type(node.op).__name__, old, self.visit(node.value))
        return placed(ast.Assign([node.target], new), node)
