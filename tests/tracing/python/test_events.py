"""The status of a compiled call, the branches that it took, and the budget of its loops."""

import contextlib
import math

import numpy as np
import pytest

from fermiac.backends.evaluator import evaluate
from fermiac.graph.gradient import value_and_gradient
from fermiac.graph.nodes import INT, placeholder
from fermiac.graph.program import ancestors, seal
from fermiac.tracing.events import loop_budget
from fermiac.tracing.python import interpret_with_events, operations
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of

Y = np.linspace(0.5, 2, 30)


def source(place):
    return place.partition("(`")[2][:-2]


def run(function, points, budget=10**6):
    """For each point: the value, the failure or None, and the outcomes as (source, truth)."""
    x, limit = placeholder(), placeholder((), INT)
    with loop_budget(limit):
        events = interpret_with_events(function, Tracer(x))
    graph, data = seal([x, limit], [node_of(events.value), events.status, *events.taken])
    results = []
    for point in points:
        given = [np.array([point], float), np.array([budget]), *(array[None] for array in data)]
        value, status, *words = (column[0] for column in evaluate(graph, given))
        met = {
            (source(outcome.place), outcome.truth)
            for k, outcome in enumerate(events.outcomes)
            if int(words[k // 64]) >> k % 64 & 1
        }
        results.append((value, events.failures[status - 1] if status else None, met))
    return results


def test_nothing_is_recorded_for_plain_arithmetic():
    def function(x):
        return sum(1 / x + math.exp(-x * x) * y for y in Y if y > 1)

    events = interpret_with_events(function, Tracer(placeholder()))
    assert events.status.op == "const"
    assert events.failures == events.taken == events.outcomes == ()


def test_the_first_failure_is_the_status():
    def function(x):
        a = math.log(x + 2)
        if x < 0:
            raise KeyError(x)
        for y in Y:
            a += math.sqrt(x - y)
        return a

    early, raised, late, fine = run(function, [-3, -1, 1, 3])
    assert source(early[1].place) == "a = math.log(x + 2)" and not early[2]
    assert type(raised[1].error) is KeyError and raised[2] == {("if x < 0:", True)}
    assert source(late[1].place) == "a += math.sqrt(x - y)" and late[1].kind == "raise"
    assert np.isnan([early[0], raised[0], late[0]]).all()
    assert fine[1] is None and fine[0] == pytest.approx(function(3))


def test_a_caught_exception_is_an_outcome_and_no_failure():
    def function(x):
        with contextlib.suppress(ValueError):
            return math.log(x)
        return 7.0

    assert run(function, [-1, 1]) == [(7, None, {("return math.log(x)", True)}), (0, None, set())]


def test_outcomes_gather_over_a_loop_and_under_their_paths():
    def function(x):
        total = 0.0
        for y in Y:
            if x > y:
                total += 1 if x > 2 * y else x
        return total

    outer, inner = "if x > y:", "total += 1 if x > 2 * y else x"
    low, middle, high = (met for _, _, met in run(function, [0, 0.7, 5]))
    assert low == {(outer, False)}
    assert middle == {(outer, False), (outer, True), (inner, False)}
    assert high == {(outer, True), (inner, True)}

    x = placeholder()
    events = interpret_with_events(function, Tracer(x))
    assert len(events.outcomes) == 4
    graph, data = seal([x], [events.value.node, *events.taken], arrays_too=True)
    backward, data = seal([x], value_and_gradient(graph, [x], [0])[1])
    [slope] = evaluate(backward, [np.array([0.7]), *(array[None] for array in data)])
    assert slope == np.sum(Y < 0.7)


def test_each_link_of_a_condition_is_a_test_of_its_own():
    def function(x):
        return 1.0 if 1 < x < 2 < 2 * x and x != 1.5 else 0.0

    assert len(interpret_with_events(function, Tracer(placeholder())).outcomes) == 8


def test_more_tests_than_a_word_has_bits():
    lines = "".join(f"    if x > {i}: x += 0.001\n" for i in range(40))
    exec(f"def f(x):\n{lines}    return x", names := {})
    events = interpret_with_events(names["f"], Tracer(placeholder()))
    assert (len(events.outcomes), len(events.taken)) == (80, 2)


def wrapped(x):
    while x > 3:
        x -= 6
    return x


def test_a_while_has_one_test():
    assert len(interpret_with_events(wrapped, Tracer(placeholder())).outcomes) == 2


def test_a_loop_that_spends_its_budget_is_named():
    (value, failure, _), (endless, spent, _) = run(wrapped, [100, 1e17], budget=2000)
    assert (value, failure) == (-2, None)
    assert np.isnan(endless) and spent.kind == "loop" and source(spent.place) == "while x > 3:"


def test_nested_loops_share_the_budget():
    def function(x):
        total = 0.0
        for _ in range(int(x)):
            for _ in range(int(x)):
                total += 1.0
        return total + sum(wrapped(x * y) for y in Y)

    small, large = run(function, [3, 60], budget=5000)
    assert small[1] is None and small[0] == pytest.approx(function(3))
    assert large[1].kind == "loop"


def test_a_lane_that_has_failed_leaves_its_loops():
    def function(x):
        while x != 5:
            x = math.sqrt(x - 1)
        return wrapped(x + 1e17)

    [(_, failure, _)] = run(function, [3], budget=10**18)
    assert type(failure.error) is ValueError


def test_a_huge_range_that_is_left_early_ends():
    def function(x):
        for i in range(10**15):
            if i > x:
                break
        return i

    assert run(function, [20.5])[0][:2] == (21, None)


def test_nodes_are_traced_back_to_lines():
    def function(x):
        root = np.sqrt(x)
        return np.tanh(wrapped(root))

    events = interpret_with_events(function, Tracer(placeholder()))
    lines = {node.op: source(events.place_of(node)) for node in ancestors([events.value.node])}
    assert (lines["input"], lines["sqrt"]) == ("", "root = np.sqrt(x)")
    assert (lines["while"], lines["tanh"]) == ("while x > 3:", "return np.tanh(wrapped(root))")


def test_a_fault_of_the_tracer_names_the_line_and_is_not_caught(monkeypatch):
    seen = {"x": 0.0}

    def function(x):
        seen["x"] = x
        try:
            a, b = x, [x, x]
            a, b = b
        except Exception:
            return 0.0
        return a + b

    monkeypatch.setattr(operations, "unpack", lambda *_: 1 / 0)
    with pytest.raises(UntraceableError, match=r"`a, b = b`.*ZeroDivisionError"):
        interpret_with_events(function, Tracer(placeholder()))
    assert seen == {"x": 0.0}
