"""The scoreboard's cases of costly functions, rare events and refusals.

A refusal counts as right here only if it names the true cause and no other, and as silently wrong
if it names a false one. A run that takes more calls than were promised counts as refused.
"""

import functools
import math

import numpy as np
from scipy import special, stats
from scoreboard_case import Answer, Case, Counted

import fermiac as fm

norm = stats.norm
CAUSES = ("improper", "not identified", "funnel", "several modes", "a pole", "looks like a density")


def checked_mean(draws, quantity, truth, problems=()):
    """With the excess of R-hat over 1.01 as one more value, which must be 0."""
    mean, excess = draws.expect(quantity), max(np.nanmax(draws.diagnostics.rhat) - 1.01, 0)
    truth = np.broadcast_to(truth, np.shape(mean.value))
    columns = (
        np.append(x, last) for x, last in [(mean.value, excess), (truth, 0), (mean.error, 0)]
    )
    return Answer(*columns, 0, draws.evaluations, [*draws.problems, *problems])


def costly(spellings, centre, walkers, quantity, truth):
    def solve(spelling, seed):
        noise = np.random.default_rng(seed).normal(size=(walkers[spelling], len(centre)))
        logp = Counted(spellings[spelling])
        draws = fm.sample(logp, centre * (1 + 1e-3 * noise), compile=False, seed=seed)
        return checked_mean(draws, quantity, truth, [f"{logp.calls} calls"] * (logp.calls >= 5000))

    return Case(solve)


def limited(spelling, seed):
    """The draws of a run that is stopped must be as right as their errors say."""
    logp = Counted(SKEWED[spelling])
    try:
        fm.sample(logp, np.ones(3), compile=False, ess=1e5, max_evaluations=6000, seed=seed)
    except fm.ConvergenceError as error:
        mean = error.result.expect(lambda x: x)
        return Answer(mean.value, 12, mean.error, 0, logp.calls, ["too many"] * (logp.calls > 6000))
    return Answer(0, None)


def refusal(spellings, params, cause, quantity=None, truth=None, **options):
    """`truth` is a function, since it is needed only if the run isn't refused."""

    def solve(spelling, seed):
        try:
            draws = fm.sample(spellings[spelling], params, seed=seed, **options)
        except (fm.ConvergenceError, fm.InputError) as error:
            named = {name for name in CAUSES if name in str(error)}
            if not named and cause:
                raise
            evaluations = getattr(getattr(error, "result", None), "evaluations", 0)
            return Answer(len(named - {cause}), 0, evaluations=evaluations)
        return checked_mean(draws, quantity, truth()) if truth else Answer(0, None)

    return Case(solve)


def sampled(spellings, params, quantity, truth, **options):
    def solve(spelling, seed):
        draws = fm.sample(spellings[spelling], params, seed=seed, **options)
        return checked_mean(draws, quantity, truth)

    return Case(solve)


SCALES, ROOT = np.array([1e-4, 1, 1e5]), np.linalg.cholesky([[1, 0.99, 0], [0.99, 1, 0], [0, 0, 1]])
TILTED = (
    lambda x: -0.5 * np.sum(np.linalg.solve(ROOT, x / SCALES - 3) ** 2),
    lambda x: (sum(-0.5 * z * z for z in np.linalg.solve(ROOT, (x - 3 * SCALES) / SCALES)), x[0]),
)
SKEWED = (
    lambda x: np.sum(11 * np.log(x) - x) if (x > 0).all() else -np.inf,
    lambda x: sum(11 * math.log(t / 12) - t for t in x) if min(x) > 0 else -1e30,
)

MAXIMA = stats.genextreme.rvs(1.4, 20, 2, size=150, random_state=3)


def extreme_value(mu, s, xi):
    t = 1 + xi * (MAXIMA - mu) / s
    if t.min() <= 0:
        return -np.inf
    return extreme_prior(mu, s, xi) - np.sum(np.log(s) + (1 + 1 / xi) * np.log(t) + t ** (-1 / xi))


def extreme_prior(mu, s, xi):
    return -((mu / 30) ** 2 + (s / 10) ** 2 + xi**2) / 2


@functools.cache
def mean_shape():
    """On a grid over the log of the gap from the largest datum to the end point, with no pole."""
    gap, s, xi = np.meshgrid(
        np.geomspace(1e-11, 1, 45), np.geomspace(1, 4.5, 60), np.linspace(-2.3, -0.9, 40)
    )
    log_t = np.log((-xi / s)[..., None] * (gap[..., None] + (MAXIMA.max() - MAXIMA)))
    terms = (1 + 1 / xi[..., None]) * log_t + np.exp(-log_t / xi[..., None])
    levels = extreme_prior(MAXIMA.max() + gap + s / xi, s, xi) - terms.sum(axis=-1)
    return np.sum(xi * special.softmax(levels + np.log(gap * s) - len(MAXIMA) * np.log(s)))


STEEP_END = (
    extreme_value,
    lambda mu, s, xi: extreme_prior(mu, s, xi) + stats.genextreme.logpdf(MAXIMA, -xi, mu, s).sum(),
)
LATTICE = (
    lambda s: 0.65 * np.sum((2 * s - 1) * (2 * (np.roll(s, 1, 0) + np.roll(s, 1, 1)) - 2)),
    lambda s: 1.3 * (np.sum(s == np.roll(s, 1, 0)) + np.sum(s == np.roll(s, 1, 1))),
)
DATA = np.random.default_rng(2).normal(1, 1, 800)
BOX, X = {"x": fm.interval(-10, 10)}, {"x": fm.real()}
NORMAL = (lambda x: -x * x / 2, lambda x: norm.logpdf(x))
FOR_ITS_LOG = "looks like a density"

CASES = {
    "many_walkers_python": costly(
        TILTED, 2 * SCALES, (8, 1000), lambda x: np.r_[x / SCALES - 2, (x / SCALES - 3) ** 2], 1
    ),
    "skewed_walkers_python": costly(
        SKEWED, np.full(3, 9.0), (300, 32), lambda x: np.r_[x, (x - 12) ** 2], 12
    ),
    "limited_python": Case(limited),
    "slow_r_hat": sampled(
        (lambda x: -x @ x / 2, lambda x: norm.logpdf(x).sum()),
        np.zeros(12),
        lambda x: x * x,
        1,
        method=fm.Metropolis(),
    ),
    "tail_probability": sampled(
        NORMAL, X, lambda x: x > np.array([3, 3.5, 5]), norm.sf([3, 3.5, 5])
    ),
    "steep_end": refusal(
        STEEP_END,
        {"mu": fm.real(), "s": fm.positive(), "xi": fm.real()},
        "a pole",
        lambda xi: xi,
        mean_shape,
    ),
    "cold_lattice": refusal(
        LATTICE, {"s": fm.integer(0, 1, (10, 10))}, "several modes", np.mean, lambda: 0.5
    ),
    "density_for_its_log": refusal(
        (lambda x: math.exp(-x * x / 2), norm(1, 2).pdf), BOX, FOR_ITS_LOG
    ),
    "underflowing_likelihood_python": refusal(
        (lambda x: np.prod(norm.pdf(DATA, x)), lambda x: np.exp(-np.sum((DATA - x) ** 2))),
        BOX,
        FOR_ITS_LOG,
        compile=False,
    ),
    "log_density_above_zero": sampled(
        (lambda x: 2 + 2 * np.cos(x), lambda x: 4 * math.cos(x / 2) ** 2),
        {"x": fm.interval(-np.pi, np.pi)},
        np.cos,
        special.i1(2) / special.i0(2),
    ),
}
