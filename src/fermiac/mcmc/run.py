"""Keeps drawing until the draws are good enough, or until it is plain that they won't be."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fermiac.backends.kernel import Stopwatch
from fermiac.backends.memory import limit, reserved
from fermiac.backends.threads import copy_into
from fermiac.mcmc import many_chains
from fermiac.mcmc.chains import joined
from fermiac.mcmc.checks.convergence import ConvergenceCheck, FullDiagnostics
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.sampler import Sampler
from fermiac.model.progress import Progress
from fermiac.results.draws import Draws
from fermiac.tracing.trees import tree_map

_FIRST_LOOK = 256  # draws' worth of steps in each chain
_FIRST_LOOK_AT_CALLS = 64
_UNTHINNED = 2000  # draws in each chain, or more for a high goal; beyond it they are thinned
_WIDE = 256  # parameters, whose draws may cost as much to keep and judge as to make
_WIDE_DRAWS_PER_ESS = 1.75  # thinning to this many loses an eighth of the ESS at most
_MANY_PAGES = 1 << 18  # bytes
_MARGIN = 1.1
_MOST_GROWTH = 8.0
_JUDGING_WORK = 5000  # several times the cost of diagnosing one value
_PATIENT_WORK = 1.2e11  # a few seconds, for a goal of 1,000
_PATIENT_EVALUATIONS = 60_000  # for each effective draw, however costly they are
_PATIENT_CALLS = 1500  # the same, for a function called as it is
_TRIAL_EVALUATIONS = 1_000_000
_TRIAL_CALLS = 120_000
_MOST_ATTEMPTS = 3
_EXACTING_WORK = 5e10  # until then, R-hat must be under 1.01 even where chance would excuse more
_EXACTING_CALLS = 45_000


@dataclass
class Clock:
    """Seconds in each stage, with tracing and compiling counted apart."""

    watch: Stopwatch
    warmup: float = 0.0
    sampling: float = 0.0

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter() - self.watch.compiling
        try:
            yield
        finally:
            spent = time.perf_counter() - self.watch.compiling - start
            setattr(self, name, getattr(self, name) + spent)

    def seconds(self) -> dict[str, float]:
        return {"compile": self.watch.compiling, "warmup": self.warmup, "sampling": self.sampling}


class Run:
    """The draws so far stay in `chunks`, whatever interrupts it."""

    stores_blobs = False

    def __init__(self, sampler: Sampler, clock: Clock, progress: Progress, thin: int) -> None:
        self.sampler, self.clock, self.progress, self.thin = sampler, clock, progress, thin
        self.chunks: list[Chunk] = []
        self.verdict: ConvergenceCheck | None = None
        """On the draws in `chunks`, if they have been judged."""
        self.attempt, self._first_thin = 1, thin
        self._buffer: Any = None
        self._wanted = self._likely = 0

    @property
    def length(self) -> int:
        return sum(chunk.positions.shape[1] for chunk in self.chunks)

    def whole(self) -> Chunk:
        if len(self.chunks) > 1:
            self.chunks = [joined(self.chunks)]
        return self.chunks[0]

    def completed(self, held: Draws, whole: bool) -> Draws:
        """The run's result, given that of the draws in `chunks`."""
        return held

    def of_length(self, draws: int, warmup: int | None) -> None:
        self._warm_up(warmup)
        with self.clock.stage("sampling"):
            self._extend(draws)
            self._judge(None)

    def until_good(self, ess: float, warmup: int | None) -> None:
        sampler = self.sampler
        each = _PATIENT_CALLS if sampler.counts_calls else _PATIENT_EVALUATIONS
        patience = max(each * 1000, self._affordable(_PATIENT_WORK))
        patience *= max(ess / 1000, many_chains.allowance(sampler.chains))
        while True:
            self._warm_up(warmup)
            with self.clock.stage("sampling"):
                verdict = self._attempt(ess, patience)
            spent = sampler.evaluations > (patience if verdict.diverges else self._fair_trial() * 2)
            if verdict.passed or spent or self.attempt == _MOST_ATTEMPTS:
                return
            if not self._start_again(verdict.diverges, verdict.complaint):
                return
            warmup = None

    def _start_again(self, diverged: bool, complaint: str) -> bool:
        if care := self.sampler.prepare_retry(diverged):
            self.sampler.notes.append(f"Started again with {care}, after {complaint}.")
            self.chunks, self.verdict, self.thin = [], None, self._first_thin
            self.attempt += 1
        return bool(care)

    def _fair_trial(self) -> float:
        """The evaluations to spend before trusting a forecast that the goal is out of reach."""
        least = _TRIAL_CALLS if self.sampler.counts_calls else _TRIAL_EVALUATIONS
        trial = max(least, self._affordable(_PATIENT_WORK) / 12)
        return trial * many_chains.allowance(self.sampler.chains)

    def _affordable(self, work: float) -> float:
        return 0 if self.sampler.counts_calls else work / self.sampler.work_per_evaluation

    def _warm_up(self, length: int | None) -> None:
        with self.clock.stage("warmup"):
            self.sampler.warm_up(length, lambda done: self.progress.update("warm-up", done, None))
        self.sampler.nan_at = None

    def _attempt(self, ess: float, patience: float) -> ConvergenceCheck:
        sampler, before = self.sampler, self.sampler.evaluations
        first = _FIRST_LOOK_AT_CALLS if sampler.counts_calls else _FIRST_LOOK
        first = many_chains.FIRST_LOOK if many_chains.are_many(sampler.chains) else first
        wanted = max(first * sampler.steps_per_draw / self.thin, first)
        trusted, costly = False, True
        while True:
            most = self._enough_to_keep(ess, costly)
            self._likely = math.ceil(4 * wanted)
            if wanted > 2 * most:
                wanted /= self._thin_out(int(wanted // most))
            # A forecast is made again whenever the work has grown fourfold past a fair trial.
            leg = sampler.evaluations + max(self._fair_trial(), 3 * (sampler.evaluations - before))
            self._extend(math.ceil(wanted), patience if trusted else min(leg, patience))
            affordable = max(self._affordable(_EXACTING_WORK), _EXACTING_CALLS)
            exacting = sampler.evaluations + sampler.target.evaluations < affordable
            verdict = self._judge(ess, exacting, glance=True)
            if verdict.diverges or verdict.passed:
                return verdict
            growth, spent = verdict.growth_needed * _MARGIN, sampler.evaluations - before
            beyond = sampler.evaluations + spent * (growth - 1) > patience
            if (beyond and spent > self._fair_trial()) or sampler.evaluations > patience:
                return self._judge(ess)
            trusted = verdict.least_ess > 25 * sampler.chains
            # Where draws cost far more than judging them, an overshoot is the greater waste.
            values = sampler.chains * self.length * sampler.target.space.dimension
            values //= many_chains.stride(sampler.chains, many_chains.JUDGING)
            costly = spent > self._affordable(_JUDGING_WORK * values)
            most_growth = math.inf if trusted else 2 if costly else _MOST_GROWTH
            wanted = self.length * min(max(growth, 1.2), most_growth)

    def _enough_to_keep(self, ess: float, costly: bool) -> float:
        """Draws in each chain. A run that would keep over twice as many is thinned."""
        chains, size = self.sampler.chains, self.sampler.target.space.dimension
        if size >= _WIDE and not costly and not many_chains.are_many(chains):
            return max(_FIRST_LOOK, _WIDE_DRAWS_PER_ESS * ess / chains)
        return max(
            _UNTHINNED / many_chains.allowance(chains), 2 * many_chains.FIRST_LOOK, 4 * ess / chains
        )

    def _thin_out(self, factor: int) -> int:
        """Keep one draw in `factor`, now and from now on."""
        kept = slice((self.length - 1) % factor, None, factor)
        wholes = [self.whole()] if self.chunks else []
        fewer = [Chunk(*tree_map(lambda x: x[:, kept], whole.arrays())) for whole in wholes]
        # At once, since Ctrl-C makes a result of them.
        self.chunks, self.thin, self.verdict = fewer, self.thin * factor, None
        self._buffer = None
        return factor

    def _extend(self, length: int, patience: float = math.inf) -> None:
        sampler, done, self._wanted = self.sampler, self.length, length
        while done < length and (done < 8 or sampler.evaluations <= patience):
            chunk = sampler.advance(length - done, self.thin)
            self._keep(chunk)
            done += chunk.positions.shape[1]
            self.progress.update("sampling", done * sampler.chains, length * sampler.chains)

    def _keep(self, chunk: Chunk) -> None:
        """Into arrays with room for all that is wanted, so that Ctrl-C leaves nothing to join."""
        start = self.length
        end = start + chunk.positions.shape[1]
        held = self._buffer and self.chunks and self.chunks[0].positions.base is self._buffer[0]
        if not held or end > self._buffer[0].shape[1]:
            # Pages that are never written cost nothing, so there is room for the run to grow.
            room, width = max(self._wanted, end), chunk.positions[0, 0].nbytes
            if room * width > _MANY_PAGES:
                room = max(room, min(self._likely, int(limit() / 4 / width / self.sampler.chains)))
            self._buffer = tree_map(
                lambda x: reserved((len(x), room, *x.shape[2:]), x.dtype), chunk.arrays()
            )
            if start:
                self._write(self.whole(), slice(start))
        self._write(chunk, slice(start, end))
        kept = Chunk(*tree_map(lambda x: x[:, :end], self._buffer))
        self.chunks, self.verdict = [kept], None
        self.sampler.target.keep_blobs(chunk.positions)

    def _write(self, chunk: Chunk, rows: slice) -> None:
        tree_map(lambda room, x: copy_into(room[:, rows], x), self._buffer, chunk.arrays())

    def _census(self) -> FullDiagnostics | None:
        """Of all the draws, if `chunks` holds only some."""
        return None

    def _judge(
        self, ess: float | None, exacting: bool = False, glance: bool = False
    ) -> ConvergenceCheck:
        space, census = self.sampler.target.space, self._census()
        verdict = ConvergenceCheck(space, self.whole(), ess, exacting, census, glance)
        if verdict.is_partial and (verdict.passed or verdict.diverges):
            verdict = ConvergenceCheck(space, self.whole(), ess, exacting, census)
        verdict.include(self.sampler.shortfall(self.whole(), verdict.goal))
        self.verdict = None if verdict.is_partial else verdict
        return verdict
