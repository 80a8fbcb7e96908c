"""The scoreboard's cases of walls, steps and angles. `_python` in a name means compile=False.

Most are written as for emcee: a vector, walkers in a small ball, and a prior that returns -inf.
"""

import functools
import math

import numpy as np
from scipy import special, stats
from scoreboard_case import Answer, Case

import fermiac as fm

inf, norm, TURN = np.inf, stats.norm, 2 * np.pi
rng = np.random.default_rng(7)


def fitting(spellings, params, quantity, truth, **options):
    """`truth` is a function, since some take a second. A list for `params` is a ball's centre."""

    def solve(spelling, seed):
        start = params
        if isinstance(params, list):
            start = params + 1e-5 * np.random.default_rng(seed).normal(size=(32, len(params)))
        draws = fm.sample(spellings[spelling], start, seed=seed, **options)
        mean = draws.expect(quantity)
        return Answer(mean.value, truth(), mean.error, 0, draws.evaluations, draws.problems)

    return Case(solve)


def with_prior(log_prior, log_likelihood):
    def log_prob(theta):
        lp = log_prior(theta)
        if not np.isfinite(lp):
            return -np.inf
        return lp + log_likelihood(theta)

    return log_prob


def box(lower, upper):
    lower, upper = np.array(lower, float), np.array(upper, float)
    return lambda theta: 0.0 if np.all(lower < theta) and np.all(theta < upper) else -np.inf


def middles(lower, upper, count):
    return lower + (upper - lower) * (np.arange(count) + 0.5) / count


# A sinusoid whose phase has no prior.
TIMES = np.sort(rng.uniform(0, 60, 30))
WAVE = 2 * np.sin(TURN * TIMES / 5.1 + 2.5) + rng.normal(size=30)


def wave(p):
    if not (0 < p[0] < 8 and 4.9 < p[1] < 5.3):
        return -np.inf
    return -0.5 * np.sum((WAVE - p[0] * np.sin(TURN * TIMES / p[1] + p[2])) ** 2)


def wave_in_degrees(p):
    turns = TIMES / p[1] + p[2] / 360
    return norm.logpdf(WAVE, p[0] * np.sin(np.radians(360 * (turns % 1)))).sum()


@functools.cache
def wave_moments():
    size, period = middles(0, 4, 100)[:, None, None], middles(4.9, 5.3, 200)[:, None]
    curves = np.sin(TURN * TIMES / period[..., None] + middles(0, TURN, 200)[:, None])
    weights = special.softmax(size * (curves @ WAVE) - size**2 * np.sum(curves**2, axis=-1) / 2)
    return [np.sum(weights * x) for x in (size, period, (period - 5.1) ** 2)]


FREE_PHASE = (
    (wave, with_prior(box([0, 4.9, -inf], [8, 5.3, inf]), wave_in_degrees)),
    [2, 5.1, 2.5],
    lambda x: [x[0], x[1], (x[1] - 5.1) ** 2],
    wave_moments,
)

# Three weak fluxes of a cold blackbody: a thin curved ridge that ends on a wall.
MICRONS, BANDS = np.geomspace(20, 500, 300), np.array([60.0, 110, 170])
FLUXES, NOISE = np.array([0.9, 0.8, 0.5]), np.array([0.25, 0.3, 0.3])


def planck(microns, kelvin):
    return (100 / microns) ** 3 / np.expm1(14388 / (microns * kelvin))


def blackbody(p):
    if not (0.01 < p[0] < 300 and 35 < p[1] < 220):
        return -np.inf
    return -0.5 * np.sum(
        ((FLUXES - np.interp(BANDS, MICRONS, p[0] * planck(MICRONS, p[1]))) / NOISE) ** 2
    )


@functools.cache
def blackbody_moments():
    scale, kelvin = np.exp(middles(np.log(0.01), np.log(300), 3000))[:, None], middles(35, 220, 600)
    models = scale[..., None] * planck(BANDS, kelvin[:, None])
    weights = special.softmax(np.log(scale) + norm.logpdf(FLUXES, models, NOISE).sum(axis=-1))
    return [np.sum(weights * x) for x in (np.log(scale), kelvin, kelvin > 150)]


BLACKBODY = (
    (
        blackbody,
        with_prior(
            box([0.01, 35], [300, 220]),
            lambda p: norm.logpdf(FLUXES, p[0] * planck(BANDS, p[1]), NOISE).sum(),
        ),
    ),
    [3, 90],
    lambda x: [np.log(x[0]), x[1], x[1] > 150],
    blackbody_moments,
)

# A box-shaped dip: the density is a staircase in the times at which it begins and ends.
CLOCK = np.arange(400) / 100
DIPPED = -0.9 * (abs(CLOCK - 2.1) < 0.3) + rng.normal(size=400)


def dip(p):
    if not (1.5 < p[0] < 2 and 2.2 < p[1] < 2.7 and 0 < p[2] < 3):
        return -np.inf
    return -0.5 * np.sum((DIPPED + p[2] * ((p[0] < CLOCK) & (p[1] > CLOCK))) ** 2)


@functools.cache
def dip_moments():
    first, last = middles(1.5, 2, 50)[:, None, None], middles(2.2, 2.7, 50)[:, None]
    depth, inside = middles(0, 3, 300), (first[..., None] < CLOCK) & (last[..., None] > CLOCK)
    weights = special.softmax(-depth * (inside @ DIPPED) - depth**2 * inside.sum(axis=-1) / 2)
    return [np.sum(weights * x) for x in (first, last, depth)]


DIP = (
    (
        dip,
        with_prior(
            box([1.5, 2.2, 0], [2, 2.7, 3]),
            lambda p: norm.logpdf(
                DIPPED, np.where(abs(2 * CLOCK - p[0] - p[1]) < p[1] - p[0], -p[2], 0)
            ).sum(),
        ),
    ),
    [1.8, 2.4, 0.9],
    lambda x: x,
    dip_moments,
)


def by_entries(x):
    for entry in x:
        if entry < 0 or entry > 1:
            return -math.inf
    return -4 * sum(x)


# Mass against walls: along the axes, which the graph proves; and slanted, which it doesn't.
CORNER = (
    (with_prior(box(np.zeros(12), np.ones(12)), lambda x: -4 * x.sum()), by_entries),
    [0.5] * 12,
    lambda x: x,
    lambda: 1 / 4 - 1 / np.expm1(4),
)
IN_ORDER = (
    (
        lambda x: -x.sum() if 0 < x[0] < x[1] < x[2] < x[3] else -np.inf,
        lambda x: -1e30 if np.any(np.diff(x) < 0) or x[0] < 0 else stats.expon.logpdf(x).sum(),
    ),
    [0.1, 0.2, 0.3, 0.4],
    lambda x: x,
    lambda: np.cumsum(1 / np.arange(4, 0, -1)),
)


def resultant(kappa):
    return special.i1e(kappa) / special.i0e(kappa)


KAPPAS = np.array([0.5, 8, 300])
AT_THE_SEAM = (
    (lambda a: KAPPAS @ np.cos(a - 0.02), lambda a: stats.vonmises.logpdf(a, KAPPAS, 0.02).sum()),
    {"a": fm.periodic(0, TURN, 3)},
    lambda a: [np.cos(a - 0.02), np.sin(a - 0.02)],
    lambda: [resultant(KAPPAS), np.zeros(3)],
)

CASES = {
    "free_phase": fitting(*FREE_PHASE),
    "free_phase_ensemble": fitting(*FREE_PHASE, method=fm.Ensemble()),
    "free_phase_python": fitting(*FREE_PHASE, compile=False),
    "angles_at_the_seam": fitting(*AT_THE_SEAM),
    "blackbody_ridge": fitting(*BLACKBODY),
    "box_shaped_dip": fitting(*DIP),
    "corner_of_a_box": fitting(*CORNER),
    "slanted_walls": fitting(*IN_ORDER),
}
