"""A run with many components looks at a few of them until those are good enough."""

import numpy as np

import fermiac as fm
from fermiac.mcmc.checks.convergence import ConvergenceCheck
from fermiac.mcmc.many_chains import Layout
from fermiac.mcmc.move import Chunk
from fermiac.model.space import Space


def test_a_subset_that_holds_only_constants_passes():
    space = Space({"R": fm.correlation(32)})  # its evenly spaced entries are the diagonal
    positions = 0.1 * np.random.default_rng(0).normal(size=(4, 100, space.dimension))
    check = ConvergenceCheck(
        space, Chunk(positions, np.zeros((4, 100)), {}), Layout(4), 100, subset=True
    )
    assert check.is_subset
    assert check.diagnostics.constant.all()
    assert check.passed


def test_a_slow_component_outside_the_subset_still_reaches_the_goal():
    def logp(x):
        return -0.5 * (x[2:] @ x[2:] + x[0] ** 2) + np.logaddexp(*-0.5 * (x[1] - [-2, 2]) ** 2)

    draws = fm.sample(logp, np.zeros(130), ess=2000, seed=1)
    assert draws.diagnostics.ess_bulk.argmin() == 1
    assert draws.diagnostics.ess_bulk.min() >= 2000
