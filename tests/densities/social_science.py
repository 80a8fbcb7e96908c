"""Economics and psychology: data frames, categories and people's choices."""

import numpy as np
import pandas as pd
from scipy import special
from scipy.stats import bernoulli, beta, norm

from .record import Density, points_near


def wage_regression():
    """Arithmetic on pandas columns, by attribute, by name and by `.loc`; top-coded wages."""
    rng = np.random.default_rng(51)
    df = pd.DataFrame(
        {
            "school": rng.integers(8, 19, 80),
            "tenure": rng.uniform(0, 3, 80),
            "sector": rng.choice(["public", "private"], 80),
        },
        index=np.arange(80) * 3 + 100,
    )
    df["log_wage"] = 1 + 0.1 * df.school + 0.2 * df.tenure + rng.normal(0, 0.3, 80)
    df["capped"] = df.log_wage > 3
    df["log_wage"] = df.log_wage.clip(upper=3)

    def log_posterior(theta, df):
        const, b_school, b_tenure, b_public, sigma = theta
        if sigma <= 0:
            return -np.inf
        fitted = const + df.school * b_school + b_tenure * df["tenure"]
        fitted += b_public * (df["sector"] == "public")
        resid = df.loc[~df.capped, "log_wage"] - fitted[~df.capped]
        ll = -(resid**2).sum() / (2 * sigma**2) - len(resid) * np.log(sigma)
        ll += special.log_ndtr((fitted[df.capped].values - 3) / sigma).sum()
        return ll - np.log(sigma)

    outside = [[1, 0.1, 0.2, 0, -0.3], [1, 0.1, 0.2, 0, 0]]
    points = points_near([1, 0.1, 0.2, 0, 0.3], [0.1, 0.01, 0.04, 0.06, 0.04], *outside)
    return Density(log_posterior, (df,), points)


def ordinal_survey():
    """Ordered probit: cut points padded with infinities and looked up by the answer."""
    rng = np.random.default_rng(52)
    X = rng.normal(size=(90, 2))
    answers = np.digitize(X @ [0.8, -0.5] + rng.normal(size=90), [-1.2, -0.3, 0.4, 1.3])

    def lnpost(w, X, y):
        k = X.shape[1]
        coef, cuts = w[:k], w[k:]
        if not np.all(cuts[1:] > cuts[:-1]):
            return -np.inf
        edges = np.concatenate(([-np.inf], cuts, [np.inf]))
        eta = np.einsum("ij,j->i", X, coef)
        prob = norm.cdf(edges[y + 1] - eta) - norm.cdf(edges[y] - eta)
        return np.log(prob + 1e-300).sum() + norm.logpdf(w, scale=3).sum()

    outside = [[0.8, -0.5, -0.3, -1.2, 0.4, 1.3], [0.8, -0.5, -1.2, 0.4, 0.4, 1.3]]
    points = points_near([0.8, -0.5, -1.2, -0.3, 0.4, 1.3], 0.2, *outside)
    return Density(lnpost, (X, answers), points)


def item_response():
    """Slices kept in a dict, a table of people by items, and unanswered cells masked out."""
    rng = np.random.default_rng(53)
    ability, difficulty = rng.normal(size=15), np.linspace(-1, 1, 5)
    chance = 0.2 + 0.8 * special.expit(1.2 * (ability[:, None] - difficulty))
    scores = np.where(rng.random((15, 5)) < 0.1, -1, rng.binomial(1, chance))
    at = {"ability": slice(0, 15), "difficulty": slice(15, 20), "slope": slice(20, 25), "guess": 25}

    def logp(v, scores):
        p = {name: v[where] for name, where in at.items()}
        if np.count_nonzero(p["slope"] <= 0) or not (0 < p["guess"] < 0.5):
            return -np.inf
        logits = np.outer(p["ability"], p["slope"]) - np.tile(p["slope"] * p["difficulty"], (15, 1))
        correct = p["guess"] + (1 - p["guess"]) * special.expit(logits)
        answered = scores >= 0
        out = bernoulli.logpmf(scores[answered], correct[answered]).sum()
        out += norm.logpdf(np.hstack([p["ability"], p["difficulty"] / 2, np.log(p["slope"])])).sum()
        return out + beta.logpdf(p["guess"], 5, 17)

    truth = np.r_[ability, difficulty, np.full(5, 1.2), 0.2]
    outside = [np.r_[truth[:-1], 0.7], np.r_[truth[:-2], -1, 0.2]]
    return Density(logp, (scores,), points_near(truth, 0.12, *outside))


def reward_learning():
    """Values updated item by item, with a branch on the sign of each trial's surprise."""
    rng = np.random.default_rng(54)
    choices = rng.choice([-1, 0, 1, 2], 100, p=[0.04, 0.2, 0.2, 0.56])
    rewards = (rng.random(100) < np.array([0.3, 0.4, 0.75])[choices]).astype(int)

    def log_post(params, choices, rewards):
        rate_gain, rate_loss, inverse_temp = params
        for rate in (rate_gain, rate_loss):
            if rate < 0 or rate > 1:
                return -np.inf
        Q = np.ones(3) / 2
        trial_ll = []
        for trial, (choice, reward) in enumerate(zip(choices, rewards, strict=True)):
            if choice < 0:  # no response in time
                continue
            drive = inverse_temp * Q
            weights = np.exp(drive - drive.max())
            weights /= weights.sum()
            if trial >= 2:
                trial_ll.append(np.log(weights[choice]))
            surprise = reward - Q[choice]
            if surprise > 0:
                Q[choice] += rate_gain * surprise
            else:
                Q[choice] += rate_loss * surprise
        return np.sum(trial_ll) - 0.5 * (inverse_temp / 5) ** 2

    points = points_near([0.3, 0.15, 2], [0.1, 0.1, 1], [1.3, 0.15, 2], [0.3, -0.1, 2])
    return Density(log_post, (choices, rewards), points)
