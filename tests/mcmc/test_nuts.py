"""The leapfrog integrator, and what each of the additions to NUTS is for."""

import numpy as np
import pytest
from agreement import assert_mean
from hard_targets import funnel

import fermiac as fm
from fermiac.backends.kernel import Kernel
from fermiac.mcmc.kernels.leapfrog import WithinOrbit, at_rest, macro_step
from fermiac.mcmc.kernels.metric import Metric
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target


@pytest.mark.parametrize("halvings", [1, 2, 6])
def test_a_step_that_counts_is_undone_by_the_same_step_backwards(halvings):
    target = Target(lambda x: -np.sum(np.cosh(x)), Space(np.zeros(2)), Calling())

    def there_and_back(_, own, shared):
        def step(start):
            return macro_step(target, shared[0], start, start.energy(), 1.0, shared[1])

        there = step(at_rest(target, shared[0], own[0])._replace(momentum=own[1]))
        back = step(there.end.reversed())
        counts = there.reversible & (there.energy < np.inf)
        return counts, there.halvings, back.halvings, back.reversible, back.end.position

    start = tuple(np.random.default_rng(0).normal(0, 1.5, (2, 2000, 2)))
    shared = Metric.diagonal(np.ones(2)), WithinOrbit(0.3, halvings)
    counts, forwards, backwards, reversible, end = Kernel(there_and_back)(None, start, shared)
    assert (forwards[counts] > 0).mean() > 0.1
    np.testing.assert_array_equal(backwards[counts], forwards[counts])
    assert reversible[counts].all()
    np.testing.assert_allclose(end[counts], start[0][counts], atol=1e-9)


def test_the_low_rank_metric_undoes_a_correlation_that_plain_nuts_pays_for():
    def logp(x):
        return -0.5 * x[0] ** 2 - 0.5 * ((x[1] - x[0]) / 0.02) ** 2

    ours, plain = (
        fm.sample(logp, np.zeros(2), method=method, seed=1)
        for method in (fm.NUTS(), fm.NUTS.plain())
    )
    assert_mean(plain["x"] ** 2, [1, 1.0004])
    assert plain.stats["n_steps"].mean() > 5 * ours.stats["n_steps"].mean()


def test_plain_nuts_diverges_in_a_funnel_and_says_so():
    params = {"v": fm.real(), "x": fm.real(9)}
    with pytest.warns(fm.ConvergenceWarning, match="diverged"):
        fm.sample(funnel, params, method=fm.NUTS.plain(), draws=1000, seed=1)


@pytest.mark.parametrize(
    "options",
    [{"metric": "dense"}, {"jitter": 1}, {"max_depth": 16}, {"target_accept": 1}],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(fm.InputError, match=next(iter(options))):
        fm.NUTS(**options)
