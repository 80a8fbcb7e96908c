"""The scoreboard's cases for independent draws.

Setting up a sampler takes no seed, so the seed chooses a number c between 1 and 2, which moves the
density. A case maps c to the two spellings and the exact distribution function.
"""

import math

import numpy as np
from scipy import stats
from scipy.special import ndtr
from scoreboard_case import Answer, Case, Counted

import fermiac as fm

inf, norm = np.inf, stats.norm
LEVELS = (np.arange(200) + 0.5) / 200
DRAWS = 20_000


def case(sampler, given, make, answerable=True, compile=True, **options):
    """Inversion is held to an error in u of 1e-8, and the others' draws to their deciles."""

    def solve(spelling, seed):
        spellings, cdf = make(np.random.default_rng(seed).uniform(1, 2))
        function = spellings[spelling] if compile else Counted(spellings[spelling])
        made = sampler(**{given: function}, compile=compile, **options)
        facts = {
            "evaluations": getattr(function, "calls", 0),
            "problems": getattr(made, "problems", ()),
        }
        draws = made.sample(DRAWS, seed=seed)
        if not answerable:
            return Answer(0, None, **facts)
        if sampler is fm.Inversion:
            return Answer(cdf(made.ppf(LEVELS)), LEVELS, tolerance=1e-8, **facts)
        shares = np.histogram(cdf(draws), 10, (0, 1))[0] / DRAWS
        return Answer(shares, 0.1, math.sqrt(0.09 / DRAWS), **facts)

    return Case(solve, answerable)


def bell(x):
    return np.exp(-x * x / 2)


def gamma(c):
    return (lambda x: c * np.log(x) - x, stats.gamma(c + 1).logpdf), stats.gamma(c + 1).cdf


def second_mode(place, width, weight):
    """Beside a standard normal. Only the first spelling holds the mode's place as a number."""

    def make(c):
        at, height = c * place, weight / width
        return (
            lambda x: bell(x) + height * bell((x - at) / width),
            lambda x: bell(x) + height * bell((x / c / 7 - place / 7) * 7 * c / width),
        ), lambda x: (ndtr(x) + weight * ndtr((x - at) / width)) / (1 + weight)

    return make


def far_away(c):
    at = 1e9 * c
    spellings = (lambda x: -((x - at) ** 2) / 2e6, lambda x: norm.logpdf(x / 1e9, c, 1e-6))
    return spellings, norm(at, 1e3).cdf


def gap(c):
    start, end = c + 1, c + 2
    return (
        lambda x: 1.0 if 0 <= x <= 1 or start <= x <= end else 0.0,
        lambda x: 1.0 * (abs(2 * x - 1) <= 1) + (abs(2 * (x - c) - 3) <= 1),
    ), lambda x: (x.clip(0, 1) + (x - start).clip(0, 1)) / 2


def pole(c):
    law = stats.gamma(c / 50)
    return (lambda x: x ** (c / 50 - 1) * np.exp(-x), law.pdf), law.cdf


def arcsine(c):
    law = stats.arcsine(-c, 2 * c)
    return (lambda x: 1 / np.sqrt((c - x) * (c + x)), law.pdf), law.cdf


def heavy_tail(c):
    law = stats.pareto(c / 10)
    return (lambda x: x ** (-1 - c / 10), law.pdf), law.cdf


def corner(c):
    """The bound is at a corner of the cube."""
    return (lambda x: np.prod(x) ** c, lambda x: math.prod(x**c)), lambda x: x[:, 0] ** (c + 1)


def narrow_peak(c):
    """In three dimensions, with a tenth of the mass."""
    at, height = c / 3, 0.1 / (0.02 * math.sqrt(2 * math.pi)) ** 3
    return (
        lambda x: 0.9 + height * np.prod(bell((x - at) / 0.02)),
        lambda x: 0.9 + 0.1 * norm.pdf(x - c / 3, 0, 0.02).prod(),
    ), lambda x: 0.9 * x[:, 0] + 0.1 * ndtr((x[:, 0] - at) / 0.02)


def only_far_mass(c):
    """A density that underflows to 0 at every point of a first scan."""
    at = 3e8 * c
    return (lambda x: bell((x - at) / 1e4), lambda x: bell(1e4 * (x / 1e8 - 3 * c))), norm(
        at, 1e4
    ).cdf


def spike_near_mass(c):
    """Far from 0, and much narrower than its distance from there."""
    return (
        lambda x: bell(x - 1e4) + 100 * bell((x - (1e4 + c)) / 1e-3),
        lambda x: bell(x - 1e4) + 100 * bell(1e3 * (x - 1e4) - 1e3 * c),
    ), lambda x: (ndtr(x - 1e4) + 0.1 * ndtr((x - 1e4 - c) / 1e-3)) / 1.1


def overflowing_tails(c):
    """Student's t with 3 degrees of freedom. In the first spelling, x * x overflows to give 1."""
    law = stats.t(3, scale=c)
    return (lambda x: (1 - (x / np.sqrt(3 * c * c + x * x)) ** 2) ** 2, law.pdf), law.cdf


def beyond_proposal(c):
    return (lambda x: np.prod(bell(x / c)), lambda x: norm.pdf(x, 0, c).prod()), None


def mode_beyond_tails(c):
    at = 20 * c
    return (
        lambda x: np.prod(bell(x)) + np.prod(bell(x - at)),
        lambda x: np.prod(bell(x)) + np.prod(bell(10 * (x / 10 - 2 * c))),
    ), None


def no_integral(c):
    return (lambda x: 1 / (c + x), lambda x: math.exp(-math.log(x + c))), None


def student(c):
    nu = 10 * c
    return (lambda x: -(nu + 1) / 2 * np.log1p(x * x / nu), stats.t(nu).logpdf), None


HALF_LINE = {"support": (0, inf)}
CASES = {
    "gamma": case(fm.Inversion, "logpdf", gamma, **HALF_LINE),
    "far_mode": case(fm.Inversion, "pdf", second_mode(500, 1, 1)),
    "spike": case(fm.Inversion, "pdf", second_mode(1, 1e-4, 0.1)),
    "spike_python": case(fm.Inversion, "pdf", second_mode(1, 1e-4, 0.1), compile=False),
    "needle": case(fm.Inversion, "pdf", second_mode(1e5, 1e-2, 1)),
    "far_away": case(fm.Inversion, "logpdf", far_away),
    "only_far_mass": case(fm.Inversion, "pdf", only_far_mass),
    "spike_near_mass": case(fm.Inversion, "pdf", spike_near_mass),
    "overflowing_tails": case(fm.Inversion, "pdf", overflowing_tails),
    "gap": case(fm.Inversion, "pdf", gap),
    "pole": case(fm.Inversion, "pdf", pole, **HALF_LINE),
    "arcsine": case(fm.Inversion, "pdf", arcsine),
    "heavy_tail": case(fm.Inversion, "pdf", heavy_tail, support=(1, inf)),
    "rejection_spike": case(
        fm.Rejection, "pdf", second_mode(1, 1e-2, 0.1), proposal=stats.cauchy()
    ),
    "rejection_corner": case(fm.Rejection, "pdf", corner, proposal=stats.uniform([0] * 4, 1)),
    "rejection_peak": case(fm.Rejection, "pdf", narrow_peak, proposal=stats.uniform([0] * 3, 1)),
    "adaptive_gamma": case(fm.AdaptiveRejection, "logpdf", gamma, **HALF_LINE),
    "no_integral": case(fm.Inversion, "pdf", no_integral, answerable=False, **HALF_LINE),
    "light_proposal": case(fm.Rejection, "logpdf", student, answerable=False, proposal=norm(0, 2)),
    "short_proposal": case(
        fm.Rejection, "pdf", beyond_proposal, answerable=False, proposal=stats.uniform([-2, -2], 4)
    ),
    "unreached_mode": case(
        fm.Rejection,
        "pdf",
        mode_beyond_tails,
        answerable=False,
        proposal=stats.multivariate_t([0] * 5, df=5),
    ),
    "not_log_concave": case(fm.AdaptiveRejection, "logpdf", student, answerable=False),
}
