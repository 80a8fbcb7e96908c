"""Guesses from the draws why a parameter didn't mix."""

from collections.abc import Callable

import numpy as np

from fermiac.model.parameters import Floats

FUNNEL_ADVICE = "For a funnel, try a non-centred form, as in mu + tau * z."
_FAR_APART = 1.2  # R-hat


def likely_cause(values: Floats, worst: int, rhat: float, label: Callable[[int], str]) -> str:
    """For the component `worst` of values of shape (chain, draw, component)."""
    pooled = values.reshape(-1, values.shape[2])
    pooled = pooled[:: max(len(pooled) // 2000, 1)]
    with np.errstate(all="ignore"):
        ranks = _standard(pooled.argsort(axis=0).argsort(axis=0).astype(float))
        correlation = abs(ranks.T @ ranks[:, worst]) / len(ranks)
        correlation[worst] = 0
        sets_scale = _sets_scale(np.delete(pooled, worst, axis=1), ranks[:, worst])
        settled = _has_settled(values[..., worst])
    if correlation.max() > 0.995:
        return (
            f"It moves in step with {label(int(correlation.argmax()))}, so they are likely not "
            "identified apart, and the density may be improper. Give them proper priors."
        )
    if sets_scale:
        return f"It sets the scale of others, so the likely cause is a funnel. {FUNNEL_ADVICE}"
    low, high = np.quantile(pooled[:, worst], [0.25, 0.75])
    if np.ptp(pooled[:, worst]) > 1e3 * (high - low) > 0:
        return "Its tails are so heavy that the density may be improper."
    if rhat < _FAR_APART:
        return (
            "The chains mix slowly: run for longer, reparametrise, or look for an improper prior."
        )
    if settled:
        return (
            "They have settled in different places, so it is likely not identified or improper, "
            "or there are several modes, which fm.Tempering() can weigh."
        )
    return (
        "It keeps wandering, so it is likely improper or not identified, or the run is too short."
    )


def _standard(x: Floats) -> Floats:
    return np.asarray(np.nan_to_num((x - x.mean(axis=0)) / x.std(axis=0)))


def _sets_scale(others: Floats, ranks: Floats) -> bool:
    """Whether the spread of the other components, or of their differences, goes with its ranks."""
    spreads = others - np.median(others, axis=0), np.diff(others, axis=1)
    sizes = [np.log(abs(x) + 1e-300).mean(axis=1) for x in spreads if x.shape[1]]
    return any(abs(_standard(size) @ ranks) > 0.7 * len(ranks) for size in sizes)


def _has_settled(chains: Floats) -> bool:
    """Whether each chain's two halves agree far better than the chains do."""
    chains = chains / abs(chains).max()
    first, second = (half.mean(axis=1) for half in np.array_split(chains, 2, axis=1))
    return bool(np.std(first - second) < 0.15 * chains.mean(axis=1).std())
