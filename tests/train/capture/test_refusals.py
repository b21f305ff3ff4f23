"""What a graph cannot do is refused, at the line that is marked `here`, and changes nothing."""

# ruff: noqa: RET503

import contextlib
import heapq
import inspect
import random
from types import SimpleNamespace

import numpy as np
import pytest

import mslite
from mslite.train import Tensor, jit, ops

CASES = []
LOG, STATE, COUNT = [], SimpleNamespace(last=None), 0


def refused(message):
    def add(function):
        CASES.append(pytest.param(function, message, id=function.__name__))

    return add


@refused(r"'y' is float32\[3\] on one path and float32\[2\] on another")
def shapes_differ(x):
    y = x
    if x[0] < 0:
        pass
    else:
        y = x[:2]
    return y  # here


@refused(r"the result is float32\[3\] on one path and int32\[3\]")
def types_differ(x):
    return x if x[0] > 0 else x.astype(np.int32)  # here


@refused("the result is .* and None")
def falls_off_the_end(x):
    if x[0] > 0:  # here
        return x


@refused(r"a dict of \['a', 'b'\] on one path")
def keys_differ_in_order(x):
    return {"a": x, "b": -x} if x[0] > 0 else {"b": -x, "a": x}  # here


@refused("'mode' is 'up' on one path and 'down'")
def strings_differ(x):
    mode = "down"
    if x[0] > 0:
        mode = "up"
    return x if mode == "up" else -x  # here


@refused("'y' has no value on some path")
def one_branch_only(x):
    if x[0] > 0:
        y = x
    return y  # here


@refused("'y' has no value on some path")
def loop_may_not_run(x):
    while x[0] > 0:
        x = y = x - 1
    return y  # here


@refused(r"'x' is float32\[3\] on one path and float32\[6\]")
def grows_each_round(x):
    while x.sum() < 10:
        x = ops.cat([x, x])  # here
    return x


@refused("on one path and a Python number on another")
def number_or_vector(x):
    scale = 1.0
    if x[0] > 0:
        scale = x
    return ops.sum(scale)  # here


@refused(r"shape \(3,\) is not one number")
def condition_of_many(x):
    return x if x > 0 else -x  # here


@refused("appending to a list")
def appends_in_a_branch(x):
    if x[0] > 0:
        LOG.append(x)  # here


@refused("appending to a list")
def appends_to_a_global_in_a_loop(x):
    while x[0] > 0:
        LOG.append(x)  # here
        x = x - 1


@refused("filled by a loop")
def reads_the_list_that_it_fills(x):
    history = [x]
    while x[0] > 0:
        x = history[-1] - 1  # here
        history.append(x)
    return x


@refused("assigning to an item of a dict")
def changes_a_dict(x):
    state = {"x": x}
    while state["x"][0] > 0:
        state["x"] -= 1  # here


@refused("changing a list")
def extends_a_list(x):
    parts = [x]
    if x[0] > 0:
        parts += [x]  # here


@refused("the attribute 'last'")
def sets_an_attribute_after_a_return(x):
    if x[0] > 0:
        return
    STATE.last = 1  # here


@refused("global or nonlocal 'COUNT'")
def counts_globally(x):
    global COUNT
    if x[0] > 0:
        COUNT += 1  # here


@refused("global or nonlocal 'n'")
def counts_through_a_helper(x):
    n = 0

    def count():
        nonlocal n
        n += 1  # here

    return x[0] > 0 and count()


@refused("advancing an iterator")
def advances_an_iterator(x):
    scales = iter([1, 2])
    if x[0] > 0:
        x = x * next(scales)  # here


@refused("a raise")
def raises(x):
    if x[0] < 0:
        raise ValueError  # here


@refused("an assert")
def asserts(x):
    assert x[0] > 0  # here


@refused("a function that yields")
def yields(x):
    def positives():
        for value in x:
            if value > 0:  # here
                yield value

    return sum(positives())


@refused("filter of a comprehension")
def filters(x):
    return [value for value in x if value > 0]  # here


@refused("KeyError is raised in a branch")
def handles_an_error_of_one_path(x):
    try:
        if x[0] > 0:  # here
            x = {}["missing"]
    except Exception:
        x = x * 0
    return x


@refused("not known inside jit")
def suppresses_the_refusal(x):
    with contextlib.suppress(Exception):
        x = x * x[0].item()  # here
    return x


@refused("heappush")
def changes_a_list_through_a_library(x):
    if x[0] > 0:
        heapq.heappush(LOG, 1)  # here


@refused("has no text")
def spells_a_number(x):
    return x * len(str(1 if x[0] > 0 else 10))  # here


@refused("try with a finally")
def returns_through_finally(x):
    try:  # here
        if x[0] > 0:
            return x
    finally:
        x = -x
    return x


@refused("calls itself")
def recurses(x):
    def halve(y):
        return halve(y / 2) if y[0] > 1 else y  # here

    return halve(x)


@refused("changed in place under another name")
def changes_what_may_be_shared(x):
    a = x * 2
    b = a if x[0] > 0 else x * 3
    b[0] = 0
    return a  # here


@refused("may be an argument")
def changes_what_may_be_the_argument(x):
    if x[0] > 0:
        x = x * 2
    x[0] = 0  # here


@refused("not known inside jit")
def indexes_a_list(x):
    for i in range(x[0].astype(np.int32)):
        x = [x, -x][i]  # here


@refused("whole numbers")
def counts_to_a_float(x):
    for _ in range(x[0]):  # here
        pass


@refused("draw these random numbers once")
def draws_in_python(x):
    return x * random.random()  # here


@pytest.mark.parametrize(("function", "message"), CASES)
def test_refusal_names_cause_and_line(function, message):
    lines, first = inspect.getsourcelines(function)
    (line,) = [first + i for i, text in enumerate(lines) if text.endswith("# here\n")]
    with pytest.raises(mslite.Error, match=message) as caught:
        jit(function)(Tensor([1.0, 2.0, 3.0]))
    assert f"At {__file__}:{line}:" in str(caught.value)
    assert (LOG, STATE.last, COUNT) == ([], None, 0)


def test_an_error_on_every_path_is_pythons_own():
    def function(x, size):
        if x.shape[0] != size:
            raise ValueError("wrong size")

    with pytest.raises(ValueError, match="wrong size") as caught:
        jit(function)(Tensor([1.0]), 2)
    last = caught.traceback[-1]
    assert (last.name, last.lineno + 1) == ("function", function.__code__.co_firstlineno + 2)
