import operator

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from snippets import function_of, table, traced_graph

from fermiac.backends.evaluator import evaluate
from fermiac.graph.arithmetic import maximum
from fermiac.graph.nodes import BOOL, INT, const, known, placeholder
from fermiac.graph.program import ancestors, seal
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.numpy.ranges import bounds, counting
from fermiac.tracing.tracer import (
    Layout,
    Storage,
    Tracer,
    UntraceableError,
    node_of,
    promote_hook,
    raise_hook,
    traced,
    write_hook,
)


@pytest.fixture
def hooked():
    tokens = []
    yield lambda hook, value: tokens.append((hook, hook.set(value)))
    for hook, token in tokens:
        hook.reset(token)


def value_at(inputs, output, *values):
    graph, data = seal(inputs, [node_of(output)])
    return evaluate(graph, [np.asarray(x)[None] for x in (*values, *data)])[0][0]


def vector(n=6):
    return Tracer(placeholder((n,)))


REFUSED = """
bool(a > 0)
float(a)
range(i)
{a: 1}
np.floor(x * 1j)
x.astype(np.complex64)
np.setdiff1d(x, d)
np.ma.array(d) * x
x * np.ma.array(d)
x * d.view(np.matrix)
x[x > 0].reshape(2, -1)
len(x[x > 0])
z = d.copy(); z += x; z
row = D[i]; row[0] = a; row
M.T.flat[0] = 1; M
x[g[y > 0]] = 1; x
frame.sort_values("u").u[i]
"""


@pytest.mark.parametrize("snippet", table(REFUSED))
def test_what_would_differ_is_refused(snippet):
    with pytest.raises(UntraceableError):
        function_of(snippet)(vector(50))


@pytest.mark.parametrize(
    "snippet", table("x[6]\nx[0, 0]\nx[a]\nx[[7]]\nx[M > 0]\nx + M\nx @ M\nk += x; k\nx[:2] = y; x")
)
def test_mistakes_raise_what_numpy_does(snippet):
    with pytest.raises((IndexError, ValueError, TypeError)) as plain:
        function_of(snippet)(np.ones(50))
    with pytest.raises(next(kind for kind in plain.type.__mro__ if kind.__module__ == "builtins")):
        function_of(snippet)(vector(50))


def test_graph_does_not_grow_with_the_arrays():
    def steps(n):
        def function(p):
            z = np.convolve(np.sort(p).cumsum(), p[: n // 2], "same")
            covariance = np.outer(z, z) + np.diag(np.interp(p, np.sort(z), p) ** 2)
            return [np.linalg.solve(covariance, p).prod(), np.linalg.cholesky(covariance)]

        return sum(1 for _ in traced_graph(function, n)[0].all_steps())

    assert steps(200) <= steps(40) + 2  # constants that happen to be equal are merged


def test_a_write_happens_under_the_hooks_predicate(hooked):
    x, flag, told = Tracer(const(np.arange(4.0))), placeholder((), BOOL), []
    hooked(write_hook, lambda storage: told.append(storage.node) or flag)
    x[1:][::2] = 9
    np.add.at(x, [0, 0, 2], 1)
    assert known(told[0]).tolist() == [0, 1, 2, 3]
    assert value_at([flag], x, True).tolist() == [2, 9, 3, 9]
    assert value_at([flag], x, False).tolist() == [0, 1, 2, 3]


def test_a_real_array_is_promoted_when_a_rule_writes_to_it(hooked):
    x, storage = vector(2), Storage(const(np.zeros(4)))
    hooked(promote_hook, lambda _: Tracer.over(storage, Layout((2,), (-2,), 3)))
    np.negative(x, out=np.zeros(2))
    assert value_at([x.node], storage.node, [1.0, 2.0]).tolist() == [0, -2, 0, -1]


@pytest.mark.parametrize(
    ("function", "bad", "exception"),
    [
        (np.linalg.cholesky, -np.eye(3), np.linalg.LinAlgError),
        (np.linalg.inv, np.ones((3, 3)), np.linalg.LinAlgError),
        (scipy.linalg.det, np.full((3, 3), np.inf), ValueError),
        (lambda a: a[a[0, 0].astype(int)], 3 * np.eye(3), IndexError),
        (lambda a: a[a > 2].max(), None, ValueError),
    ],
)
def test_what_numpy_would_raise_is_reported(hooked, function, bad, exception):
    a, reports = Tracer(placeholder((3, 3))), []
    hooked(raise_hook, lambda *report: reports.append(report))
    traced(function, a) if function is scipy.linalg.det else function(a)
    [(condition, error)] = reports
    assert type(error) is exception
    assert value_at([a.node], condition, np.eye(3) if bad is None else bad)
    assert not value_at([a.node], condition, 2.5 * np.eye(3))


def test_a_counter_in_range_needs_no_checks():
    x, t = vector(100), Tracer(placeholder((), INT))
    with counting(t.node, 4, 99):
        parts = [x[t], x[t - 100], x[t - 3 : t], x[t - 1 : t - 4 : -1], x[2 * t - t : t + 1]]
        short = x[np.maximum(t - 10, 0) : t]
    assert [part.shape for part in parts] == [(), (), (3,), (3,), (1,)]
    assert "where" not in {node.op for node in ancestors([part.node for part in parts])}
    assert isinstance(short, Masked)
    assert short.full.shape == (10,)


def test_bounds_see_through_a_maximum():
    t = placeholder((), INT)
    with counting(t, 0, 50):
        assert bounds(maximum(t - 7, 0)) == (0, 43)
        assert bounds(t - maximum(t - 7, 0)) == (0, 7)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_every_computed_slice_takes_what_python_does(step):
    values, ends = 2.0 ** np.arange(5), [placeholder((), INT) for _ in range(2)]
    index = slice(*map(Tracer, ends), step)
    pairs = np.mgrid[-7:8, -7:8].reshape(2, -1)
    for source in (
        Tracer(const(values)),
        Masked(Tracer(const([0.5, *values])), const(np.arange(6) > 0)),
    ):
        part = source[index]
        graph, data = seal(ends, [node_of(np.cumsum(part).sum())])
        [got] = evaluate(graph, [*pairs, *(x[None] for x in data)])
        assert got.tolist() == [values[a:b:step].cumsum().sum() for a, b in pairs.T]


def test_data_is_a_snapshot_and_large_data_is_stored_once():
    x, data = vector(20_000), np.ones(20_000)
    total = x * data + x[::-1] * data
    data[0] = 2
    _, stored = seal([x.node], [(total + data).node])
    assert sorted(array[0] for array in stored) == [1, 2]


def test_pandas_leaves_operators_to_the_tracer():
    for operation in (operator.add, operator.pow, operator.lt):
        assert isinstance(operation(pd.Series(np.ones(6)), vector()), Tracer)
