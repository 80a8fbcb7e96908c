"""The default where the search found relabellings, or modes that may not be far apart.

Ordinary chains start in every mode that was found, and their draws are put in one labelling. Often
they pass freely between the modes, and nothing more is needed. If warm-up shows that they don't,
a sampler that can weigh the modes takes over: tempering, or chains on the `Overlay` of them all.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.adaptation.convergence import have_mixed
from fermiac.mcmc.adaptation.warm_up import Stage
from fermiac.mcmc.checks.mode_weights import ModeWeights, labels_of
from fermiac.mcmc.default import default_method
from fermiac.mcmc.folding.targets import Aligned, OneLabelling, Overlay
from fermiac.mcmc.method import Method
from fermiac.mcmc.move import Chunk, Window
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.folding import FOLDING
from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.mixture import laplace_weights
from fermiac.numerics.modes.starts import Starts
from fermiac.results.estimate import Estimate


class Folded(Method):
    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        return FoldedChains(target, starts, chains, seed)


def _of_the_inner(name: str) -> Any:
    """An attribute that is read from the sampler at work, and set on both."""

    def set_on_all(self: FoldedChains, value: Any) -> None:
        for sampler in self.samplers:
            setattr(sampler, name, value)

    return property(lambda self: getattr(self.inner, name), set_on_all)


class FoldedChains(Sampler):
    weighs_modes = True
    checkpointed = ("samplers", "are_apart", "_rng", "_weights_note")

    name, layout, budget = _of_the_inner("name"), _of_the_inner("layout"), _of_the_inner("budget")
    warming, walls = _of_the_inner("warming"), _of_the_inner("walls")
    steps_per_draw, has_funnel = _of_the_inner("steps_per_draw"), _of_the_inner("has_funnel")
    nan_at, nan_gradient_at = _of_the_inner("nan_at"), _of_the_inner("nan_gradient_at")

    def __init__(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> None:
        self.target, self.chains = target, chains
        self._labelling, self._modes = starts.labelling, starts.modes
        self._overlay: Overlay | None = None
        self._rng = np.random.default_rng(np.random.SeedSequence(seed.generate_state(4)))
        self.are_apart, self._weights_note = False, ""
        plain = replace(starts, labelling=None, may_be_one=False)
        one, first = replace(plain, modes=starts.modes[:1]), target
        if starts.labelling and len(starts.modes) > 1:  # so that one metric suits all the chains
            one.positions = starts.labelling.aligned(target.space, one.positions, one.modes[0])
        if starts.labelling and starts.modes and not target.why_no_gradient:
            aligned = Aligned(target, starts.labelling, one.modes[0])
            first = aligned if len(aligned.held) else target
        self.samplers = [default_method(first, one).sampler(first, one, chains, seed)]
        if len(starts.modes) > 1:
            base = OneLabelling(target, starts.labelling) if starts.labelling else target
            plain = replace(plain, positions=self._ordered(starts.positions))
            if starts.are_rough:
                base = self._overlay = Overlay(base, starts.modes)
                plain = replace(plain, positions=base.folded(plain.positions), modes=[])
            self.samplers.append(default_method(base, plain).sampler(base, plain, chains, seed))
        self.warming = self.inner.warming

    @property
    def inner(self) -> Sampler:
        return self.samplers[self.are_apart]

    @property
    def evaluations(self) -> int:  # type: ignore[override]
        first, *others = (sampler.evaluations for sampler in self.samplers)
        return first + sum(others) * (len(self._modes) if self._overlay else 1)

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        labelling = [self._labelling.note(self.target.space)] if self._labelling else []
        return [*labelling, *filter(None, [self._weights_note]), *self.inner.notes]

    def _declared(self) -> list[str]:
        """The rest is the inner samplers'."""
        return list(self.checkpointed)

    def stages(self, length: int | None) -> list[Stage]:
        first, *others = self.samplers
        stages = [self._watched(self._of(first, stage)) for stage in first.stages(length)]
        return stages + [self._of(x, stage) for x in others for stage in x.stages(length)]

    def _of(self, sampler: Sampler, stage: Stage) -> Stage:
        """It is passed over unless that sampler is at work."""
        return stage._replace(
            plan=lambda index: stage.plan(index) if sampler is self.inner else None,
            draw=stage.draw or sampler.advance,
        )

    def _watched(self, stage: Stage) -> Stage:
        def learn(window: Window) -> bool:
            is_done, length = stage.learn(window), window.positions.shape[1]
            ordered = replace(window, positions=self._ordered(window.positions))
            if len(self.samplers) > 1 and (is_done or length >= FOLDING.telling):
                self.are_apart = self._stay_apart(self._labels(ordered.positions))
            # Chains whose labels switch need only agree once those are put in order.
            is_long = length >= (FOLDING.wandering if len(self.samplers) > 1 else FOLDING.telling)
            switched = is_long and ordered.positions is not window.positions
            return bool(is_done or self.are_apart or (switched and have_mixed(ordered)))

        return stage._replace(learn=learn)

    def _stay_apart(self, labels: NDArray[np.intp]) -> bool:
        """Whether chains seldom enter or leave some mode, or have all left one of real mass."""
        inside = labels[..., None] == np.arange(len(self._modes))
        shares, within = inside.mean(axis=(0, 1)), inside.var(axis=1).mean(axis=0)
        is_lost = (shares == 0) & (laplace_weights(self._modes) > FOLDING.promised)
        is_held = np.minimum(shares, 1 - shares) > 0.5 / len(labels)
        return bool(
            (is_lost | (is_held & (within < FOLDING.crossing * shares * (1 - shares)))).any()
        )

    def _ordered(self, positions: Floats) -> Floats:
        if not self._labelling:
            return positions
        return self._labelling.ordered(self.target.space, positions)

    def _labels(self, positions: Floats) -> NDArray[np.intp]:
        if self._overlay:
            return self._overlay.cells.labels(positions)
        return labels_of(self._modes, positions)

    def advance(self, count: int, thin: int) -> Chunk:
        chunk = self.inner.advance(count, thin)
        if isinstance(aligned := self.inner.target, Aligned):
            values = chunk.log_densities - aligned.log_weight(chunk.positions)
            chunk = replace(chunk, log_densities=values)
        if not (self.are_apart and self._overlay):
            return replace(chunk, positions=self._ordered(chunk.positions))
        chains, length, size = chunk.positions.shape
        uniforms = self._rng.random((length, chains)).T  # the same however a run is divided
        with self.target.probing():
            points, values = self._overlay.unfolded(
                chunk.positions.reshape(-1, size), uniforms.ravel()
            )
        return Chunk(
            points.reshape(chains, length, size), values.reshape(chains, -1), chunk.reports
        )

    def shortfall(self, draws: Chunk, goal: float) -> list[tuple[float, str]]:
        if len(self._modes) < 2 or (self.inner.weighs_modes and self.are_apart):
            return self.inner.shortfall(draws, goal)
        weights = ModeWeights(self.target.space, self._modes, self._labels(draws.positions))
        if self.are_apart:
            self._weights_note = weights.note("laid them over one another")
        advice = "Run for longer, or give bounds that keep one of them."
        return weights.shortfall(goal if self.are_apart else SAMPLERS.least_mode_ess, advice)

    def log_evidence(self) -> Estimate | None:
        evidence = self.inner.log_evidence()
        if evidence is not None and self._labelling and self.are_apart:
            return replace(evidence, value=evidence.value + math.lgamma(self._labelling.size + 1))
        return evidence

    def prepare_retry(self, diverged: bool) -> str:
        if len(self.samplers) > 1 and not (self.are_apart or diverged):
            self.are_apart = True
            return "a method that weighs the modes"
        return self.inner.prepare_retry(diverged)

    def may_miss_a_neck(self) -> bool:
        return self.inner.may_miss_a_neck()

    def problems(self) -> list[str]:
        return self.inner.problems()

    def restore(self, checkpoint: dict[str, Any]) -> None:
        super().restore(checkpoint)
        self.warming = self.inner.warming
