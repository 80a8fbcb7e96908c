"""Nested R-hat, for many short chains (Margossian, Hoffman, Sountsov, Riou-Durand, Vehtari and
Gelman 2024, "Nested R-hat: assessing the convergence of Markov chain Monte Carlo when running many
short chains").

Ordinary R-hat nears 1 only once each chain is long. Here the chains form superchains, whose members
started at one point. A superchain's mean has little noise, so what remains is memory of its start.
As in the ordinary one, draws are ranked and folded, and first and second halves are kept apart, so
that a drift which all chains share shows too.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.results.blocks import FEWEST_DRAWS, classify, map_components, quantile
from fermiac.results.quantiles import Floats
from fermiac.results.ranks import Scores, normal_scores, score_table


def nested_rhat(values: NDArray[Any], superchains: int) -> Floats:
    """For draws of shape (chain, draw, k), where consecutive chains make a superchain."""
    chains, draws, _ = values.shape
    chains, first = chains - chains % superchains, draws % 2
    judge = partial(_of_block, superchains, score_table(max(chains * (draws - first), 1)))
    return np.asarray(map_components(lambda block: judge(block[:, :chains, first:]), values)[0])


def _of_block(superchains: int, table: Scores, block: Floats) -> Floats:
    result, varies = np.full((1, len(block)), np.nan), classify(block)[0]
    if block.shape[2] >= FEWEST_DRAWS and varies.any():
        rows = block[varies].reshape(varies.sum(), -1)
        shape = len(rows), superchains, -1, 2, block.shape[2] // 2
        scores, order = normal_scores(rows, table)
        folded, _ = normal_scores(abs(rows - quantile(rows, 0.5, order)[:, None]), table)
        result[0, varies] = np.fmax(_ratio(scores.reshape(shape)), _ratio(folded.reshape(shape)))
    return result


def _ratio(scores: Scores) -> Floats:
    """The axes are component, superchain, chain, half and draw."""
    means = scores.mean(axis=4, dtype=float)
    within = means.var(axis=2, ddof=1) + scores.var(axis=4, ddof=1).mean(axis=2)
    between = means.mean(axis=2).var(axis=(1, 2), ddof=1)
    return np.asarray(np.sqrt(1 + between / within.mean(axis=(1, 2))))
