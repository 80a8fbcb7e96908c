import multimodal as cases
import numpy as np
import pytest
from multimodal import normals, pair

import fermiac as fm
from fermiac.mcmc.tempering import ladder
from fermiac.numerics.modes import starts
from fermiac.numerics.modes.mode import Findings

LIMIT = 4  # standard errors
PLANE = {"x": fm.real(2)}


def assert_near(estimate, truth, at_most):
    assert abs(estimate.value - truth) < LIMIT * estimate.error
    assert estimate.error < at_most


def assert_weighed(draws, event, share):
    assert draws.method == "Tempering"
    assert not draws.problems
    assert_near(draws.expect(event), share, at_most=0.02)
    assert_near(draws.log_evidence, 0, at_most=0.04)


def right_side(x):
    return x[0] > 0


@pytest.mark.parametrize("params", [PLANE, [-10.0, -10.0]], ids=["no start", "start in a mode"])
def test_default_weighs_two_modes_and_says_so(params):
    draws = fm.sample(pair()[0], params, seed=0)
    assert_weighed(draws, right_side, 0.7)
    summary = " ".join(str(draws.summary()).split())
    assert "Found 2 modes" in summary
    assert summary.index("at x = [10., 10.]") < summary.index("at x = [-10., -10.]")


PAIRS = {
    "one dimension": {"size": 1},
    "fifty dimensions": {"size": 50},
    "light": {"share": 0.01},
    "far": {"centres": (0, 1000)},
    "spike beside a slab": {"share": 0.3, "centres": (0, 25), "widths": (5, 0.005)},
    "spike on a slab": {"share": 0.4, "centres": (0, 0), "widths": (10, 0.01)},
    "spike on a shoulder": {"share": 0.4, "centres": (0, 1), "widths": (5, 0.01)},
}
# No slope leads to these spikes, so the search is told where they are.
STARTS = {
    "spike beside a slab": {"x": [[0, 0], [25, 25]]},
    "spike on a shoulder": {"x": [[0, 0], [1, 1]]},
}


@pytest.mark.parametrize("name", PAIRS)
def test_pairs_of_normals(name):
    logp, in_second, share = pair(**PAIRS[name])
    params = {"x": fm.real(PAIRS[name].get("size", 2))}
    draws = fm.sample(logp, params, start=STARTS.get(name), seed=0)
    assert_weighed(draws, in_second, share)


@pytest.mark.parametrize(
    ("logp", "params", "event", "share"),
    [
        (cases.underflowing_in_other_units, [0.0, 0.0], lambda x: x[0] > 300, 0.7),
        (cases.bananas, PLANE, right_side, 0.7),
        (cases.correlated, PLANE, right_side, 0.7),
        (cases.boxed, [0.2, 0.6], lambda x: x[0] > 0.5, 0.7),
        (cases.islands, [0.0, 0.0], lambda x: x[0] > 3, 9 / 13),
        (cases.rings, PLANE, right_side, 0.5),
        (cases.constrained, cases.CONSTRAINED, lambda s: s > 50, 0.7),
    ],
    ids=["underflowing", "bananas", "correlated", "boxed", "islands", "rings", "constrained"],
)
def test_modes_of_other_shapes(logp, params, event, share):
    assert_weighed(fm.sample(logp, params, seed=0), event, share)


def test_every_mode_of_a_grid_has_its_share():
    draws = fm.sample(normals(cases.GRID_SHARES, cases.GRID, [0.3] * 25), [0.0, 0.0], seed=0)
    shares = draws.expect(lambda x: abs(x - cases.GRID).max(axis=1) < 5)
    assert (abs(shares.value - cases.GRID_SHARES) < LIMIT * shares.error).all()


def test_labels_of_a_mixture_switch():
    draws = fm.sample(
        cases.unordered_mixture,
        {"mu": fm.real(3), "w": fm.simplex(3)},
        method=fm.Tempering(),
        seed=0,
    )
    assert_near(draws.expect(lambda mu: (mu[0] < mu[1]) & (mu[1] < mu[2])), 1 / 6, at_most=0.02)


def test_modes_too_many_to_list_are_weighed_by_a_taller_ladder():
    grid = np.linspace(-3, 3, 6001)
    density = np.exp(-8 * (grid**2 - 1) ** 2 + 0.3 * grid)
    draws = fm.sample(lambda x: np.sum(-8 * (x**2 - 1) ** 2 + 0.3 * x), np.ones(10), seed=0)
    assert "too many modes" in " ".join(draws.notes)
    assert_near(draws.expect(lambda x: x.mean()), grid @ density / density.sum(), at_most=0.02)
    assert_near(draws.log_evidence, 10 * np.log(density.sum() / 1000), at_most=0.05)


def test_function_called_as_it_is_may_raise_where_only_the_reference_goes():
    logp = pair()[0]

    def fussy(x):
        if abs(x).max() > 25:
            raise RuntimeError("out of range")
        return logp(x)

    draws = fm.sample(fussy, [10.0, 10.0], method=fm.Tempering(), compile=False, seed=0)
    assert_weighed(draws, right_side, 0.7)


@pytest.mark.parametrize("compile", [True, False])
def test_exception_among_the_draws_is_raised(compile):
    def logp(x):
        if 1.5 < x < 1.7:
            raise RuntimeError("a real fault")
        return -0.5 * x**2

    with pytest.raises(RuntimeError, match="a real fault"):
        fm.sample(logp, 0.0, method=fm.Tempering(), compile=compile, seed=0)


def test_integers():
    def logp(k, x):
        low, high = (k - 10) ** 2 + (x + 8) ** 2, (k - 40) ** 2 + (x - 8) ** 2
        return np.logaddexp(np.log(0.3) - low / 2, np.log(0.7) - high / 2) - np.log(2 * np.pi)

    draws = fm.sample(logp, {"k": fm.integer(0, 50), "x": fm.real()}, method=fm.Tempering(), seed=0)
    assert draws["k"].dtype.kind == "i"
    assert_weighed(draws, lambda k: k > 25, 0.7)


def test_ladders_find_a_mode_that_the_search_missed(monkeypatch):
    honest = starts.explore
    monkeypatch.setattr(starts, "explore", lambda *args: Findings(honest(*args).modes[:1]))
    draws = fm.sample(pair(centres=(-5, 5))[0], PLANE, method=fm.Tempering(), seed=0)
    assert_weighed(draws, right_side, 0.7)


def test_errors_of_the_evidence_and_of_a_share_are_honest():
    def logp(s, w):
        modes = np.logaddexp(np.log(0.3) - s, np.log(0.7 / 5) - 0.5 * ((s - 60) / 2) ** 2)
        return modes + np.log(w).sum()

    second = 0.7 / 5 * 2 * (2 * np.pi) ** 0.5
    truths = np.log((0.3 + second) / 120), second / (0.3 + second)
    scores = []
    for seed in range(30):
        draws = fm.sample(logp, {"s": fm.positive(), "w": fm.simplex(3)}, seed=seed)
        pairs = zip([draws.log_evidence, draws.expect(lambda s: s > 30)], truths, strict=True)
        scores.append([(estimate.value - truth) / estimate.error for estimate, truth in pairs])
    assert (abs(np.mean(scores, axis=0)) < LIMIT / 30**0.5).all()
    assert (abs(np.log(np.std(scores, axis=0))) < LIMIT / 60**0.5).all()


def test_method_that_cannot_cross_is_refused_with_the_modes_named():
    with pytest.raises(fm.ConvergenceError, match=r"2 modes, at x = \[10., 10.\]; x = \[-10., -10"):
        fm.sample(pair()[0], PLANE, method=fm.NUTS(), seed=0)


def test_chains_that_all_stay_in_one_mode_are_told_of_the_other():
    with pytest.warns(fm.ConvergenceWarning, match=r"another mode, at x = \[10., 10.\]"):
        fm.sample(pair()[0], [-10.0, -10.0], method=fm.NUTS(), warmup=0, draws=500, seed=0)


def test_method_that_crosses_a_shallow_valley_is_not_refused():
    logp = pair(1, centres=(-2.3, 2.3))[0]
    draws = fm.sample(logp, {"x": fm.real(1)}, method=fm.NUTS(), seed=0)
    assert_near(draws.expect(lambda x: x[0]), 0.4 * 2.3, at_most=0.1)


def test_ladders_that_never_swap_are_reported(monkeypatch):
    monkeypatch.setattr(ladder, "swap_log_ratio", lambda gap, lower, upper: gap - np.inf)
    with pytest.warns(fm.ConvergenceWarning):
        draws = fm.sample(pair()[0], PLANE, warmup=50, draws=200, seed=0)
    problems = " ".join(draws.problems)
    assert "only 0 round trips" in problems
    assert "too seldom to weigh" in problems
    assert draws.log_evidence.problems


def test_tuning_is_frozen_so_a_longer_run_begins_with_a_shorter_one():
    short, long = (fm.sample(pair()[0], PLANE, draws=n, chains=3, seed=1) for n in (300, 700))
    assert long["x"].shape == (3, 700, 2)
    np.testing.assert_array_equal(short["x"], long["x"][:, :300])


def test_too_many_parameters_are_refused():
    with pytest.raises(fm.InputError, match="up to 500 parameters"):
        fm.sample(lambda x: -x @ x, {"x": fm.real(501)}, method=fm.Tempering())
