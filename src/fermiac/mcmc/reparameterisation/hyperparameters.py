"""Finds the few coordinates that set the scales and correlations of the others.

For a normal density every gradient is linear. That of a hyperparameter is quadratic in the
coordinates that it governs, which a second difference along a random direction shows for all
coordinates at once. The strongest is held fixed, and the test is made again on the rest.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from fermiac.mcmc.kernels.metric import Metric
from fermiac.mcmc.settings.reparameterisation import REPARAMETERISATION
from fermiac.model.parameters import Floats
from fermiac.model.target import Target

_STEP = 1e-2  # of the metric


class Hyperparameter(NamedTuple):
    coordinate: int
    governed: float
    """Roughly how many coordinates it governs."""
    effect: float
    """The change in the log scale of each, over one standard deviation of its draws."""
    narrowing: float
    """1 or -1, for the way in which it narrows the others, or 0 if that varies."""

    @property
    def makes_a_funnel(self) -> bool:
        """One that will slow the chains, even if they haven't yet entered it."""
        each, in_all = REPARAMETERISATION.funnel
        return self.effect > each and self.effect * self.governed > in_all


def find_hyperparameters(
    target: Target,
    draws: Floats,
    metric: Metric,
    rng: np.random.Generator,
    is_lenient: bool = False,
) -> list[Hyperparameter]:
    """From draws as rows, in order of density, and the metric that was fitted to them."""
    most = REPARAMETERISATION.most_hyperparameters
    least = np.full(draws.shape[1], REPARAMETERISATION.nonlinear[is_lenient])
    found = list(islice(_in_turn(target, draws, metric, least, rng), min(most, draws.shape[1] - 1)))
    # If there is no end to them, most are only latent coordinates that aren't normal.
    return [x for x in found if x.governed > REPARAMETERISATION.few or len(found) < most]


def _in_turn(
    target: Target, draws: Floats, metric: Metric, least: Floats, rng: np.random.Generator
) -> Iterator[Hyperparameter]:
    (places, directions), size = REPARAMETERISATION.probes, draws.shape[1]
    centres = draws[((np.arange(places) + 0.5) * len(draws) / places).astype(int), None]
    middle = target.gradients(centres[:, 0])[:, None]
    noise = rng.normal(size=(places, directions, size))
    steps = noise + (noise @ metric.directions.T * (metric.eigenvalues - 1)) @ metric.directions
    squares = steps**2 - (steps**2).mean(axis=1, keepdims=True)
    for part in target.space.slices.values():
        if (is_bounded := target.space.transformed[part]).sum() <= REPARAMETERISATION.few:
            least[part][is_bounded] = REPARAMETERISATION.nonlinear[1]
    while True:
        moves = np.multiply.outer([_STEP, -_STEP], metric.scale * steps * (least < np.inf))
        sides = target.gradients((centres + moves).reshape(-1, size)).reshape(moves.shape)
        with np.errstate(all="ignore"):
            quadratic = (sides.mean(axis=0) - middle) * (metric.scale / _STEP**2)
            own_skew = (squares * quadratic).sum(axis=1) / (squares**2).sum(axis=1)
            quadratic = np.nan_to_num(quadratic - own_skew[:, None] * steps**2, posinf=0, neginf=0)
            spread, means = _middle(quadratic.std(axis=1, ddof=2)), quadratic.mean(axis=1)
        # The term τ u² shows in both gradients, but only in τ's does it keep its sign.
        mean = _middle(means) * ((means > 0).all(axis=0) | (means < 0).all(axis=0))
        strength = np.where(spread > least, spread + 3 * abs(mean), 0)
        if not strength[i := int(strength.argmax())] > 0:
            return
        # For a scale of n coordinates, the quadratic part is a multiple of a χ² with n degrees.
        governed = max(2 * (mean[i] / spread[i]) ** 2, 1)
        with np.errstate(all="ignore"):
            effect = abs(mean[i]) / governed * draws[:, i].std() / metric.scale[i]
        yield Hyperparameter(i, governed, effect, -np.sign(mean[i]))
        least[i] = np.inf


def _middle(rows: Floats) -> Floats:
    return np.asarray(np.sort(rows, axis=0)[len(rows) // 2])
