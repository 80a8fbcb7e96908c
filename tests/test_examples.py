"""Every example runs, prints, draws, and gets the known answer."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from pytest import approx

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted(path.stem for path in (ROOT / "examples").glob("*.py"))
ROOT_N = 100_000**0.5


def near(estimate, answer):
    return np.all(abs(estimate.value - np.asarray(answer)) < 4 * estimate.error)


def covers(draws, truth):
    low, high = np.quantile(draws, [0.001, 0.999], axis=(0, 1))
    return np.all((low <= truth) & (truth <= high))


def second_moments(x, y):
    return [x * x, y * y, x * y]


CHECKS = {
    "pi": lambda e: [near(e["area"], np.pi)],
    "mean_value": lambda e: [near(e["integral"], 2362.98158639)],
    "inverse_transform": lambda e: [abs(m - 0.5) < 4 * 0.5 / ROOT_N for m in e["means"].values()],
    "box_muller": lambda e: [e["last"] == 1043618065, abs(e["z"].std() - 1) < 4 / ROOT_N],
    "rejection": lambda e: [
        e["least_bound"] == approx(5.58519, rel=1e-5),
        e["sampler"].acceptance == approx(1 / 6, rel=1e-4),
        abs(e["x"].mean() - 2.2) < 4 * e["x"].std() / ROOT_N,
    ],
    "adaptive_rejection": lambda e: [abs(e["x"].mean() - 3) < 4 * 3**0.5 / ROOT_N],
    "importance": lambda e: [
        near(e["means"][3], 0.95546),
        near(e["means"][1], 0.95546) or e["means"][1].problems,
        e["shares"][3] == approx(0.779, abs=0.01),
        e["shares"][1] < 0.02,
    ],
    "three_states": lambda e: [
        e["chain"].distribution(e["start"]) == approx([0.18, 0.64, 0.18]),
        e["chain"].stationary() == approx(np.array([27, 50, 45]) / 122),
        not e["chain"].is_reversible,
    ],
    "income_classes": lambda e: [
        e["chain"].stationary() == approx([0.286501, 0.488522, 0.224977], abs=1e-6)
    ],
    "two_states": lambda e: [e["chain"].power(e["n"]) == approx(e["formula"])],
    "bivariate_normal": lambda e: [
        near(e[name].expect(second_moments), [1, 1, 0.5]) for name in ("metropolis", "gibbs")
    ],
    "ripple": lambda e: [
        near(e[name].expect(lambda x: x**2), 0.924384) for name in ("metropolis", "gibbs")
    ],
    # By quadrature over tau, with mu and z integrated out.
    "eight_schools": lambda e: [
        near(e["draws"].expect(lambda mu, tau: [mu, tau]), [4.3968, 3.5977])
    ],
    "change_point": lambda e: [
        covers(e["draws"][name], truth)
        for name, truth in [("change", 1940), ("early", 3), ("late", 1)]
    ],
    "from_emcee": lambda e: [covers(e["draws"]["x"], e["truth"]), e["draws"].compiled],
}


@pytest.mark.filterwarnings("ignore:.*variance.*infinite:fermiac.ConvergenceWarning")
@pytest.mark.parametrize("name", SCRIPTS)
def test_example(name, capsys, monkeypatch):
    plt.switch_backend("agg")
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(plt.gcf()))
    names = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    plt.close("all")
    assert capsys.readouterr().out
    # The README's first command must not wait for a window to be closed.
    assert [figure.axes[0].has_data() for figure in shown] == [True] * (name != "eight_schools")
    checks = CHECKS[name](names)
    assert all(checks), checks


def test_the_gallery_has_every_example_in_little_space():
    page = (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
    assert [name for name in SCRIPTS if f"/{name}.py)" not in page] == []
    assert [name for name in SCRIPTS if f"(images/{name}.png)" not in page] == []
    assert sum(file.stat().st_size for file in (ROOT / "docs" / "images").iterdir()) < 1_500_000
