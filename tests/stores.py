"""Helpers for tests of stored runs."""

import math
import warnings

import numpy as np

import fermiac as fm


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


class Counted:
    """A normal log density that counts its calls, and stops the program at a limit."""

    def __init__(self, limit=math.inf):
        self.calls, self.limit = 0, limit

    def __call__(self, x):
        self.calls += 1
        if self.calls > self.limit:
            raise SystemExit
        return -0.5 * x * x
