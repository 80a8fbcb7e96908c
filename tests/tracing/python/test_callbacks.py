"""A user's function inside a solver, and a call with its own gradient rule."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import fermiac as fm
from fermiac.graph.control import call_ruled, scan
from fermiac.graph.gradient import linearised
from fermiac.graph.nodes import const
from fermiac.graph.program import Graph, inline
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.tracing import rules
from fermiac.tracing.callback import trace_callback
from fermiac.tracing.tracer import Tracer


@dataclass(frozen=True)
class FixedPoint:
    step: Graph

    def __call__(self, *captured):
        return scan(200, lambda _, x: inline(self.step, [*x, *captured]), [const(0.5)])

    def linearised(self, wanted, *captured):
        [x] = self(*captured)
        wrt = [0, *(1 + i for i, is_wanted in enumerate(wanted) if is_wanted)]
        slope, *others = linearised(self.step, [x, *captured], wrt)[1]([const(1.0)])

        def pull(cotangents):
            slopes = iter(others)
            return [cotangents[0] * next(slopes) / (1 - slope) if w else None for w in wanted]

        return [x], pull


@pytest.fixture
def solve(monkeypatch):
    from scipy.optimize import fixed_point

    def rule(function, x0, args=(), **_):
        found = trace_callback(lambda call, x: [call(function, x, *args)], 0.0)
        return Tracer(call_ruled(FixedPoint(found.graph), found.captured)[0])

    monkeypatch.setitem(rules._RULES, fixed_point, rule)
    return lambda function, *args: fixed_point(function, 0.5, args, xtol=1e-13)


def target_of(logp):
    return Target(logp, Space({"a": fm.real()}), Calling())


def test_the_rule_gives_the_gradient(solve):
    def logp(a):
        table = np.zeros(2)
        table[1] = a

        def step(x, b):
            return table[1] * math.cos(x) if x > 0 else b

        return solve(step, a * a) ** 2 + a

    target, points = target_of(logp), np.array([[0.3], [0.8]])
    assert target.compiled
    np.testing.assert_allclose(target.evaluate(points), [logp(0.3), logp(0.8)], rtol=1e-10)
    slopes = [(logp(a + 1e-6) - logp(a - 1e-6)) / 2e-6 for a in points[:, 0]]
    np.testing.assert_allclose(target.gradients(points)[:, 0], slopes, rtol=1e-6)


def test_a_callback_that_raises_gives_nan(solve):
    target = target_of(lambda a: solve(lambda x, a: x / 2 + math.sqrt(a), a))
    with target.probing():
        np.testing.assert_allclose(target.evaluate(np.array([[4.0], [-1]])), [4, np.nan])


@pytest.mark.parametrize("kept", [list, lambda: np.zeros(1)])
def test_a_callback_may_change_nothing_outside_itself(solve, kept):
    def logp(a):
        calls = kept()

        def step(x, a):
            calls[:] = [x]
            return a * np.cos(x)

        return solve(step, a) + calls[0]

    assert not target_of(logp).compiled


class Model:
    def __init__(self):
        self.work = np.array([0.0, 0.0, 2.0])

    def step(self, x, a):
        self.cosine = np.cos(x)
        self.work[:2] = a, 0
        self.work[1] += self.work[0] * self.cosine
        return self.work[1] / self.work[2]

    def adds_up(self, x, a):
        self.work[1] += x
        return a * np.cos(self.work[1])

    def remembers(self, x, a):
        before, self.cosine = self.cosine, np.cos(x)
        return a * before


@pytest.mark.parametrize("model_for_a_call", [Model, lambda model=Model(): model])  # noqa: B008
def test_a_callback_may_have_scratch_space(solve, model_for_a_call):
    def logp(a):
        model = model_for_a_call()
        return solve(model.step, a) if a > 0 else 0.0

    target = target_of(logp)
    assert target.compiled
    np.testing.assert_allclose(target.evaluate(np.array([[0.8]])), logp(0.8), rtol=1e-10)


@pytest.mark.parametrize("method", [Model.adds_up, Model.remembers])
def test_a_callback_may_not_read_what_it_left(solve, method):
    def logp(a):
        model = Model()
        model.cosine = 1.0
        return solve(lambda x: method(model, x, a))

    assert "changes something outside itself" in target_of(logp).note


@pytest.mark.parametrize("read", [lambda model: model.cosine, lambda model: model.work[1]])
def test_nor_may_anything_else(solve, read):
    def logp(a):
        model = Model()
        model.cosine = 1.0
        return solve(model.step, a) + read(model)

    assert not target_of(logp).compiled
