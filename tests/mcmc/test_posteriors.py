import pytest
from real_posteriors import NAMES, load, needs_posteriors, worst_error

import fermiac as fm

LIMIT = 4.5  # standard errors, over about 300 comparisons
pytestmark = needs_posteriors


@pytest.mark.parametrize("name", NAMES)
def test_compiles_and_matches_its_reference(name):
    logp, params, reference = load(name)
    draws = fm.sample(logp, params, seed=0)
    assert draws.compiled
    assert draws.diagnostics.rhat.max() < 1.01
    assert worst_error(draws, reference) < LIMIT


def test_a_slightly_wrong_density_does_not():
    logp, params, reference = load("kidiq_momiq")
    draws = fm.sample(lambda beta, sigma: 0.7 * logp(beta, sigma), params, seed=0)
    assert worst_error(draws, reference) > LIMIT


def test_a_covariance_that_is_singular_where_there_is_no_mass_stays_compiled():
    logp, params, reference = load("butterfly_occupancy", "hard")
    draws = fm.sample(logp, params, seed=0)
    assert draws.compiled and not draws.compile_note
    assert worst_error(draws, reference, reference_ess=2193) < LIMIT
