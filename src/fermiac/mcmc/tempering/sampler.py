"""Parallel tempering from a fitted reference (Surjanovic, Syed, Bouchard-Côté, Campbell 2022)."""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fermiac.backends.kernel import Kernel, Streams
from fermiac.errors import InputError
from fermiac.mcmc.adaptation.warm_up import Stage
from fermiac.mcmc.checks.mode_weights import ModeWeights
from fermiac.mcmc.method import Method
from fermiac.mcmc.methods.metropolis import Metropolis
from fermiac.mcmc.methods.nuts import NUTS
from fermiac.mcmc.move import Chunk, Plan
from fermiac.mcmc.sampler import Log, Logged, Sampler
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.mcmc.tempering import schedule
from fermiac.mcmc.tempering.adaptation import LadderAdaptation
from fermiac.mcmc.tempering.ladder import Ladder, Rung, Scanner, Sums, Tuning
from fermiac.mcmc.tempering.reference import Reference
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.exploration import are_too_many
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.starts import Starts
from fermiac.results.estimate import Estimate
from fermiac.tracing.control import ambient
from fermiac.tracing.random import Generator
from fermiac.tracing.trees import tree_map


@dataclass(frozen=True)
class Tempering(Method):
    """Non-reversible parallel tempering, for densities with several modes. It tunes itself.

    Each chain is the top of a ladder of densities, from a fitted mixture to the target. The draws'
    `log_evidence` is the log of the density's integral, with its standard error. It takes up to 500
    parameters, integers included, with or without a gradient. It has no parameters of its own.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> def logp(x):
    ...     return np.logaddexp(-((x + 10) ** 2), np.log(4) - (x - 10) ** 2)
    >>> draws = fm.sample(logp, 0.0, method=fm.Tempering(), seed=1)
    >>> print(f"{np.mean(draws['x'] > 0):.1f} {draws.log_evidence.value:.1f}")
    0.8 2.2
    """

    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        if target.space.dimension > SAMPLERS.most_dimensions:
            raise InputError(
                f"Tempering takes up to {SAMPLERS.most_dimensions} parameters, not "
                f"{target.space.dimension:,}; leave method= out"
            )
        if target.space.discrete.any() and target.compiled:  # no search has been made yet
            from fermiac.mcmc.gibbs.jumps import pilot_starts

            starts = pilot_starts(target, starts, np.random.SeedSequence(seed.generate_state(4)))
        return Ladders(target, starts, chains, seed)


class Ladders(Sampler):
    """Independent ladders. A chain's draws are whatever lies on the top rung of one."""

    weighs_modes = True
    checkpointed = (
        *("state", "streams", "rng", "tuning", "betas", "reference", "has_too_many_modes"),
        *("move", "adaptation", "budget", "_rows", "_evaluations_per_scan", "_problems", "_note"),
    )

    def __init__(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> None:
        super().__init__("Tempering", target, chains)
        if len(starts.modes) == 1 and starts.modes[0].overshadowed:
            starts = replace(starts, modes=[])  # the reference must cover all of the starts
        self._size, self.rng = target.space.dimension, np.random.default_rng(seed)
        self.lanes = max(chains, SAMPLERS.fewest_ladders)
        # An integer is the rounding of a continuous coordinate, which has no gradient.
        is_smooth = not (target.why_no_gradient or target.space.discrete.any())
        local = NUTS(max_depth=SAMPLERS.depths[1] - 2) if is_smooth else Metropolis()
        self.move = local.move(target.space, np.ones(self._size))
        # One step size has to serve every mode, so NUTS is as careful as on a retry.
        self.move.adaptation.prepare_retry(diverged=False)
        self.move.adaptation.freeze(None, None)
        guess = Mode(starts.positions[0], 0.0, starts.widths, 0.0)
        self.reference, self.has_too_many_modes = Reference.at(starts.modes or [guess]), False
        self.include([])
        self._rows, self._note, self._problems = 0, "", list[str]()
        self._kernels = defaultdict[int, Kernel](functools.partial(Kernel, self._run))
        self.place(starts.positions[:, None])
        self.adaptation = LadderAdaptation(self, starts)

    def include(self, modes: list[Mode]) -> None:
        """Too many get one component in all, since more would favour those that were found."""
        if modes:
            self.reference.include(modes)
        if are_too_many(self.target, self.reference.modes):
            first, *others = self.reference.modes
            whole = replace(first, ridge=[mode.position for mode in others])
            self.reference, self.has_too_many_modes = Reference.at([whole]), True

    def place(self, positions: Floats, betas: Any = (0.0, 1.0)) -> None:
        """New ladders, from positions (ladder, any number of rungs, dimension)."""
        lanes, given = positions.shape[:2]
        values = self.target.evaluate(positions.reshape(-1, self._size)).reshape(lanes, given)
        rows = np.arange(SAMPLERS.most_rungs) % given
        zeros, counts = np.zeros((lanes, len(rows))), np.zeros(lanes, int)
        rungs = Rung(positions[:, rows], values[:, rows], zeros, zeros > 0)
        step_sizes = np.tile(self.move.adaptation.initial(len(rows)), (lanes, 1))
        self.state = Ladder(rungs, step_sizes, counts, counts, Sums(*[zeros] * 5))
        self.streams = Streams.new(np.random.SeedSequence(int(self.rng.integers(2**63))), lanes)
        self.betas, self._evaluations_per_scan = np.array(betas), 0.0
        self.tune()
        self.tune(np.diff(betas) * np.median(self.state.rungs.log_ratio[:, len(betas) - 1]))

    def tune(
        self,
        log_steps: Floats | float = 0.0,
        *,
        broad_weight: float = SAMPLERS.broad_weight,
        swaps: bool = True,
        rate: float = 0.0,
    ) -> None:
        """Take up the reference and the betas as they are now, and start the sums again."""
        top, size, rungs = len(self.betas) - 1, self._size, self.state.rungs
        components = self.reference.components()
        mixture = components.joined(
            self.reference.broad(self.target.space.transformed), broad_weight
        )
        if mixture.size > self._rows:  # room to grow, since each size of table is compiled anew
            most = 2 * max(len(self.reference.parts), SAMPLERS.reference_components)
            self._rows = 1 << max(most, mixture.size).bit_length()
        betas, padded = np.ones(SAMPLERS.most_rungs), np.zeros(SAMPLERS.most_rungs)
        betas[: top + 1], padded[:top] = self.betas, log_steps
        moves = 1 if self.move.uses_gradient else 1 + size // 3
        local = self.move.tuning._replace(rate=rate)
        self.tuning = Tuning(mixture, components, top, betas, padded, swaps, moves, local)

        log_q, used = np.zeros_like(rungs.log_target), rungs.position[:, : top + 1]
        log_q[:, : top + 1] = mixture.log_densities(used.reshape(-1, size)).reshape(-1, top + 1)
        self.state = Ladder(
            rungs._replace(log_reference=log_q, rising=np.zeros_like(rungs.rising)),
            self.state.step_sizes,
            *tree_map(np.zeros_like, self.state[2:]),
        )
        terms = components.size + 1 + mixture.size * (top - 0.7) / top
        work = terms * (2 * size**2 + 60) + self.move.work * (size + 8)
        budget = self.target.budget.with_overhead(work, times=3 if self.move.uses_gradient else 1)
        self.budget = budget.with_overhead(0, times=SAMPLERS.waiting)

    @property
    def log_steps(self) -> Floats:
        return np.asarray(self.tuning.log_steps[: self.tuning.top])

    def tops(self) -> Floats:
        return np.asarray(self.state.rungs.position[:, len(self.betas) - 1])

    def advance(self, count: int, thin: int) -> Chunk:
        return Chunk(*tree_map(lambda x: x[: self.chains], self.scan(count, thin).arrays()))

    @property
    def _capacity(self) -> int:
        return int(np.clip(KERNELS.chunk_entries // (self._size + 8), 8, 256))

    def scan(self, count: int, thin: int) -> Chunk:
        """As `advance`, for all the ladders."""
        lanes, tuning = len(self.streams), self.tuning
        allowed = self.budget.scaled(self.layout.scale).evaluations(SAMPLERS.chunk)
        each = self._evaluations_per_scan or 8 * len(self.betas)
        # Steps may shrink as they adapt, so warm-up looks at its costs often.
        count = min(count, 8 + int(self.state.scans[0])) if tuning.local.rate else count
        count = int(min(count, self._capacity, max(allowed / (lanes * thin * each), 1)))
        tuning = tuning._replace(
            reference=tuning.reference.padded(self._rows),
            components=tuning.components.padded(self._rows),
        )
        with self.target.probing():
            self.state, log, stacks = self._kernels[self._rows](
                self.streams, (self.state, self.new_log(lanes)), (tuning, count, thin)
            )
        self._evaluations_per_scan = log.evaluations.mean() / (count * thin)
        self.read_log(log)
        return Chunk(*tree_map(lambda x: x[:, :count], stacks))

    def _run(self, rng: Generator, own: tuple[Ladder, Log], shared: Any) -> Any:
        (ladder, log), (tuning, count, thin) = own, shared
        density = Logged(self.target, log)
        scanner = Scanner(rng, density, self.move if self.move.uses_gradient else None, tuning)
        with ambient(density):
            ladder, stacks = scanner.run(ladder, Plan(count, thin, self._capacity))
        return ladder, density.value, stacks

    def read_log(self, log: Log) -> None:
        """The reference reaches wild points, so a fault counts only as far out as the draws are."""
        if not np.isfinite(log.odd_value).all():
            components = self.tuning.components
            with np.errstate(all="ignore"):
                bulk = components.log_coefficients.min() - self._size / 2 - self._size**0.5 - 3
                edge = min(bulk, components.log_densities(self.tops()).min())
                near = components.log_densities(log.odd_position) > edge
            log = log._replace(odd_value=np.where(near, log.odd_value, 0.0))
        super().read_log(log)
        # While probing, an exception of the user's function gave NaN. Here it must be heard.
        if np.isnan(log.odd_value).any() and self.nan_at is not None and self.budget.calls_python:
            self.target.call(self.nan_at)

    def stages(self, length: int | None) -> list[Stage]:
        return self.adaptation.stages(length)

    def prepare_retry(self, diverged: bool) -> str:
        # Where calls are expensive, ladders that never once connected aren't worth a retry.
        is_hopeless = self.budget.calls_python and not self.state.round_trips.any()
        if is_hopeless or self.adaptation.effort > 1:
            return ""
        self.adaptation.effort = SAMPLERS.retry_effort
        return self.move.adaptation.prepare_retry(diverged) or "a longer warm-up"

    def shortfall(self, draws: Chunk, goal: float) -> list[tuple[float, str]]:
        trips, needed = (
            int(self.state.round_trips[: self.chains].sum()),
            SAMPLERS.round_trips * goal,
        )
        notes = [
            f"Each chain is the top of {len(self.betas)} rungs; they made {trips:,} round trips."
        ]
        advice = "Run for longer, or reparametrise so that the modes are nearer to normal."
        faults, reference = [], self.reference
        if len(reference.modes) > 1:
            labels = reference.labels(draws.positions)
            weights = ModeWeights(self.target.space, reference.modes, labels)
            faults, notes = weights.shortfall(goal, advice), [weights.note("tempered"), *notes]
        if self.has_too_many_modes:
            notes.insert(0, "Found too many modes to list, and tempered to weigh them.")
        if trips < needed:
            problem = (
                f"The ladders made only {trips:,} round trips from the reference to the target, "
                f"short of {needed:,.0f}, so neither the weights of any modes nor the evidence can "
                f"be trusted. {advice}"
            )
            faults.append((needed / max(trips, 1), problem))
        others, self._note = [note for note in self.notes if note != self._note], " ".join(notes)
        self.notes, self._problems = [*others, self._note], [problem for _, problem in faults]
        return faults

    def log_evidence(self) -> Estimate:
        return Estimate(
            schedule.log_steps(self.state.sums, self.log_steps).sum(),
            schedule.evidence_error(self.state.sums, self.tuning.top),
            evaluations=self.evaluations,
            method="bridge sampling",
            problems=list(self._problems),
            compiled=self.target.compiled,
            degrees_of_freedom=len(self.streams) - 1,
        )
