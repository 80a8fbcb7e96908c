"""Targets that defeat other samplers: those with known answers, and those to refuse."""

import math

import numpy as np

import fermiac as fm

X = {"x": fm.real()}


def box(x):
    if not 0 < x < 1:
        return -np.inf
    return -20 * x


def changes_its_argument(x):
    x -= 3
    return -0.5 * x @ x


def correlated(x, rho=0.99999):
    return -0.5 * (x[0] ** 2 - 2 * rho * x[0] * x[1] + x[1] ** 2) / (1 - rho**2)


def funnel(v, x):
    return -(v**2) / 18 - 4.5 * v - 0.5 * np.sum(x**2) * np.exp(-v)


# name: (logp, params, function, its mean)
ANSWERS = {
    "funnel": (funnel, {"v": fm.real(), "x": fm.real(9)}, lambda v: v < -5, 0.04779),
    "banana": (
        lambda x, y: -(100 * (y - x**2) ** 2 + (1 - x) ** 2) / 20,
        {"x": fm.real(), "y": fm.real()},
        lambda x, y: np.array([x, y]),
        [1, 11],
    ),
    "pole": (lambda x: -0.9 * np.log(x) - x, {"x": fm.positive()}, lambda x: x < 1e-10, 0.10511),
    "wild scales": (
        lambda x: -0.5 * ((x[0] / 1e-4) ** 2 + (x[1] / 1e4) ** 2),
        np.zeros(2),
        lambda x: x**2,
        [1e-8, 1e8],
    ),
    "astronomical units": (
        lambda x: -0.5 * ((x[0] - 2e30) / 1e28) ** 2 - 0.5 * ((x[1] - 3e-20) / 1e-21) ** 2,
        [1e30, 1e-20],
        lambda x: x,
        [2e30, 3e-20],
    ),
    "far away": (lambda x: -0.5 * (x - 1e6) ** 2, 0.0, lambda x: (x - 1e6) ** 2, 1),
    "correlated": (correlated, np.zeros(2), lambda x: x**2, [1, 1]),
    "wall": (box, X, lambda x: x, 0.05),
    "penalty": (
        lambda x: -3 * x if 0 < x < 1 else -1e10,
        0.5,
        lambda x: x,
        1 / 3 - 1 / math.expm1(3),
    ),
    "flat box": (lambda x: 0.0 if np.all(abs(x) < 3) else -np.inf, np.zeros(3), lambda x: x**2, 3),
    "step": (lambda x: -x * x / 2 + 3 * (x > 0), X, lambda x: x > 0, 1 / (1 + math.exp(-3))),
    "unused branch": (
        lambda x: np.where(x > 0, np.log(x) - x, -(x**2)),
        X,
        lambda x: x > 0,
        1 / (1 + math.pi**0.5 / 2),
    ),
    "walkers at one point": (lambda x: -x @ x / 2, np.ones((20, 2)), lambda x: x**2, 1),
    "changes its argument": (changes_its_argument, np.zeros(2), lambda x: x, 3),
    "sparse simplex": (
        lambda p: -0.7 * np.log(p).sum(),
        {"p": fm.simplex(5)},
        lambda p: p**2,
        0.104,
    ),
}


XY = {"x": fm.real(), "y": fm.real()}
REFUSALS = {
    "nothing anywhere": (lambda x: -np.inf, X, "not finite.* x = "),
    "infinite somewhere": (lambda x: np.inf if x > 2 else -x * x / 2, X, r"\+inf at x = "),
    "sign flipped": (lambda x: 0.5 * x @ x, {"x": fm.real(2)}, "sign flipped"),
    "sign flipped, many": (lambda x: 0.5 * x @ x, {"x": fm.real(300)}, "sign flipped"),
    "flat axis": (lambda x, y: -x * x, XY, "improper.* y"),
    "flat axis, many": (lambda x, y: -x @ x, {"x": fm.real(210), "y": fm.real()}, "y.*improper"),
    "flat scale": (lambda x, s: -x * x, {**X, "s": fm.positive()}, "along s.*improper"),
    "sum forgotten": (lambda x: -x * x, {"x": fm.real(3)}, "sum missing"),
    "density for its log": (lambda x: np.exp(-x * x / 2), X, "log of the density"),
    "only the sum matters": (lambda x, y: -((x + y) ** 2), XY, "x, y are not identified"),
    "only the product matters": (lambda x, y: -50 * (x * y - 1) ** 2, XY, "not identified"),
    "tails too heavy": (lambda x: -0.5 * np.log1p(x * x), X, "improper"),
}
