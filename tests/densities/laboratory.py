"""Physics and chemistry: fitting frameworks grown in the laboratory."""

import copy
import functools
import math
from collections import namedtuple
from math import lgamma, log

import numpy
import scipy.special as sp
from numpy.polynomial import chebyshev

from .record import Density, points_near


class AbsorptionLine:
    names = ("centre", "sigma", "gamma", "depth", "continuum")

    def __init__(self, wave, flux, ivar):
        self.wave, self.flux, self.ivar = wave, flux, ivar

    def set_vector(self, vector):
        for name, value in zip(self.names, vector, strict=True):
            setattr(self, name, value)

    def model(self):
        tau = self.depth * sp.voigt_profile(self.wave - self.centre, self.sigma, self.gamma)
        return self.continuum * numpy.exp(-tau)

    def __call__(self, vector):
        self.set_vector(vector)
        if min(self.sigma, self.gamma, self.depth) <= 0:
            return -numpy.inf
        return -0.5 * numpy.nansum(numpy.square(self.flux - self.model()) * self.ivar)


def voigt_line():
    """A callable object that stores the parameters on itself; bad pixels are NaN."""
    truth = [5890.0, 0.3, 0.2, 1.5, 1.0]
    line = AbsorptionLine(numpy.linspace(5886, 5894, 80), None, numpy.full(80, 0.02**-2))
    line.set_vector(truth)
    line.flux = numpy.random.default_rng(11).normal(line.model(), 0.02)
    line.flux[[7, 52]] = numpy.nan
    outside = [[5890, -0.3, 0.2, 1.5, 1], [5890, 0.3, 0.2, -1, 1]]
    return Density(line, (), points_near(truth, 0.02, *outside))


def lorentzian_peaks():
    """Any number of peaks from a reshaped vector, added in place to a Chebyshev baseline."""

    def spectrum(theta, shift):
        total = chebyshev.chebval((shift - 1450) / 250, theta[:2])
        for height, centre, fwhm in theta[2:].reshape(-1, 3):
            total += height / (1 + 4 * ((shift - centre) / fwhm) ** 2)
        return total

    def log_prob(theta, shift, signal, noise=0.5):
        heights, centres, widths = theta[2::3], theta[3::3], theta[4::3]
        ok = (heights > 0) & (widths > 1) & (widths < 200)
        if not ok.all() or numpy.any(numpy.diff(centres) < 0):
            return -numpy.inf
        misfit = numpy.linalg.norm(signal - spectrum(theta, shift)) / noise
        return -0.5 * misfit**2 - numpy.log(widths).sum()

    truth = numpy.array([2, 0.5, 10, 1350, 45, 16, 1585, 25])
    shift = numpy.linspace(1200, 1700, 120)
    signal = numpy.random.default_rng(12).normal(spectrum(truth, shift), 0.5)
    outside = [[2, 0.5, 16, 1585, 25, 10, 1350, 45], [2, 0.5, 10, 1350, 0.5, 16, 1585, 25]]
    return Density(log_prob, (shift, signal), points_near(truth, 0.3, *outside))


Channel = namedtuple("Channel", "observed signal background uncertainty")
Nuisance = namedtuple("Nuisance", ["luminosity", "background"])


def counting_experiment():
    """No NumPy: `math`, named tuples, and a loop with `continue` and an early return."""
    rng = numpy.random.default_rng(13)
    rates = [(0.4, 30.0), (2.5, 18.0), (0.0, 0.0), (7.0, 9.0), (5.5, 3.0), (1.2, 0.2), (0.1, 0.1)]
    channels = [Channel(int(rng.poisson(s + b)), s, b, 0.15) for s, b in rates]

    def loglike(x, channels):
        strength = float(x[0])
        pulls = Nuisance(*x[1:])
        total = -0.5 * sum(pull * pull for pull in pulls)
        for ch in channels:
            if ch.signal == 0 and ch.background == 0:
                continue
            expected = strength * ch.signal * math.pow(1.03, pulls.luminosity)
            expected += ch.background * math.exp(ch.uncertainty * pulls.background)
            if expected <= 0:
                return -math.inf
            elif ch.observed == 0:
                total -= expected
            else:
                total += ch.observed * log(expected) - expected - lgamma(ch.observed + 1)
        return total if not math.isnan(total) else -math.inf

    points = points_near([1, 0, 0], 0.6, [-0.05, 0, 0], [-0.3, 0, 0], [-9, 1, 1])
    return Density(loglike, (channels,), points)


def enzyme_kinetics():
    """One dict of settings, updated in place with whichever entries are free."""
    settings = {
        "vmax": {"value": 12.0, "range": (0, 100)},
        "km": {"value": 3.0, "range": (0, 50)},
        "ki": {"value": 1.5, "range": (0, 50)},
        "hill": {"value": 1.3, "range": (0.5, 4)},
        "cv": {"value": 0.08, "range": (0, 1)},
    }
    current = {name: entry["value"] for name, entry in settings.items()}

    def rate(substrate, inhibitor, vmax, km, ki, hill=1.0, **_):
        return vmax * substrate**hill / ((km * (1 + inhibitor / ki)) ** hill + substrate**hill)

    S, inhibitor = numpy.meshgrid([0.5, 1, 2, 4, 8, 16, 32], [0, 1, 4])
    measured = rate(S, inhibitor, **current) * numpy.random.default_rng(14).lognormal(
        0, 0.08, S.shape
    )

    def lnp(vector, free, current):
        current.update(dict(zip(free, vector, strict=True)))
        for name, value in current.items():
            low, high = settings[name]["range"]
            if value <= low or value >= high:
                return -numpy.inf
        p = copy.deepcopy(current)
        resid = numpy.log(measured / rate(S, inhibitor, **p)).ravel()
        return -resid.size * numpy.log(p["cv"]) - 0.5 * numpy.inner(resid, resid) / p["cv"] ** 2

    outside = [[12, -3, 1.5, 0.08], [12, 3, 1.5, 1.5]]
    points = points_near([12, 3, 1.5, 0.08], [0.5, 0.2, 0.1, 0.02], *outside)
    return Density(lnp, (["vmax", "km", "ki", "cv"], current), points)


TEMPLATE = """
import numpy as np
from numpy import exp, sqrt

def model(t, {names}):
    return {formula}

def logp(theta, t, y):
    for i in range(len(theta)):
        if theta[i] < 0:
            return -np.inf
    if theta[1] > theta[3]:
        return -np.inf
    expected = model(t, *theta)
    return -0.5 * sum(((y - expected) / sqrt(expected)) ** 2 + np.log(expected))
"""


def formula_from_text():
    """Made by `exec` from a formula in a settings file, so it has no source."""
    namespace = {}
    formula = "a1 * exp(-t / tau1) + a2 * exp(-t / tau2) + dark"
    exec(TEMPLATE.format(names="a1, tau1, a2, tau2, dark", formula=formula), namespace)
    truth = numpy.array([900, 0.8, 300, 5, 20])
    t = numpy.linspace(0, 25, 60)
    y = numpy.random.default_rng(15).poisson(namespace["model"](t, *truth))
    points = points_near(truth, 0.04 * truth, [900, 0.8, 300, 5, -1], [300, 5, 900, 0.8, 20])
    return Density(namespace["logp"], (t, y), points)


def finite_or_reject(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        with numpy.errstate(all="ignore"):
            value = function(*args, **kwargs)
        return value if numpy.isfinite(value) else -numpy.inf

    return wrapper


def gaussian_prior(index, mean, sd):
    def decorate(function):
        return lambda theta, *a, **k: (
            function(theta, *a, **k) - ((theta[index] - mean) / sd) ** 2 / 2
        )

    return decorate


@finite_or_reject
@gaussian_prior(0, mean=0.0, sd=1.0)
@gaussian_prior(-1, mean=0.1, sd=0.1)
def robust_fit(theta, x, y, *, curve, threshold):
    z = abs(y - curve(x, *theta[:-1])) / theta[-1]
    loss = numpy.where(z <= threshold, z**2 / 2, threshold * (z - threshold / 2))
    return -loss.sum() - y.size * numpy.log(theta[-1])


def calibration_curve():
    """Stacked decorators under `functools.partial`; NaN is the only sign of leaving the support."""

    def edge(x, floor, step, middle, width):
        return floor + step * 0.5 * (1 + sp.erf((x - middle) / numpy.sqrt(2 * width)))

    x = numpy.linspace(-3, 5, 45)
    y = edge(x, 0.2, 3, 1, 0.6) + 0.08 * numpy.random.default_rng(16).standard_t(4, 45)
    logp = functools.partial(robust_fit, x=x, y=y, curve=edge, threshold=1.345)
    outside = [[0.2, 3, 1, -0.6, 0.1], [0.2, 3, 1, 0.6, -0.1]]
    return Density(logp, (), points_near([0.2, 3, 1, 0.6, 0.1], 0.03, *outside))
