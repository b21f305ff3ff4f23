"""Rewrites expressions into calls of the runtime. Each keeps its place in the source."""

import ast
from typing import Any

from mslite.train.capture.scopes import Scope, contains

RUNTIME = "__mslite__"
# A list that is only added to may change between calls, and the graph still holds.
_ADDING = ("append", "extend", "add")


def placed(node: Any, at: Any) -> Any:
    """`node` on the first line of `at`, which is then the line that errors name."""
    node.lineno = node.end_lineno = at.lineno
    node.col_offset = at.col_offset
    node.end_col_offset = at.end_col_offset if at.end_lineno == at.lineno else at.col_offset
    return node


def call(at: ast.AST, method: str, *arguments: Any, on: str = RUNTIME) -> Any:
    given: list[Any] = [x if isinstance(x, ast.AST) else ast.Constant(x) for x in arguments]
    function = ast.Attribute(ast.Name(on, ast.Load()), method, ast.Load())
    return placed(ast.Call(function, given, []), at)


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def deferred(node: Any) -> Any:
    return ast.Lambda(parameters(), node)


class Expressions(ast.NodeTransformer):
    scope: Scope
    free: tuple[str, ...]
    _comprehended: frozenset[str] = frozenset()

    def test(self, node: ast.expr) -> Any:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node, list(map(self.test, node.values)))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return self.visit(node)
        return call(node, "truth", self.visit(node))

    def python_test(self, node: ast.expr, where: str | None) -> Any:
        return call(node, "require_known", self.test(node), where)

    def visit_Name(self, node: ast.Name, contents: bool = True) -> Any:
        if not isinstance(node.ctx, ast.Load):
            return node
        if node.id in self.scope.inner or node.id in self._comprehended:
            return call(node, "use", node, not contents)
        return call(node, "outer", node, deferred(node), contents)

    def visit_Attribute(self, node: ast.Attribute, contents: bool = True) -> Any:
        if isinstance(node.ctx, ast.Load):
            holder = self._holder(node.value) if node.attr in _ADDING else self.visit(node.value)
            node.value = call(node, "reading", holder, contents)
        else:
            node.value = call(node, "writing", self.visit(node.value))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        node.slice = self.visit(node.slice)
        if isinstance(node.ctx, ast.Load):
            node.value = self.visit(node.value)
            return call(node, "use", node)
        node.value = call(node, "writing", self._holder(node.value))
        return node

    def _holder(self, node: ast.expr) -> Any:
        """A container that is about to be changed, and not read."""
        if isinstance(node, ast.Name):
            return self.visit_Name(node, contents=False)
        if isinstance(node, ast.Attribute):
            return self.visit_Attribute(node, contents=False)
        return self.visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(func=ast.Name(id="super"), args=[]) if "__class__" in self.free:
                # A block is a function of its own, where Python would not find these.
                names = "__class__", *self.scope.parameters[:1]
                node.args = [ast.Name(name, ast.Load()) for name in names]
                return node
        self.generic_visit(node)
        node.func = call(node, "callee", node.func)
        return node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        node.value = self.visit(node.value)
        if node.target.id not in self.scope.locals:
            node.value = call(node, "assigning", node.target.id, node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.visit(node.left), self.visit(node.right)
        return call(node, "binary", type(node.op).__name__, left, right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return call(node, "negate", self.test(node.operand))
        return self.generic_visit(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._short_circuit(node, list(map(self.visit, node.values)))

    def _short_circuit(self, node: ast.BoolOp, values: list[Any]) -> Any:
        if not _can_defer(values[1:]):
            return placed(ast.BoolOp(node.op, values), node)
        result = values.pop()
        for value in reversed(values):
            method = "both" if isinstance(node.op, ast.And) else "either"
            result = call(node, method, value, deferred(result))
        return result

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        arms = [self.visit(node.body), self.visit(node.orelse)]
        if _can_defer(arms):
            return call(node, "choose", self.test(node.test), *map(deferred, arms))
        return ast.IfExp(self.python_test(node.test, "an expression with := or yield"), *arms)

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        first, *others = node.comparators
        if not _can_defer(others):
            return node
        names = tuple(type(op).__name__ for op in node.ops)
        return call(node, "compare", names, node.left, first, *map(deferred, others))

    def visit_List(self, node: Any) -> Any:
        self.generic_visit(node)
        is_value = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        return call(node, "made", node) if is_value else node

    visit_Dict = visit_Set = visit_List

    def visit_ListComp(self, node: Any) -> Any:
        outer, first = self._comprehended, node.generators[0]
        iterable, first.iter = self.visit(first.iter), ast.Constant(None)
        targets = (x for generator in node.generators for x in ast.walk(generator.target))
        self._comprehended |= {x.id for x in targets if isinstance(x, ast.Name)}
        self.generic_visit(node)
        first.iter, self._comprehended = iterable, outer
        for generator in node.generators:
            where = "the filter of a comprehension"
            generator.ifs = [call(x, "require_known", x, where) for x in generator.ifs]
        return call(node, "made", node)

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_arg(self, node: ast.arg) -> Any:
        node.annotation = None
        return node


def _can_defer(nodes: list[Any]) -> bool:
    """Whether these mean the same inside a lambda."""
    return not contains(nodes, ast.NamedExpr, ast.Yield, ast.YieldFrom)
