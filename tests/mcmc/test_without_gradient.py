"""The default for a density without a gradient, and Ensemble."""

import hard_targets as hard
import numpy as np
import pytest
from invariance import (
    LIMIT,
    PARAMS,
    assert_invariant,
    assert_not_invariant,
    exact_positions,
    logp,
    worst_moment,
)
from scipy import stats

import fermiac as fm
from fermiac.mcmc.checks.funnel import missed_neck
from fermiac.mcmc.fitted import kernel
from fermiac.mcmc.fitted.adaptation import ProposalAdaptation
from fermiac.mcmc.kernels import ensemble, metropolis
from fermiac.mcmc.move import Adaptation, Chain, Chunk, Move
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics import incremental
from fermiac.numerics.density import Density
from fermiac.numerics.incremental import IncrementalMixture
from fermiac.numerics.mixture import Mixture
from fermiac.numerics.mixture_fit import refit
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.starts import Starts


def after_fitted_steps(is_independent, count=50_000):
    """With a mixture that fits poorly."""
    mixture = Mixture.of([2, 1], [[0, 1, 1], [1, -2, 0]], [np.eye(3) + 0.5, 4 * np.eye(3)], [6, 2])
    start, target = exact_positions(count, 0), Target(logp, Space(PARAMS), Calling())
    density, rng = Density.of(target), np.random.default_rng(1)
    chains = Chain(start, density.values(start), np.full(2, 0.3))
    tuning = kernel.Tuning(mixture, np.array(is_independent, bool))
    with np.errstate(all="ignore"), target.probing():
        end = kernel.block(rng, lambda x, _: density.values(x), chains, tuning, None)[0].position
    assert (end != start).any(axis=1).mean() > 0.3
    return worst_moment(end)


@pytest.mark.parametrize("is_independent", [[1] * 5, [0] * 4, [1, 0, 1, 1, 0]], ids=str)
def test_independence_and_crank_nicolson_steps_keep_the_target(is_independent):
    assert after_fitted_steps(is_independent) < LIMIT


def test_moves_that_forget_the_proposal_fail(monkeypatch):
    honest = kernel.log_proposal
    monkeypatch.setattr(kernel, "log_proposal", lambda *x: (0 * honest(*x)[0], honest(*x)[1]))
    assert after_fitted_steps([0] * 4) > 2 * LIMIT


def ensemble_move(stretch):
    others = ensemble.Complement(exact_positions(5, 1), stretch, np.full(3, 0.1))
    return lambda space: Move(ensemble.step, Adaptation(others))


@pytest.mark.parametrize("stretch", [0.0, 1.0])
def test_ensemble_moves_keep_the_target(stretch):
    assert_invariant(ensemble_move(stretch))


def test_a_stretch_without_its_jacobian_fails(monkeypatch):
    honest = metropolis.accept_or_stay
    monkeypatch.setattr(metropolis, "accept_or_stay", lambda *args: honest(*args[:4]))
    assert_not_invariant(ensemble_move(1.0))


def tilted_normal(size):
    """(logp, the map to a standard normal), with correlations and scales of all sizes."""
    matrix = np.random.default_rng(size).normal(size=(size, size)) * np.logspace(-2, 2, size)
    return lambda x: -0.5 * np.sum((matrix @ (x - 3)) ** 2), lambda x: matrix @ (x - 3)


def two_modes(x):
    return np.logaddexp(np.log(0.3) - np.sum((x + 10) ** 2), np.log(0.7) - np.sum((x - 10) ** 2))


def single_precision(x):
    return -np.sum((x.astype(np.float32) - 100) ** 2) - np.float32(1e4)


ANSWERS = {
    **{name: case for name, case in hard.ANSWERS.items() if name not in ("funnel", "banana")},
    "two modes": (two_modes, {"x": fm.real(2)}, lambda x: x[0] > 0, 0.7),
    "two modes, from one": (two_modes, np.full(6, -10), lambda x: x[0] > 0, 0.7),
    "single precision": (single_precision, np.zeros(4), lambda x: (x - 100) ** 2, 0.5),
    "wide box": (lambda x: 0.0 if abs(x).max() < 3 else -np.inf, np.zeros(8), lambda x: x @ x, 24),
    "cauchy": (lambda x: -np.log1p(x * x), hard.X, lambda x: x < 1, 0.75),
}


SLOW_TO_REFUSE = ("tails too heavy", "only the product matters")


def assert_answer(draws, function, mean):
    estimate = draws.expect(function)
    assert np.max(abs(estimate.value - np.array(mean)) / estimate.error) < LIMIT


@pytest.mark.parametrize("name", ANSWERS)
def test_known_answer(name):
    density, params, function, mean = ANSWERS[name]
    assert_answer(fm.sample(density, params, compile=False, seed=0), function, mean)


def twisted(x):
    return -(x[0] ** 2) / 2 - (x[1] - x[0] ** 2) ** 2 / 0.02 - (x[2] - x[0] ** 3) ** 2 / 0.08


def test_new_components_follow_both_arms_of_a_ridge():
    """From a proposal that covers only its middle."""
    target, rng = Target(twisted, Space(np.zeros(3)), Calling()), np.random.default_rng(0)

    def exact(x):
        return x[:, None] ** [1, 2, 3] + rng.normal(size=(len(x), 3)) * [0, 0.1, 0.2]

    def uncovered(mixture):
        points = exact(rng.normal(size=20_000))
        ratios = target.evaluate(points) - log_total - mixture.log_densities(points)
        return np.mean(ratios > np.log(100))

    log_total = np.log(0.02 * (2 * np.pi) ** 1.5)
    seen = exact(stats.truncnorm.rvs(-1.2, 1.2, size=3000, random_state=rng))
    fit = refit(Mixture.of([1.0], [np.zeros(3)], [np.eye(3)]), seen, np.ones(len(seen)), 4)
    assert uncovered(fit) > 0.05
    growing = IncrementalMixture(Density.of(target), fit, seen, target.evaluate(seen), log_total)
    with np.errstate(all="ignore"):
        assert growing.grow(1 + fit.size, rng) is None
    assert uncovered(growing.mixture) < 0.005


def test_new_components_do_not_pass_off_an_improper_tail_as_covered():
    density, params, _ = hard.REFUSALS["tails too heavy"]
    target, rng = Target(density, Space(params), Calling()), np.random.default_rng(0)
    seen = np.sinh(rng.uniform(-5, 5, (2000, 1)))
    fit = Mixture.of([1.0], [[0.0]], [[[100.0]]], 2.0)
    with np.errstate(all="ignore"):
        place = IncrementalMixture(
            Density.of(target), fit, seen, target.evaluate(seen), np.log(10)
        ).grow(3, rng)
    assert 1e4 < abs(place[0]) < 1e12


def test_new_components_that_run_out_of_calls_refuse(monkeypatch):
    monkeypatch.setattr(incremental.NUMERICS, "most_evaluations", 0)
    monkeypatch.setattr(incremental.NUMERICS, "missable_mass", -1)
    with pytest.warns(fm.ConvergenceWarning, match="hardly go"):
        fm.sample(twisted, np.zeros(3), compile=False, seed=0, warmup=600, draws=32)


@pytest.mark.parametrize("name", [name for name in hard.REFUSALS if name not in SLOW_TO_REFUSE])
def test_refusal_names_the_cause(name):
    density, params, cause = hard.REFUSALS[name]
    cause = "improper.* along s" if name == "flat scale" else cause  # it shows at another stage
    with pytest.raises((fm.InputError, fm.ConvergenceError), match=cause):
        fm.sample(density, params, compile=False, seed=0)


@pytest.mark.parametrize(("size", "calls"), [(3, 8), (10, 8), (30, 25)])
def test_calls_for_each_effective_draw(size, calls):
    density, standard = tilted_normal(size)
    draws = fm.sample(density, np.zeros(size), compile=False, seed=0, ess=3000)
    assert_answer(draws, lambda x: standard(x) ** 2, 1)
    assert draws.evaluations < calls * draws.diagnostics.ess_bulk.min()
    assert draws.diagnostics.rhat.max() < 1.01


@pytest.mark.parametrize(("lowest", "missed"), [(-np.inf, False), (-5.5, True)])
def test_draws_that_lack_the_neck_of_a_funnel_are_found_out(lowest, missed):
    rng = np.random.default_rng(0)
    v = 3 * rng.normal(size=(20_000, 1))
    positions = np.hstack([v, np.exp(v / 2) * rng.normal(size=(len(v), 9))])[v[:, 0] > lowest]
    target = Target(hard.funnel, Space(hard.ANSWERS["funnel"][1]), Calling())
    draws = Chunk(positions[None], target.evaluate(positions)[None], {})
    assert bool(missed_neck(target, draws, len(positions))) == missed


def test_a_function_that_compiles_without_a_gradient():
    from scipy.integrate import quad

    def density(x):
        return -0.5 * x * x - quad(lambda t: np.cos(2 * np.pi * ((t + x) % 1)), 0, 1)[0]

    draws = fm.sample(density, 0.5, seed=0)
    assert draws.compiled and "no gradient" in draws.compile_note
    assert_answer(draws, lambda x: x * x, 1)


@pytest.mark.filterwarnings("ignore::fermiac.ConvergenceWarning")
@pytest.mark.parametrize("options", [{"chains": 1}, {"chains": 3, "thin": 45}, {"warmup": 0}])
def test_a_longer_run_begins_as_a_shorter_one_does(options):
    def run(count):
        return fm.sample(
            lambda x: -x @ x, np.ones(2), compile=False, draws=count, seed=0, **options
        )

    short, longer = run(5), run(50)
    np.testing.assert_array_equal(short["x"], longer["x"][:, :5])


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("x0", [np.ones((40, 3)), np.zeros(3)], ids=["40 at one point", "vector"])
def test_ensemble(x0, compile):
    density, standard = tilted_normal(3)
    draws = fm.sample(density, x0, method=fm.Ensemble(), compile=compile, ess=500, seed=0)
    assert draws.chains == (40 if x0.ndim == 2 else 32)
    assert_answer(draws, lambda x: standard(x) ** 2, 1)


@pytest.mark.filterwarnings("ignore::fermiac.ConvergenceWarning")
def test_walkers_leave_one_point_even_by_stretches_without_warm_up():
    method = fm.Ensemble(stretch=1)
    x0 = np.ones((8, 2))
    draws = fm.sample(lambda x: -x @ x / 2, x0, method=method, warmup=0, draws=200, seed=0)
    assert np.linalg.eigvalsh(np.cov(draws["x"][:, -1].T))[0] > 0.05


@pytest.mark.parametrize("stretch", [0.0, 1.0])
def test_ensemble_errors_are_honest_although_walkers_guide_each_other(stretch):
    runs = [
        fm.sample(lambda x: -x @ x / 2, np.zeros(4), method=fm.Ensemble(stretch), seed=seed)
        for seed in range(8)
    ]
    scores = np.array([run["x"].mean(axis=(0, 1)) / run.mcse["x"] for run in runs])
    assert abs(np.mean(scores**2) - 1) < 3.5 * (2 / scores.size) ** 0.5


def test_proposals_among_many_modes_reach_the_ground_between_them():
    places = 100.0 * np.arange(12)[:, None] * [1, -1]
    modes = [Mode(place, 0.0, np.ones(2), 0.0) for place in places]
    mixture = ProposalAdaptation(Starts(places, np.ones(2), modes)).tuning.mixture
    evenly = -np.log(np.ptp(places, axis=0)).sum()
    assert mixture.log_densities(np.array([[250.0, -850.0]]))[0] > evenly - 4
