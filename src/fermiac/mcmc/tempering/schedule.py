"""What the sums over a ladder's scans say: where its rungs should be, and the evidence."""

import numpy as np

from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.mcmc.tempering.ladder import Sums
from fermiac.model.parameters import Floats


def barriers(sums: Sums, top: int) -> Floats:
    """Each pair's part of the communication barrier, which is about its rate of rejected swaps."""
    rejected = sums.rejections.sum(axis=0)[:top] / np.maximum(sums.pairs.sum(axis=0)[:top], 1)
    # A rate near 1 understates how many rungs the gap needs.
    return np.asarray(np.maximum(rejected, 1e-6) / np.sqrt(1.02 - rejected**2))


def even_betas(betas: Floats, parts: Floats) -> Floats:
    """Twice as many gaps as the barrier is high, all alike: that makes a round trip cheapest
    (Syed, Bouchard-Côté, Deligiannidis and Doucet 2022).
    """
    cumulative = np.concatenate([[0], parts.cumsum()])
    top = int(np.clip(round(2 * cumulative[-1]), 1, SAMPLERS.most_rungs - 1))
    return np.asarray(np.interp(np.linspace(0, cumulative[-1], top + 1), cumulative, betas))


def log_steps(sums: Sums, guesses: Floats) -> Floats:
    """The log of each rung's normalising constant over the one below (Meng and Wong 1996).

    The terms lie between 0 and 1, so their means are well behaved whatever the tails of p / q.
    """
    below, above = (x.sum(axis=0)[: len(guesses)] for x in (sums.below, sums.above))
    with np.errstate(all="ignore"):
        return np.asarray(guesses + np.log(below) - np.log(above))


def evidence_error(sums: Sums, top: int) -> float:
    """The standard error of the sum of `log_steps`, by a jackknife over independent ladders."""
    below, above = sums.below[:, :top], sums.above[:, :top]
    with np.errstate(all="ignore"):
        without = np.log((below.sum(axis=0) - below) / (above.sum(axis=0) - above)).sum(axis=1)
        return float(np.nan_to_num(np.sqrt(len(without) - 1) * without.std(), nan=np.inf))


def next_guesses(sums: Sums, scans: int, betas: Floats, guesses: Floats, new: Floats) -> Floats:
    """Guesses at `log_steps` for the new betas."""
    means = sums.log_ratios.mean(axis=0)[: len(guesses)] / scans
    steps = log_steps(sums, guesses)
    # From a guess that was far out, the mean slope of log Z is the better estimate.
    steps = np.where(abs(steps - guesses) < 3, steps, np.diff(betas) * means)
    return np.asarray(np.diff(np.interp(new, betas, np.concatenate([[0], steps.cumsum()]))))
