import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pictures import AWKWARD, histogram, line, saved, texts
from scipy import stats
from scipy.signal import lfilter

import fermiac as fm
from fermiac.plots.chains import _rank_counts
from fermiac.plots.draws import KINDS

pytestmark = pytest.mark.filterwarnings("error")


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.fixture(scope="module")
def fitted():
    return fm.sample(lambda x, y: -(x**2) / 2 - y, {"x": fm.real(), "y": fm.positive()}, seed=1)


@pytest.mark.parametrize("kind", KINDS)
def test_labels_stay_text(kind):
    draws = fm.Draws(dict(zip(AWKWARD[::2], normal(2, 2, 100), strict=True)))
    assert set(AWKWARD[::2]) <= set(texts(draws.plot(kind)))


def test_a_long_name_keeps_its_index():
    shown = texts(fm.Draws({"long " * 100: normal(2, 50, 2)}).plot())
    assert max(map(len, shown)) < 30
    assert any(text.endswith("[1]") for text in shown)


ODD = {
    "constant": np.full((2, 200, 2), 3.5),
    "boolean": normal(2, 200, 2) > 0,
    "huge": 1e300 * normal(2, 200, 2),
    "tiny": 1e-300 * normal(2, 200, 2),
    "far": 1e12 + normal(2, 200, 2),
    "brief": normal(1, 2, 2),
}


@pytest.mark.parametrize("name", ODD)
def test_odd_draws_are_in_view(name):
    draws = fm.Draws({"x": ODD[name]})
    for kind in ("trace", "rank", "autocorrelation", "corner"):
        assert isinstance(draws.plot(kind), Figure)
    low, high = draws.plot("contour").get_xlim()
    assert low < np.median(ODD[name][..., 0].astype(float)) < high


def test_one_axes_gets_what_fits():
    for size, label in [(1, "density"), (2, "x[1]"), (3, "")]:
        ax = plt.subplots()[1]
        assert fm.Draws({"x": normal(2, 50, size)}).plot(ax=ax) is ax
        assert ax.get_ylabel() == label
    assert len(plt.get_fignums()) == 3


def test_heavy_tails_leave_the_heights_true():
    ax = fm.Draws({"x": np.random.default_rng(0).standard_cauchy((4, 25_000))}).plot("hist")
    heights, edges = histogram(ax)
    assert edges[-1] < 20
    assert heights == pytest.approx(np.diff(stats.cauchy.cdf(edges)) / np.diff(edges), abs=0.02)
    assert any("out\nof view" in text for text in texts(ax))


def test_a_light_distant_mode_is_in_view():
    x = normal(4, 1000) + 100 * (np.arange(1000) < 20)
    assert fm.Draws({"x": x}).plot("hist").get_xlim()[1] > 100


def test_many_decades_are_shown_as_logarithms():
    ax = fm.Draws({"x": np.exp(9 * normal(4, 500))}).plot("hist")
    assert ax.get_xlabel() == "log₁₀ x"


def test_integers_get_a_bar_each():
    ax = fm.Draws({"k": [[1, 1, 1, 3]]}).plot("hist")
    assert [bar.get_height() for bar in ax.patches] == [0.75, 0, 0.25]


def test_a_correlation_matrix_shows_one_triangle():
    matrices = np.array([np.corrcoef(x) for x in normal(50, 3, 9)])[None]
    ax = fm.Draws({"R": matrices}).plot("forest")
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["R[0,1]", "R[0,2]", "R[1,2]"]


def test_a_million_draws_make_a_small_file_that_keeps_a_spike():
    x = normal(4, 250_000)
    x[2, 123_457] = 9
    figure = fm.Draws({"x": x}).plot()
    assert len(saved(figure, "svg")) < 300_000
    assert figure.axes[1].get_ylim()[1] > 9


def test_a_stray_chain_and_a_bad_component_are_among_those_shown():
    x = normal(40, 30, 200)
    x[17, :, 150] += 30
    draws = fm.Draws({"x": x}, problems=["The chains disagree."])
    [ax] = [ax for ax in draws.plot().axes if ax.get_ylabel() == "x[150]"]
    assert ax.get_ylim()[1] > 30


def test_ranks_show_a_chain_that_lies_above_the_other():
    ax = fm.Draws({"x": normal(2, 50) + np.array([[0], [99]])}).plot("rank")
    first, second = (patch.get_data().values - row for row, patch in enumerate(ax.patches))
    assert first[1] == second[0] == 0 < first[0] == pytest.approx(second[1])


def test_autocorrelation_of_an_autoregression():
    ax = fm.Draws({"x": lfilter([1], [1, -0.8], normal(4, 25_000))}).plot(lags=5)
    assert [bar.get_height() for bar in ax.patches] == pytest.approx(0.8 ** np.arange(6), abs=0.03)


def test_the_density_is_the_users_own_on_the_natural_scale(fitted):
    assert fitted.log_density.at(np.array([[1.0, 2], [0, -1]])).tolist() == [-2.5, -np.inf]
    contours = fitted.plot("contour").collections[-1]
    # Each contour of this density is a parabola.
    for path in contours.get_paths():
        x, y = path.vertices[path.vertices[:, 1] > 0.05].T
        assert np.ptp(x**2 / 2 + y) < 0.01


def test_a_lone_parameter_has_its_density():
    x, heights = line(fm.sample(lambda x: 7 - x * x / 2, 0.0, seed=1).plot("hist"), "density")
    assert heights == pytest.approx(stats.norm.pdf(x), abs=0.002)


def test_a_pickle_leaves_the_function_out_and_still_plots(fitted):
    copy = pickle.loads(pickle.dumps(fitted))
    assert copy.log_density is None
    assert isinstance(copy.plot("surface"), Axes)


def test_contours_from_draws_hold_their_shares_along_a_ridge():
    a, b = normal(2, 4, 5000)
    ax = fm.Draws({"a": a, "b": a + 0.01 * b}).plot("contour", points=0)
    x, y = ax.collections[-1].get_paths()[0].vertices.T
    assert np.median(x**2 + ((y - x) / 0.01) ** 2) == pytest.approx(
        stats.chi2(2).ppf(0.95), rel=0.1
    )


def test_a_path_numbers_each_stay_and_prefers_the_recorded_updates():
    x = np.array([[[0, 0], [0, 0], [1, 1], [2, 0.5]]])
    assert [text.get_text() for text in fm.Draws({"x": x}).plot("path").texts] == ["0–1", "2", "3"]
    recorded = fm.Draws({"x": x}, path={"x": x[:, 2:]})
    assert [tuple(text.xy) for text in recorded.plot("path").texts] == [(1, 1), (2, 0.5)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "pair"}, "one of 'trace'"),
        ({"var_names": "x"}, "no option 'var_names'; it takes names, ax"),
        ({"names": "w"}, "neither a parameter"),
        ({"names": []}, "empty"),
        ({"kind": "contour", "names": "x"}, "exactly two"),
        ({"kind": "path", "chain": 99}, "chain must be"),
        ({"kind": "hist", "ax": 3}, "Matplotlib axes"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_figure(fitted, options, message):
    with pytest.raises(fm.InputError, match=message):
        fitted.plot(**options)
    assert not plt.get_fignums()


def test_too_few_axes_and_no_draws(fitted):
    with pytest.raises(fm.InputError, match="2 panels, but ax has 1"):
        fitted.plot("rank", ax=plt.subplots()[1])
    with pytest.raises(fm.InputError, match="no draws"):
        fm.Draws({"x": np.zeros((4, 0))}).plot()


def test_a_function_called_as_it_is_may_fail_where_only_the_picture_looks():
    drawing = False

    def logp(x):
        if drawing and x > 1:
            raise RuntimeError("off the table")
        return -x * x / 2

    draws = fm.sample(logp, 0.0, compile=False, seed=1)
    drawing = True
    x, heights = line(draws.plot("hist"), "density")
    assert heights[x < 1].all()
    assert not heights[x > 1].any()


def test_tied_ranks_are_shared_among_the_bins_that_they_span():
    counts = _rank_counts(np.array([[0, 0, 0, 1], [0, 1, 1, 5]]), 4)
    np.testing.assert_allclose(counts, [[1.5, 1.5, 2 / 3, 1 / 3], [0.5, 0.5, 4 / 3, 5 / 3]])
