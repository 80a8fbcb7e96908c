"""Learns a `Transport` from warm-up draws: fits it about one or two centres, and keeps the best."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np

from fermiac.mcmc.kernels.metric import Metric
from fermiac.mcmc.move import Window
from fermiac.mcmc.reparameterisation.coordinates import Bijection, Coordinates
from fermiac.mcmc.reparameterisation.fit import Trials, fit_transport, widened
from fermiac.mcmc.reparameterisation.hyperparameters import Hyperparameter, find_hyperparameters
from fermiac.mcmc.reparameterisation.rescaling import Rescaling, fit_rescaling
from fermiac.mcmc.reparameterisation.transport import Transport
from fermiac.mcmc.settings.reparameterisation import REPARAMETERISATION
from fermiac.model.parameters import Floats
from fermiac.numerics.optimisers.local import maximise

_HOPELESS = 50.0  # so that one trial can't outweigh all the rest


class Learning:
    """From draws as rows, in order of density."""

    def __init__(
        self,
        coordinates: Coordinates,
        draws: Floats,
        with_gradients: Callable[[], Window],
        rng: np.random.Generator,
    ) -> None:
        self._with_gradients = with_gradients
        self._coordinates, self._target = coordinates, coordinates.target
        self._draws, self._rng = draws, rng
        self._wide = widened(draws, REPARAMETERISATION.trials // 2, rng)
        self._noise = rng.normal(size=self._wide.shape)

    @functools.cached_property
    def window(self) -> Window:
        """All the draws, with the user's gradients."""
        return self._with_gradients()

    def rescaling(self, metric: Metric, present: Bijection | None) -> Rescaling | None:
        """Unless it is much the same as the `present` map."""
        size, window = len(metric.scale), self.window
        assert window.gradients is not None
        draws, gradients = window.positions.reshape(-1, size), window.gradients.reshape(-1, size)
        new = fit_rescaling(draws, gradients, metric.scale)
        if not (new and isinstance(present, Rescaling)):
            return new
        parents = np.union1d(new.parents[: new.used], present.parents[: present.used])
        spreads = [
            self._coordinates.standardised(draws, x).gradient[:, parents].std(axis=0)
            for x in (new, present)
        ]
        return new if np.log(spreads[0] / spreads[1]).mean() < -REPARAMETERISATION.better else None

    def misfit(self, transport: Bijection) -> tuple[float, bool]:
        """How far the latent coordinates are from a standard normal, as the mean log of the Fisher
        divergence; and whether extreme hyperparameters fare about as well as typical ones."""
        if isinstance(transport, Rescaling):
            return np.inf, False
        is_latent, standardised = ~transport.is_hyperparameter, self._coordinates.standardised
        made = standardised(np.where(is_latent, self._noise, self._wide), transport, are_z=True)
        with np.errstate(all="ignore"):
            errors = (made.z + made.gradient)[:, is_latent]
            errors -= np.sort(errors, axis=0)[len(errors) // 2]
            logs = np.log1p((errors**2).sum(axis=1) / np.sqrt(is_latent.sum()))
        # Hyperparameters that pass the draws may have no density.
        logs = np.sort(np.fmin(logs, _HOPELESS)[np.isfinite(made.log_density)])
        if 2 * len(logs) < len(errors):
            return np.inf, False
        return float(logs.mean()), bool(logs[-1] < logs[len(logs) // 2] + REPARAMETERISATION.uneven)

    def best(
        self, found: list[Hyperparameter], metric: Metric, most_products: float, least: float
    ) -> tuple[Transport | None, float]:
        """A map with under the `least` misfit, if there is one; and the least that is known."""
        best = None
        for trials in self._trials(found, metric):
            transport = fit_transport(self._target, trials, metric.scale, most_products)
            if transport is None:
                break
            transport = self._with_least_pivots(transport, trials)
            misfit, is_even = self.misfit(transport)
            if misfit < least:
                best, least = transport, misfit
            if is_even:
                break
        return best, least

    def _trials(self, found: list[Hyperparameter], metric: Metric) -> Iterator[Trials]:
        """About the draws' mean, which suits a normal prior; and then about the funnel's neck,
        where any smooth prior is nearly normal."""
        yield (trials := self._about(self._draws.mean(axis=0), found, metric))
        if not any(x.narrowing for x in found):
            return
        typical, narrow = trials.points[0], trials.points[0].copy()
        for i, _, _, narrowing in found:
            narrow[i] = trials.points[(narrowing * trials.points[:, i]).argmax(), i]
        widths = metric.scale * ~trials.is_hyperparameter
        neck = maximise(self._coordinates.density, narrow[None], widths, *REPARAMETERISATION.neck)
        centre = np.where(trials.is_hyperparameter, typical, neck.position[0])
        if found := find_hyperparameters(self._target, centre[None], metric, self._rng):
            yield self._about(centre, found, metric)

    def _about(self, centre: Floats, found: list[Hyperparameter], metric: Metric) -> Trials:
        is_hyperparameter = np.isin(np.arange(len(centre)), [x.coordinate for x in found])
        draws = self._draws[:, is_hyperparameter]
        return Trials.about(self._target, centre, is_hyperparameter, draws, metric.scale, self._rng)

    def _with_least_pivots(self, transport: Transport, trials: Trials) -> Transport:
        """Where the density isn't concave a pivot fails, and then the draws give the scale."""
        order = transport.pattern.order
        least = REPARAMETERISATION.least_pivot / transport.widths[order] ** 2
        found = self._coordinates.standardised(
            trials.points, transport._replace(least_pivots=least)
        )
        with np.errstate(all="ignore"):
            pivots = np.exp(-2 * found.log_scales)
            fails = ~(pivots > 2 * least)
            variances = np.fmax(self._draws.var(axis=0), transport.widths**2)[order]
            typical = np.where(fails[0], 1 / variances, pivots[0])
        least = np.where(fails.any(axis=0), typical / 4, least)
        return transport._replace(least_pivots=least)
