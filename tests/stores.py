"""Helpers for tests of stored runs."""

import os
import shutil
import warnings

import numpy as np

import fermiac as fm
from fermiac.mcmc.checkpoints.run import StoredRun
from fermiac.mcmc.settings.checkpoints import CHECKPOINTS
from fermiac.storage import folder


def outcome(*args, **kwargs):
    """The draws, whatever their problems."""
    with warnings.catch_warnings(action="ignore", category=fm.ConvergenceWarning):
        try:
            return fm.sample(*args, **kwargs)
        except fm.ConvergenceError as error:
            return error.result


def assert_same(got, expected):
    for a, b in [
        (got, expected),
        (got.stats, expected.stats),
        (got.extras, expected.extras),
        (got.path or {}, expected.path or {}),
    ]:
        assert list(a) == list(b)
        for name in b:
            assert (a[name].shape, a[name].dtype) == (b[name].shape, b[name].dtype)
            if b[name].dtype == object:
                assert all(map(np.array_equal, a[name].flat, b[name].flat))
            else:
                np.testing.assert_array_equal(a[name], b[name])
    for name in ("method", "problems", "notes", "evaluations", "compiled", "compile_note"):
        assert getattr(got, name) == getattr(expected, name), name
    assert repr(got.log_evidence) == repr(expected.log_evidence)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def configure(monkeypatch, **changes):
    """Change the settings of stored runs."""
    for name, value in changes.items():
        monkeypatch.setattr(CHECKPOINTS, name, value)


def commit_eagerly(monkeypatch):
    """After every chunk, and without waiting for the disk."""
    configure(monkeypatch, longest_pause=0, pause=0)
    monkeypatch.setattr(folder, "sync", lambda paths: None)


def snapshots(monkeypatch, call, store):
    """The call's result, and a copy of its store after each commit, in warm-up and in sampling."""
    commit, warming, sampling = StoredRun.commit, [], []

    def copying(run, **options):
        commit(run, **options)
        copy = store.with_name(f"copy{len(warming) + len(sampling)}")
        (sampling if run.history.length else warming).append(shutil.copytree(store, copy))

    with monkeypatch.context() as patch:
        commit_eagerly(patch)
        patch.setattr(StoredRun, "commit", copying)
        return call(store), warming, sampling


def crashes(monkeypatch, call, store, count):
    """The call's result, and copies of its store as a kill at random renames would leave it."""
    rng, copies = np.random.default_rng(0), [store.with_name(f"copy{i}") for i in range(count)]
    seen = 0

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
        return call(store), copies[:seen]


class Counted:
    """A normal log density that counts its calls, and stops the program at a limit."""

    def __init__(self, limit=10**9):
        # Not kept as a number, which the search for modes would take for a hint.
        self.calls, self._left = 0, iter(range(int(limit)))

    def __call__(self, x):
        self.calls += 1
        if next(self._left, None) is None:
            raise SystemExit
        return -0.5 * x * x
