"""The bounds that are read from a graph are those of its support, however it is spelled."""

import math

import numpy as np
import pytest
from scipy import stats

from fermiac.model.calling import Calling
from fermiac.model.function import Function
from fermiac.model.walls import implied_bounds
from fermiac.tracing.tracer import node_of

inf = np.inf
LOW, HIGH, TIMES = np.array([-1.0, 0, 2.5]), np.array([1, 7, 3.25]), np.linspace(0, 1, 3000)


def fit(x):
    return -np.sum(np.sin(TIMES * x[0]) ** 2) - x @ x


def log_prior(x):
    a, b, c = x
    return 0.0 if -1 < a < 1 and 0 <= b <= 7 and 2.5 < c < 3.25 else -inf


def checked_prior(x):
    prior = log_prior(x)
    if not np.isfinite(prior):
        return -inf
    return prior + fit(x) + math.log(x[2])


def entry_by_entry(x):
    for i in range(len(x)):
        if x[i] < LOW[i % 3]:
            return -inf
        if x[i] > HIGH[i % 3]:
            return -1e30
    return fit(x)


def with_a_branch_between(x):
    if np.any(x < LOW) or (x > HIGH).any():
        return -inf
    if x[1] > 3:
        return -x[0]
    return -inf if x[0] + x[1] < 0 else fit(x)


BOXES = [
    checked_prior,
    entry_by_entry,
    with_a_branch_between,
    lambda x: log_prior(x) + fit(x),
    lambda x: log_prior(x) + fit(x) if log_prior(x) > -inf else log_prior(x),
    lambda x: fit(x) if np.all((x > LOW) & (x < HIGH)) else -1e12,
    lambda x: fit(x) if all(a < b < c for a, b, c in zip(LOW, x, HIGH, strict=True)) else -inf,
    lambda x: stats.uniform.logpdf(x, LOW, HIGH - LOW).sum() + fit(x),
    lambda x: np.where(abs(x - (LOW + HIGH) / 2) * 3 < 1.5 * (HIGH - LOW), 0, -inf).sum() + fit(x),
]


def bounds(logp, size=3):
    function = Function(logp, (np.zeros(size),), Calling(True), returns=0.0)
    return implied_bounds(node_of(function.traced_result), function.trace.point)


@pytest.mark.parametrize("logp", BOXES)
def test_a_box_is_found_in_any_spelling(logp):
    np.testing.assert_allclose(bounds(logp), [LOW, HIGH], 1e-14, 1e-15)


def test_a_loop_that_is_not_unrolled_is_followed():
    lower, upper = np.linspace(-3, 0, 24), np.linspace(1, 9, 24)

    def logp(x):
        for i in range(24):
            if not lower[i] < x[i] < upper[i]:
                return -inf
        return -x @ x

    np.testing.assert_allclose(bounds(logp, 24), [lower, upper], 1e-15)


def test_one_wall_is_found_among_thousands_of_entries():
    lower, upper = bounds(lambda x: -inf if x[1234] <= 0 else -x @ x, 3000)
    assert np.flatnonzero(np.isfinite([lower, upper])).tolist() == [1234] and lower[1234] == 0


@pytest.mark.parametrize(
    ("logp", "first"),
    [
        (lambda x: -x @ x if 0 < x[0] < 1 or 5 < x[0] < 5.001 else -inf, (0, 5.001)),
        (lambda x: -inf if 0 < x[0] < 1 else -x @ x, (-inf, inf)),
        (lambda x: -inf if x[0] < x[1] or x[0] + x[2] > 1 else -x @ x, (-inf, inf)),
        (lambda x: -inf if x[0] < 0 and x[1] < 30 else -x @ x, (-inf, inf)),
        (lambda x: -inf if x[0] < (0 if x[1] < 30 else -2) else -x @ x, (-2, inf)),
        (lambda x: -1e4 * (x[0] < 0) - np.exp(x[0]) - x @ x, (-inf, inf)),
        (lambda x: math.log(x[0]) - x @ x, (-inf, inf)),
    ],
)
def test_no_bound_cuts_off_mass(logp, first):
    lower, upper = bounds(logp)
    assert (lower[0], upper[0]) == first
    assert np.isinf([lower[1:], upper[1:]]).all()
