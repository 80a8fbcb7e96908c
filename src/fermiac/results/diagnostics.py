"""Whether chains agree, and their effective sample size.

R-hat and the effective sample sizes are the rank-normalised ones of Vehtari, Gelman, Simpson,
Carpenter and Bürkner (2021). They equal ArviZ's to five digits, except that:

- a component that never varies has nan for each, and is marked ``constant``;
- a chain that never moves, in a component that is not whole-numbered, makes R-hat inf;
- a single chain has an R-hat, from its two halves.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.results.autocorrelation import effective_size
from fermiac.results.blocks import FEWEST_DRAWS, classify, map_components, quantile, split
from fermiac.results.moments import Moments, moments, quantiles
from fermiac.results.quantiles import Floats, normal_quantile
from fermiac.results.ranks import Scores, normal_scores, score_table

_TAILS = (0.05, 0.95)
_LOWEST_LIMIT = 1.01
_FALSE_ALARM = 1e-3
_FOLDED_SLACK = 1.5  # distances from the median can mix more slowly than either bulk or tails


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """Vectors with an entry per component; nan where the draws are too few or not finite.

    Test them so that nan fails: ``rhat <= limit``, ``ess_bulk >= goal``. Whether a ``constant``
    component is a fault is for the caller to say. Properties are computed from ``values``, which
    is not copied, when first read.
    """

    values: Any = field(repr=False)
    rhat: Floats
    ess_bulk: Floats
    ess_tail: Floats
    constant: NDArray[np.bool_]

    @cached_property
    def moments(self) -> Moments:
        """Means and standard deviations, their errors, and whether the tails allow them."""
        return moments(self.values)

    @property
    def quantiles(self) -> Floats:
        """The 5%, 50% and 95% points, of shape (3, k)."""
        return self._quantiles[0]

    @property
    def mcse_quantiles(self) -> Floats:
        """The Monte Carlo errors of ``quantiles``."""
        return self._quantiles[1]

    @cached_property
    def _quantiles(self) -> tuple[Floats, Floats]:
        return quantiles(self.values)


def diagnose(values: Any) -> Diagnostics:
    """Diagnose draws of shape (chain, draw, k), or anything that is read like `Columns`."""
    values = values if hasattr(values, "shape") else np.asarray(values)
    if values.ndim != 3:
        raise InputError(f"draws must have the shape (chain, draw, k), not {values.shape}")
    chains, draws, _ = values.shape
    table = score_table(max(1, 2 * chains * (draws // 2)))
    rhat, bulk, tail, constant = map_components(partial(_diagnose_block, table=table), values)
    return Diagnostics(values, rhat, bulk, tail, constant == 1)


def rhat_limit(
    chains: int, draws_per_chain: int, ess: float, parameters: int, lowest: float = _LOWEST_LIMIT
) -> float:
    """The R-hat that healthy chains pass, in all parameters at once, 999 times in 1,000 or more.

    ``ess`` is the lesser of the bulk and tail ESS that the run must reach. Chains that disagree
    have a low measured ESS, so passing that instead would excuse them.

    The variance among half-chain means is a chi-square multiple of (half chains / ESS) of the
    whole variance; its quantile is Wilson and Hilferty's. Short chains gain a margin, since the
    factor (n - 1) / n is left out.
    """
    halves = 2 * chains
    effective = max(4 * halves, min(chains * draws_per_chain, ess))
    share = _FOLDED_SLACK * halves / effective
    z = -normal_quantile(np.array([_FALSE_ALARM / (2 * max(parameters, 1))]))[0]
    spread = 2 / (9 * (halves - 1))
    excess = (1 - spread + z * math.sqrt(spread)) ** 3
    return max(lowest, math.sqrt(1 + excess * share / (1 - share)))


def _diagnose_block(block: Floats, table: Scores) -> Floats:
    result = np.full((4, len(block)), np.nan)
    varies, result[3] = classify(block)
    draws = block.shape[2]
    if draws < FEWEST_DRAWS or not varies.any():
        return result
    if not varies.all():
        block = block[varies]
    halves = split(block)
    rows = halves.reshape(len(block), -1)

    scores, order = normal_scores(rows, table)
    scores = scores.reshape(halves.shape)
    middles = block[..., draws // 2] if draws % 2 else None
    tails = [halves <= quantile(rows, p, order, middles)[:, None, None] for p in _TAILS]
    median = quantile(rows, 0.5, order)
    del order
    rhat = _rhat(scores)
    bulk, low, high = effective_size(scores, *tails)
    del scores, tails
    frozen = _has_frozen_chain(block)

    rows -= median[:, None]
    folded, _ = normal_scores(np.abs(rows, out=rows), table)
    rhat = np.fmax(rhat, _rhat(folded.reshape(halves.shape)))
    result[:3, varies] = np.where(frozen, np.inf, rhat), bulk, np.minimum(low, high)
    return result


def _rhat(scores: Scores) -> Floats:
    draws = scores.shape[2]
    means = np.einsum("scd->sc", scores).astype(float) / draws
    squares = np.einsum("scd,scd->sc", scores, scores).astype(float) / draws
    within = np.maximum((squares - means * means).mean(axis=1), 0)
    return np.asarray(np.sqrt((1 + means.var(axis=1, ddof=1) / within) * (draws - 1) / draws))


def _has_frozen_chain(block: Floats) -> NDArray[np.bool_]:
    """One frozen chain among many hardly moves R-hat. An integer may rightly stay put."""
    frozen = np.zeros(len(block), dtype=bool)
    for index in np.flatnonzero((block[..., 0] == block[..., -1]).any(axis=1)):
        chains = block[index]
        frozen[index] = (chains == chains[:, :1]).all(axis=1).any() and (chains % 1).any()
    return frozen
