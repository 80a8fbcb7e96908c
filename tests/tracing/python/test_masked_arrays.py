"""Masked arrays, against NumPy's own: their masks, and the data under them too."""

import numpy as np
import pytest
from interpreting import check, graph_of

from fermiac.tracing.tracer import UntraceableError

POINTS = [[0.7, 1.9], [2.3, 0.4], [1.0, 1.25]]
X = np.linspace(0.0, 2.75, 12)
Y = np.ma.array(np.cos(X) + 1.5, mask=np.arange(12) % 5 == 1, fill_value=-9.0)
GAPS = np.ma.masked_invalid(np.where(np.arange(12) % 4 == 2, np.nan, X))
NAMES = {"np": np, "ma": np.ma, "X": X, "Y": Y, "GAPS": GAPS, "WHOLE": np.ma.array(X + 1)}

ARRAYS = """
Y - p[0] * X
p[0] * X - Y
p[0] - Y
float(p[0]) - Y
(Y - p[0]) / X
p[0] / (Y - Y[0])
float(p[0]) / (Y - Y[0])
(Y - p[0]) ** 2 * WHOLE
(Y - p[0]) ** 0.5
p[0] ** Y
-abs(Y * p[0]) % 2
np.log(Y - p[0])
np.sqrt(Y - p[0]) + np.exp(Y * p[1])
np.arcsin(Y * p[1])
np.divide(Y * p[0], X)
np.maximum(Y, p[0])
ma.log(X - p[0])
ma.sqrt(Y - p[0])
ma.exp(Y * p[0])
ma.divide(p[0], X)
ma.power(X - p[0], 0.5)
Y > p[0]
Y * p[0] == Y
ma.array(p[0] * X, mask=Y.mask)
ma.masked_array(Y * p[0], X > p[1], fill_value=3)
ma.masked_where(X > p[0], X * p[1])
ma.masked_invalid(np.where(X > p[0], np.inf, X * p[1]))
ma.masked_less(Y * p[1], p[0])
ma.where(X > p[0], Y, p[1])
(Y * p[0])[1:7]
(Y * p[0])[[1, 2, 2]]
(Y * p[0]).reshape(3, 4).T.copy()
(Y * p[0]).reshape(2, 6).sum(0)
np.mean((Y * p[0]).reshape(2, 6), axis=1)
(Y * p[0]).reshape(12, 1).max(axis=1)
(Y * p[0]).cumsum()
np.clip(Y * p[0], 1, 2).astype(int)
np.diff(Y * p[0]) + ma.diff(GAPS * p[1])
ma.concatenate([Y * p[0], X])
ma.masked_outside(X * p[0], 2, 1) + ma.masked_inside(Y * p[0], 0, 1)
ma.masked_equal(X * p[0], 0)
np.ones_like(Y * p[0])
""".strip().splitlines()

NUMBERS = """
np.sum(((GAPS - p[0]) / p[1]) ** 2 + np.log(p[1]))
np.nansum(GAPS * p[0]) + (GAPS * p[1]).mean() + np.std(GAPS * p[1]) + (Y * p[0]).var(ddof=1)
ma.sum(ma.log(X - p[0])) + ma.log(X - p[0]).count() + ma.count(Y * p[0])
(Y * p[0]).min() + np.max(Y * p[1]) + (Y * p[0]).prod() + (Y * p[0]).argmax()
(Y * p[0]).filled().sum() + (Y * p[0]).filled(p[1]).sum() + ma.filled(Y * p[0], 0).sum()
np.sum((Y * p[0]).compressed() ** 2) + ma.log(X - p[0]).compressed().mean()
(Y * p[1])[X > p[0]].sum() + (X * p[1])[Y > p[0]].sum()
(Y * p[0])[0] + ((Y * p[0])[1] is ma.masked) + len(Y * p[0])
(Y * p[0]).dot(X) + np.dot(Y * p[0], X) + np.asarray(Y - p[0]).sum()
np.any(Y > 2 * p[0]) + 2.0 * ma.is_masked(ma.log(X + 1 - p[0]))
ma.median(Y * p[0]) + ma.average(GAPS * p[0], weights=Y) + np.linalg.norm(Y - p[1])
sum(y * p[0] for y in Y if y is not ma.masked)
""".strip().splitlines()


@pytest.mark.parametrize("expression", ARRAYS)
def test_masks_and_data(expression):
    function = eval(f"lambda p: {expression}", NAMES)

    def summary(p):
        result = function(p)
        mask, data = np.ma.getmaskarray(result).ravel(), np.ravel(result.data)
        weights = np.sqrt(np.arange(1, mask.size + 1))
        return np.sum(weights * (mask + np.where(abs(data * 1.0) < 1e9, data, 7.0)))

    check(summary, POINTS)


@pytest.mark.parametrize("expression", NUMBERS)
def test_reductions(expression):
    check(eval(f"lambda p: {expression}", NAMES), POINTS)


def carried(p):
    r = Y
    for _ in range(30):
        r = 0.9 * r + float(p[0])
    if p[1] > 1:
        r = r / GAPS
    return r.sum()


def changed(p):
    r, total = Y.copy(), np.zeros(12)
    r -= p[0]
    s = r * 2
    s /= X
    s[3] = np.ma.masked
    s[6] = p[1]
    total += r
    return s.sum() + total.sum()


@pytest.mark.parametrize("function", [carried, changed])
def test_loops_branches_and_changes_in_place(function):
    check(function, POINTS)


def test_a_masked_number_is_left_to_python():
    check(lambda p: np.ma.log(X - 2 * p[0]).sum(), POINTS[:1])
    with pytest.raises(AssertionError, match="nan"):
        check(lambda p: 1.0 * (np.ma.log(X - 2 * p[0]).sum() is np.ma.masked), POINTS[1:2])
    with pytest.raises(UntraceableError):
        graph_of(lambda p: np.ma.getmask(Y * p[0]).sum(), 2)
