"""A gradient of NaN where the density is finite never passes for a maximum."""

import numpy as np
import pytest

import fermiac as fm
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import find_starts


@pytest.fixture(autouse=True)
def nan_beyond_one(monkeypatch):
    honest = Target.with_gradient

    def with_gradient(target, position):
        value, gradient = honest(target, position)
        return value, np.where(position[0] > 1, np.nan, gradient)

    monkeypatch.setattr(Target, "with_gradient", with_gradient)


def normal(x, centre):
    return -np.sum((x - centre) ** 2)


@pytest.mark.parametrize("seed", range(3))
def test_mode_refuses_it_at_the_top(seed):
    with pytest.raises(fm.InputError, match="the gradient is NaN"):
        fm.mode(normal, [0.0, 0.0], args=(3,), seed=seed)


def test_mode_ignores_it_elsewhere():
    np.testing.assert_allclose(fm.mode(normal, [5.0, 5.0], args=(-3,))["x"], -3, atol=1e-6)


def test_starts_refuse_it_only_if_the_method_uses_the_gradient():
    target, rng = Target(normal, Space(np.zeros(2)), Calling(), (3,)), np.random.default_rng(0)
    [mode] = find_starts(target, None, 16, False, rng, is_default=False).modes
    np.testing.assert_allclose(mode.position, 3, atol=0.05)
    with pytest.raises(fm.InputError, match="the gradient is NaN"):
        find_starts(target, None, 16, False, rng)
