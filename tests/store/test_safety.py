"""A store serves one run, loses nothing when writing fails, and keeps memory bounded."""

import errno
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
from scipy import stats
from stores import Counted, assert_same, commit_eagerly, configure, contents, outcome

import fermiac as fm
from fermiac.mcmc.checkpoints.run import StoredRun
from fermiac.model.calling import MismatchError
from fermiac.storage import chunks, folder, reading

DATA = np.linspace(0, 1, 1000)


def logp(mu, y, top=9.0):
    return -np.inf if mu > top else -0.5 * ((y - mu) ** 2).mean()


def fit(store, y=DATA, params=None, **options):
    options = {"draws": 32, "seed": 1, "warmup": 32} | options
    return outcome(logp, params or {"mu": fm.real()}, args=(y,), store=store, **options)


@pytest.mark.parametrize("compile", [True, False])
def test_another_call_is_refused_and_changes_nothing(tmp_path, compile):
    first = fit(tmp_path, compile=compile)
    before = contents(tmp_path)
    for change, message in [
        ({"y": DATA + 1e-4 * (DATA == 1)}, "another model or other data"),
        ({"params": {"mu": fm.positive()}}, "params"),
        ({"seed": 2}, "another seed"),
        ({"chains": 4}, "chains 16, not 4"),
        ({"thin": 2}, "thin"),
        ({"warmup": 5}, "warmup"),
        ({"start": {"mu": 1}}, "start"),
        ({"method": fm.Slice()}, "method"),
        *[({"kwargs": {"top": 8.0}}, "another model")] * compile,
    ]:
        for draws in (32, 64):
            with pytest.raises(fm.InputError, match=message):
                fit(tmp_path, compile=compile, draws=draws, **change)
    assert contents(tmp_path) == before
    assert_same(fit(tmp_path, compile=compile, seed=None), first)


def test_other_conditionals_and_proposals_are_refused(tmp_path):
    def gibbs(mean):
        method = fm.Gibbs({"x": lambda rng: rng.normal(mean)})
        return outcome(None, {"x": fm.real()}, method=method, draws=20, store=tmp_path / "a")

    assert_same(gibbs(0.0), gibbs(0.0))
    with pytest.raises(fm.InputError, match="conditional"):
        gibbs(1.0)
    first, again = (fit(tmp_path / "b", method=fm.Metropolis(stats.norm(0, 2))) for _ in range(2))
    assert_same(first, again)
    with pytest.raises(fm.InputError, match="method"):
        fit(tmp_path / "b", method=fm.Metropolis(stats.norm(0, 3)))


def test_saved_draws_are_not_resumed(tmp_path):
    fit(None).save(tmp_path)
    with pytest.raises(fm.InputError, match="can't be resumed"):
        fit(tmp_path)


def test_a_mistake_leaves_no_store_behind(tmp_path):
    with pytest.raises(fm.InputError):
        fm.sample(lambda x: x * x, 0.0, store=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_an_error_in_a_costly_warm_up_leaves_its_checkpoint(tmp_path, monkeypatch):
    commit_eagerly(monkeypatch)
    left = iter(range(1200))

    def call(logp, store=tmp_path):
        return outcome(logp, 0.0, compile=False, seed=1, draws=32, store=store)

    def failing(x):
        time.sleep(4e-4)
        return -0.5 * x * x if next(left, None) is not None else 1 / 0

    with pytest.raises(ZeroDivisionError):
        call(failing)
    assert call(mended := Counted()).evaluations > mended.calls + 500


HOLDER = """
import sys, pathlib
from fermiac.storage.folder import claimed
with claimed(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


def test_one_writer_at_a_time(tmp_path):
    first = fit(tmp_path)
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(fm.InputError, match="another run is writing"):
            fit(tmp_path)
        assert_same(fm.load(tmp_path), first)
        holder.kill()
    with folder.claimed(tmp_path), pytest.raises(fm.InputError, match="another run is writing"):
        first.save(tmp_path, overwrite=True)
    assert_same(fit(tmp_path), first)


@pytest.mark.parametrize("writes", [0, 25, 33])
@pytest.mark.parametrize("held", [True, False], ids=["all in memory", "too many to hold"])
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, writes, held):
    monkeypatch.setattr("fermiac.mcmc.checkpoints.write_buffer.BLOCK", 20_000)
    if not held:
        configure(monkeypatch, held=0)
        monkeypatch.setattr(reading, "_IN_MEMORY", 5000)
    expected, append, left = fit(None, draws=2500), chunks.StoredArray.appended, iter(range(writes))

    def until_full(self, *args):
        result = append(self, *args)
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return result

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space") as caught:
        patch.setattr(chunks.StoredArray, "appended", until_full)
        fit(tmp_path, draws=2500)
    rescued = caught.value.result
    assert np.array_equal(rescued["mu"], expected["mu"][:, : rescued.draws])
    assert "No space" in repr(rescued)
    if writes > 20:
        stored = fm.load(tmp_path)
        assert 0 < stored.draws < rescued.draws
        assert np.array_equal(stored["mu"], expected["mu"][:, : stored.draws])
        assert "not finished" in stored.problems[0]
    assert_same(fit(tmp_path, draws=2500), expected)


def test_memory_does_not_grow_with_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr("fermiac.mcmc.checkpoints.write_buffer.BLOCK", 1 << 16)
    configure(monkeypatch, held=0)
    monkeypatch.setattr(reading, "_IN_MEMORY", 1 << 16)
    monkeypatch.setattr(reading, "_MOST_JUDGED", 1 << 14)
    monkeypatch.setattr("fermiac.results.blocks._HEAP_BYTES", 0)
    monkeypatch.setattr("fermiac.results.blocks._MOST_IN_FLIGHT", 0)

    def peak(draws):
        tracemalloc.start()
        try:
            store = tmp_path / str(draws)
            summary = fm.sample(
                lambda x: -x @ x, np.zeros(20), draws=draws, store=store, seed=1
            ).summary()
            assert abs(summary["mean"] / summary["mcse"]).max() < 5
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1024) * 1.3 > peak(4096)


def test_a_run_too_long_to_hold_is_judged_as_any_other(tmp_path, monkeypatch):
    configure(monkeypatch, held=0)
    options = {"method": fm.Metropolis(scale=0.15), "draws": None, "ess": 1500}
    stored = fit(tmp_path, **options)
    assert "One step in" in stored.notes[-1]
    assert_same(stored, fit(None, **options))


def test_blobs_that_change_type_are_kept(tmp_path):
    def call(draws, blob):
        return outcome(lambda x: (-x * x, blob), 0.0, compile=False, draws=draws, store=tmp_path)

    call(32, 1)
    assert call(64, 0.5)["blobs"][0, [0, -1]].tolist() == [1, 0.5]


def test_blobs_that_are_objects_stay_in_memory(tmp_path):
    draws = outcome(lambda x: (-x * x, {"x": x}), 0.0, draws=32, store=tmp_path)
    assert draws["blobs"][3, 5] == {"x": draws["x"][3, 5]}
    assert "lacks blobs" in fm.load(tmp_path).notes[-1]


def test_draws_of_code_that_proves_wrong_are_replaced(tmp_path, monkeypatch):
    def doubt(sampler, draws):
        if sampler.target.compiled:
            raise MismatchError("it differs.")

    monkeypatch.setattr("fermiac.mcmc.run.check_function", doubt)
    assert not fit(tmp_path).compiled
    assert_same(fit(tmp_path, draws=64), fit(None, draws=64))


def test_ctrl_c_returns_the_draws_so_far_and_the_run_resumes(tmp_path, monkeypatch):
    keep = StoredRun._keep

    def interrupted(self, *args):
        if self.history.length > 300:
            raise KeyboardInterrupt
        keep(self, *args)

    with monkeypatch.context() as patch:
        patch.setattr(StoredRun, "_keep", interrupted)
        part = fit(tmp_path, draws=1000)
    whole = fit(tmp_path, draws=1000)
    assert "interrupted" in part.problems[0]
    assert 300 < part.draws < whole.draws
    assert np.array_equal(part["mu"], whole["mu"][:, : part.draws])
    assert_same(whole, fit(None, draws=1000))
