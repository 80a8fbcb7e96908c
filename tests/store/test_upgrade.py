"""Runs that the first release stored open whole, and are resumed rightly or not at all.

first-release.zip holds two stores for each of CALLS, made by that release with `seed=3`: one that
finished, and one that was killed after a commit. NAME.npz has the values and statistics that
`fm.load` gave then. To keep it small, models are compared at 32 points.
"""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from stores import assert_same, contents, outcome

import fermiac as fm


def smooth(mu, tau):
    return -0.5 * mu @ mu - tau


def two_modes(x):
    return np.logaddexp(-0.5 * (x - 8) ** 2, -0.5 * (x + 8) ** 2)


PAIR = {"mu": fm.real(2), "tau": fm.positive()}
CALLS = {
    "nuts": (smooth, PAIR, {}),
    "metropolis": (smooth, PAIR, {"method": fm.Metropolis(), "thin": 2}),
    "hmc": (smooth, PAIR, {"method": fm.HMC()}),
    "ensemble": (smooth, PAIR, {"method": fm.Ensemble()}),
    "fitted": (smooth, PAIR, {"compile": False}),
    "tempering": (two_modes, 0.0, {}),
    "integer": (
        lambda k, x: -0.5 * (x - 0.3 * k) ** 2 - 0.2 * k,
        {"k": fm.integer(0, 9), "x": fm.real()},
        {},
    ),
    "gibbs": (
        None,
        {"x": fm.real(), "y": fm.real()},
        {
            "method": fm.Gibbs(
                {"x": lambda rng, y: rng.normal(y / 2), "y": lambda rng, x: rng.normal(x / 2)}
            )
        },
    ),
}
DRAWS = 80


def call(name, store):
    logp, params, options = CALLS[name]
    return outcome(logp, params, seed=3, store=store, chains=2, draws=DRAWS, **options)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    with zipfile.ZipFile(Path(__file__).with_name("first-release.zip")) as archive:
        archive.extractall(folder)
    return folder


def opened(store):
    draws = fm.load(store)
    with np.load(store.with_suffix(".npz")) as expected:
        np.testing.assert_equal({**draws, **draws.stats}, dict(expected))
    assert draws.method in repr(draws)
    return draws


@pytest.mark.parametrize("name", CALLS)
def test_a_finished_run_opens_and_the_same_call_returns_it(name, old):
    draws = opened(store := old / f"{name}-finished")
    assert draws.draws == DRAWS
    assert_same(call(name, store), draws)


@pytest.mark.parametrize("name", CALLS)
def test_a_killed_run_opens_and_is_resumed_exactly_or_left_as_it_is(name, old):
    part = opened(store := old / f"{name}-killed")
    assert 0 < part.draws < DRAWS
    assert "not finished" in part.problems[0]
    before = contents(store)
    try:
        resumed = call(name, store)
    except fm.InputError as error:
        assert "version of fermiac" in str(error)
        assert contents(store) == before
        return
    whole = call(name, None)
    for parameter in whole:
        np.testing.assert_array_equal(resumed[parameter][:, : part.draws], part[parameter])
        np.testing.assert_array_equal(resumed[parameter], whole[parameter])
