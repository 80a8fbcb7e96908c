"""Walls written as -inf, angles, and densities that are periodic where nothing says so."""

import numpy as np
import pytest
from scipy import special, stats
from stores import assert_same, commit_eagerly, crashes, outcome

import fermiac as fm
from fermiac.mcmc.coordinates import bounds, probed_walls

inf, TURN = np.inf, 2 * np.pi
ANGLE = {"a": fm.periodic(0, TURN)}


def assert_near(draws, quantity, truth):
    mean = draws.expect(quantity)
    assert not draws.problems
    assert np.all(abs(mean.value - truth) < 4.5 * mean.error), (mean, truth)


def in_a_box(x):
    return (-inf if np.any(x < 0) or np.any(x > 1) else -3 * x.sum()), x.sum()


def test_a_box_costs_what_declared_bounds_do_and_shows_only_the_users_terms():
    found = fm.sample(in_a_box, np.zeros(8), seed=1)  # which starts on the walls
    declared = fm.sample(lambda x: -3 * x.sum(), {"x": fm.interval(0, 1, 8)}, seed=1)
    assert_near(found, lambda x: x, 1 / 3 - 1 / np.expm1(3))
    assert found.method == "NUTS" and found.evaluations < 1.3 * declared.evaluations
    np.testing.assert_allclose(found.stats["lp"], -3 * found["blobs"], atol=1e-11)
    np.testing.assert_allclose(found["blobs"], found["x"].sum(axis=-1))


def test_a_wall_on_a_declared_kind_keeps_that_kinds_jacobian_in_lp():
    draws = fm.sample(lambda s: -inf if s > 2 else 0.0, {"s": fm.positive()}, seed=1)
    assert_near(draws, lambda s: s, 1)
    np.testing.assert_allclose(draws.stats["lp"], np.log(draws["s"]), atol=1e-11)


def test_a_pole_at_a_wall_is_sampled():
    draws = fm.sample(lambda x: -0.9 * np.log(x) - x if x > 0 else -inf, 1.0, seed=1)
    assert_near(draws, lambda x: np.log(x), special.digamma(0.1))


def test_steps_that_the_user_sized_or_began_are_on_the_users_scale():
    walk = fm.Metropolis(scale=1e-3)
    for options in {"method": walk}, {"warmup": 0, "method": walk}:
        x = outcome(in_a_box, [0.5, 0.5], draws=400, seed=1, **options)["x"]
        steps = np.diff(x, axis=1)
        assert steps[steps != 0].std() == pytest.approx(1e-3, rel=0.05)


@pytest.mark.parametrize(("wall", "start"), [(1e30, 1.0), (1.0, 1e-15), (1.0, 0.0)])
def test_walls_far_from_a_narrow_density_cost_it_no_digits(wall, start):
    width = 1e-17 if wall == 1 else 1.0
    draws = fm.sample(lambda x: -((x / width) ** 2) / 2 if abs(x) < wall else -inf, start, seed=1)
    assert_near(draws, lambda x: (x / width) ** 2, 1)


def test_a_low_constant_that_is_no_penalty_is_no_wall():
    draws = fm.sample(lambda x: (-2e9 if x < 0 else -2e9 - x) - x * x / 2 + 2e9, 1.0, seed=1)
    assert_near(draws, lambda x: x < 0, 0.5 / (0.5 + np.exp(0.5) * stats.norm.cdf(-1)))


def test_a_start_outside_the_walls_is_refused_in_the_users_terms():
    with pytest.raises(fm.InputError, match=r"not finite at the start, x = \[2"):
        fm.sample(in_a_box, [2.0, 0.5])


def resultant(kappa):
    return special.i1e(kappa) / special.i0e(kappa)


METHODS = {
    "default": None,
    "fitted": fm.Fitted(),
    "ensemble": fm.Ensemble(),
    "slice": fm.Slice(),
    "walk": fm.Metropolis(scale=[0.4]),
    "own": fm.Metropolis(lambda rng, a: ({"a": a + rng.normal()}, 0.0)),
    "independent": fm.Metropolis(stats.uniform(0, TURN)),
    "conditional": fm.Gibbs({"a": lambda rng: 0.0}),
}


@pytest.mark.parametrize("kappa", [0.7, 30])
@pytest.mark.parametrize("method", METHODS)
def test_an_angle_whose_mass_straddles_the_seam(method, kappa):
    method = METHODS[method]
    if isinstance(method, fm.Gibbs):
        method = fm.Gibbs({"a": lambda rng: rng.vonmises(0.05, kappa)})
    draws = fm.sample(lambda a: kappa * np.cos(a - 0.05), ANGLE, method=method, seed=1)
    assert_near(draws, lambda a: [np.cos(a - 0.05), np.sin(a - 0.05)], [resultant(kappa), 0])
    assert ((draws["a"] >= 0) & (draws["a"] < TURN)).all()
    assert not any("modes" in note for note in draws.notes)
    np.testing.assert_allclose(draws.stats["lp"], kappa * np.cos(draws["a"] - 0.05), atol=1e-9)


def test_angles_that_turn_together_go_all_round_the_circle():
    draws = fm.sample(
        lambda a: 6 * np.cos(np.diff(a)).sum(), {"a": fm.periodic(0, TURN, 4)}, seed=1
    )
    assert_near(draws, lambda a: [*np.cos(a), *np.sin(a)], 0)
    assert_near(draws, lambda a: np.cos(np.diff(a)), resultant(6))


def test_a_summary_is_about_the_circular_mean_and_is_saved_so(tmp_path):
    def logp(hour):
        return 400 * np.cos(TURN * (hour - 23.9) / 24)

    draws = fm.sample(logp, {"hour": fm.periodic(0, 24)}, start={"hour": -50}, seed=1)
    draws.save(tmp_path / "run")
    for summary in draws.summary(), fm.load(tmp_path / "run").summary():
        row = summary["hour"]
        assert abs(row["mean"] - 23.9) < 4.5 * row["mcse"] < 0.05
        assert row["sd"] == pytest.approx(24 / TURN / 20, rel=0.1)
    assert draws["hour"].std() > 5


@pytest.mark.parametrize("kappa", [0.0, 2.0, 500.0])
def test_an_angles_evidence_is_that_of_one_turn(kappa):
    params = {"a": fm.periodic(-180, 180)}
    found = fm.importance(lambda a: -kappa * np.cos(np.radians(a)), params, seed=1).log_evidence
    assert abs(found.value - np.log(360 * special.i0e(kappa)) - kappa) < 4.5 * found.error


def test_the_mode_of_an_angle_may_be_at_the_seam():
    best = fm.mode(
        lambda a: np.cos(a - [1e-3, -1e-3]).sum(), {"a": fm.periodic(0, TURN, 2)}, seed=1
    )
    np.testing.assert_allclose(best["a"], [1e-3, TURN - 1e-3], atol=1e-5)


@pytest.mark.parametrize("ends", [(0, inf), (1, 1), (2, 1), (np.nan, 1)])
def test_a_period_must_be_finite_and_positive(ends):
    with pytest.raises(fm.InputError, match="periodic needs"):
        fm.periodic(*ends)


def waving(period, kappa=20.0, prior=0.0):
    def logp(x):
        return kappa * np.cos(TURN * x[1] / period - x[0] / 10) - x[0] ** 2 / 2 - prior * x[1] ** 2

    return logp


@pytest.mark.parametrize(
    ("period", "kappa", "options"),
    [
        (TURN, 20.0, {}),
        (np.pi, 0.5, {}),
        (1.0, 20.0, {"method": fm.Ensemble()}),
        (24.0, 20.0, {"compile": False}),
        (360.0, 20.0, {}),
        (np.e, 20.0, {"compile": False}),
        (86164.1, 20.0, {}),
    ],
)
def test_a_periodic_entry_is_folded_into_its_least_period(period, kappa, options):
    draws = fm.sample(waving(period, kappa), [0.0, 0.1], seed=1, **options)
    ((place, lower, upper),) = draws.angles
    assert (place, upper - lower) == (1, pytest.approx(period))
    assert lower <= draws["x"][..., 1].min() and draws["x"][..., 1].max() < upper
    assert "periodic in x[1]" in draws.notes[0]
    assert_near(draws, lambda x: np.cos(TURN * x[1] / period - x[0] / 10), resultant(kappa))


def test_a_wide_prior_on_a_phase_is_not_folded_away():
    draws = fm.sample(
        waving(1.0, kappa=0.3, prior=0.5 / 30**2), [0.0, 0.1], method=fm.Ensemble(), seed=1
    )
    assert not draws.angles
    assert_near(draws, lambda x: x[1] ** 2, 30**2)


def test_a_flat_density_is_refused_and_not_folded():
    with pytest.raises(fm.InputError, match=r"doesn't fall off along x\[1\]"):
        fm.sample(waving(1.0, kappa=0.0), [0.0, 0.1], seed=1)


def walled_wave(top=1.0, period=TURN):
    return lambda x: 9 * x[0] * np.cos(TURN * x[1] / period) if 0 < x[0] < top else -inf


@pytest.mark.parametrize("compile", [True, False])
def test_a_stored_run_resumes_in_the_coordinates_that_it_found(tmp_path, monkeypatch, compile):
    def call(store=None):
        return fm.sample(walled_wave(), [0.5, 0.0], compile=compile, seed=1, store=store)

    commit_eagerly(monkeypatch)
    whole, copies = crashes(monkeypatch, call, tmp_path / "run", 3)
    assert_same(whole, call())
    assert whole.angles == call().angles != []
    for copy in copies:
        assert_same(call(copy), whole)


@pytest.mark.parametrize("change", [{"top": 1.01}, {"top": 0.9}, {"period": 7.0}])
def test_a_store_is_refused_once_a_wall_or_a_period_has_moved(tmp_path, change):
    outcome(walled_wave(), [0.5, 0.0], draws=20, seed=1, store=tmp_path)
    with pytest.raises(fm.InputError, match="another model"):
        outcome(walled_wave(**change), [0.5, 0.0], draws=20, seed=1, store=tmp_path)


def test_an_uncompiled_box_costs_little_more_than_declared_bounds():
    found = fm.sample(in_a_box, np.full(3, 0.5), compile=False, seed=1)
    assert_near(found, lambda x: x, 1 / 3 - 1 / np.expm1(3))
    assert found.evaluations < 7000  # about 40,000 in the user's coordinates
    np.testing.assert_allclose(found.stats["lp"], -3 * found["blobs"], atol=1e-11)


TAIL, PEAK = stats.norm.sf(1), stats.norm.pdf(0)


@pytest.mark.parametrize(
    ("is_allowed", "mean"),
    [
        (lambda x: x[0] > 0 or x[1] > 1, PEAK * (1 - TAIL) / (0.5 + TAIL / 2)),
        (lambda x: x[0] > 0 or x[0] < -1, (PEAK - stats.norm.pdf(1)) / (0.5 + TAIL)),
        (lambda x: x[0] > x[1], 2**0.5 * PEAK),
    ],
    ids=["an opening", "a gap", "a slant"],
)
def test_calls_take_no_wall_that_has_mass_beyond_it(is_allowed, mean):
    def logp(x):
        return -x @ x / 2 if is_allowed(x) else -inf

    assert_near(fm.sample(logp, [0.5, 0.0], compile=False, seed=1), lambda x: x[0], mean)


def test_draws_show_up_a_wall_that_was_taken_wrongly(monkeypatch):
    monkeypatch.setattr(probed_walls._Prober, "_holds", lambda *_: True)
    monkeypatch.setattr(bounds, "breach", lambda *_: "")
    with pytest.raises(fm.ConvergenceError, match="goes on beyond"):
        fm.sample(lambda x: -x @ x if x[0] > x[1] else -inf, [0.5, 0.0], compile=False, seed=1)


@pytest.mark.parametrize("kappa", [0.0, 2.0])
def test_a_wide_angle_takes_few_calls(kappa):
    draws = fm.sample(lambda a: kappa * np.cos(a) - 1, ANGLE, compile=False, seed=1)
    assert_near(draws, lambda a: [np.cos(a), np.sin(a)], [resultant(kappa), 0])
    assert draws.evaluations < 5000  # up to 150,000 on a ring


def test_a_period_may_have_a_gap():
    draws = fm.sample(lambda a: 0.0 if np.cos(a) > -0.5 else -inf, 0.0, seed=1)
    assert "periodic in x" in draws.notes[0]
    assert_near(draws, np.cos, 3 * 3**0.5 / (4 * np.pi))


def test_a_period_may_depend_on_another_parameter(tmp_path):
    def epoch(kappa):
        return lambda x: kappa * np.cos(TURN * x[0] / x[1]) - 50 * (x[1] - 5) ** 2

    draws = fm.sample(epoch(50), [0.1, 5.0], seed=1, store=tmp_path)
    assert "a period that others set" in draws.notes[0]
    assert_near(draws, lambda x: [np.cos(TURN * x[0] / x[1]), x[1]], [resultant(50), 5.002])
    assert_same(fm.sample(epoch(50), [0.1, 5.0], seed=1, store=tmp_path), draws)
    with pytest.raises(fm.InputError, match=r"periodic in x\[0\], with a period that depends"):
        fm.sample(epoch(1), [0.1, 5.0], seed=1)


def test_a_period_is_found_at_a_julian_date():
    date = 2459000.3
    draws = fm.sample(lambda t: 300 * np.cos(2 * np.pi * (t - date) / 3.52), date, seed=1)
    assert "with period 3.52," in " ".join(draws.notes)
    assert abs(draws["x"].mean() - date) < 5 * draws.mcse["x"]


def test_importance_summarises_an_angle_about_its_mean():
    angle = {"a": fm.periodic(0, 360)}
    weighted = fm.importance(lambda a: 20 * np.cos(np.radians(a - 358)), angle, seed=1)
    mean, sd = map(float, repr(weighted).splitlines()[2].split()[1:])
    assert (round(mean), round(sd)) == (358, 13)
