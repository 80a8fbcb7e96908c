"""NUTS's chains, which change to learnt coordinates in warm-up if draws are cheaper there."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.adaptation.convergence import is_stuck, steps_per_effective_draw
from fermiac.mcmc.adaptation.metric import fit_metric
from fermiac.mcmc.adaptation.step_size import WindowAdaptation
from fermiac.mcmc.adaptation.warm_up import Stage
from fermiac.mcmc.chains import Chains
from fermiac.mcmc.kernels.metric import Metric
from fermiac.mcmc.move import Chain, Chunk, Move, Window
from fermiac.mcmc.reparameterisation.hyperparameters import Hyperparameter, find_hyperparameters
from fermiac.mcmc.sampler import Log
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.mcmc.settings.reparameterisation import REPARAMETERISATION
from fermiac.model.parameters import Floats
from fermiac.model.target import Target

if TYPE_CHECKING:
    from fermiac.mcmc.reparameterisation.coordinates import Bijection, Coordinates
    from fermiac.mcmc.reparameterisation.learning import Learning


class Reparameterising(Chains):
    """With a `bijection`, the state and the tuning are in its coordinates. Draws never are."""

    checkpointed: ClassVar[tuple[str, ...]] = (
        "bijection",
        "has_funnel",
        "_rng",
        "_fits",
        "_plain_work",
        "_mapped_work",
        "_plain_tuning",
        "_since_change",
        "_origins",
    )

    def __init__(
        self,
        name: str,
        target: Target,
        move: Move,
        positions: Floats,
        chains: int,
        seed: np.random.SeedSequence,
    ) -> None:
        super().__init__(name, target, move, positions, chains, seed)
        self.bijection: Bijection | None = None
        self._rng = np.random.default_rng(np.append(seed.generate_state(4), 1))
        self._fits = self._since_change = 0
        self._plain_budget = self.budget
        self._plain_work = math.inf
        """For an effective draw in the user's coordinates, when they were left."""
        self._mapped_work = 0.0
        """The same for a map that was given up. Another is tried only if they turn out worse."""
        self._plain_tuning: Any = None
        """The move and the step sizes then."""
        self._origins: dict[str, Any] = {}
        """Of each `Laplace`, by its hyperparameters."""
        self._best_steps = REPARAMETERISATION.best_steps * target.space.dimension**0.25

    @functools.cached_property
    def _coordinates(self) -> Coordinates:
        from fermiac.mcmc.reparameterisation.coordinates import Coordinates  # most fits need none

        return Coordinates(self.target, self.move, self._capacity, self._origins)

    def restore(self, checkpoint: dict[str, Any]) -> None:
        if saved := checkpoint.get("bijection"):
            from fermiac.mcmc.reparameterisation.coordinates import blank_like

            self.bijection = blank_like(saved)
        super().restore(checkpoint)
        self._set_budget()

    def _launch(self, own: tuple[Chain, Log], shared: Any) -> Any:
        if self.bijection is None:
            return super()._launch(own, shared)
        return self._coordinates.run(self.streams, own, shared, self.bijection)

    def _in_own_coordinates(self, window: Window) -> Window:
        if self.bijection is None:
            return super()._in_own_coordinates(window)
        found = self._coordinates.standardised(window.positions, self.bijection)
        return replace(window, positions=found.z, gradients=found.gradient)

    def stuck(self, window: Window) -> NDArray[np.bool_]:
        """Down a funnel the user's density is far higher than elsewhere, and that of z is not."""
        if self.bijection is None:
            return super().stuck(window)
        last = window.positions[:, -KERNELS.windows[0] :]
        found = self._coordinates.standardised(last, self.bijection)
        return is_stuck(Chunk(found.z, found.log_density, {}))

    def stages(self, length: int | None) -> list[Stage]:
        tuning, *rest = stages = super().stages(length)
        if length == 0:
            return stages

        def learn(window: Window) -> bool:
            has_mixed = tuning.learn(window)
            self._since_change += 1
            # New coordinates need two windows of their own.
            has_time = tuning.plan(self.warming.window + 1) is not None
            is_due = self.warming.window >= REPARAMETERISATION.first_window
            if not (has_time and is_due and self._reconsider(window)):
                return bool(has_mixed)
            if length is None:
                self.warming.window = len(KERNELS.early_depths) - 1
            return False

        return [tuning._replace(learn=learn), *rest]

    def _reconsider(self, window: Window) -> bool:
        """Whether it changed the coordinates, given how the chains fared in this window."""
        if self._since_change < 2:
            return False
        seen = self._tuning_chains(window)
        work = steps_per_effective_draw(seen) * self._price(self.bijection)
        if self._fits < REPARAMETERISATION.fits and (self.bijection or work > self._mapped_work):
            with self.target.probing():
                better = (self._refitted if self.bijection else self._fitted)(seen, work)
            if better and len(rows := self._held_by(better, window)):
                window = replace(window, healthy=rows)
                if not self.bijection:
                    self._plain_work = work
                    self._plain_tuning = [self.move.checkpoint(), self.state.own]
                self._change_to(better, window)
                return True
        # In a funnel, a map that works is kept whatever its price.
        least = self._best_steps * self._price(self.bijection) * self.has_funnel
        if self.bijection and work > REPARAMETERISATION.tolerance * max(self._plain_work, least):
            self._fits, self._mapped_work = REPARAMETERISATION.fits - 2, work
            self.move.restore(self._plain_tuning[0])
            self.state = Chain(*_last_draws(window), self._plain_tuning[1])
            self._use(None)
            return True
        return False

    def _fitted(self, window: Window, work: float) -> Bijection | None:
        """A first map, if there is a funnel or an effective draw takes too much `work`."""
        size, metric = self.target.space.dimension, self.move.tuning.metric
        if not self._plain_budget.affords(size, REPARAMETERISATION.probing):
            return None
        found = find_hyperparameters(self.target, _later_draws(window), metric, self._rng)
        # Without hyperparameters the map is only a mass matrix, and a small one is dense already.
        is_large = size > KERNELS.dense_up_to
        is_simple = not (is_large or any(x.governed > REPARAMETERISATION.few for x in found))
        # No map can do better than to make the target a standard normal.
        gain = work / (self._best_steps * self._least_price(found))
        is_slow = gain > REPARAMETERISATION.least_gain[is_simple]
        self.has_funnel |= any(x.makes_a_funnel for x in found)
        if not (is_slow or self.has_funnel):
            return None
        return self._best(self._learning(window), found, metric, work, math.inf)

    def _refitted(self, window: Window, work: float) -> Bijection | None:
        """A better map, if this one is slow or fails where the draws now reach."""
        assert self.bijection is not None
        gain = work / (self._best_steps * self._price(self.bijection))
        is_slow = gain > REPARAMETERISATION.least_gain[0] ** 2
        if not (is_slow or self._since_change == 2):
            return None
        learning = self._learning(window)
        misfit, is_even = learning.misfit(self.bijection)
        if is_even and not is_slow:
            return None
        window = learning.window
        old = Metric.diagonal(self.bijection.widths)
        metric = fit_metric(old, window.positions, window.gradients, window.walls)
        draws, is_rescaled = _later_draws(window), misfit == math.inf
        found = [] if is_rescaled else find_hyperparameters(self.target, draws, metric, self._rng)
        return self._best(learning, found, metric, work, misfit - REPARAMETERISATION.better)

    def _best(
        self,
        learning: Learning,
        found: list[Hyperparameter],
        metric: Metric,
        work: float,
        misfit: float,
    ) -> Bijection | None:
        """A map that promises more than the present one does with this `misfit`."""
        self._fits += 1
        price = self._least_price(found)
        best, least = None, self._forecast(self.bijection, misfit)
        for bijection in learning.maps(
            found, metric, self._most_products(price, work), self.bijection
        ):
            its_misfit, is_even = learning.misfit(bijection)
            if (forecast := self._forecast(bijection, its_misfit)) < least:
                best, least, misfit = bijection, forecast, its_misfit
            is_unbeatable = least < self._best_steps * price * REPARAMETERISATION.least_gain[0]
            if (is_even and its_misfit < REPARAMETERISATION.useless) or (
                is_unbeatable and bijection.gradients == 1
            ):
                break
        if misfit < REPARAMETERISATION.poor:
            return best
        is_useful = misfit < REPARAMETERISATION.useless or least < work
        return learning.rescaling(found, metric, self.bijection) or (best if is_useful else None)

    def _most_products(self, least_price: float, work: float) -> float:
        """In a factorisation that leaves a map something to gain, and is soon planned."""
        most = work / (self._best_steps * REPARAMETERISATION.least_gain[0])
        spare = max(most - least_price, REPARAMETERISATION.tolerance * least_price)
        always, each = REPARAMETERISATION.ordering
        planned = max(always, self.evaluations * self._plain_budget.cost / each)
        return min(spare / REPARAMETERISATION.work[0], planned)

    def _forecast(self, bijection: Bijection | None, misfit: float) -> float:
        """The work for an effective draw."""
        return float(self._best_steps * self._price(bijection) * math.exp(misfit / 2))

    def _learning(self, window: Window) -> Learning:
        from fermiac.mcmc.reparameterisation.learning import Learning

        with_gradients = functools.partial(super()._in_own_coordinates, window)
        return Learning(self._coordinates, _later_draws(window), with_gradients, self._rng)

    def _held_by(self, bijection: Bijection, window: Window) -> NDArray[np.intp]:
        """The healthy chains at whose draws it doesn't overflow; or none, if they are too few.

        None either if it leaves many far from standard, as when they are in other modes.
        """
        found = self._coordinates.standardised(window.positions[window.healthy], bijection)
        steepest = REPARAMETERISATION.steepest / bijection.own_widths
        holds = ((abs(found.gradient) < steepest).all(2) & np.isfinite(found.log_density)).all(1)
        if (is_latent := ~getattr(bijection, "is_hyperparameter", np.True_)).any():
            square, share = REPARAMETERISATION.astray
            squares = abs(found.z[:, -1, is_latent]).clip(max=1e100) ** 2
            holds &= (squares.mean(axis=1) > square + 8 / is_latent.sum()).mean() <= share
        return np.asarray(window.healthy[holds & (holds.mean() > 0.5)])

    def _change_to(self, bijection: Bijection, window: Window) -> None:
        found = self._coordinates.standardised(_last_draws(window)[0], bijection)
        adaptation = self.move.adaptation
        assert isinstance(adaptation, WindowAdaptation)
        adaptation.restart(bijection.own_widths)
        self.state = Chain(found.z, found.log_density, adaptation.initial(len(found.z)))
        self._use(bijection)
        self._adapt(window)

    def _use(self, bijection: Bijection | None) -> None:
        self.bijection, self._since_change = bijection, 0
        self.has_funnel |= getattr(bijection, "governed", 0) > REPARAMETERISATION.funnel[1]
        self._set_budget()

    def _set_budget(self) -> None:
        gradients = self.bijection.gradients if self.bijection else 1
        self.budget = replace(self._plain_budget, cost=self._price(self.bijection) / gradients)

    def _price(self, bijection: Bijection | None) -> float:
        """The work of one leapfrog step."""
        further = (
            3 * self.target.budget.cost * (bijection.gradients - 1) + bijection.work
            if bijection
            else 0
        )
        return self._plain_budget.cost + further

    def _least_price(self, found: list[Hyperparameter]) -> float:
        """Of a step in a `Transport` with these hyperparameters, and nothing to factorise."""
        further = 2 * 3 * self.target.budget.cost * bool(found)
        return (
            self._plain_budget.cost
            + further
            + REPARAMETERISATION.work[2] * self.target.space.dimension
        )

    def prepare_retry(self, diverged: bool) -> str:
        self._fits, self._plain_work, self._mapped_work = 0, math.inf, 0.0
        return super().prepare_retry(diverged)


def _later_draws(window: Window) -> Floats:
    """Some of the second half's, as rows, in order of density."""
    count, size = window.positions.shape[1:]
    later = slice(count // 2, None, -(-count // 2 // KERNELS.windows[2]))
    order = window.log_densities[:, later].argsort(axis=None)
    return window.positions[:, later].reshape(-1, size)[order]


def _last_draws(window: Window) -> tuple[Floats, Floats]:
    """The position and log density of each chain, or of a healthy one in place of a stuck one."""
    rows = np.arange(len(window.positions))
    rows = np.where(np.isin(rows, window.healthy), rows, np.resize(window.healthy, len(rows)))
    return window.positions[rows, -1], window.log_densities[rows, -1]
