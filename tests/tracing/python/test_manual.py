"""docs/what-compiles.md names exactly what has a rule. tests/test_docs.py runs its examples."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest

from fermiac.tracing.python import machine
from fermiac.tracing.python.handlers import HANDLERS
from fermiac.tracing.random import Generator
from fermiac.tracing.rules import rule_for
from fermiac.tracing.scipy.stats import UNIVARIATE
from fermiac.tracing.scipy.stats.multivariate import MULTIVARIATE

PAGE = (Path(__file__).parents[3] / "docs" / "what-compiles.md").read_text(encoding="utf-8")
LISTS = {
    heading: set(re.findall(r"`(\w+)`", names))
    for heading, names in re.findall(r"^\*\*(.+?):\*\*\n(.+?)\n\n", PAGE, re.MULTILINE | re.DOTALL)
}
MODULES = [
    *("numpy", "numpy.linalg", "numpy.polynomial", "numpy.polynomial.polynomial"),
    *("numpy.polynomial.chebyshev", "numpy.polynomial.legendre", "math", "scipy.linalg"),
    *("scipy.special", "scipy.integrate", "scipy.interpolate", "scipy.signal", "scipy.ndimage"),
    *("scipy.optimize", "scipy.spatial.distance"),
    *("cmath", "numpy.fft", "scipy.fft"),
]
NOT_IN_NUMPY_2_0 = {"cumulative_prod", "cumulative_sum", "matvec", "vecmat"}
ONLY_IN_OLD_NUMPY = {"trapz"}


def has_rule(function):
    return rule_for(function) or function is np.apply_along_axis  # which is interpreted


def with_rules(name):
    """The public names of a module that have a rule, grouped by the callable that they name."""
    module, groups = importlib.import_module(name), {}
    for key in getattr(module, "__all__", None) or dir(module):
        function = getattr(module, key)
        if callable(function) and not key.startswith("_") and has_rule(function):
            groups.setdefault(id(function), set()).add(key)
    return list(groups.values())


@pytest.mark.parametrize("name", MODULES)
def test_functions_listed_are_those_with_rules(name):
    groups = with_rules(name)
    assert [group for group in groups if not group & LISTS[name]] in ([], [ONLY_IN_OLD_NUMPY])
    assert LISTS[name] - set().union(*groups) <= NOT_IN_NUMPY_2_0 - set(dir(np))


@pytest.mark.parametrize("name", ["builtins", "itertools", "functools", "bisect", "copy"])
def test_python_functions_listed_are_handled(name):
    module = importlib.import_module(name)
    assert {key for key in LISTS[name] if id(getattr(module, key)) not in HANDLERS} == set()


def test_families_listed_are_those_in_the_table():
    assert LISTS["Univariate families"] == set(UNIVARIATE)
    assert LISTS["Multivariate families"] == set(MULTIVARIATE)
    tails = ("cdf", "sf", "logcdf", "logsf")
    bare = {name for name, f in UNIVARIATE.items() if not any(getattr(f, tail) for tail in tails)}
    assert LISTS["Without the cdf forms"] == bare
    assert LISTS["Without ppf and isf"] == {
        name for name, f in UNIVARIATE.items() if not f.quantile
    }


def test_generator_methods_listed_are_those_it_has():
    methods = {name for name in dir(np.random.Generator) if not name.startswith("_")}
    assert LISTS["Methods of rng"] == {name for name in methods if hasattr(Generator, name)}


def test_limits_are_as_stated():
    assert f"{machine.MOST_STEPS:,} steps" in PAGE
    assert f"{machine.MOST_NODES:,} values" in PAGE
    assert f"{machine.DEEPEST_CALL} deep" in PAGE
