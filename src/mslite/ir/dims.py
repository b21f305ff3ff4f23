"""Sizes that are known only at run time, as polynomials over named unknowns.

Equal polynomials are equal sizes, which is what lets a pass prove that two dynamic shapes match.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, TypeAlias

from mslite.errors import Error

# Squaring a sum again and again would otherwise never end.
_MAX_TERMS, _MAX_FACTORS, _MAX_COEFFICIENT = 256, 32, 1 << 256
_serials = itertools.count()
Kind: TypeAlias = Literal["unknown", "quotient", "minimum", "maximum", "broadcast"]


@dataclass(frozen=True, eq=False)
class Atom:
    """A size that is no polynomial of others: an unknown, or `kind(*operands)`. Never negative."""

    kind: Kind
    operands: tuple[Dim, ...] = ()
    serial: int = field(default_factory=lambda: next(_serials))


Monomial: TypeAlias = tuple[Atom, ...]


class Symbolic:
    """A sum of products of atoms, with integer coefficients."""

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    @property
    def atom(self) -> Atom | None:
        """The atom that this size is, if it is no more than one."""
        (factors, coefficient), *others = self.terms.items()
        return factors[0] if not others and coefficient == 1 and len(factors) == 1 else None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbolic) and self.terms == other.terms

    def __repr__(self) -> str:
        return "?"

    def __add__(self, other: Dim) -> Dim:
        return _sum([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Dim) -> Dim:
        return _sum(
            (tuple(sorted(a + b, key=lambda atom: atom.serial)), m * n)
            for a, m in self.terms.items()
            for b, n in _terms(other).items()
        )

    def __sub__(self, other: Dim) -> Dim:
        return self + other * -1

    def __rsub__(self, other: Dim) -> Dim:
        return self * -1 + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _quotient(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _quotient(other, self)

    __radd__ = __add__
    __rmul__ = __mul__


Dim: TypeAlias = int | Symbolic


def unknown() -> Symbolic:
    """A new size, unrelated to every other."""
    return Symbolic({(Atom("unknown"),): 1})


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def is_nonnegative(dim: Dim) -> bool:
    """True if `dim` provably is."""
    return all(coefficient >= 0 for coefficient in _terms(dim).values())


def minimum(a: Dim, b: Dim) -> Dim:
    """The smaller of two sizes, neither of them negative."""
    if is_nonnegative(b - a):
        return a
    return b if is_nonnegative(a - b) else _derived("minimum", a, b)


def maximum(a: Dim, b: Dim) -> Dim:
    """The larger of two numbers, at least one of them not negative."""
    if is_nonnegative(a - b):
        return a
    return b if is_nonnegative(b - a) else _derived("maximum", a, b)


def broadcast(a: Dim, b: Dim) -> Dim | None:
    """The size that NumPy's broadcasting gives, or None if it must fail."""
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if isinstance(a, int):
        return None if isinstance(b, int) else a
    if isinstance(b, int):
        return b
    # Broadcasting is a union: flattening it makes the result independent of the order.
    members = dict.fromkeys([*_broadcast_members(a), *_broadcast_members(b)])
    return _derived("broadcast", *sorted(members, key=_age))


def may_equal(a: Dim, b: Dim) -> bool:
    return a == b or isinstance(a, Symbolic) or isinstance(b, Symbolic)


def unknowns(dim: Dim) -> list[Atom]:
    """The unknowns that a size is made of."""
    atoms = [atom for factors in _terms(dim) for atom in factors]
    inner = [found for atom in atoms for operand in atom.operands for found in unknowns(operand)]
    return list(dict.fromkeys([*(atom for atom in atoms if atom.kind == "unknown"), *inner]))


def _terms(dim: Dim) -> dict[Monomial, int]:
    return dim.terms if isinstance(dim, Symbolic) else {(): int(dim)}


def _sum(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    total: Counter[Monomial] = Counter()
    for factors, coefficient in terms:
        total[factors] += coefficient
    kept = {factors: coefficient for factors, coefficient in total.items() if coefficient}
    if len(kept) > _MAX_TERMS or any(
        len(factors) > _MAX_FACTORS or abs(n) > _MAX_COEFFICIENT for factors, n in kept.items()
    ):
        raise Error(
            f"a size is a formula past the limit of {_MAX_TERMS} terms of {_MAX_FACTORS} factors"
        )
    return Symbolic(kept) if any(kept) else kept.get((), 0)


def _quotient(a: Dim, b: Dim) -> Dim:
    (divisor, scale), *others = _terms(b).items()
    needed = Counter(divisor)
    terms = _terms(a).items()
    if others or not scale or any(n % scale or needed - Counter(f) for f, n in terms):
        return _derived("quotient", a, b)
    return _sum((tuple((Counter(f) - needed).elements()), n // scale) for f, n in terms)


def _broadcast_members(dim: Symbolic) -> tuple[Dim, ...]:
    return dim.atom.operands if dim.atom and dim.atom.kind == "broadcast" else (dim,)


def _age(dim: Dim) -> list[tuple[list[int], int]]:
    return sorted(([atom.serial for atom in factors], n) for factors, n in _terms(dim).items())


@cache
def _derived(kind: Kind, *operands: Dim) -> Symbolic:
    return Symbolic({(Atom(kind, operands),): 1})
