"""Draws of random size, and sets and lists of draws, against a replay of the same numbers."""

import math
import warnings

import numpy as np
import pytest
from scipy import stats

import fermiac as fm
from fermiac.backends.agreement import Replay
from fermiac.backends.evaluator import evaluate
from fermiac.graph.nodes import FLOAT, UINT, cast, placeholder
from fermiac.graph.program import freeze
from fermiac.tracing.python import interpret_with_events
from fermiac.tracing.random import Generator, streams
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of

LANES = 6
STATES = streams(np.random.SeedSequence(5), LANES)


def traced(trial):
    """For each lane, the value or the failure."""
    state = [placeholder((), UINT) for _ in range(2)]
    result = interpret_with_events(trial, Generator(*map(Tracer, state)))
    graph, data = freeze(state, [cast(node_of(result.value), FLOAT), result.status])
    outputs = evaluate(graph, [*STATES, *(x[None] for x in data)])
    pairs = zip(*(np.broadcast_to(x, LANES) for x in outputs), strict=True)
    return [result.failures[status - 1] if status else value for value, status in pairs]


def replayed(trial):
    for ours, *state in zip(traced(trial), *STATES, strict=True):
        try:
            with warnings.catch_warnings(action="ignore"):
                theirs = trial(Replay(set(), *state))
        except (ValueError, LookupError) as error:
            assert type(ours.error) is type(error)
        else:
            assert ours == pytest.approx(float(theirs), rel=1e-11, nan_ok=True)


DRAWS = """
exponential(2.0, n)
normal(1, 2, size=n)
lognormal(size=(n,))
integers(n, size=n)
choice([1.0, 5.0, 7.0], n, p=[0.2, 0.3, 0.5])
choice([1.0, 5.0, 7.0], size=n)
poisson(1.5, n)
binomial(40, 0.4, n)
gamma(0.4, 2.0, n)
standard_t(5, n)
beta(0.5, 3, n)
negative_binomial(3, 0.5, n)
wald(1, 2, n)
poisson(rng.exponential(size=n))
normal(rng.random(n), 2, n)
zipf(1.5, n)
""".strip().splitlines()


@pytest.mark.parametrize("draw", DRAWS)
def test_a_draw_has_the_numbers_of_a_fixed_size_and_leaves_the_stream_alike(draw):
    source = f"lambda rng: (n := rng.integers(6)) + np.sum(rng.{draw}.cumsum()) + rng.random()"
    replayed(eval(source, {"np": np}))


WORK = """
x.mean() + x.std(ddof=1) + np.var(x) + len(x) + x.size + x.shape[0]
x.max() - min(x)
np.max(x, initial=0.5) + max(x, default=-1) + sum(x) + x.prod()
np.minimum(np.maximum(x - 0.2, 0), 1).sum() + np.where(x > 1, x, t).sum() + x.clip(0, 1) @ t
(x > 1).any() + 2 * all(x > 0.1) + np.count_nonzero(t < 0.5) + (3 * x).astype(int).sum()
(x[x > 0.5] * t[x > 0.5]).sum() + len(x[t < 0.5]) + x[t < 0.8].cumsum().sum()
x[1] + x[-1]
np.cumsum(x)[-1] + x.cumsum()[0] + x[t > 0.3][0]
sum(math.sqrt(a) * b for a, b in zip(x[t > 0.2], np.cumsum(t), strict=False))
np.sum([a * a for a in x if a > 0.3])
np.sort(t)[-1] + np.diff(np.sort(t)).sum() + x[1:].sum() + x.argmax()
len(set((3 * t).astype(int))) + np.unique((3 * t).astype(int)).size
""".strip().splitlines()


@pytest.mark.parametrize("work", WORK)
def test_work_on_a_random_number_of_draws(work):
    draws = "(n := rng.integers(6)), (x := rng.exponential(size=n)), (t := rng.random(n))"
    replayed(eval(f"lambda rng: ({draws}, {work})[-1]", {"np": np, "math": math}))


def ruin(rng):
    n = rng.poisson(4)
    claims, times = rng.exponential(size=n), np.cumsum(rng.exponential(size=n))
    claims *= 1.5
    if rng.random() < 0.5:
        t = rng.random()
        return t + claims.sum()
    claims[claims > 2] = 2
    paid = 0.0
    for i in range(n):
        paid += claims[i]
        if paid > 1 + times[i]:
            return i
    return -paid


def branching(rng):
    n = 3
    for _ in range(12):
        n = rng.poisson(0.9, n).sum()
    return n + rng.random()


def birthdays(rng):
    seen = set()
    for k in range(30):
        day = rng.integers(200)
        if day in seen:
            return k
        seen.add(day)
    return len(seen)


def coupons(rng):
    seen, count = {0}, 0
    while len(seen) < 6:
        seen.add(int(rng.integers(6)))
        count += 1
    return count


def missing_coupons(rng):
    missing, count = set(range(5)), 0
    while missing:
        missing.discard(rng.integers(5))
        count += 1
    return count


def packets(rng):
    album, count = set(), 0
    while album != {0, 1, 2, 3, 4}:
        album |= set(rng.choice(5, 2, replace=False))
        count += 1
    return count


def self_avoiding(rng):
    x = y = 0
    visited = {(0, 0)}
    while True:
        x, y = (x + rng.choice([-1, 1]), y) if rng.random() < 0.5 else (x, y + 1)
        if (x, y) in visited:
            return len(visited)
        visited.add((x, y))


def arrivals(rng):
    times, t = [], rng.exponential()
    while t < 6:
        times.append(t)
        t += rng.exponential()
    return len(times) + np.sum(times) + (times[-1] if times else 0)


def first_repeat(rng):
    seen = []
    while (day := rng.integers(20)) not in seen:
        seen.append(day)
    return len(seen)


@pytest.mark.parametrize(
    "trial",
    [
        *(ruin, branching, birthdays, coupons, missing_coupons, self_avoiding),
        *(packets, arrivals, first_repeat),
        lambda rng: (rng.normal(size=(rng.poisson(4), 3)) ** 2)[:, 1:].sum() + rng.random(),
        lambda rng: len(set(rng.integers(30, size=12).tolist())),
        lambda rng: len({rng.integers(30) for _ in range(12)}) + len({rng.integers(2), 1}),
        lambda rng: rng.random(rng.integers(3) - 1).sum(),
    ],
)
def test_trials(trial):
    replayed(trial)


def long_list(rng):
    items = []
    while rng.random() < 2:
        items.append(1.0)
        if sum(items[-1:]) > 5:
            break
    return len(items)


@pytest.mark.parametrize("trial", [long_list, lambda rng: np.median(rng.random(rng.poisson(300)))])
def test_python_is_asked_when_there_is_no_room(trial):
    assert {failure.kind for failure in traced(trial)} == {"inexact"}


@pytest.mark.parametrize(
    "trial",
    [
        lambda rng: next(iter({rng.integers(9), rng.integers(9)})),
        lambda rng: {0, 1}.issubset({rng.integers(2), 1}),
        lambda rng: {0, 1} < {rng.integers(2), 1},
        lambda rng: rng.choice(9, rng.integers(4), replace=False).sum(),
        lambda rng: rng.gamma(rng.random(rng.integers(4))).sum(),
    ],
)
def test_what_is_refused(trial):
    with pytest.raises(UntraceableError):
        traced(trial)


@pytest.mark.parametrize(
    ("trial", "truth"),
    [
        (lambda rng: rng.exponential(0.01, rng.poisson(10_000)).sum(), 100),
        (lambda rng: stats.gamma.rvs(2, size=rng.poisson(5), random_state=rng).sum(), 10),
        (coupons, 6 * (1 + 1 / 2 + 1 / 3 + 1 / 4 + 1 / 5)),
        (first_repeat, sum(math.perm(20, k) / 20**k for k in range(1, 21))),
        (lambda rng: rng.zipf(2.0) == 1, 6 / math.pi**2),
    ],
)
def test_compiled_estimates(trial, truth):
    estimate = fm.simulate(trial, rtol=0.01, seed=1)
    assert estimate.compile_note == "" and abs(estimate.value - truth) < 5 * estimate.error


def test_a_long_trial_is_priced_by_its_length():
    """Otherwise hours would be spent on the 10⁹ trials that the rare loss calls for."""

    def year(rng):
        return rng.exponential(0.01, rng.poisson(10_000)).sum() + (
            1e6 if rng.random() < 1e-4 else 0
        )

    with pytest.raises(fm.ConvergenceError, match="too few to weigh it"):
        fm.simulate(year, seed=2)


def test_arrival_times_of_random_number_can_be_searched():
    def trial(rng):
        times = np.cumsum(rng.exponential(size=rng.poisson(3)))
        late = times[times > 1]
        found = np.searchsorted(late, [0, 2, np.inf, np.nan], "right")
        return np.append(found, np.searchsorted(times, 1.5))

    estimate = fm.simulate(trial, n=4000, seed=0)
    rng = np.random.default_rng(0)
    own = np.mean([trial(rng) for _ in range(4000)], axis=0)
    assert estimate.compile_note == "" and (abs(estimate.value - own) <= 6 * estimate.error).all()
