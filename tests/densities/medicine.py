"""Medicine: survival, trials, epidemics and doses, mostly by way of `scipy.stats`."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.stats
from scipy import stats
from scipy.special import expit
from scipy.stats import nbinom

from .record import Density, points_near


def weibull_survival():
    """Right censoring by `logsf`, with one scale per patient and masks made from the data."""
    rng = np.random.default_rng(31)
    X = np.column_stack([np.ones(70), rng.integers(2, size=70), rng.normal(size=70)])
    lifetime = np.exp(X @ [2, 0.5, -0.3]) * rng.weibull(1.4, 70)
    follow_up = rng.uniform(4, 25, 70)

    def log_post(params, X, time, event):
        shape, coef = params[0], params[1:]
        if shape <= 0:
            return -np.inf
        scale = np.exp(X.dot(coef))
        died = event == 1
        ll = stats.weibull_min.logpdf(time[died], shape, scale=scale[died]).sum()
        ll += stats.weibull_min.logsf(time[~died], c=shape, scale=scale[~died]).sum()
        return ll + stats.gamma.logpdf(shape, a=2, scale=1) + np.sum(stats.t.logpdf(coef, 4, 0, 5))

    args = (X, np.minimum(lifetime, follow_up), (lifetime < follow_up).astype(int))
    points = points_near([1.4, 2, 0.5, -0.3], 0.15, [-1, 2, 0.5, -0.3], [0, 2, 0, 0])
    return Density(log_post, args, points)


def interval_censoring():
    """Frozen priors in a list, a distribution frozen inside, and records that are dicts."""
    rng = np.random.default_rng(32)
    cases = [
        {"after": np.floor(days), "by": np.floor(days) + 1 + i % 2 if days < 9 else None}
        for i, days in enumerate(rng.lognormal(1.6, 0.45, 18))
    ]
    priors = [scipy.stats.uniform(1, 14), scipy.stats.truncnorm(-1, 3, loc=0.5, scale=0.5)]

    def log_prob(theta):
        lp = sum([prior.logpdf(theta[i]) for i, prior in enumerate(priors)])
        if np.isinf(lp):
            return lp
        incubation = scipy.stats.lognorm(s=theta[1], scale=theta[0])
        for case in cases:
            if case["by"] is None:
                chance = incubation.sf(case["after"])
            else:
                chance = incubation.cdf(case["by"]) - incubation.cdf(case["after"])
            lp += np.log(max(chance, 1e-300))
        return lp

    return Density(log_prob, (), points_near([5, 0.45], [0.8, 0.1], [20, 0.45], [5, -0.2]))


class MortalityModel:
    def __init__(self, hospital, severity, deaths, patients):
        self.hospital, self.severity = hospital, severity
        self.deaths, self.patients = deaths, patients
        self.n_hospitals = hospital.max() + 1

    def unpack(self, x):
        fixed, scale, effects = np.split(np.asarray(x), [2, 3])
        assert effects.shape == (self.n_hospitals,)
        return {"fixed": fixed, "tau": scale.item(), "effects": effects}

    @staticmethod
    def log_prior(fixed, tau, effects):
        terms = [
            stats.norm.logpdf(fixed, 0, 2.5).sum(),
            stats.expon.logpdf(tau),
            stats.norm(0, tau).logpdf(effects).sum(),
        ]
        return np.sum(terms)

    def log_likelihood(self, fixed, effects, **_):
        risk = expit(fixed[0] + fixed[1] * self.severity + effects[self.hospital])
        return stats.binom.logpmf(self.deaths, self.patients, risk).sum()

    def log_posterior(self, x):
        p = self.unpack(x)
        if not p["tau"] > 0:
            return -np.inf
        return self.log_prior(**p) + self.log_likelihood(**p)


def hospital_mortality():
    """Hierarchical logistic regression as a bound method, with effects indexed by group."""
    rng = np.random.default_rng(33)
    hospital, severity = np.repeat(np.arange(7), 5), rng.normal(size=35)
    effects, patients = rng.normal(0, 0.6, 7), rng.integers(20, 90, 35)
    deaths = rng.binomial(patients, expit(-1.5 + 0.7 * severity + effects[hospital]))
    model = MortalityModel(hospital, severity, deaths, patients)
    outside = [np.r_[-1.5, 0.7, tau, effects] for tau in (-0.6, 0)]
    return Density(
        model.log_posterior, (), points_near(np.r_[-1.5, 0.7, 0.6, effects], 0.2, *outside)
    )


def run_sir(beta, gamma, seeds, days, population=50_000, steps_per_day=4):
    dt = 1 / steps_per_day
    S, I, R = [population - seeds], [seeds], [0]  # noqa: E741
    for step in range(days * steps_per_day):
        contact = beta if step * dt < 25 else 0.6 * beta
        infections = min(contact * S[-1] * I[-1] / population * dt, S[-1])
        recoveries = gamma * I[-1] * dt
        S.append(S[-1] - infections)
        I.append(I[-1] + infections - recoveries)
        R.append(R[-1] + recoveries)
    return -np.diff(np.array(S)[::steps_per_day])


def epidemic():
    """Euler steps that append to lists, negative binomial counts, and a scalar blob."""
    mean = 0.4 * run_sir(0.45, 0.2, 10, 45)
    reported = np.random.default_rng(34).negative_binomial(15, 15 / (15 + mean))

    def log_probability(theta, reported):
        beta, gamma, seeds, size = theta
        if (theta <= 0).any() or gamma > 1 or seeds > 1000:
            return -np.inf, np.nan
        mu = 0.4 * run_sir(beta, gamma, seeds, len(reported)) + 1e-9
        ll = np.sum(nbinom.logpmf(reported, n=size, p=size / (size + mu)))
        return ll - size / 50 + stats.lognorm.logpdf(1 / gamma, 0.2, scale=5), beta / gamma

    outside = [[0.45, 1.2, 10, 15], [0.45, 0.2, -1, 15]]
    points = points_near([0.45, 0.2, 10, 15], [0.01, 0.01, 2, 4], *outside)
    return Density(log_probability, (reported,), points)


@dataclass(frozen=True)
class Drug:
    absorption: float
    clearance: float
    volume: float
    error: float = 0.1

    def __post_init__(self):
        if self.absorption <= self.elimination:
            raise ValueError("absorption must be faster than elimination")

    @property
    def elimination(self):
        return self.clearance / self.volume

    def concentration(self, t, doses):
        ka, ke = self.absorption, self.elimination
        level = np.zeros_like(t)
        for when, amount in doses:
            since = np.maximum(t - when, 0.0)
            level += (
                amount
                * ka
                / (self.volume * (ka - ke))
                * (np.exp(-ke * since) - np.exp(-ka * since))
            )
        return level


def pharmacokinetics():
    """A frozen dataclass whose check raises, caught as a rejection; a limit of detection."""
    rng = np.random.default_rng(35)
    hours, doses = np.array([0.5, 1, 2, 4, 8, 11.5, 13, 16, 24, 36, 48, 60]), [(0, 300), (12, 200)]
    weights = [55, 70, 92]
    truth = Drug(1.2, 3.0, 30.0)

    def for_weight(drug, kg):
        return replace(
            drug, clearance=drug.clearance * (kg / 70) ** 0.75, volume=drug.volume * kg / 70
        )

    levels = [for_weight(truth, kg).concentration(hours, doses) for kg in weights]
    levels = levels * rng.lognormal(0, 0.1, (3, 12))

    def log_post(log_params, limit):
        try:
            typical = Drug(*map(np.exp, log_params))
            patients = [for_weight(typical, kg) for kg in weights]
        except ValueError:
            return -np.inf
        predicted = np.log(np.vstack([p.concentration(hours, doses) for p in patients]))
        detected = stats.norm.logpdf(np.log(levels), predicted, typical.error)
        missed = stats.norm.logcdf((np.log(limit) - predicted) / typical.error)
        return np.where(levels > limit, detected, missed).sum() - np.mean(log_params**2) / 10

    outside = np.log([[0.05, 3, 30, 0.1], [0.103, 3, 30, 0.1]])
    return Density(log_post, (0.2,), points_near(np.log([1.2, 3, 30, 0.1]), 0.08, *outside))


def meta_analysis():
    """Lambdas only, and priors whose own support is the only wall."""
    rng = np.random.default_rng(36)
    se = rng.uniform(0.1, 0.4, 12)
    trials = list(zip(rng.normal(-0.3, np.hypot(se, 0.2)).tolist(), se.tolist(), strict=True))
    parts = {
        "effect": lambda p: stats.cauchy.logpdf(p[0], 0, 0.707),
        "spread": lambda p: stats.halfnorm.logpdf(p[1], scale=0.5),
        "bias": lambda p: stats.laplace(scale=0.5).logpdf(p[2]),
        "trials": lambda p: sum(
            np.log(stats.norm.pdf(y, p[0] + p[2] * s, (s**2 + p[1] ** 2) ** 0.5)) for y, s in trials
        ),
    }
    points = points_near([-0.3, 0.2, 0], 0.15, [-0.3, -0.1, 0], [1, -2, 1])
    return Density(lambda p: sum(part(p) for part in parts.values()), (), points)
