"""What an update reads off the density's graph must agree with the whole density."""

import math

import numpy as np
import pytest
from agreement import assert_mean
from scipy import stats

import fermiac as fm
from fermiac.backends.kernel import Kernel
from fermiac.mcmc.gibbs.block import Block
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target

RNG = np.random.default_rng(0)
Y, GROUP, DESIGN = RNG.normal(size=360), RNG.integers(36, size=360), RNG.normal(size=(360, 36))


def groups(x, s):
    return stats.norm.logpdf(Y, x[GROUP], s).sum() - 0.5 * (x @ x) / s**2 - s


def walls(x, s):
    if s > 50 or np.any(x > 2) or not np.all(x > -2.5):
        return -np.inf
    return -s * np.mean(x**4) - s


def branches(x, s):
    return -np.abs(x).sum() if s > 1 else -(x**2).sum() - s


def loop(x, s):
    total = -s
    for i in range(360):
        if x[GROUP[i]] > 0:
            total += -((Y[i] - x[GROUP[i]]) ** 2) * s
        else:
            total -= np.abs(Y[i] * x[GROUP[i]])
    return total


def loop_that_may_raise(x, s):
    total = -s
    for i in range(360):
        total -= math.log(s * (1 + float(x[GROUP[i]]) ** 2)) + 1 / float(x[GROUP[i]] - 10)
    return total


def two_totals(x, s):
    squares = sizes = 0.0
    for i in range(360):
        squares += (Y[i] - x[GROUP[i]]) ** 2
        sizes += np.abs(x[GROUP[i]])
    return -s * squares - sizes


def running_weight(x, s):
    total = weight = 0.0
    for i in range(360):
        weight += 0.01 * x[GROUP[i]]
        total -= s * weight
    return total


def chain(x, s):
    return -0.5 * np.sum(np.diff(x) ** 2) / s - x[0] ** 2 - s


def chain_in_a_loop(x, s):
    total = -(x[0] ** 2)
    for t in range(1, 36):
        total -= (x[t] - s * x[t - 1]) ** 2
    return total


def torus(x, s):
    grid = x.reshape(6, 6)
    return s * np.sum(np.cos(grid - np.roll(grid, 1, 0)) + np.cos(grid - np.roll(grid, 1, 1)))


def spins(x, s):
    signs = np.where(x > 0, 1, -1)
    return s * np.sum(signs * np.roll(signs, 1))


def rows(x, s):
    return -np.sum((x.reshape(12, 3) @ DESIGN[:3, :3]) ** 2) * s


def regression(x, s):
    return -np.sum((Y - DESIGN @ x) ** 2) / s


def recursion(x, s):
    level = total = 0.0
    for t in range(36):
        level = 0.5 * level + x[t]
        total -= s * level**2
    return total


def pooled(x, s):
    return -np.sum(x**2) - s * np.log1p(np.sum(x) ** 2)


@pytest.mark.parametrize(
    ("logp", "colours"),
    [
        (groups, 1),
        (walls, 1),
        (branches, 1),
        (loop, 1),
        (loop_that_may_raise, 1),
        (two_totals, 1),
        (running_weight, None),
        (chain, 2),
        (chain_in_a_loop, 2),
        (torus, 2),
        (spins, 2),
        (rows, 3),
        (regression, None),
        (recursion, None),
        (pooled, None),
    ],
)
def test_terms_change_as_the_whole_density_does(logp, colours):
    target = Target(logp, Space({"x": fm.real(36), "s": fm.positive()}), Calling())
    block = Block(target, ["x"])
    assert colours == (None if block.colours is None else block.colours.max() + 1)
    before = np.tile(np.random.default_rng(1).uniform(-1.5, 1.5, (2, 37)), (36, 1))
    before[:, 36] = np.tile([-0.5, 0.5], 36)
    moved, after = np.repeat(np.arange(36), 2), before.copy()
    after[np.arange(72), moved] += np.random.default_rng(2).normal(0, 1.5, 72)
    change = target.evaluate(after) - target.evaluate(before)

    def parts(_, own, __):
        z, i = own
        values = {"s": np.exp(z[36])}
        joint = block.joint.each_time(z[:36], block.joint.fixed(values))
        if not colours:
            return joint, joint
        colour = (block.colours * (np.arange(36) == i)).sum()
        return joint, block.coloured.each_time(z[:36], colour, block.coloured.fixed(values))[i]

    kernel = Kernel(parts)
    for high, low in zip(kernel(None, (after, moved)), kernel(None, (before, moved)), strict=True):
        np.testing.assert_allclose(high - low, change, atol=1e-9)


def test_a_block_pays_only_for_its_own_terms():
    def logp(x, s, t):
        return -np.sum(np.log1p((Y - DESIGN @ x) ** 2)) / s - 360 * np.log(s) - (t - s) ** 2

    params = {"x": fm.real(36), "s": fm.positive(), "t": fm.real()}
    target = Target(logp, Space(params), Calling())
    assert max(Block(target, [name]).budget.cost for name in "st") < target.budget.cost / 100


@pytest.mark.parametrize("method", [fm.Slice(), fm.Griddy(8), fm.Gibbs(scan="random")], ids=repr)
def test_a_chain_in_time_is_sampled_by_colours(method):
    def logp(x):
        return -0.5 * x[0] ** 2 - np.sum((x[1:] - 0.6 * x[:-1]) ** 2) / 1.28

    x = fm.sample(logp, np.zeros(20), method=method, seed=1)["x"]
    assert_mean(x**2, 1)
    assert_mean((x[..., 1:] * x[..., :-1]).mean(axis=2), 0.6)
