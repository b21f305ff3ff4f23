"""Seeded programs of nested branches, loops and jumps, eager against jit."""

import itertools
import linecache
import os
import random

import pytest

from mslite.train import Tensor, jit

SEEDS = range(int(os.environ.get("PROGRAM_SEEDS", 20)))


def write_program(rng):
    """Integers keep every comparison exact. `a` and `b` are tensors, `n` is a Python number."""
    serials = itertools.count()

    def value():
        first, second = rng.choice("ab"), rng.choice("abn")
        return f"({first} * {rng.randint(1, 5)} + {second} + {rng.randint(0, 9)}) % 17"

    def condition(depth=0):
        if depth == 0 and rng.random() < 0.3:
            return f"{condition(1)} {rng.choice(['and', 'or', 'and not'])} {condition(1)}"
        return rng.choice([f"{rng.choice('abn')} % {rng.randint(2, 3)}", "a < b", "2 < a <= 11"])

    def block(depth, in_loop):
        lines = [line for _ in range(rng.randint(1, 2)) for line in statement(depth, in_loop)]
        if depth and rng.random() < 0.35:
            lines.append(rng.choice(["return b, a, n", *["break", "continue"] * 2 * in_loop]))
        return ["    " + line for line in lines]

    def statement(depth, in_loop):
        if depth == 3 or rng.random() < 0.25 * depth:
            return [rng.choice([f"a = {value()}", f"b = {value()}", "n += 1", "a, b = b, a"])]
        kind, i = rng.choice(["if", "if", "for", "while"]), f"i{next(serials)}"
        head = {
            "if": [f"if {condition()}:"],
            "for": [f"for {i} in range({rng.choice(['2', 'a % 4', 'n % 3'])}):", f"    n += {i}"],
            "while": [f"{i} = 0", f"while {i} < 2 and ({condition()}):", f"    {i} += 1"],
        }[kind]
        otherwise = ["else:", *block(depth + 1, in_loop)] if rng.random() < 0.4 else []
        return [*head, *block(depth + 1, in_loop or kind != "if"), *otherwise]

    return "\n".join(["def f(a, b):", "    n = 0", *block(0, False), "    return a, b, n", ""])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed, monkeypatch):
    rng, name, names = random.Random(seed), f"<program {seed}>", {}
    text = write_program(rng)
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    exec(compile(text, name, "exec"), names)
    compiled = jit(names["f"])
    for _ in range(12):
        a, b = rng.randrange(17), rng.randrange(17)
        # On Python's own integers, the program does not touch mslite at all.
        assert tuple(map(int, compiled(Tensor(a), Tensor(b)))) == names["f"](a, b), text
