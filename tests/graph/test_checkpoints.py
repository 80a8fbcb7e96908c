"""Gradients through loops of unknown length."""

import numpy as np
import pytest
from solving import compare, differences

import fermiac as fm
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target

TIMES = np.linspace(0, 20, 30)


def kepler(p):
    M = 2 * np.pi * TIMES / p[0]
    E = M.copy()
    while np.max(abs(E - p[1] / 10 * np.sin(E) - M)) > 1e-12:
        E = E - (E - p[1] / 10 * np.sin(E) - M) / (1 - p[1] / 10 * np.cos(E))
    return np.sum(np.sin(E))


def wrapped(p):
    angle = p[0] ** 3
    while angle > np.pi:
        angle -= 2 * np.pi
    return angle * p[1]


def filled(p):
    levels = np.zeros(300)
    levels[0] = p[1]
    for i in range(1, min(int(p[0] * 30), 10**9)):
        levels[i] = np.sin(levels[i - 1]) + p[1] / i
    return levels.sum()


def nested(p):
    total = 0.0
    for t in TIMES:
        rest = p[0] + t
        while True:
            term, n = 1.0, 0
            while term > 1e-14:
                n += 1
                term *= p[1] / n
                total += term * np.cos(rest)
            if (rest := rest - 9) < 0:
                break
    return total


@pytest.mark.parametrize("function", [kepler, wrapped, filled, nested])
def test_each_lane_goes_back_through_its_own_passes(function):
    points = np.array([[0.71, 1.0], [1.41, 3.0], [6.31, 2.5], [8.91, 0.3]])
    target = Target(function, Space({"p": fm.real(shape=2)}), Calling())
    target.evaluate(points)
    slopes = differences(function, points, step=1e-7)
    np.testing.assert_allclose(target.gradients(points), slopes, rtol=1e-5, atol=1e-6)


def test_any_number_of_passes_in_bounded_memory():
    def compounded(n):
        total = 1.0
        for _ in range(int(n)):
            total *= 1 + n * 1e-12
        return total

    counts = np.array([0, 1, 2, 39, 40, 41, 42, 43, 81, 1000, 1_000_003]) + 0.5
    target = Target(compounded, Space({"n": fm.real()}), Calling())
    target.function.witnesses.loop_limit = 10**9
    slopes = (counts // 1) * 1e-12 * (1 + counts * 1e-12) ** (counts // 1 - 1)
    np.testing.assert_allclose(target.gradients(counts[:, None])[:, 0], slopes, rtol=1e-8)


def test_the_evaluator_agrees():
    compare(wrapped, [[0.5, 1.0], [7.1, 2.0]])
