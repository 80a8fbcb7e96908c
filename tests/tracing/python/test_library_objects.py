"""Parameters put into pandas, and SciPy's fitted objects evaluated at parameters."""

import numpy as np
import pandas as pd
import pytest
from interpreting import check
from scipy import interpolate, stats

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(8, 3))
NAMES = ["a", "b", "c"]
TABLE = pd.DataFrame(RNG.normal(size=(12, 3)), columns=NAMES)
GROUPS = pd.Series(list("cabbac") * 2)
AXES = np.array([-1.0, 0.0, 0.3, 1.5]), np.linspace(2, -2, 5)
HEIGHTS = RNG.normal(size=(4, 5, 6))


def by_label(p):
    s = pd.Series(p, index=NAMES)
    if s.a > 1:
        return -np.inf
    return s["b"] * s.loc["c"] + s.iloc[0] + np.exp(s[["c", "a"]].values) @ [1, 2] + s.sum()


def from_a_dict(p):
    s = pd.Series({"u": p[0], "v": 2.0, "w": p[2]})
    return sum(len(name) * x**2 for name, x in s.items()) + s.to_dict()["w"] + np.sum(s**2)


def as_coefficients(p):
    s = pd.Series(p, TABLE.columns)
    return np.sum(TABLE.dot(s) ** 2) + np.sum(GROUPS.map(s) * TABLE.a)


def in_a_new_table(p):
    table = pd.DataFrame({"seen": TABLE.a, "model": p[0] * TABLE.b, "level": p[1]})
    return ((table.seen - table["model"] - table.level) ** 2).sum()


@pytest.mark.parametrize("function", [by_label, from_a_dict, as_coefficients, in_a_new_table])
def test_parameters_in_pandas(function):
    check(function, POINTS)


@pytest.mark.parametrize(
    "use",
    [
        lambda r: r.mul(TABLE.c).sub(1).div(2).add(r).to_numpy(dtype=float),
        lambda r: r.median() + r.to_list()[3],
        lambda r: r.apply(np.exp) + r.map(lambda x: x if x > 0 else 0.0),
        lambda r: r.where(TABLE.c > 0, 1.0) * r.mask(r > 0).fillna(2.0),
        lambda r: r.shift(-2, fill_value=3.0) * r + r.shift().isna(),
        lambda r: r.between(0, 1) * r.notna() + r.quantile(0.3) + r.to_numpy(copy=True),
        lambda r: r.groupby(GROUPS).sum().values * [1, 2, 3] + r.groupby(GROUPS).mean(),
        lambda r: r - r.groupby(GROUPS).transform("mean"),
        lambda r: r.diff(2).dropna().clip(lower=-1),
    ],
)
def test_methods_of_a_traced_column(use):
    check(lambda p: np.sum(use(TABLE.a - p[0] * TABLE.b) ** 2), POINTS)


@pytest.mark.parametrize("method", ["linear", "nearest"])
@pytest.mark.parametrize("fill", [None, 0.5, "raise"])
@pytest.mark.parametrize("heights", [HEIGHTS, HEIGHTS[..., 0]])
def test_interpolation_on_a_grid(method, fill, heights):
    options = {} if fill == "raise" else {"bounds_error": False, "fill_value": fill}
    grid = interpolate.RegularGridInterpolator(AXES, heights, method, **options)

    def function(p):
        several = grid((p[0], np.array([0.1, 0.7]) * p[2]))
        return np.sum(grid(p[:2])[0] ** 2) + np.sum(grid((p[0], p[1]))) + np.sum(several[1])

    check(function, POINTS)


def test_kernel_density_estimates():
    line = stats.gaussian_kde(TABLE.a.to_numpy(), weights=np.arange(1, 13))
    cloud = stats.gaussian_kde(TABLE.to_numpy().T)
    check(lambda p: line.logpdf(p[0])[0] + line(p) @ p + cloud.logpdf(p)[0], POINTS)
    check(lambda p: cloud.pdf(np.outer(p, [1, 0.5]))[1], POINTS)
