"""The shape of the graphs that come out, what is returned, and the limits."""

import json
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from densities import DENSITIES
from interpreting import check, graph_of, operations

from fermiac.backends.evaluator import evaluate
from fermiac.graph.nodes import UINT, placeholder
from fermiac.graph.program import seal
from fermiac.tracing.python import interpret
from fermiac.tracing.random import Generator, streams
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of

POSTERIORS = Path(__file__).parents[4] / "shared" / "posteriors"
POINTS = np.random.default_rng(3).normal(size=(5, 2))
LONG = np.random.default_rng(4).normal(size=10_000)


@pytest.mark.parametrize("name", DENSITIES)
def test_densities_in_many_styles(name):
    logp, args, points = DENSITIES[name]()
    check(logp, points, args)


@pytest.mark.parametrize("path", sorted(POSTERIORS.glob("models/*.py")), ids=lambda path: path.stem)
def test_reference_models(path):
    description = json.loads(path.with_suffix(".json").read_bytes())
    data = json.loads((POSTERIORS / "data" / f"{description['data']}.json").read_bytes())
    data = {key: np.array(x) if isinstance(x, list) else x for key, x in data.items()}
    logp, params = runpy.run_path(str(path))["model"](data)
    shapes = {name: spec[1] for name, spec in params.items()}
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()]).tolist()

    def flat(x):
        parts = zip(shapes.items(), [0, *ends], ends, strict=False)
        return logp(**{k: x[a:b].reshape(shape) if shape else x[a] for (k, shape), a, b in parts})

    points = np.random.default_rng(0).uniform(0.2, 0.6, (3, ends[-1]))
    if path.stem == "lotka_volterra":  # SciPy's own error is far greater than `check` allows
        assert "call" in operations(graph_of(flat, ends[-1])[0])
    else:
        check(flat, points)


def test_a_guard_costs_one_select():
    def function(p):
        if p[0] < 0:
            return -np.inf
        h, scale = np.zeros(3), p[1] * 2
        h[0], h[1] = p[0], scale
        return h @ h

    assert operations(check(function, POINTS)).count("where") == 1


def test_many_branches_do_not_multiply():
    source = "def f(p):\n    x = p[0]\n"
    source += "".join(f"    if x > {i / 50}: x = x * 0.9 + p[1]\n" for i in range(100))
    exec(source + "    return x", names := {})
    assert len(operations(check(names["f"], POINTS))) < 1000


def _into_array(p, y):
    h = np.zeros(len(y))
    for t in range(1, len(y)):
        if y[t] > 0:
            h[t] = np.tanh(p[0] * h[t - 1] + y[t])
        else:
            h[t] = p[1]
    return h.sum()


def _into_rows(p, y):
    h = np.zeros((len(y), 2))
    for t in range(1, len(y)):
        for k in range(2):
            h[t][k] = np.tanh(p[k] * h[t - 1][k] + y[t])
    return h.sum()


def _into_list(p, y):
    h = [p[1]]
    for value in y.tolist():
        if h[-1] > 5:
            return -np.inf
        h.append(np.tanh(p[0] * h[-1] + value))
    return np.mean(h) + np.array(h)[1:] @ y


def _list_changed_then_replaced(p, y):
    weights, total = [0.5, 0.5], 0.0
    for value in y:
        for k in range(2):
            weights[k] *= np.exp(-((value - p[k]) ** 2))
        total += np.log(sum(weights))
        weights = [0.1 + 0.8 * w / sum(weights) for w in weights]
    return total


def _last_few(p, y):
    h = [0.0, 1.0, 2.0]
    for value in y:
        h.append(np.tanh(p[0] * sum(h[-3:]) + np.dot(h[:-3:-1], p) + value))
    return sum(h)


def _labels_and_gaps(p, y):
    total = 0.0
    for label, value in zip(
        np.where(y > 0, "up", "down"), [v if v < 1 else None for v in y.tolist()], strict=True
    ):
        if value is not None:
            total += value * {"up": p[0], "down": p[1]}[label]
    return total


def _by_while(p, y):
    t, h = 0, 0.0
    while t < len(y):
        h = np.tanh(p[0] * h + y[t])
        t += 1
    return h


def _by_generator(p, y):
    return sum((b - p[0] * a) ** 2 for a, b in zip(y[:-1], y[1:], strict=True) if a > p[1])  # noqa: RUF007


@pytest.mark.parametrize(
    "function",
    [
        _into_array,
        _into_rows,
        _into_list,
        _by_while,
        _by_generator,
        _list_changed_then_replaced,
        _last_few,
        _labels_and_gaps,
    ],
)
def test_long_loops_are_rolled(function):
    short, long = check(function, POINTS, (LONG[:50],)), graph_of(function, 2, LONG)[0]
    assert operations(long).count("scan") == 1
    assert len(operations(long)) < len(operations(short)) + 10
    whole_selects = [s for s in long.all_steps() if s.op == "where" and s.shape]
    assert len(whole_selects) <= 1


def test_a_loop_on_data_alone_is_done_at_once():
    def function(p):
        total = 0.0
        for y in LONG:
            total += y * y
        return total * p[0]

    assert "scan" not in operations(check(function, POINTS))


def test_a_loop_with_no_bound_runs_as_long_as_it_needs():
    def function(p):
        anomaly, step = LONG[:5] + 0 * p[0], 1.0
        while np.max(np.abs(step)) > 1e-12:
            step = (anomaly - 0.6 * np.tanh(p[0]) * np.sin(anomaly) - LONG[:5]) / 1.5
            anomaly -= step
        return anomaly.sum()

    assert "while" in operations(check(function, POINTS))


def test_a_loop_that_a_guard_protects_is_not_entered():
    def function(p):
        if p[0] <= 0:
            return -np.inf
        x, doublings = p[0], 0
        while x < 1000:
            x, doublings = 2 * x, doublings + 1
        return doublings + sum(k * p[1] for k in range(int(3 * p[0])))

    check(function, POINTS)


def test_draws_in_branches_and_loops_follow_the_stream():
    def trial(rng):
        while (x := rng.normal()) < 1:
            pass
        total = x
        for _ in range(20):
            if rng.random() < 0.5:
                total += (rng.random() < 0.5) + (rng.random() < 0.5)
        return x, total

    counter, increment = placeholder((), UINT), placeholder((), UINT)
    results = interpret(trial, Generator(Tracer(counter), Tracer(increment)))
    graph, data = seal([counter, increment], [node_of(x) for x in results])
    lanes = 4000
    states = streams(np.random.SeedSequence(0), lanes)
    x, total = evaluate(graph, [*states, *(array[None] for array in data)])
    for values, mean in ((x, 1.525135), (total - x, 10)):
        assert abs(values.mean() - mean) < 4 * values.std() / lanes**0.5
    assert (total - x).var() == pytest.approx(20 * (0.5 * 1.5 - 0.25), rel=4 * (2 / lanes) ** 0.5)


def test_a_list_is_shuffled():
    def trial(rng):
        rng.shuffle(deck := [0, 1, 2, 3])
        return deck[0] + 10 * sum(deck)

    counter, increment = placeholder((), UINT), placeholder((), UINT)
    result = interpret(trial, Generator(Tracer(counter), Tracer(increment)))
    graph, data = seal([counter, increment], [result.node])
    states = streams(np.random.SeedSequence(0), 200)
    assert set(evaluate(graph, [*states, *(x[None] for x in data)])[0]) == {60, 61, 62, 63}


@pytest.mark.parametrize("outside", [-np.inf, (-np.inf, None, None), (-np.inf, np.nan, {"a": 0.0})])
def test_minus_infinity_goes_with_blobs(outside):
    def function(p):
        return outside if p[0] < 0 else (p[0], 2 * p, {"a": p[1]})

    x = placeholder((2,))
    lp, array, named = interpret(function, Tracer(x))
    graph, _ = seal([x], [lp.node, array.node, named["a"].node])
    lp, array, a = evaluate(graph, [np.array([[1.0, 3.0], [-1.0, 3.0]])])
    np.testing.assert_array_equal(lp, [1, -np.inf])
    np.testing.assert_array_equal(array, [[2, 6], [np.nan, np.nan]])
    assert a[0] == 3


def test_code_with_no_source_is_named_by_its_line():
    exec("import zlib\ndef f(p):\n    x = p[0]\n    return zlib.crc32(x)", names := {})
    with pytest.raises(UntraceableError, match="<string>, line 4: crc32 can't be compiled"):
        graph_of(names["f"], 2)


def test_a_function_that_always_fails_says_where():
    with pytest.raises(UntraceableError, match=r"test_graphs.py, line \d+.*raises NameError"):
        graph_of(lambda p: p[0] + misspelled, 2)  # noqa: F821


def test_a_gap_in_the_tracer_is_not_caught_by_the_users_handler():
    def function(p):
        try:
            return np.sum(p, no_such_option=True)
        except Exception:
            return -np.inf

    with pytest.raises(UntraceableError, match="sum can't be compiled"):
        graph_of(function, 2)


def _recurses(p):
    return p[0] if p[0] < 1 else _recurses(p / 2)


def _never_ends(p):
    while True:
        pass


def _cannot_be_rolled(p):
    return sum(p[0] * len(str(i) + "x" * i) * {i: 1}[i] for i in range(10**7))


@pytest.mark.parametrize(
    ("function", "reason"),
    [(_recurses, "50 deep"), (_never_ends, "too many steps"), (_cannot_be_rolled, "too many")],
)
def test_limits(function, reason):
    with pytest.raises(UntraceableError, match=rf"line \d+.*{reason}"):
        graph_of(function, 2)


STARTS = np.arange(0, 5000, 2)
GROWING = {
    "sorted": lambda p: sorted(p[0] * LONG[:2000])[7],
    "at": lambda p: (np.maximum.at(x := np.zeros(3), np.arange(10_000) % 3, p[0] * LONG), x @ x)[1],
    "reduceat": lambda p: np.sum(np.maximum.reduceat(p[0] * LONG, STARTS) ** 2),
}


@pytest.mark.parametrize("name", GROWING)
def test_long_inputs_give_graphs_of_their_own_size(name):
    graph, data = graph_of(GROWING[name], 2)
    assert len(operations(graph)) < 5000 and sum(x.size for x in data) < 10 * LONG.size
    check(GROWING[name], POINTS[:1], gradient=False)


def test_many_early_returns_take_memory_in_proportion():
    def peak(n):
        limits = {f"b{i}": i + 1.0 for i in range(n)}

        def function(p):
            for name in limits:
                if p[0] > limits[name]:
                    return -np.inf
            return p[1]

        tracemalloc.start()
        try:
            graph_of(function, 2)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1000) < 10 * peak(200)  # quadratic growth would be 25 times


ROWS = LONG[:600].reshape(300, 2)


@pytest.mark.parametrize(
    "collect",
    [
        *(
            lambda p, join=join, item=item: join([item(row, p) for row in ROWS])
            for join in (np.stack, np.vstack, np.hstack, np.dstack, np.column_stack)
            for item in (np.dot, np.multiply, np.outer)
        ),
        lambda p: np.stack([row * p for row in ROWS], axis=-1),
        lambda p: np.concatenate([np.outer(row, p) for row in ROWS], axis=1),
        lambda p: np.concatenate([np.outer(row, p) for row in ROWS], axis=None),
        lambda p: np.array([(row @ p, row[0]) for row in ROWS]),
        lambda p: np.array([(row * p, row + p) for row in ROWS]),
        lambda p: np.fromiter((row @ p for row in ROWS), float),
        lambda p: np.array([p[0], *list(ROWS @ p), *(ROWS @ p).tolist()]),
        lambda p: np.array(sorted(ROWS @ p, reverse=True)),
        lambda p: np.apply_along_axis(lambda row, k: np.outer(row, p) * k, 0, ROWS.T, 2),
        lambda p: np.apply_along_axis(np.max, 1, ROWS * p),
    ],
)
def test_what_a_loop_collects_is_not_taken_apart_again(collect):
    def function(p):
        x = collect(p)
        return np.sum(x * np.cos(np.arange(x.size).reshape(x.shape))) + x.shape[0] * x.ndim

    assert len(operations(check(function, POINTS[:2]))) < 150


def test_a_long_list_of_numbers_may_be_joined_to_other_things():
    check(lambda p: (lambda x, *rest: x @ p + rest[7])(*([ROWS[0]] + list(ROWS @ p))), POINTS)  # noqa: RUF005


def test_a_gap_in_a_traced_curve_is_not_caught_by_the_users_handler():
    def function(p):
        try:
            return np.polynomial.Polynomial(p).roots()[0]
        except AttributeError:
            return -np.inf

    with pytest.raises(UntraceableError, match="roots of a traced value can't be compiled"):
        graph_of(function, 2)
