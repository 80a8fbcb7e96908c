import pickle

import numpy as np
import pytest
from pictures import histogram, line, texts
from scipy import stats

import fermiac as fm

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def sine():
    return fm.integrate(np.sin, (0, 5), method="mean", n=10_000, seed=1)


def test_the_overview(sine):
    curve, estimate, error = sine.plot().axes
    x, heights = curve.lines[0].get_data()
    assert heights == pytest.approx(np.sin(x))
    assert line(estimate, "estimate")[1][-1] == sine.value
    assert line(error, "standard error")[1][-1] == sine.error
    assert line(sine.plot("error", exact=0.7), "actual error")[1][-1] == abs(sine.value - 0.7)


def test_hits_lie_between_the_curve_and_the_axis(sine):
    above, below, missed = (dots.get_data() for dots in sine.plot("hits").lines[:6:2])
    assert ((above[1] >= 0) & (above[1] < np.sin(above[0]))).all()
    assert ((below[1] < 0) & (below[1] >= np.sin(below[0]))).all()
    assert ((missed[1] - np.sin(missed[0])) * missed[1] > 0).all()


def test_hit_or_miss_shows_its_region():
    area = fm.integrate(lambda x: x @ x < 1, [(-1, 1)] * 2, method="hit-or-miss", n=1000, seed=1)
    hits, misses = (np.hypot(*dots.get_data()) for dots in area.plot().lines[::2])
    assert hits.max() < 1 < misses.min()


def test_infinite_limits_close_in_on_the_mass():
    integral = fm.integrate(lambda x: np.exp(-((x - 50) ** 2)), (-np.inf, np.inf), seed=1)
    low, high = integral.plot("integrand").get_xlim()
    assert 40 < low < 48
    assert 52 < high < 60
    with pytest.raises(fm.InputError, match="finite limits"):
        integral.plot("hits")


def test_a_pickle_leaves_the_function_out(sine):
    copy = pickle.loads(pickle.dumps(sine))
    assert len(copy.plot().axes) == 2
    with pytest.raises(fm.InputError, match="pickle"):
        copy.plot("integrand")


@pytest.mark.parametrize("kind", ["overview", "convergence", "error", "interval"])
@pytest.mark.parametrize("value", [2.0, np.ones((2, 2)), np.ones(500)], ids=np.size)
def test_an_estimate_with_no_history_or_error(value, kind):
    assert fm.Estimate(value, 0).plot(kind).figure.axes[0].has_data()


def test_an_estimate_with_problems_says_so():
    assert "1.00 ± 0.10 (not to be trusted)" in texts(fm.Estimate(1, 0.1, problems=["No."]).plot())


def test_importance_shows_both_densities_and_the_heaviest_weight():
    w = fm.importance(lambda x: 9 - (x - 3.5) ** 2 / 2, proposal=stats.norm(3), n=50_000, seed=1)
    above, below = w.plot().axes
    for name, centre in [("target", 3.5), ("proposal", 3)]:
        x, density = line(above, name)
        assert density == pytest.approx(stats.norm.pdf(x, centre), abs=0.002)
    heights, edges = histogram(above)
    assert heights == pytest.approx(np.diff(stats.norm.cdf(edges, 3.5)) / np.diff(edges), abs=0.04)
    assert below.lines[0].get_ydata().max() == len(w) * w.weights.max()
    assert line(w.plot("concentration"), "these weights")[1][0] == w.weights.max()


def test_importance_in_more_dimensions():
    proposal = stats.multivariate_normal(np.zeros(3))
    w = fm.importance(lambda x: -x @ x, proposal=proposal, n=5000, seed=1)
    assert [ax.get_xlabel() for ax in w.plot().axes] == ["x[0]", "x[1]", "x[2]"]
    assert w.plot("weights", names="x[2]").get_xlabel() == "x[2]"
