"""Compares draws with known answers, in the draws' own standard errors."""

import numpy as np

from fermiac.results.diagnostics import diagnose

LIMIT = 4.5


def assert_mean(values, truth):
    """For values of shape (chain, draw, ...). An entry that never varies must be nearly right."""
    values = np.asarray(values, float).reshape(*np.shape(values)[:2], -1)
    moments, size = diagnose(values).moments, values.shape[0] * values.shape[1]
    allowed = LIMIT * np.nan_to_num(moments.mcse_mean) + 5 / size
    assert (abs(values.mean(axis=(0, 1)) - np.ravel(truth)) <= allowed).all()
