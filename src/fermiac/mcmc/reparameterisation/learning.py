"""Learns a `Transport` from warm-up draws: fits it about one or two centres, and keeps the best."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.adaptation.metric import leading_directions
from fermiac.mcmc.kernels.metric import Metric
from fermiac.mcmc.move import Window
from fermiac.mcmc.reparameterisation.coordinates import Bijection, Coordinates
from fermiac.mcmc.reparameterisation.fit import Trials, fit_transport, widened
from fermiac.mcmc.reparameterisation.hyperparameters import Hyperparameter, find_hyperparameters
from fermiac.mcmc.reparameterisation.linearised import Linearised
from fermiac.mcmc.reparameterisation.locations import find_families, prior_shares
from fermiac.mcmc.reparameterisation.rescaling import Rescaling, fit_rescaling
from fermiac.mcmc.reparameterisation.straightening import Straightening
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

    def rescaling(
        self, found: list[Hyperparameter], metric: Metric, present: Bijection | None
    ) -> Rescaling | None:
        """Unless it is much the same as the `present` map."""
        size, window = len(metric.scale), self.window
        assert window.gradients is not None
        draws, gradients = window.positions.reshape(-1, size), window.gradients.reshape(-1, size)
        new = fit_rescaling(draws, gradients, metric.scale)
        if size <= KERNELS.dense_up_to and len(scales := _likely_scales(new, found)):
            about, families = find_families(self._target, draws, scales)
            offsets, slopes = about.offsets(draws), about.slopes(gradients)
            if families and (located := fit_rescaling(offsets, slopes, metric.scale, families)):
                shares = prior_shares(self._target, draws, slopes, about, families)
                new = located._replace(shares=shares, locations=about)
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

        def gradients_at(z: Floats) -> tuple[NDArray[np.bool_], Floats]:
            """Which rows count, and theirs. Hyperparameters past the draws may have no density."""
            points = np.where(is_latent, z, self._wide)
            made = self._coordinates.standardised(points, bijection, are_z=True)
            counts = (made.log_density != -np.inf) & ~made.is_bent
            has_failed = np.isnan(made.log_density[counts, None])
            return counts, np.where(has_failed, np.nan, made.gradient[counts]) * is_latent

        noise = self._noise * is_latent
        counts, gradients = gradients_at(noise)
        with np.errstate(all="ignore"):
            if len(is_latent) > KERNELS.dense_up_to and counts.any():
                narrowed = _narrowing(noise[counts], np.nan_to_num(gradients, posinf=0, neginf=0))
                counts, gradients = gradients_at(narrowed(noise := noise[::-1]))
                gradients = narrowed(gradients)
            if counts.mean() < REPARAMETERISATION.usable:
                return np.inf, False
            errors = noise[counts] + gradients
            errors -= np.sort(errors, axis=0)[len(errors) // 2]
            logs = np.log1p((errors**2).sum(axis=1) / np.sqrt(is_latent.sum()))
        logs = np.sort(np.fmin(logs, _HOPELESS))
        # The draws may not yet show how far the hyperparameters range. If their density rises
        # steeply instead, the chains haven't arrived, and the next fit will tell.
        margin = bijection.margin if isinstance(bijection, Linearised) else np.inf
        shortfall = float(np.fmax(REPARAMETERISATION.margin - abs(margin), 0))
        is_even = logs[-1] < logs[len(logs) // 2] + REPARAMETERISATION.uneven
        return float(logs.mean()) + 2 * shortfall, bool(is_even and not shortfall)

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
        for centre, its, straightening in self._trials(found, metric) if found else ():
            if not (
                transport := self._transport(centre, its, metric, straightening, most_products)
            ):
                break
            yield transport

    def _trials(
        self, found: list[Hyperparameter], metric: Metric
    ) -> Iterator[tuple[Floats, list[Hyperparameter], Straightening]]:
        """About the draws' mean, which suits a normal prior; then with weaker hyperparameters too;
        and then about the funnel's neck, where any smooth prior is nearly normal."""
        target, mean = self._target, self._draws.mean(axis=0)
        ways = [
            Straightening(),
            *filter(None, [Straightening.of(target.space, mean, metric.scale)]),
        ]
        yield from ((mean, found, way) for way in ways)
        more = find_hyperparameters(target, self._draws, metric, self._rng, is_lenient=True)
        if not {x.coordinate for x in more} <= {x.coordinate for x in found}:
            yield mean, more, ways[0]
        if not any(x.narrowing for x in found):
            return
        indices, narrow, widths = [x.coordinate for x in found], mean.copy(), metric.scale.copy()
        narrow[indices], widths[indices] = self._wide[0, indices], 0
        for i, _, _, narrowing in found:
            narrow[i] = self._wide[(narrowing * self._wide[:, i]).argmax(), i]
        neck = maximise(self._coordinates.density, narrow[None], widths, *REPARAMETERISATION.neck)
        centre = np.where(widths == 0, self._wide[0], neck.position[0])
        if found := find_hyperparameters(target, centre[None], metric, self._rng):
            yield from ((centre, found, way) for way in ways)

    def _transport(
        self,
        centre: Floats,
        found: list[Hyperparameter],
        metric: Metric,
        straightening: Straightening,
        most_products: float,
    ) -> Transport | None:
        is_hyperparameter = np.isin(np.arange(len(centre)), [x.coordinate for x in found])
        if is_hyperparameter.mean() > 0.5:  # with few latent ones left, any map would seem to fit
            return None
        if straightening.is_used:
            straightening = straightening._replace(spans=straightening.spans * ~is_hyperparameter)
        target = straightening.density(self._target)
        with np.errstate(all="ignore"):
            centre, draws = map(straightening.straight, (centre, self._draws))
            widths = metric.scale * np.exp(-straightening.bent(centre)[1])
        own = draws[:, is_hyperparameter]
        trials = Trials.about(target, centre, is_hyperparameter, own, widths, self._rng)
        if not (transport := fit_transport(target, trials, widths, most_products)):
            return None
        return self._with_least_pivots(
            transport._replace(straightening=straightening), trials, draws
        )

    def _with_least_pivots(self, transport: Transport, trials: Trials, draws: Floats) -> Transport:
        """Where the density isn't concave a pivot fails, and then the draws give the scale."""
        order = transport.pattern.order
        least = REPARAMETERISATION.least_pivot / transport.widths[order] ** 2
        found = self._coordinates.standardised(
            trials.points, transport._replace(least_pivots=least), are_z=True
        )
        with np.errstate(all="ignore"):
            pivots = np.exp(-2 * found.log_scales)
            fails = ~(pivots > 2 * least)
            variances = np.fmax(draws.var(axis=0), transport.widths**2)[order]
            typical = np.where(fails[0], 1 / variances, pivots[0])
        least = np.where(fails.any(axis=0), typical / 4, least)
        return transport._replace(least_pivots=least)


def _likely_scales(rescaling: Rescaling | None, found: list[Hyperparameter]) -> NDArray[np.intp]:
    """Those that govern the most, by either measure."""
    counts = Counter(rescaling.parents[: rescaling.used].tolist() if rescaling else [])
    counts |= Counter({x.coordinate: round(x.governed) for x in found})
    return np.array([i for i, _ in counts.most_common(REPARAMETERISATION.families)], np.intp)


def _narrowing(z: Floats, gradients: Floats) -> Callable[[Floats], Floats]:
    """What the metric will do about a few stiff directions, such as a soft sum to zero."""
    errors = z + gradients
    errors /= abs(errors).max(axis=1, keepdims=True) + 1
    directions = leading_directions(np.nan_to_num(errors), REPARAMETERISATION.stiff_directions)
    stiffness = np.sort(-(gradients @ directions) / (z @ directions), axis=0)[len(z) // 2]
    changes = np.fmax(stiffness, 1) ** -0.5 - 1
    return lambda rows: rows + (rows @ directions * changes) @ directions.T
