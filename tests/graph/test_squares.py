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
