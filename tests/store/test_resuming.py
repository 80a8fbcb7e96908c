"""A run that is killed at any moment ends with the draws of one that never was."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from stores import Counted, assert_same, outcome

import fermiac as fm
from fermiac.mcmc.checkpoints import journal, snapshot
from fermiac.mcmc.checkpoints import run as stored_run
from fermiac.storage import folder

PAIR = {"mu": fm.real(2), "tau": fm.positive()}


def smooth(mu, tau):
    return -0.5 * mu @ mu - tau


def with_blobs(mu, tau):
    return smooth(mu, tau), 2 * tau, mu + 1


def two_modes(x):
    return np.logaddexp(-0.5 * (x - 8) ** 2, -0.5 * (x + 8) ** 2)


def with_integer(k, x):
    return -0.5 * (x - 0.3 * k) ** 2 - 0.2 * k


def funnel(v, x):
    return -(v**2) / 18 - 0.5 * x @ x * np.exp(-v) - 1.5 * v


CONDITIONALS = {"x": lambda rng, y: rng.normal(y / 2), "y": lambda rng, x: rng.normal(x / 2)}
CALLS = {
    "nuts": (with_blobs, PAIR, {"ess": 3000}),
    "metropolis": (smooth, PAIR, {"method": fm.Metropolis(), "draws": 700, "thin": 2}),
    "thinned": (smooth, PAIR, {"method": fm.Metropolis(scale=0.1), "ess": 1000}),
    "restarted": (funnel, {"v": fm.real(), "x": fm.real(3)}, {"method": fm.HMC(), "ess": 300}),
    "mixed": (with_integer, {"k": fm.integer(0, 9), "x": fm.real()}, {"draws": 600}),
    "gibbs": (
        None,
        {"x": fm.real(), "y": fm.real()},
        {"method": fm.Gibbs(CONDITIONALS, "random", record_path=True), "draws": 600},
    ),
    "tempering": (two_modes, 0.0, {"ess": 8000}),
    "ensemble": (smooth, PAIR, {"method": fm.Ensemble(), "draws": 50, "thin": 3}),
    "as it is": (with_blobs, PAIR, {"compile": False, "draws": 70, "chains": 4, "warmup": 64}),
}
NOTED = {"thinned": "One step in", "restarted": "Started again", "tempering": "2 modes"}


@pytest.fixture
def eager(monkeypatch):
    """Commit after every stretch, and don't wait for the disk."""
    monkeypatch.setattr(stored_run, "_PAUSE", 0)
    monkeypatch.setattr(stored_run, "_PATIENCE", 0)
    monkeypatch.setattr(folder, "sync", lambda paths: None)


def crashes(monkeypatch, call, store, count):
    """The call's result, and copies of its store as a kill at random renames would leave it."""
    rng, copies, seen = np.random.default_rng(0), [store.with_name(f"{i}") for i in range(count)], 0

    def watched(rename):
        def watch(*args, **kwargs):
            nonlocal seen
            # Reservoir sampling, so that every moment is as likely as any other.
            if (slot := seen if seen < count else rng.integers(seen + 1)) < count:
                shutil.rmtree(copies[slot], ignore_errors=True)
                shutil.copytree(store, copies[slot])
            seen += 1
            return rename(*args, **kwargs)

        return watch

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", watched(os.replace))
        patch.setattr(os, "rename", watched(os.rename))
        return call(store), copies


@pytest.mark.parametrize("name", CALLS)
def test_every_method_resumes(name, tmp_path, monkeypatch, eager):
    logp, params, options = CALLS[name]

    def call(store):
        return outcome(logp, params, seed=3, store=store, **options)

    expected = call(None)
    assert NOTED.get(name, "") in " ".join(expected.notes)
    whole, copies = crashes(monkeypatch, call, tmp_path / "run", 2)
    assert_same(whole, expected)
    monkeypatch.setattr(stored_run, "_PAUSE", 1)
    for copy in copies:
        assert_same(call(copy), expected)


def stopped(monkeypatch, owner, method, when, call):
    """Make the call, but stop it dead on entering that method, once `when(self)` holds."""
    original = getattr(owner, method)

    def stop(self, *args, **kwargs):
        if when(self):
            raise SystemExit
        return original(self, *args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(owner, method, stop)
        call()


@pytest.mark.parametrize(
    ("name", "stops"),
    [
        ("thinned", [("_commit", lambda r: r._thinning > 1), ("_keep", lambda r: r.thin > 1)]),
        ("restarted", [("_keep", lambda r: r.attempt > 1), ("_judge", lambda r: r.attempt > 1)]),
    ],
)
def test_kills_around_thinning_and_restarts(name, stops, tmp_path, monkeypatch):
    logp, params, options = CALLS[name]

    def call(store=tmp_path):
        return outcome(logp, params, seed=3, store=store, **options)

    for method, when in stops:
        stopped(monkeypatch, stored_run.StoredRun, method, when, call)
    assert_same(call(), call(None))


def test_without_the_snapshot_the_draws_would_differ(tmp_path, monkeypatch):
    def call(draws, store=tmp_path):
        return outcome(smooth, PAIR, seed=3, store=store, draws=draws)["mu"]

    call(20)
    monkeypatch.setattr(snapshot.Baseline, "restore", lambda *_: None)
    assert not np.array_equal(call(40), call(40, None))


def test_a_state_that_has_been_renamed_is_refused(tmp_path, monkeypatch):
    def call(draws):
        return outcome(smooth, PAIR, seed=3, store=tmp_path, draws=draws)

    call(20)
    members = snapshot._members
    monkeypatch.setattr(
        snapshot,
        "_members",
        lambda x: [("rngs" if name == "streams" else name, value) for name, value in members(x)],
    )
    with pytest.raises(fm.InputError, match="version of fermiac"):
        call(40)


SCRIPT = """
import sys, fermiac as fm
from fermiac.mcmc.checkpoints import run
run._PAUSE = run._PATIENCE = 0
sample = fm.sample
print(flush=True)
sample(lambda x: -0.5 * x @ x, [0.0, 0.0], draws=12_000, store=sys.argv[1])
"""


def test_sigkill_at_random_moments_with_no_seed(tmp_path):
    store, lengths = tmp_path / "run", []
    for goal, delay in zip([0, 1, 2000, 4000], np.random.default_rng(1).random(4), strict=True):
        with subprocess.Popen(
            [sys.executable, "-c", SCRIPT, store], stdout=subprocess.PIPE
        ) as child:
            child.stdout.readline()
            while child.poll() is None and stored_length(store) < goal:
                time.sleep(0.002)
            time.sleep(0.03 * delay)
            child.kill()
        lengths.append(stored_length(store))
    assert lengths == sorted(lengths)
    assert 0 < lengths[1] < 12_000

    def call(**options):
        return fm.sample(lambda x: -0.5 * x @ x, [0.0, 0.0], draws=12_000, **options)

    resumed = call(store=store)
    entropy, _ = stored_run.Manifest(store, {}, np.random.SeedSequence(), False).record.seed
    assert_same(resumed, call(seed=entropy))


def stored_length(store):
    """-1 before the first commit."""
    try:
        return fm.load(store).draws
    except fm.InputError as error:
        assert "damaged" not in str(error)
        return 0 if Path(store, ".zmetadata").exists() else -1


@pytest.mark.parametrize("share", [0.3, 0.9], ids=["in warm-up", "in sampling"])
def test_costly_calls_are_not_made_again(share, tmp_path, monkeypatch, eager):
    monkeypatch.setattr(journal, "_SLOW", -1)

    def call(function, store=tmp_path):
        return outcome(function, 0.0, compile=False, seed=1, draws=160, warmup=160, store=store)

    expected = call(whole := Counted(), None)
    with pytest.raises(SystemExit):
        call(Counted(limit=share * whole.calls))
    assert_same(call(rest := Counted()), expected)
    assert rest.calls < (1 - share) * whole.calls + 600


def test_a_journal_that_was_cut_short_is_used_as_far_as_it_goes(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_SLOW", -1)

    def call(draws, store=tmp_path):
        return outcome(Counted(), 0.0, compile=False, seed=1, draws=draws, store=store)

    call(32)
    file = tmp_path / ".resume" / "journal"
    os.truncate(file, file.stat().st_size // 2)
    assert_same(call(64), call(64, None))


def test_a_noisy_function_resumes(tmp_path):
    rng = np.random.default_rng(0)

    def call(draws):
        return outcome(
            lambda x: -0.5 * x * x + 0.1 * rng.normal(), 0.0, draws=draws, store=tmp_path, warmup=64
        )["x"]

    first = call(32)
    assert np.array_equal(call(64)[:, :32], first)


def test_a_finished_run_is_returned_or_extended(tmp_path):
    def call(store=tmp_path, **goal):
        return fm.sample(smooth, PAIR, seed=1, store=store, **goal)

    first = call()
    assert_same(call(), first)
    assert_same(call(ess=200), first)
    longer = call(ess=8000)
    assert longer.diagnostics.ess_tail.min() >= 8000
    assert np.array_equal(longer["mu"][:, : first.draws], first["mu"])
    assert np.array_equal(call(draws=5000)["mu"], call(None, draws=5000)["mu"])
    assert call(ess=1000).draws == 5000
    with pytest.raises(fm.InputError, match="already has 5,000 draws"):
        call(draws=100)
