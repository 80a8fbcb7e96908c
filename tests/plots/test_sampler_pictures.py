import numpy as np
import pytest
from pictures import AWKWARD, histogram, line, texts
from scipy import stats

import fermiac as fm

pytestmark = pytest.mark.filterwarnings("error")


def test_inversion():
    sampler = fm.Inversion(pdf=lambda x: np.exp(-2 * x), support=(0, np.inf))
    ax, law = sampler.plot(n=100_000), stats.expon(scale=0.5)
    x, density = line(ax, "density")
    heights, edges = histogram(ax)
    assert density == pytest.approx(law.pdf(x))
    assert heights == pytest.approx(np.diff(law.cdf(edges)) / np.diff(edges), abs=0.1)
    x, u = sampler.plot("cdf").lines[-1].get_data()
    assert u == pytest.approx(law.cdf(x), abs=1e-8)


def test_a_density_on_a_logarithmic_axis_has_its_jacobian():
    ax = fm.Inversion(logpdf=lambda x: -0.9 * np.log(x) - x, support=(0, np.inf)).plot()
    x, density = line(ax, "density")
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.01)


def test_rejection_scales_the_envelope_with_the_density():
    sampler = fm.Rejection(pdf=lambda x: 5 * np.exp(-x * x / 2), proposal=stats.cauchy())
    ax = sampler.plot()
    (x, density), (_, envelope) = line(ax, "density"), line(ax, "envelope")
    assert density == pytest.approx(stats.norm.pdf(x), rel=1e-3)
    assert envelope == pytest.approx(1.5203 * stats.cauchy.pdf(x), rel=1e-3)
    rejected, accepted = (dots.get_data() for dots in sampler.plot("hits").lines[:4:2])
    assert (accepted[1] < 1.001 * stats.norm.pdf(accepted[0])).all()
    assert (rejected[1] > 0.999 * stats.norm.pdf(rejected[0])).all()


def test_rejection_in_more_dimensions():
    proposal = stats.multivariate_normal(np.zeros(3))
    sampler = fm.Rejection(logpdf=lambda x: -x @ x, proposal=proposal)
    assert "x[2]" in texts(sampler.plot())
    with pytest.raises(fm.InputError, match="3 dimensions"):
        sampler.plot("envelope")


@pytest.mark.parametrize("kind", ["hull", "hist"])
def test_hull_and_squeeze_can_be_told_from_the_density(kind):
    ax = fm.AdaptiveRejection(lambda x: 2 * np.log(x) - x, support=(0, np.inf)).plot(kind)
    hull, density, squeeze = (line(ax, name)[1] for name in ("hull", "density", "squeeze"))
    assert np.nanmin(hull - density) > -1e-9 < np.nanmin(density - squeeze)
    assert np.nanmax(hull - density) > 0.02


def test_discrete():
    ax = fm.Discrete([1, 2, 3, 4], AWKWARD).plot()
    assert set(AWKWARD) <= set(texts(ax))
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([0.1, 0.2, 0.3, 0.4])
    assert ax.lines[0].get_ydata() == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.025)


def test_a_plot_does_not_move_an_lcg():
    lcg = fm.LCG(1)
    heights, edges = histogram(lcg.plot("normal"))
    assert heights == pytest.approx(np.diff(stats.norm.cdf(edges)) / np.diff(edges), abs=0.07)
    lcg.plot()
    assert lcg.plot("pairs").lines[0].get_xdata()[0] == lcg.random(1)[0] == 16807 / lcg.m
