"""The scoreboard's cases for fm.integrate, fm.expect, fm.simulate and fm.importance."""

import math

import numpy as np
from scipy import special, stats
from scoreboard_case import Answer, Case

import fermiac as fm

inf, norm = np.inf, stats.norm


def estimating(function, spellings, *args, truth=None, **options):
    def solve(spelling, seed):
        found = function(spellings[spelling], *args, seed=seed, progress=False, **options)
        rounding = 1e-13 * abs(found.value)
        return Answer(found.value, truth, found.error, rounding, found.evaluations, found.problems)

    return Case(solve, truth is not None)


def integral(spellings, limits, truth=None, **options):
    return estimating(fm.integrate, spellings, limits, truth=truth, **options)


def evidence(spellings, truth, **options):
    def solve(spelling, seed):
        weighted = fm.importance(spellings[spelling], seed=seed, progress=False, **options)
        log = weighted.log_evidence
        return Answer(log.value, truth, log.error, 0, weighted.evaluations, weighted.problems)

    return Case(solve)


def cube(dimension):
    return [(0, 1)] * dimension


def peaks(level, centres, widths):
    """Normal densities on a plateau. The second spelling holds the centres in other units."""
    centres, widths = np.array(centres, float), np.array(widths)[:, None]
    heights, scaled = (widths[:, 0] * math.sqrt(2 * math.pi)) ** -centres.shape[1], centres * 7
    return (
        lambda x: level + heights @ np.exp(-np.sum(((x - centres) / widths) ** 2, axis=1) / 2),
        lambda x: level + norm.pdf((7 * x - scaled) / 7, 0, widths).prod(axis=1).sum(),
    )


RESONANCE = (
    lambda m: np.exp(-m / 50) / 50 + 2.5e-6 / np.pi / ((m - 3.1) ** 2 + 2.5e-9),
    lambda m: math.exp(-m / 50) / 50 + 2.5e-8 / math.pi * abs(1 / (m / 10 - 0.31 + 5e-6j)) ** 2,
)
RESONANCE_AREA = 1 - math.exp(-4) + 0.05 * (math.atan(196.9 / 5e-5) + math.atan(3.1 / 5e-5)) / np.pi
RARE_LOSS = (
    lambda rng: rng.normal(100, 1) + (1e6 if rng.random() < 1e-4 else 0),
    lambda rng: 100 + rng.standard_normal() + 1e6 * (rng.integers(10_000) == 0),
)
RARER_LOSS = (
    lambda rng: rng.normal(100, 1) + (1e8 if rng.random() < 1e-7 else 0),
    lambda rng: 100 + rng.standard_normal() + 1e8 * (rng.integers(10**7) == 0),
)
TWO_MODES = (
    lambda x: np.logaddexp(np.log(0.3) - sum((x + 10) ** 2), np.log(0.7) - sum((x - 10) ** 2)),
    lambda x: special.logsumexp(-100 * np.sum((x / 10 + [[1], [-1]]) ** 2, axis=1), b=[0.3, 0.7]),
)
NORMAL = (lambda x: -(x * x + math.log(2 * math.pi)) / 2, norm.logpdf)
TWO_PEAKS = peaks(0, np.outer([0.25, 0.75], np.ones(8)), [0.03, 0.03]), cube(8), 2
SMOOTH = (
    (lambda x: np.cos(x.sum()), lambda x: math.cos(sum(x))),
    cube(5),
    math.cos(2.5) * (2 * math.sin(0.5)) ** 5,
)

CASES = {
    # Easy, for false alarms.
    "smooth": integral(*SMOOTH),
    "smooth_python": integral(*SMOOTH, compile=False),
    "disc_hit_or_miss": integral(
        (lambda x: x @ x < 1, lambda x: math.hypot(*x) < 1),
        [(-1, 1)] * 2,
        np.pi,
        method="hit-or-miss",
    ),
    "darts": estimating(
        fm.simulate,
        (
            lambda rng: rng.random() ** 2 + rng.random() ** 2 < 1,
            lambda rng: 1.0 if math.hypot(*rng.uniform(-1, 1, 2)) < 1 else 0.0,
        ),
        truth=np.pi / 4,
    ),
    # Mass in a small part of the domain.
    "two_peaks": integral(*TWO_PEAKS, rtol=1e-2),
    "two_peaks_vegas": integral(*TWO_PEAKS, rtol=1e-2, method="vegas", max_evaluations=2e6),
    "peak_on_plateau": integral(peaks(1, [[0.37] * 4], [0.01]), cube(4), 2, rtol=1e-2),
    "peak_on_flank": integral(
        peaks(0, [[0.45, 0.55] * 4, [0.8, 0.2, 0.2, 0.8] * 2], [0.08, 0.016]), cube(8), 2, rtol=2e-2
    ),
    "thin_ridge": integral(
        (
            lambda x: np.exp(-5e7 * (x[0] - x[1]) ** 2),
            lambda x: math.exp(-((1e4 * x[0] - 1e4 * x[1]) ** 2) / 2),
        ),
        cube(2),
        1e-4 * math.sqrt(2 * math.pi) - 2e-8,
        rtol=1e-2,
    ),
    "ball_20d": integral(
        (lambda x: x @ x < 1, lambda x: 1.0 if np.linalg.norm(x) < 1 else 0.0),
        [(-1, 1)] * 20,
        np.pi**10 / math.factorial(10),
        rtol=1e-2,
    ),
    "distant_bell": integral(
        (lambda x: x * norm.pdf(x, 800), lambda x: x * norm.pdf(100 * (x / 100 - 8))),
        (-inf, inf),
        800,
    ),
    "vast_box_vegas": integral(
        (lambda x: np.exp(-x @ x), lambda x: math.exp(-(x[0] ** 2) - x[1] ** 2)),
        [(-1e6, 1e6)] * 2,
        np.pi,
        method="vegas",
    ),
    "resonance": integral(RESONANCE, (0, 200), RESONANCE_AREA),
    # Poles and heavy tails.
    "pole_at_edge": integral((lambda x: x**-0.9, lambda x: 1 / math.pow(x, 0.9)), (0, 1), 10),
    "mild_poles": integral(
        (lambda x: np.sum(x**-0.3), lambda x: sum(1 / t**0.3 for t in x)), cube(30), 30 / 0.7
    ),
    "cancellation_at_edge": integral(
        (lambda x: (np.exp(x) - 1 - x) / x**2, lambda x: (math.exp(x) - 1 - x) / x / x),
        (0, 1),
        sum(1 / math.factorial(k) / (k - 1) for k in range(2, 20)),
    ),
    "pole_inside": integral(
        (lambda x: abs(x - 0.3) ** -0.6, lambda x: (abs(10 * x - 3) / 10) ** -0.6),
        (0, 1),
        (0.3**0.4 + 0.7**0.4) / 0.4,
    ),
    "pole_on_diagonal": integral(
        (lambda x: abs(x[0] - x[1]) ** -0.75, lambda x: ((x[0] - x[1]) ** 2) ** -0.375),
        cube(2),
        6.4,
        max_evaluations=2e6,
    ),
    "two_charges": integral(
        (
            lambda x: np.exp(-x @ x) / np.linalg.norm(x[:3] - x[3:]),
            lambda x: math.exp(-sum(x**2)) / math.dist(x[:3], x[3:]),
        ),
        [(-inf, inf)] * 6,
        np.pi**3 * math.sqrt(2 / np.pi),
        rtol=1e-2,
        max_evaluations=2e6,
    ),
    "infinite_variance": estimating(
        fm.expect,
        (lambda z: np.exp(0.45 * z**2), lambda z: math.e ** (9 * z * z / 20)),
        norm(),
        truth=10**0.5,
    ),
    # Rare events.
    "six_sigma": estimating(
        fm.expect,
        (lambda z: z > 6, lambda z: 1.0 if z / 4 > 1.5 else 0.0),
        norm(),
        truth=norm.sf(6),
    ),
    "rare_prize": estimating(
        fm.expect,
        (lambda k: k + 1e12 * (k > 25), lambda k: k + 1e12 if 2 * k > 51 else k),
        stats.poisson(5),
        truth=5 + 1e12 * stats.poisson.sf(25, 5),
    ),
    "rare_loss": estimating(fm.simulate, RARER_LOSS, truth=110, rtol=1e-2, max_evaluations=3e7),
    "rare_loss_python": estimating(
        fm.simulate, RARE_LOSS, truth=200, compile=False, max_evaluations=1e5
    ),
    # Importance sampling.
    "importance_modes": evidence(TWO_MODES, np.log(np.pi), params=np.zeros(2)),
    "importance_wide": evidence(NORMAL, 0, proposal=stats.t(5, 1, 2)),
    "importance_narrow": evidence(NORMAL, 0, proposal=norm(0, 0.3), n=20_000),
    # No integral at all.
    "divergent_edge": integral((lambda x: 1 / x, lambda x: math.exp(-math.log(x))), (0, 1)),
    "divergent_corner": integral(
        (lambda x: 1 / (x @ x), lambda x: math.hypot(*x) ** -2), cube(2), max_evaluations=2e6
    ),
    "divergent_inside": integral(
        (np.tan, lambda x: math.sin(x) / math.cos(x)), (0, 3), max_evaluations=2e6
    ),
    "cauchy_mean": estimating(fm.expect, (lambda x: x, lambda x: 3 * (x / 3)), stats.cauchy()),
}
