"""Learns a `Transport` from warm-up draws: fits it about one or two centres, and keeps the best."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np

from fermiac.mcmc.adaptation.metric import leading_directions
from fermiac.mcmc.kernels.metric import Metric
from fermiac.mcmc.move import Window
from fermiac.mcmc.reparameterisation.coordinates import Bijection, Coordinates, Standardised
from fermiac.mcmc.reparameterisation.fit import Trials, fit_transport, widened
from fermiac.mcmc.reparameterisation.hyperparameters import Hyperparameter, find_hyperparameters
from fermiac.mcmc.reparameterisation.linearised import Linearised
from fermiac.mcmc.reparameterisation.rescaling import Rescaling, fit_rescaling
from fermiac.mcmc.reparameterisation.transport import Transport
from fermiac.mcmc.settings.kernels import KERNELS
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

    def misfit(self, bijection: Bijection) -> tuple[float, bool]:
        """How far the latent coordinates are from a standard normal, as the mean log of the Fisher
        divergence; and whether extreme hyperparameters fare about as well as typical ones."""
        if isinstance(bijection, Rescaling):
            return np.inf, False
        is_latent = ~bijection.is_hyperparameter

        def at(z: Floats) -> Standardised:
            points = np.where(is_latent, z, self._wide)
            return self._coordinates.standardised(points, bijection, are_z=True)

        noise = self._noise * is_latent
        made = at(noise)
        with np.errstate(all="ignore"):
            gradients = made.gradient * is_latent
            if len(is_latent) > KERNELS.dense_up_to:
                narrowed = _narrowing(noise, np.nan_to_num(gradients, posinf=0, neginf=0))
                made = at(narrowed(noise := noise[::-1]))
                gradients = narrowed(made.gradient * is_latent)
            errors = noise + gradients
            errors -= np.sort(errors, axis=0)[len(errors) // 2]
            logs = np.log1p((errors**2).sum(axis=1) / np.sqrt(is_latent.sum()))
        # Hyperparameters that pass the draws may have no density.
        logs = np.sort(np.fmin(logs, _HOPELESS)[np.isfinite(made.log_density)])
        if 2 * len(logs) < len(errors):
            return np.inf, False
        # The draws may not yet show how far the hyperparameters range. If their density rises
        # steeply instead, the chains haven't arrived, and the next fit will tell.
        margin = bijection.margin if isinstance(bijection, Linearised) else np.inf
        shortfall = float(np.fmax(REPARAMETERISATION.margin - abs(margin), 0))
        is_even = logs[-1] < logs[len(logs) // 2] + REPARAMETERISATION.uneven
        return float(logs.mean()) + shortfall, bool(is_even and not shortfall)

    def maps(
        self,
        found: list[Hyperparameter],
        metric: Metric,
        most_products: float,
        present: Bijection | None,
    ) -> Iterator[Bijection]:
        """Those that are read from the Hessian, the cheapest first."""
        if len(metric.scale) > KERNELS.dense_up_to:
            chosen = {x.coordinate for x in found if x.governed > REPARAMETERISATION.few}
            if isinstance(present, Linearised):  # a weak one isn't found every time
                chosen.update(np.flatnonzero(present.is_hyperparameter))
            centre, indices = self._draws.mean(axis=0), np.array(sorted(chosen), np.intp)
            centre[indices] = self._wide[0, indices]
            laplace = self._coordinates.laplace(indices)
            if linearised := laplace.linearised(centre, metric.scale, most_products):
                yield linearised
            found = found if linearised and any(x.narrowing for x in found) else []
        for trials in self._trials(found, metric) if found else ():
            if not (transport := fit_transport(self._target, trials, metric.scale, most_products)):
                break
            yield self._with_least_pivots(transport, trials)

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


def _narrowing(z: Floats, gradients: Floats) -> Callable[[Floats], Floats]:
    """What the metric will do about a few stiff directions, such as a soft sum to zero."""
    errors = z + gradients
    errors /= abs(errors).max(axis=1, keepdims=True) + 1
    directions = leading_directions(np.nan_to_num(errors), REPARAMETERISATION.stiff_directions)
    stiffness = np.sort(-(gradients @ directions) / (z @ directions), axis=0)[len(z) // 2]
    changes = np.fmax(stiffness, 1) ** -0.5 - 1
    return lambda rows: rows + (rows @ directions * changes) @ directions.T
