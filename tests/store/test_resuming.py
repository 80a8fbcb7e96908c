"""A run that is killed at any moment ends with the draws of one that never was."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from stores import Counted, assert_same, commit_eagerly, crashes, outcome, snapshots

import fermiac as fm
from fermiac.mcmc.checkpoints.run import StoredRun
from fermiac.mcmc.settings.checkpoints import CHECKPOINTS
from fermiac.storage.reading import Store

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
    "uncompiled": (with_blobs, PAIR, {"compile": False, "draws": 70, "chains": 4, "warmup": 64}),
}
NOTED = {"thinned": "One step in", "restarted": "Started again", "tempering": "2 modes"}


@pytest.mark.parametrize("name", CALLS)
def test_every_method_resumes_in_warm_up_and_in_sampling(name, tmp_path, monkeypatch):
    logp, params, options = CALLS[name]

    def call(store):
        return outcome(logp, params, seed=3, store=store, **options)

    expected = call(None)
    assert NOTED.get(name, "") in " ".join(expected.notes)
    whole, warming, sampling = snapshots(monkeypatch, call, tmp_path / "run")
    assert_same(whole, expected)
    chosen = [warming[2 * len(warming) // 3], sampling[len(sampling) // 3]]
    for copy in [*warming, *sampling] if os.environ.get("EVERY_CHECKPOINT") else chosen:
        assert_same(call(copy), expected)


def test_a_kill_in_the_middle_of_a_commit(tmp_path, monkeypatch):
    def call(store):
        options = {"method": fm.Metropolis(scale=0.1), "chains": 2, "ess": 60}
        return outcome(lambda x: -x * x, 0.0, seed=3, store=store, **options)

    with monkeypatch.context() as patch:
        commit_eagerly(patch)
        expected, copies = crashes(patch, call, tmp_path / "run", 8)
    assert "One step in" in expected.notes[-1]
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
        (
            "thinned",
            [
                ("commit", lambda r: r.history.awaits_thinning),
                ("_keep", lambda r: r.state.thin > 1),
            ],
        ),
        (
            "restarted",
            [("_keep", lambda r: r.state.retries), ("_checked", lambda r: r.state.retries)],
        ),
    ],
)
def test_kills_around_thinning_and_restarts(name, stops, tmp_path, monkeypatch):
    logp, params, options = CALLS[name]

    def call(store=tmp_path):
        return outcome(logp, params, seed=3, store=store, **options)

    for method, when in stops:
        stopped(monkeypatch, StoredRun, method, when, call)
    assert_same(call(), call(None))


SCRIPT = """
import sys, fermiac as fm
from fermiac.mcmc.checkpoints import run
run.CHECKPOINTS.pause = run.CHECKPOINTS.longest_pause = 0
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
    entropy, _ = Store.at(store).run["seed"]
    assert_same(resumed, call(seed=entropy))


def stored_length(store):
    """-1 before the first commit."""
    try:
        return fm.load(store).draws
    except fm.InputError as error:
        assert "damaged" not in str(error)
        return 0 if Path(store, ".zmetadata").exists() else -1


@pytest.mark.parametrize("share", [0.3, 0.9], ids=["in warm-up", "in sampling"])
def test_costly_calls_are_not_made_again(share, tmp_path, monkeypatch):
    commit_eagerly(monkeypatch)

    def call(function, store=tmp_path):
        return outcome(function, 0.0, compile=False, seed=1, draws=160, warmup=160, store=store)

    expected = call(whole := Counted(), None)
    with pytest.raises(SystemExit):
        call(Counted(limit=share * whole.calls))
    assert_same(call(rest := Counted()), expected)
    assert rest.calls < (1 - share) * whole.calls + 600


def test_a_costly_search_is_not_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(CHECKPOINTS, "pause", 0)
    monkeypatch.setattr(CHECKPOINTS, "overhead", 1e9)

    def call(function, store, seed=1):
        return outcome(function, 0.0, compile=False, seed=seed, draws=16, warmup=16, store=store)

    expected = call(whole := Counted(), None)
    with pytest.raises(SystemExit):
        call(Counted(limit=150), tmp_path / "run")
    assert [path.name for path in (tmp_path / "run/.resume").iterdir()] == ["search.npz"]
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    assert_same(call(rest := Counted(), tmp_path / "run", seed=None), expected)
    assert rest.calls < whole.calls - 60

    def mended(x):
        return -0.5 * (x - 1) ** 2

    assert_same(call(mended, tmp_path / "copy"), call(mended, None))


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
