"""Fits the proposal of `Fitted` to its chains, and tunes its Crank-Nicolson steps.

The proposal is a mixture that is fitted to the draws, with three kinds of defensive components: a
wide copy of the fit, one for any gap that the proposals so far have shown in it, and one at each of
several modes. For a density that is nearly normal, one component and a surrogate take their place.
"""

import numpy as np

from fermiac.mcmc.adaptation.convergence import have_mixed
from fermiac.mcmc.fitted.kernel import Mask, Points, Tuning
from fermiac.mcmc.fitted.surrogate import fitted_surrogate
from fermiac.mcmc.move import Chunk, Window
from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.model.parameters import Floats
from fermiac.model.state import Stateful
from fermiac.numerics.density import Density
from fermiac.numerics.incremental import IncrementalMixture, component_for_gap
from fermiac.numerics.mixture import Mixture
from fermiac.numerics.mixture_fit import cross_validated_refit, refit
from fermiac.numerics.modes.starts import Starts
from fermiac.numerics.settings import NUMERICS
from fermiac.results.autocorrelation import effective_size
from fermiac.results.weighted import normalised


def adapted_step_sizes(step_sizes: Floats, is_sparse: Mask, probabilities: Floats) -> Floats:
    """Each kind of step follows its own acceptance (Robbins and Monro 1951)."""
    excess = np.bincount(is_sparse, probabilities - SAMPLERS.local_accept, 2)
    return np.clip(step_sizes * np.exp(2 * excess / len(is_sparse)), 1e-30, SAMPLERS.longest_step)


class ProposalAdaptation(Stateful):
    checkpointed = ("tuning", "fit", "has_gap", "steps_per_draw", "_last", "_proposed", "_accepted")

    def __init__(self, starts: Starts) -> None:
        self._anchors = _anchors(starts) if len(starts.modes) > 1 else None
        if starts.modes:
            self.fit = Mixture.at_modes(starts.modes, even=0)
        else:
            widths = np.maximum(starts.widths, starts.positions.std(axis=0))
            self.fit = Mixture.of([1], [np.median(starts.positions, axis=0)], [np.diag(widths**2)])
        self._tune(gap=None, acceptance=0.1 if starts.modes else 0.0)
        self.steps_per_draw = 1.0
        self._forget()

    def _forget(self) -> None:
        self._last: list[Floats] = []
        """The positions and log densities of the last window."""
        self._proposed: list[tuple[Floats, ...]] = []
        """For each recent block: the independence proposals, and the logs of p and p / q there."""
        self._accepted: list[float] = []
        """Their mean acceptance, for each block of this window."""

    def _tune(self, gap: Mixture | None, acceptance: float) -> None:
        mixture, self.has_gap = _defended(self.fit, SAMPLERS.defensive_weight), gap is not None
        if gap:
            mixture = mixture.joined(gap, SAMPLERS.gap_weight)
        if self._anchors:
            mixture = mixture.joined(self._anchors, SAMPLERS.anchor_weight)
        self.tuning = Tuning(mixture, _schedule(acceptance))

    def observe(self, steps: Chunk, proposed: Points) -> None:
        """Take note of a block."""
        self._proposed = [*self._proposed, proposed[:3]][-SAMPLERS.remembered_blocks :]
        probabilities = steps.reports["acceptance_rate"][:, self.tuning.is_independent]
        self._accepted = [*self._accepted, float(probabilities.mean())]

    def adapt(self, window: Window, thin: int) -> bool:
        """Refit the proposal. Returns whether further warm-up would not repay its cost."""
        positions, size = window.positions[window.healthy], window.positions.shape[2]
        # Where the fit's tails are too light, most proposals succeed and yet some chains stick.
        efficiency = _ess(window.positions) / (thin * window.log_densities.size)
        acceptance = min(float(np.mean(self._accepted)), 3 * efficiency)
        is_good, mixed = acceptance > SAMPLERS.good_fit, have_mixed(window)
        if mixed and self._last:
            positions = np.concatenate([self._last[0], positions], axis=1)
        self._last, self._accepted = [window.positions, window.log_densities], []

        points, ess = positions.reshape(-1, size), _ess(positions)
        self.steps_per_draw = thin * len(points) / ess
        points = points[:: int(len(points) / (4 * max(ess, 10 * size))) + 1]
        may_split = ess > NUMERICS.points_per_dimension * size * self.fit.size
        most = 0 if is_good else min((1 + may_split) * self.fit.size, SAMPLERS.most_components)
        self.fit, gain = cross_validated_refit(self.fit, points, np.ones(len(points)), most)
        self._tune(component_for_gap(self.fit, *self._proposals()) if mixed else None, acceptance)
        return mixed and gain < SAMPLERS.small_gain and (is_good or ess > 150 + 30 * size)

    def settle_if_near_normal(self, logarithmic: Mask) -> bool:
        """After `adapt`: whether one component and a surrogate account for all the proposals."""
        points, _, log_weights = proposals = self._proposals()
        if self._anchors or not np.isfinite(log_weights.max()):
            return False
        # Uneven weights show that the proposals missed some mass, of which no fit to them can tell.
        weights = normalised(log_weights)
        if len(weights) * (weights @ weights) * SAMPLERS.even_weights > 1:
            return False
        centre, scale = self.fit.moments()
        with np.errstate(all="ignore"):
            fit = refit(Mixture.of([1], [centre], [scale]), points, weights)
            # Mass near a wall has a long exponential tail on a logarithmic scale.
            scale = fit.scales[0]
            shares = SAMPLERS.long_tail * logarithmic / np.maximum(scale.diagonal(), 1)
            mixture = _defended(fit, SAMPLERS.screened_weight, scale * shares @ scale)
            surrogate, efficiency = fitted_surrogate(fit, mixture, *proposals)
        if not efficiency > SAMPLERS.near_normal:
            return False
        self.fit, self.has_gap, self.steps_per_draw = fit, False, 1 / efficiency
        self.tuning = Tuning(mixture, _schedule(efficiency), surrogate)
        return True

    def _proposals(self) -> list[Floats]:
        return [np.concatenate(column) for column in zip(*self._proposed, strict=True)]

    def freeze(self, density: Density, rng: np.random.Generator) -> Floats | None:
        """End warm-up. Returns a place whose mass is still out of the proposal's reach, if any.

        The chains may have seen only a part of a density that is far from normal, so the proposal
        is then extended outwards.
        """
        is_far_from_normal = self.fit.size > 1 or self.has_gap
        unreached = self._extend(density, rng) if self._last and is_far_from_normal else None
        self._forget()
        return unreached

    def _extend(self, density: Density, rng: np.random.Generator) -> Floats | None:
        points, log_densities = self._last[0].reshape(-1, density.dimension), self._last[1].ravel()
        log_weights = np.fmax(self._proposals()[2], -np.inf)
        log_evidence = np.logaddexp.reduce(log_weights) - np.log(len(log_weights))
        if not (np.isfinite(log_evidence) and (np.ptp(points, axis=0) > 0).all()):
            return None
        growing = IncrementalMixture(
            density, self.tuning.mixture, points, log_densities, log_evidence
        )
        unreached = growing.grow(1 + self.fit.size, rng)
        self.tuning = self.tuning._replace(mixture=growing.mixture)
        return unreached


def _defended(fit: Mixture, weight: float, more: Floats | float = 0.0) -> Mixture:
    stretched = Mixture.of(fit.weights, fit.centres, fit.scales + more, fit.degrees_of_freedom)
    return fit.joined(stretched.widened(1 + 1.5 / fit.centres.shape[1] ** 0.5), weight)


def _schedule(acceptance: float) -> Mask:
    """Which steps of a block are independence proposals."""
    count = next(count for least, count in SAMPLERS.independent if acceptance >= least)
    return np.arange(SAMPLERS.block) * count % SAMPLERS.block < count


def _anchors(starts: Starts) -> Mixture:
    """A component at each mode, and one for the ridges and shoulders between many of them."""
    at_modes = Mixture.at_modes(starts.modes, even=1)
    centre, scale = at_modes.moments()
    between = Mixture.of([1], [centre], [2 * np.diag(scale.diagonal())])
    return at_modes.joined(between, at_modes.size / (at_modes.size + 8))


def _ess(positions: Floats) -> float:
    """The harmonic mean of the coordinates' effective sample sizes, and at least one a chain."""
    with np.errstate(all="ignore"):
        standard = (positions - positions.mean(axis=(0, 1))) / positions.std(axis=(0, 1))
    each = effective_size(np.nan_to_num(standard).transpose(2, 0, 1))
    chains, steps, _ = positions.shape
    # A coordinate that never moved would count in full.
    each = np.where(np.isfinite(standard[0, 0]), each, 1)
    return float(np.clip(1 / np.mean(1 / each), chains, chains * steps))
