"""The check that every Markov transition must pass: chains that start at exact draws stay exact.

The target has a skewed positive parameter, a funnel, a correlation and a wall. Its coordinates map
to independent uniforms, whose Legendre moments, alone and in pairs, all have mean 0 and variance 1.
"""

import itertools

import numpy as np
from scipy import special

import fermiac as fm
from fermiac.mcmc.chains import Chains
from fermiac.mcmc.method import Method
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts

PARAMS = {"s": fm.positive(), "x": fm.real(), "y": fm.real()}
LIMIT = 4.5  # standard errors; with 39 moments, a right kernel fails 3 times in 10,000


def logp(s, x, y):
    """s ~ Gamma(2), x ~ N(0, s), and y - x is half-normal."""
    if y < x:
        return -np.inf
    return -s - 0.5 * (x / s) ** 2 - 0.5 * (y - x) ** 2


def exact_positions(count, seed):
    rng = np.random.default_rng(seed)
    s = rng.gamma(2, size=count)
    x = s * rng.normal(size=count)
    return np.column_stack([np.log(s), x, x + abs(rng.normal(size=count))])


def worst_moment(positions):
    """The largest departure from the target, in standard errors, of independent positions."""
    s, x, y = np.exp(positions[:, 0]), positions[:, 1], positions[:, 2]
    uniforms = [special.gammainc(2, s), special.ndtr(x / s), special.erf((y - x) / 2**0.5)]
    terms = [
        [(2 * k + 1) ** 0.5 * special.eval_legendre(k, 2 * u - 1) for k in (1, 2, 3, 4)]
        for u in uniforms
    ]
    pairs = [a * b for p, q in itertools.combinations(terms, 2) for a in p[:3] for b in q[:3]]
    return max(abs(t.mean()) for t in [*itertools.chain(*terms), *pairs]) * len(s) ** 0.5


def after_steps(make_move, count=200_000, steps=5, seed=0, compile=True):
    """(worst moment, share of chains that moved) for a method, or the move `make_move(space)`."""
    target = Target(logp, Space(PARAMS), Calling(compile=compile))
    start, seeds = exact_positions(count, seed), np.random.SeedSequence(seed)
    if isinstance(make_move, Method):
        chains = make_move.sampler(target, Starts(start, np.ones(3)), count, seeds)
    else:
        chains = Chains("test", target, make_move(target.space), start, count, seeds)
    chains.warm_up(0, lambda _: None)
    end = chains.advance(1, thin=steps).positions[:, 0]
    return worst_moment(end), (end != start).any(axis=1).mean()


def assert_invariant(make_move, **options):
    worst, moved = after_steps(make_move, **options)
    assert worst < LIMIT
    assert moved > 0.3


def assert_not_invariant(make_move, **options):
    assert after_steps(make_move, **options)[0] > 2 * LIMIT
