"""NUTS in learnt coordinates: the maps are exact, and the user sees only cheaper draws."""

import contextlib
import functools

import numpy as np
import pytest
from agreement import assert_mean
from hierarchical import HIERARCHIES, LEVELS
from mock_gpu import mock_gpu
from real_posteriors import load, needs_posteriors, worst_error
from stores import assert_same, outcome, snapshots

import fermiac as fm
from fermiac.backends.kernel import Kernel
from fermiac.mcmc.reparameterisation.chains import Reparameterising
from fermiac.mcmc.reparameterisation.linearised import Linearised
from fermiac.mcmc.reparameterisation.rescaling import Rescaling
from fermiac.mcmc.reparameterisation.transport import Transport, Transported

SCHOOLS = HIERARCHIES["eight_schools"]
LOGP, PARAMS, _ = SCHOOLS.spellings[0]
SUITS = {Transport: "eight_schools", Linearised: "long_walk", Rescaling: "laplace_effects"}
each_map = pytest.mark.parametrize("kind", SUITS, ids=lambda kind: kind.__name__)


@contextlib.contextmanager
def watching():
    """Gives a list that gains (sampler, map, tuning, draws in each chain) with each chunk."""
    seen, advance = [], Reparameterising.advance

    def watched(sampler, count, thin):
        chunk = advance(sampler, count, thin)
        seen.append((sampler, sampler.bijection, sampler.move.tuning, chunk.positions.shape[1]))
        return chunk

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Reparameterising, "advance", watched)
        yield seen


@functools.cache
def fit(name, spelling=0):
    with watching() as seen:
        return HIERARCHIES[name].sample(spelling, seed=0), seen


def gradients_per_draw(draws):
    return draws.evaluations / np.nanmin(draws.diagnostics.ess_bulk)


def assert_right(draws, hierarchy=SCHOOLS, spelling=0):
    assert_mean(below := hierarchy.below(draws, spelling), np.resize(LEVELS, below.shape[2:]))


@each_map
def test_a_map_has_its_inverse_its_jacobian_and_its_gradient(kind):
    sampler, bijection, *_ = fit(SUITS[kind])[1][-1]
    target, size = sampler.target, sampler.target.space.dimension
    assert isinstance(bijection, kind)

    def everything(_, z, bijection):
        density = bijection.density(target, target)
        position, log_jacobian = density.position(z)
        values = density.log_density(z), *density.with_gradient(z)
        return position, log_jacobian, density.standardised(position)[0], *values

    bijection.prepare()
    kernel, widths = Kernel(everything), 1e-5 * bijection.own_widths
    for z in sampler.state.position[:2]:
        points = np.vstack([z, z + np.diag(widths), z - np.diag(widths)])
        positions, log_jacobians, back, values, again, gradients = kernel(None, points, bijection)
        np.testing.assert_allclose(back, points, atol=1e-9)
        np.testing.assert_allclose(values, target.evaluate(positions) + log_jacobians)
        np.testing.assert_allclose(again, values)
        both = np.column_stack([positions, values])[1:]
        slopes = (both[:size] - both[size:]) / (2 * widths[:, None])
        assert log_jacobians[0] == pytest.approx(np.linalg.slogdet(slopes[:, :-1])[1], abs=1e-5)
        np.testing.assert_allclose(gradients[0], slopes[:, -1], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("eight_schools", 0),
        ("long_walk", 0),
        ("local_scales", 0),
        ("laplace_effects", 0),
        ("horseshoe", 1),
        ("strong_data", 1),
        ("crossed_effects", 1),
    ],
)
def test_right_in_few_gradients(name, spelling):
    draws = fit(name, spelling)[0]
    assert_right(draws, HIERARCHIES[name], spelling)
    assert gradients_per_draw(draws) < 100


def test_short_of_its_jacobian_a_map_is_not_right(monkeypatch):
    """By a twentieth, since with none of it the density of tau has no integral."""
    position, with_gradient = Transported.position, Transported.with_gradient
    along_tau = np.eye(10)[1]

    def short_position(density, z):
        found, log_jacobian = position(density, z)
        return found, 0.95 * log_jacobian

    def short_gradient(density, z):
        value, gradient = with_gradient(density, z)
        lost, further = (0.05 * position(density, z + h * along_tau)[1] for h in (0, 1e-6))
        return value - lost, gradient - along_tau * (further - lost) / 1e-6

    monkeypatch.setattr(Transported, "position", short_position)
    monkeypatch.setattr(Transported, "with_gradient", short_gradient)
    draws = outcome(LOGP, PARAMS, seed=0, draws=300)
    with pytest.raises(AssertionError):
        assert_right(draws)


def test_turned_off_it_takes_many_times_the_gradients():
    with watching() as seen:
        draws = outcome(LOGP, PARAMS, method=fm.NUTS(reparameterise=False), draws=400, seed=0)
    assert not seen
    assert gradients_per_draw(draws) > 3 * gradients_per_draw(fit("eight_schools")[0])


def test_a_regression_keeps_its_own_coordinates():
    x, noise = np.random.default_rng(0).normal(size=(2, 50))

    def logp(b, sigma):
        return -np.sum((x + noise - b[0] - b[1] * x) ** 2) / sigma**2 / 2 - 50 * np.log(sigma)

    with watching() as seen:
        fm.sample(logp, {"b": fm.real(2), "sigma": fm.positive()}, seed=0)
    assert {bijection for _, bijection, *_ in seen} == {None}


@each_map
def test_log_densities_are_the_users(kind):
    draws, (logp, *_) = fit(SUITS[kind])[0], HIERARCHIES[SUITS[kind]].spellings[0]
    for at in (0, 0), (3, 17), (-1, -1):
        point = {name: x[at] for name, x in draws.items()}
        log_jacobian = np.log(point["tau" if "tau" in point else "sd"]).sum()
        assert draws.stats["lp"][at] == pytest.approx(logp(**point) + log_jacobian)


@each_map
def test_the_map_and_its_tuning_are_frozen_before_the_first_kept_draw(kind):
    with watching() as seen:
        draws = HIERARCHIES[SUITS[kind]].sample(draws=600, seed=1)
    kept = np.searchsorted(np.cumsum([count for *_, count in reversed(seen)]), draws.draws) + 1
    assert kept > 2 and isinstance(seen[-1][1], kind)
    assert len({(id(bijection), id(tuning)) for _, bijection, tuning, _ in seen[-kept:]}) == 1
    assert_right(draws, HIERARCHIES[SUITS[kind]])


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_seed_gives_the_same_draws_on_any_number_of_threads(threads, monkeypatch):
    expected = fit("eight_schools")[0]
    monkeypatch.setenv("FERMIAC_THREADS", threads)
    assert_same(SCHOOLS.sample(seed=0), expected)


@each_map
def test_a_stored_run_resumes_and_extends_with_its_map(kind, tmp_path, monkeypatch):
    def call(store, draws=300):
        return outcome(*HIERARCHIES[SUITS[kind]].spellings[0][:2], seed=0, draws=draws, store=store)

    with watching() as seen:
        whole, warming, sampling = snapshots(monkeypatch, call, tmp_path / "run")
    assert isinstance(seen[-1][1], kind)
    for copy in warming[-3], sampling[1]:
        assert_same(call(copy), whole)
    longer = call(tmp_path / "run", 400)
    for name in whole:
        np.testing.assert_array_equal(longer[name][:, :300], whole[name])
    assert_right(longer, HIERARCHIES[SUITS[kind]])


@pytest.mark.parametrize(
    "options",
    [
        {"warmup": 500, "draws": 200, "thin": 3},
        {"chains": 1},
        {"chains": 4, "warmup": 1000, "draws": 1000},
        {"max_evaluations": 150_000},
    ],
    ids=" ".join,
)
def test_other_lengths_and_numbers_of_chains(options):
    draws = outcome(LOGP, PARAMS, seed=0, **options)
    assert (draws.chains, draws.draws) == (
        options.get("chains", 16),
        options.get("draws", draws.draws),
    )
    assert_right(draws)
    assert gradients_per_draw(draws) < 150


def test_max_evaluations_counts_the_maps_own():
    with watching() as seen, pytest.raises(fm.ConvergenceError, match="max_evaluations") as error:
        SCHOOLS.sample(ess=1e6, max_evaluations=200_000, seed=0)
    assert seen[-1][1] is not None
    assert 150_000 < error.value.result.evaluations <= 200_000
    assert_right(error.value.result)


def test_blobs_are_of_the_users_draws():
    def logp(mu, tau, theta):
        return LOGP(mu, tau, theta), theta[0] * tau

    draws = fm.sample(logp, PARAMS, seed=0)
    np.testing.assert_allclose(draws["blobs"], draws["theta"][..., 0] * draws["tau"])
    assert gradients_per_draw(draws) < 100


def test_on_a_gpu():
    with mock_gpu(), watching() as seen:
        draws = SCHOOLS.sample(device="cuda", chains=256, seed=0)
    assert seen[-1][1] is not None
    assert_right(draws)


@needs_posteriors
@pytest.mark.parametrize(
    ("name", "reference_ess"),
    [
        ("eight_schools_centered", 8000),
        ("radon_intercept_centered", 1807),
        ("rats", 4508),
        ("seeds_centered", 2682),
    ],
)
def test_textbook_centred_models(name, reference_ess):
    logp, params, reference = load(name, "hard")
    draws = fm.sample(logp, params, seed=0)
    assert worst_error(draws, reference, reference_ess) < 4.5
    assert gradients_per_draw(draws) < 150
