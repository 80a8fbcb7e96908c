"""Functions that keep state or reach outside are refused, and users' objects are left alone."""

import contextlib
import copy
import datetime
import itertools
import os
import random
import sys
import time
import types

import numpy as np
import pandas as pd
import pytest
from interpreting import check, graph_of
from scipy import integrate, stats

from fermiac.tracing.tracer import UntraceableError

POINTS = np.random.default_rng(2).normal(size=(6, 2))
CALLS, LATEST = 0, None


class Model:
    calls = 0

    def __init__(self):
        self.a, self.count, self.log, self.cache = None, 0, [], {}
        self.values, self.items = {"a": 0.0, "b": 1.0}, [0.0, 0.0]
        self.buffer, self.matrix, self.y = np.zeros(20), np.eye(2), np.linspace(-1, 1, 20)
        self.options = types.SimpleNamespace(scale=1.0)
        self.table = pd.DataFrame({"y": self.y})

    def state(self):
        return repr(
            {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}
        )


def counts_on_itself(p, m):
    m.count += 1
    return p[0]


def counts_on_its_class(p, m):
    type(m).calls += 1
    return p[0]


def counts_in_a_global(p, m):
    global CALLS
    CALLS += 1
    return p[0]


def counts_in_a_default(p, m, seen=[0]):  # noqa: B006
    seen[0] += 1
    return p[0]


def keeps_a_log(p, m):
    m.log.append(p[0])
    return p[0]


def remembers_the_last_point(p, m):
    step = p[0] - m.values["a"]
    m.values["a"] = p[0]
    return step


def remembers_on_some_branches(p, m):
    if p[0] > 0:
        m.values["a"] = p[0]
    return m.values["a"]


def remembers_in_the_other_branch(p, m):
    if p[0] > 0:
        m.options.scale = p[0]
        return 0.0
    return m.options.scale


def caches_the_first_result(p, m):
    if "result" not in m.cache:
        m.cache["result"] = p[0]
    return m.cache["result"]


def caches_in_an_attribute(p, m):
    if not hasattr(m, "result"):
        m.result = p[0]
    return m.result


def wears_its_data_down(p, m):
    m.y -= p[0]
    return m.y.sum()


def wears_its_data_down_by_constants(p, m):
    tail = m.y[1:]
    tail *= 0.5
    return p[0]


def wears_down_one_of_two(p, m):
    y = m.y if p[0] > 0 else m.buffer
    y += 1
    return y.sum()


def accumulates_in_a_buffer(p, m):
    m.buffer[0] = p[0]
    m.buffer[1] += p[1]
    return m.buffer.sum()


def accumulates_in_a_loop(p, m):
    for t in range(20):
        m.buffer[t] += p[0]
    return m.buffer.sum()


def wears_a_column_down(p, m):
    m.table["y"] -= p[0]
    return m.table["y"].sum()


def accumulates_by_out(p, m):
    return np.add(m.buffer, p[0], out=m.buffer).sum()


def _with_closure():
    total, ticket = 0.0, itertools.count()

    def adds_to_a_cell(p, m):
        nonlocal total
        total += p[0]
        return total

    def advances_an_iterator(p, m):
        return next(ticket) * p[0]

    return adds_to_a_cell, advances_an_iterator


def reads_where_it_did_not_set(p, m):
    return 0.0 if _set(m, p) else m.values["a"]


def reads_whether_or_not_it_set(p, m):
    return m.values["b"] if _set(m, p) or p[0] > 0 else 0.0


STATEFUL = [
    *(reads_where_it_did_not_set, reads_whether_or_not_it_set),
    *(counts_on_itself, counts_on_its_class, counts_in_a_global, counts_in_a_default, keeps_a_log),
    *(remembers_the_last_point, remembers_on_some_branches, remembers_in_the_other_branch),
    *(caches_the_first_result, caches_in_an_attribute, wears_its_data_down, wears_down_one_of_two),
    *(wears_its_data_down_by_constants, accumulates_in_a_buffer, accumulates_in_a_loop),
    *(wears_a_column_down, accumulates_by_out, *_with_closure()),
]


@pytest.mark.parametrize("function", STATEFUL, ids=lambda function: function.__name__)
def test_state_between_calls_is_refused(function):
    model = Model()
    before = model.state()
    with pytest.raises(UntraceableError, match=r"test_state.py, line \d+ .*keeps state"):
        graph_of(function, 2, model)
    assert (model.state(), CALLS, Model.calls) == (before, 0, 0)


def sets_attributes(p, m):
    m.a, m.options.scale, m.new = p[0], p[1], 3
    return m.a * m.options.scale * m.new


def sets_entries(p, m):
    for name, value in zip(m.values, p, strict=True):
        m.values[name] = value
    m.items[0] = p[0]
    m.cache.update(c=p[1])
    return sum(m.values.values()) + m.items[0] + m.items[1] + m.cache["c"]


def sets_on_both_branches(p, m):
    if p[0] > 0:
        m.a = p[0]
    else:
        m.a = p[1]
    return m.a


def sets_after_a_guard(p, m):
    if p[0] < 0:
        return -np.inf
    m.a, m.matrix[0, 1] = p
    return m.a * m.matrix.sum()


def sets_a_global(p, m):
    global LATEST
    LATEST = p[0]
    return LATEST * 2


def fills_a_buffer(p, m):
    m.buffer[0] = p[0]
    for t in range(1, len(m.buffer)):
        m.buffer[t] = np.tanh(p[1] * m.buffer[t - 1] + m.y[t])
    return m.buffer @ m.y


def sets_a_column(p, m):
    m.table["r"] = m.table.y - p[0]
    return (m.table.r * m.table["r"]).sum()


def clears_a_buffer(p, m):
    m.buffer.fill(0)
    m.buffer += p[0]
    np.multiply(m.y, p[1], out=m.buffer[::-1])
    m.log.clear()
    m.log.append(p[0])
    return m.buffer[3] + m.log[0]


def _set(m, p):
    for name, value in zip(m.values, p, strict=True):
        if value < -1:
            return False
        m.values[name] = value
    m.a = np.exp(p)
    return True


def _prior(m, p):
    if not (p[0] < 1 and p[1] > -1):
        return -np.inf
    m.a = p[0]
    return -(p[1] ** 2)


def sets_if_valid(p, m):
    if not _set(m, p):
        return -np.inf
    return m.a.sum() * m.values["a"] + m.values["b"]


def sets_in_its_prior(p, m):
    prior = _prior(m, p)
    return prior + m.a if np.isfinite(prior) else -np.inf


SCRATCH = [
    *(sets_if_valid, sets_in_its_prior),
    *(sets_attributes, sets_entries, sets_on_both_branches, sets_after_a_guard, sets_a_global),
    *(sets_a_column, fills_a_buffer, clears_a_buffer),
]


@pytest.mark.parametrize("function", SCRATCH, ids=lambda function: function.__name__)
def test_scratch_space_compiles_and_is_put_back(function):
    model, latest = Model(), LATEST
    before = model.state()
    graph_of(function, 2, model)
    assert model.state() == before
    assert LATEST is latest
    check(function, POINTS, (model,))


def test_scratch_space_is_put_back_after_a_failure():
    def function(p, m):
        m.a, m.values["a"], m.buffer[0] = p[0], p[0], p[0]
        return integrate.tanhsinh(np.exp, 0, p[0]).integral

    model = Model()
    before = model.state()
    with pytest.raises(UntraceableError, match=r"line \d+ \(`return integrate.*tanhsinh can't be"):
        graph_of(function, 2, model)
    assert model.state() == before


GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda p: p[0] + np.random.normal(), "random"),
        (lambda p: np.random.normal(p[0]), "random"),
        (lambda p: p[0] + random.random(), "random"),
        (lambda p: p[0] + random.gauss(0, 1), "random"),
        (lambda p: p[0] + GENERATOR.normal(), "random"),
        (lambda p: p[0] + np.random.default_rng().normal(), "random"),
        (lambda p: p[0] + np.random.default_rng(GENERATOR).normal(), "random"),
        (lambda p: p[0] + stats.norm.rvs(), "random"),
        (lambda p: p[0] + stats.norm(p[1]).rvs(), "random"),
        (lambda p: p[0] + stats.norm(1).rvs(random_state=GENERATOR), "random"),
        (lambda p: p[0] + pd.Series([1.0, 2.0]).sample(1).sum(), "random"),
        (lambda p: p[0] + integrate.quad(lambda x: random.random(), 0, 1)[0], "random"),
        (lambda p: p[0] + time.time(), "clock"),
        (lambda p: p[0] + datetime.datetime.now().second, "clock"),
        (lambda p: p[0] + np.loadtxt(os.devnull), "files"),
        (lambda p: p[0] + pd.read_csv(sys.stdin).y[0], "files"),
        (lambda p: p[0] + open(os.devnull, "w").write(""), "files"),  # noqa: SIM115
        (lambda p: {}.get(tuple(p), 1.0), "key"),
    ],
)
def test_reaching_outside_is_refused(function, reason):
    before = copy.deepcopy(GENERATOR.bit_generator.state), random.getstate()
    with pytest.raises(UntraceableError, match=rf"test_state.py, line \d+ \(`.*`\): .*{reason}"):
        graph_of(function, 2)
    assert (GENERATOR.bit_generator.state, random.getstate()) == before


def test_a_table_with_a_traced_column_is_not_given_to_pandas():
    def function(p, m):
        m.table["y"] = p[0]
        return m.table.sum().sum()

    with pytest.raises(UntraceableError, match="column by column"):
        graph_of(function, 2, Model())


def _replaced_on_some_passes(p):
    v = p + 0.5
    w = v[1:]
    for t in np.arange(12) / 10:
        if t > p[0]:
            v = v * 2
    v[1:] += 1
    return w[0] + v[1]


def _moved_on_some_passes(p):
    v = p + 0.5
    w = v[1:]
    for t in np.arange(12) / 10:
        if t > p[0]:
            w = v[:2]
        w[0] = 7
    return v @ [1, 2, 3]


def _turned_on_each_pass(p):
    v = np.array([1.0, 2.0, -1.0])
    w = v[1:]
    for t in np.arange(12) / 10:
        w[0] = t * p[1]
        v = v[::-1]
    w[1] = p[0]
    return v @ [1, 2, 3]


@pytest.mark.parametrize(
    "function", [_replaced_on_some_passes, _moved_on_some_passes, _turned_on_each_pass]
)
def test_a_view_that_a_loop_carries_is_right_or_refused(function):
    with contextlib.suppress(UntraceableError):
        check(function, [[2.0, 1.0, 1.0], [0.55, 1.3, 1.0]])


def test_a_write_through_an_uncertain_alias_is_refused():
    def function(p):
        a, b = np.zeros(2), np.ones(2)
        chosen = a if p[0] > 0 else b
        chosen[0] = p[1]
        return a.sum()

    with pytest.raises(UntraceableError, match=r"chosen\[0\].*another name"):
        graph_of(function, 2)


def test_an_uncertain_alias_stays_one_after_a_write_to_the_other_name():
    def function(p):
        a, b = np.zeros(2), np.ones(2)
        chosen = a if p[0] > 0 else b
        a[0] = p[1]
        chosen[1] = 3
        return a.sum()

    with pytest.raises(UntraceableError, match="another name"):
        graph_of(function, 2)
