"""Comparisons with SciPy at points where its older releases are wrong themselves."""

import pytest
import scipy
from numpy.lib import NumpyVersion

_MENDED_IN = {
    "1.16.0": ("betainc", "betaincc", "chdtrc", "expi", "gammainc", "gammaincc", "poisson"),
    "1.17.0": ("f", "fdtrc"),
}


def allowing_old_faults(names):
    """Test parameters, of which those that this SciPy gets wrong are expected to fail."""
    marks = {
        name: pytest.mark.xfail(reason=f"SciPy before {version} is wrong", raises=AssertionError)
        for version, mended in _MENDED_IN.items()
        if NumpyVersion(scipy.__version__) < version
        for name in mended
    }
    return [pytest.param(name, marks=marks.get(name, ())) for name in names]
