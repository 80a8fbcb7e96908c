import numpy as np
import pytest

from fermiac.backends.kernel import Kernel
from fermiac.graph.program import cost
from fermiac.tracing.subroutine import Subroutine

rng = np.random.default_rng(0)
N = 3000
X, x, w = rng.normal(size=(N, 3)), rng.normal(size=N), 0.5 + rng.random(N)
y, group = x + rng.normal(size=N), rng.integers(3, size=N)
years = 1e8 + np.arange(N)
holes = np.where(x > 2, np.inf, y)

SHORTENED = {
    "line": lambda p: np.sum((y - p[0] - p[1] * x) ** 2 / p[2] ** 2 + np.log(p[2] ** 2)),
    "known errors": lambda p: -0.5 * np.sum(((y - p[0] * x) / w) ** 2 + np.log(w)),
    "matrix": lambda p: (y - X @ p) @ (y - X @ p),
    "groups": lambda p: np.sum(-w * np.square(y - p[group] - np.exp(p[0]) * x)),
    "two forms": lambda p: np.sum((y - p[0]) * (x * p[1] + 1)),
    "linear": lambda p: np.sum(y * (X @ p)),
    "large offset": lambda p: np.sum((years + y - (1 + 1e-9 * p[1]) * years - p[0]) ** 2),
    "one branch": lambda p: np.sum(np.where(p[0] > 0, (y - p[1]) ** 2, -np.inf)),
}
LEFT = {
    "not linear": lambda p: np.sum((y - np.exp(p[0] * x)) ** 2),
    "weights of both signs": lambda p: np.sum(x * (y - p[0]) ** 2),
    "infinite data": lambda p: np.sum((holes - p[0]) ** 2),
    "masked": lambda p: np.sum(np.where(y > p[1], (y - p[0]) ** 2, 0)),
}


@pytest.mark.parametrize("name", [*SHORTENED, *LEFT])
def test_sums_keep_their_values_and_linear_ones_lose_the_pass_over_the_data(name):
    function, points = {**SHORTENED, **LEFT}[name], np.random.default_rng(1).normal(size=(6, 3))
    subroutine = Subroutine.of(function, np.zeros(3))
    values = Kernel(lambda _, p, __: subroutine(p))(None, points)
    tolerance = 1e-7 if name == "large offset" else 1e-11
    np.testing.assert_allclose(values, [function(p) for p in points], rtol=tolerance)
    assert (cost(subroutine.graph) < N) == (name in SHORTENED)


schools, teachers = rng.integers(500, size=N), rng.integers(4, size=N)
GROUPED = {
    "intercepts": lambda p: np.sum(((y - (p[0] + p[1] * p[:500])[schools] - p[2] * x) / w) ** 2),
    "slopes too": lambda p: np.sum((y - p[:500][schools] - p[500:][schools] * x) ** 2),
    "a table": lambda p: np.sum(
        (y - p.reshape(500, 2)[schools, 0] - p.reshape(500, 2)[schools, 1] * x - X @ p[:3]) ** 2
    ),
    "crossed": lambda p: np.sum((y - p[:500][schools] - p[500:504][teachers]) ** 2),
    "rows": lambda p: np.sum((y.reshape(300, 10) - p[:300, None]) ** 2),
    "two forms": lambda p: np.sum((y - p[schools]) * (x * p[500:][schools] + p[0])),
    "no others": lambda p: np.sum((p[schools] * x) ** 2),
    "some unweighted": lambda p: np.sum((schools > 40) * (y - p[schools]) ** 2),
    "some rows": lambda p: np.sum((y - p[schools])[:2500] ** 2),
    "linear": lambda p: np.sum(y * p[schools]),
}


@pytest.mark.parametrize("name", GROUPED)
def test_effects_of_many_groups_are_summed_by_group(name):
    function, points = GROUPED[name], np.random.default_rng(1).normal(size=(3, 1000))
    subroutine = Subroutine.of(function, np.zeros(1000))
    values = Kernel(lambda _, p, __: subroutine(p))(None, points)
    np.testing.assert_allclose(values, [function(p) for p in points], rtol=1e-11)
    assert all(step.shape[:1] not in ((N,), (2500,)) for step in subroutine.graph.all_steps())


def test_many_crossed_groups_are_left_alone():
    other = np.random.default_rng(2).integers(500, size=N)
    subroutine = Subroutine.of(
        lambda p: np.sum((y - p[:500][schools] - p[500:][other]) ** 2), np.zeros(1000)
    )
    assert cost(subroutine.graph) < 10 * N
