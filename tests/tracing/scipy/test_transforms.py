"""Cosine, sine and Hilbert transforms, Romberg's rule, and complex integrals."""

import itertools

import numpy as np
import pytest
from interpreting import graph_of
from scipy import fft, integrate, signal
from solving import compare

from fermiac.tracing.tracer import UntraceableError

POINTS = np.random.default_rng(0).normal(size=(2, 15))


def mixed(y):
    return np.cos(np.arange(y.size)) @ y.ravel()


@pytest.mark.parametrize("name", ["dct", "idct", "dst", "idst"])
def test_cosine_and_sine_transforms(name):
    options = [{}, {"norm": "ortho", "axis": 0}, {"norm": "forward", "n": 4}]
    options += [{"n": 6, "orthogonalize": True}]
    one, many = getattr(fft, name), getattr(fft, name + "n")

    def function(x):
        x = x.reshape(3, 5)
        cases = itertools.product((1, 2, 3, 4), options)
        total = mixed(many(x, norm="ortho")) + mixed(many(x, 3, s=[4]))
        return total + sum([mixed(one(x, kind, **given)) for kind, given in cases])

    compare(function, POINTS, slopes=None)


def test_the_gradients_of_transforms():
    def function(x):
        envelope = abs(signal.hilbert(x)) + np.angle(signal.hilbert(x, 16))[1:]
        return mixed(fft.dct(envelope)) + mixed(signal.hilbert(x.reshape(5, 3), axis=0).imag)

    compare(function, POINTS)


def test_a_transform_without_a_rule_is_refused_by_name():
    with pytest.raises(UntraceableError, match="fht can't be compiled"):
        graph_of(lambda x: fft.fht(x, 0.1, 0.0)[0], 8)


def test_romberg():
    def function(x):
        columns = integrate.romb(x.reshape(5, 3), axis=0)
        return integrate.romb(x[:9] ** 2, x[9]) + mixed(columns) + integrate.romb(x[:2])

    compare(function, POINTS)


def test_a_complex_integral():
    def function(x):
        z, _ = integrate.quad(lambda t: np.exp((1j * x[0] - 1) * t), x[1], 3, complex_func=True)
        return z.real + 2 * z.imag

    compare(function, POINTS[:, :2])
