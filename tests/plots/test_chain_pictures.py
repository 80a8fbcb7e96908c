import numpy as np
import pytest
from chains import nearly_split, walk
from matplotlib.patches import FancyArrowPatch
from pictures import AWKWARD, line, saved, texts

import fermiac as fm
from fermiac.plots.markov import KINDS

pytestmark = pytest.mark.filterwarnings("error")
RUIN = [[1, 0, 0, 0], [0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [0, 0, 0, 1]]
THREE = [[0, 1, 0], [0, 0.1, 0.9], [0.6, 0.4, 0]]


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"distance"}))
def test_labels_stay_text(kind):
    assert set(AWKWARD) <= set(texts(fm.MarkovChain(RUIN, AWKWARD).plot(kind)))


def test_the_graph_has_a_labelled_arrow_for_each_move():
    ax = fm.MarkovChain(THREE, "ABC").plot()
    assert len(ax.findobj(FancyArrowPatch)) == 5
    assert sorted(text.get_text() for text in ax.texts) == ["0.1", "0.4", "0.6", "0.9", "1", *"ABC"]


def test_the_labels_of_a_full_graph_keep_apart():
    ax = fm.MarkovChain(np.random.default_rng(0).dirichlet(np.ones(6), 6)).plot()
    saved(ax)
    boxes = [text.get_window_extent() for text in ax.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 42


def test_near_certainty_is_not_rounded_to_one():
    assert "1 − 1e-09" in texts(fm.MarkovChain([[1 - 1e-9, 1e-9], [1, 0]]).plot())


def test_convergence_follows_the_law():
    _, chances = line(fm.MarkovChain(THREE).plot(start=[0.5, 0.2, 0.3]), "1")
    assert chances[:2] == pytest.approx([0.2, 0.64])
    assert chances[-1] == pytest.approx(50 / 122, abs=0.002)


def test_a_slow_chain_is_followed_to_its_end():
    steps, chances = line(fm.MarkovChain(nearly_split(1e-15)).plot("convergence"), "0")
    assert steps[-1] > 1e14
    assert chances[-1] == pytest.approx(1 / 3, abs=0.002)


def test_the_long_run_depends_on_the_start():
    ax = fm.MarkovChain(RUIN).plot("generations", start=1)
    assert [bars[-1].get_height() for bars in ax.containers] == pytest.approx([2 / 3, 0, 0, 1 / 3])


def test_a_cycle_never_comes_nearer():
    [distances] = fm.MarkovChain(np.roll(np.eye(3), 1, 1)).plot("distance").lines
    assert distances.get_ydata() == pytest.approx(2 / 3)


def test_many_states():
    chain = fm.MarkovChain(walk(100_000))
    assert len(saved(chain.plot(), "pdf")) < 100_000
    assert chain.plot("stationary").patches[0].get_height() == pytest.approx(8 / 9)
    with pytest.raises(fm.InputError, match="use kind='matrix'"):
        chain.plot("graph")
