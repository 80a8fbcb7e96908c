"""Runs that the first release stored open whole, and are returned, extended or continued.

first-release.tar.xz holds stores for each of CALLS, made by that release: one that finished, one
that was killed in sampling, and for some one that was killed in warm-up. NAME.npz has the values
and statistics that `fm.load` gave then. To keep it small, models are compared at 48 points.
"""

import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from first_release_calls import CALLS, COUNTS
from stores import assert_same, commit_eagerly, contents, crashes, outcome

import fermiac as fm
from fermiac.mcmc.checkpoints import first_release
from fermiac.mcmc.checkpoints.identity import described


def call(name, store, **changes):
    logp, params, options = CALLS[name]
    return outcome(logp, params, store=store, **{"seed": 3} | options | changes)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    with tarfile.open(Path(__file__).with_name("first-release.tar.xz")) as file:
        file.extractall(folder, filter="data")
    return folder


@pytest.fixture
def old(archive, tmp_path):
    def copied(name):
        for expected in archive.glob(f"{name}.npz"):
            shutil.copy(expected, tmp_path)
        return shutil.copytree(archive / name, tmp_path / name)

    return copied


def opened(store):
    draws = fm.load(store)
    with np.load(store.with_suffix(".npz")) as expected:
        np.testing.assert_equal({**draws, **draws.stats}, dict(expected))
    assert draws.method in repr(draws)
    return draws


def assert_continues(draws, part):
    assert draws.draws > part.draws
    assert f"Continued from the first {part.draws:,} draws" in " ".join(draws.notes)
    assert draws.evaluations > part.evaluations
    for got, expected in [(draws, part), (draws.stats, part.stats), (draws.extras, part.extras)]:
        for name in expected:
            np.testing.assert_equal(got[name][:, : part.draws].tolist(), expected[name].tolist())


@pytest.mark.parametrize("name", CALLS)
def test_a_finished_run_opens_and_the_same_call_returns_it(name, old):
    draws = opened(store := old(f"{name}-finished"))
    before = contents(store)
    assert_same(call(name, store), draws)
    assert contents(store) == before


@pytest.mark.parametrize("name", CALLS)
def test_a_killed_run_opens_and_is_continued(name, old):
    part = opened(store := old(f"{name}-killed"))
    assert "not finished" in part.problems[0]
    assert_continues(draws := call(name, store, seed=None), part)
    assert draws.draws == CALLS[name][2].get("draws", draws.draws)
    assert_same(fm.load(store), draws)


@pytest.mark.parametrize("name", ["nuts", "gibbs", "tempering", "thinned"])
def test_a_finished_run_is_extended(name, old):
    part = opened(store := old(f"{name}-finished"))
    draws = call(name, store, draws=None, ess=400)
    assert_continues(draws, part)
    assert not draws.problems
    assert draws.diagnostics.ess_bulk.min() >= 400
    np.testing.assert_equal(draws.path, part.path)


@pytest.mark.parametrize("name", ["nuts", "uncompiled", "gibbs"])
def test_a_run_killed_in_warm_up_begins_again_with_its_seed(name, old):
    with pytest.raises(fm.InputError, match="no draws yet"):
        fm.load(store := old(f"{name}-warming"))
    assert_same(call(name, store, seed=None), call(name, None))


@pytest.mark.parametrize("stage", ["finished", "killed"])
def test_another_call_is_still_refused(stage, old):
    stores = {name: old(f"{name}-{stage}") for name in ("regression", "gibbs", "blocks")}
    before = [contents(store) for store in stores.values()]
    other = {"x": lambda rng, y: rng.normal(y / 3), "y": CALLS["gibbs"][2]["method"].updates["y"]}
    for name, change, message in [
        ("regression", {"kwargs": {"counts": COUNTS + (np.arange(30) == 7)}}, "other data"),
        ("regression", {"seed": 4}, "another seed"),
        ("gibbs", {"method": fm.Gibbs(other, record_path=True)}, "conditional"),
        ("blocks", {"method": fm.Gibbs({"mu": fm.NUTS(), "tau": fm.Slice()})}, "method"),
    ]:
        with pytest.raises(fm.InputError, match=message):
            call(name, stores[name], **change)
    assert [contents(store) for store in stores.values()] == before


def test_a_kill_while_an_old_run_is_taken_over_loses_nothing(old, monkeypatch):
    part = opened(store := old("nuts-killed"))
    with monkeypatch.context() as patch:
        commit_eagerly(patch)
        patch.setattr("fermiac.mcmc.checkpoints.run.StoredRun._warming_up", lambda *_: None)
        whole, copies = crashes(patch, lambda path: call("nuts", path), store, 8)
    for copy in copies:
        np.testing.assert_array_equal(fm.load(copy)["mu"][:, : part.draws], part["mu"])
        assert_same(call("nuts", copy), whole)


def test_a_run_that_another_method_continues_has_the_statistics_of_both(old, monkeypatch):
    def continued(name, method):
        monkeypatch.setattr("fermiac.mcmc.request.default_method", lambda *_: method)
        part = opened(store := old(f"{name}-killed"))
        assert_continues(draws := call(name, store), part)
        assert xr.open_zarr(store, group="sample_stats").sizes["draw"] == 80
        return np.isnan(draws.stats["energy"]).all(axis=0).tolist()

    assert continued("nuts", fm.Metropolis()) == [False] * 24 + [True] * 56
    assert continued("tempering", fm.NUTS()) == [True] * 24 + [False] * 56


def test_a_subclass_of_a_method_is_known_as_that_release_knew_it():
    @dataclass(frozen=True)
    class Careful(fm.NUTS):
        label: str = "a"

    text = described(Careful(0.9), first_release.options)
    assert text == "Careful(target_accept=0.9, max_depth=10, label='a')"
