"""Looks for the modes of a density that is to be sampled, from many widely spread starts.

After the first maximisations many more points are tried, and only those from which the density
falls towards the nearest known mode are maximised from, as in multi-level single linkage. That
costs little where there is one mode. Once a second shows, the search goes on in larger rounds
until they stop finding any.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.constants import constants_in
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.mode import Findings, Mode, nearest
from fermiac.numerics.modes.posterior import PosteriorModes
from fermiac.numerics.modes.profiles import with_slabs
from fermiac.numerics.modes.ridges import components
from fermiac.numerics.modes.trials import around_modes, at_constants, beyond, spread_about
from fermiac.numerics.settings import NUMERICS


def explore(
    target: Target,
    starts: Floats,
    rng: np.random.Generator,
    relabels: bool = False,
    yields_to_funnels: bool = False,
) -> Findings:
    """It finds no modes if no optimum is a fair guide to the mass around it.

    If it `yields_to_funnels`, it stops short at any sign of one, since another search can follow.
    """
    search = _Exploration(target, rng, relabels)
    found = search.found
    fault = search.begin(starts, yields_to_funnels)
    if fault and not yields_to_funnels:
        raise fault
    if not found.modes:
        return Findings(fault=fault)
    is_cut = yields_to_funnels and not found.labelling and found.is_overshadowed(found.heavy()[0])
    if not is_cut:
        search.run_rounds()
        found.modes = with_slabs(found, rng)
    for mode in found.modes:
        mode.overshadowed = found.is_overshadowed(mode)
    modes = [part for mode in found.heavy() for part in components(found, mode)]
    is_lone = len(modes) == 1 and not modes[0].ridge and found.agreement < NUMERICS.agreement
    in_doubt = yields_to_funnels and not found.labelling and (modes[0].overshadowed or is_lone)
    return Findings(modes, found.count_light(), found.labelling, None, not is_cut, in_doubt)


def further_modes(
    target: Target, known: list[Mode], points: Floats, rng: np.random.Generator
) -> list[Mode]:
    """Those of real mass that lie above any of these points and are not yet known."""
    search = _Exploration(target, rng)
    found = search.found
    found.modes = list(known)
    found.extend(search.promising(points, found.density.values(points), 2 * search.starts))
    if len(found.heavy()) > len(known):
        search.run_rounds()
    return [mode for mode in found.heavy() if mode not in known]


def are_too_many(target: Target, modes: list[Mode]) -> bool:
    """Whether the search stopped at its limit, so that there are likely many more."""
    return len(modes) >= target.budget.evaluations(NUMERICS.modes)


class _Exploration:
    """Chooses where to maximise from."""

    def __init__(self, target: Target, rng: np.random.Generator, relabels: bool = False) -> None:
        self._target, self._rng, self.found = target, rng, PosteriorModes(target, rng, relabels)
        self._density, size = self.found.density, target.space.dimension
        calls = 1 + size * bool(target.why_no_gradient)  # for each gradient
        step = target.budget.with_overhead(60 * size + 300, times=3 * calls)
        self.starts = step.evaluations(NUMERICS.starts)
        self.starts = min(self.starts, max(step.evaluations(NUMERICS.first_gradients) // calls, 6))
        self.starts -= self.starts % 16 * (self.starts > 16)  # whole vectors of lanes
        self._trial = step.with_overhead(6 * NUMERICS.work_per_coordinate * size)
        self._is_frugal = target.budget.calls_python and size <= NUMERICS.frugal_dimensions

    def begin(self, given: Floats, yields_to_funnels: bool) -> InputError | None:
        """If calls are costly, most starts wait to be tried against the first mode."""
        starts, found = self._first_starts(given), self.found
        if self._is_frugal:
            order = np.argsort(-self._density.values(starts), kind="stable")
            few, rest = np.split(starts[order], [NUMERICS.frugal_starts])
            found.begin(few)
            if found.modes:
                found.extend(self.promising(rest, self._density.values(rest), len(rest)))
                return None
        return found.begin(starts, yields_to_funnels)

    def _first_starts(self, given: Floats) -> Floats:
        """Some of those given, and points at many distances from them."""
        near = given[: min(self.starts // 2, max(self.starts // 4, 8))]
        # Where starts are scarce, one serves for a ball of walkers. A few rows may be a few modes.
        is_ball = (np.ptp(near, axis=0) <= 0.2 * abs(near[0])).all()
        if self.starts < 16 and is_ball and len(set(map(bytes, near))) in (1, len(near)):
            near = near[:1]
        centres = np.resize(given, ((4 - 2 * self._is_frugal) * self.starts, given.shape[1]))
        trials = spread_about(centres, self._density.logarithmic, self._rng)
        return np.concatenate([near, trials[self._density.values(trials) > -np.inf]])[: self.starts]

    def run_rounds(self) -> None:
        """Of further trials, for as long as they may find something."""
        found, density, rng, quiet = self.found, self._density, self._rng, 0
        price = density.budget.with_overhead(NUMERICS.work_per_coordinate * density.dimension)
        plain = self._target.function.plain
        constants = constants_in(plain.function, plain.args, plain.kwargs)
        for _ in range(NUMERICS.rounds):
            if found.is_full():
                break
            before, rugged = found.heavy(), self._is_rugged()
            count = self._trial.evaluations(NUMERICS.rugged_trials if rugged else NUMERICS.trials)
            trials = around_modes(before, density.logarithmic, count, rng)
            hinted = at_constants(self._target.space, constants, before, len(trials) // 2, rng)
            values = density.values(trials := np.concatenate([trials, hinted]))
            if not quiet and _underflows(values, before[0].log_density):
                blind = beyond(before, price.evaluations(NUMERICS.blind_trials), rng)
                trials = np.concatenate([trials, blind])
                values = np.concatenate([values, density.values(blind)])
            if self._is_frugal and not rugged:
                trials, values = _surprising(before[0], trials, values)
            found.extend(self.promising(trials, values, self.starts * (1 + rugged)))
            is_news = any(mode not in before for mode in found.heavy())
            if found.labelling and found.heavy()[0].log_mass < before[0].log_mass + NUMERICS.valley:
                break  # chains explore the many near optima of a mixture at less cost
            quiet = 0 if is_news or self._is_rugged() > rugged else quiet + 1
            if quiet > rugged:
                break

    def _is_rugged(self) -> bool:
        """Whether there is a second mode. A very low one counts only if trials are cheap."""
        if self.found.labelling and not self._trial.evaluations(NUMERICS.blind_trials) > 4096:
            return False
        levels = sorted(mode.log_density for mode in self.found.modes)
        depth = 3 * self.found.budget.depth + NUMERICS.wider * self._density.dimension
        if self._trial.evaluations(NUMERICS.blind_trials):
            depth = np.inf
        return len(levels) > 1 and levels[-2] > levels[-1] - depth

    def promising(self, trials: Floats, values: Floats, count: int) -> Floats:
        """Trials that don't slope up to the nearest mode."""
        trials, values, modes = trials[values > -np.inf], values[values > -np.inf], self.found.modes
        trials = self.found.ordered(trials)
        closest = nearest(modes, trials)
        way = np.array([mode.position for mode in modes])[closest] - trials
        closer = self._density.values(trials + np.multiply.outer([0.03, 0.5], way)).min(axis=0)
        tops = np.array([mode.log_density for mode in modes])[closest]
        away = ~(closer > values - 1e-6 - 1e-12 * abs(values)) | (values > tops + 0.1)
        if self._is_frugal and len(modes) == 1 and way.shape[1] > 1 and away.any():
            away[away] = ~self._rise_round_a_corner(trials[away], values[away], modes[0])
        rows = np.flatnonzero(away)[np.argsort(-values[away])]
        # The slopes of a narrow mode are high, and those of a distant one may be very low.
        rows = np.concatenate([rows[: count // 2], self._rng.permutation(rows[count // 2 :])])
        return np.asarray(trials[rows[:count]])

    def _rise_round_a_corner(self, trials: Floats, values: Floats, mode: Mode) -> NDArray[np.bool_]:
        """Whether they slope up to the mode if one coordinate waits, as a scale often must."""
        corners = np.where(np.eye(trials.shape[1]), trials[:, None], mode.position)
        heights = self._density.values(corners)
        lowest = np.where(heights > values[:, None], heights, np.inf).argmin(axis=1)
        corner, height = (x[np.arange(len(trials)), lowest] for x in (corners, heights))
        first, second = (
            self._density.values(start + np.multiply.outer([0.03, 0.5], end - start))
            for start, end in ((trials, corner), (corner, mode.position))
        )
        path = np.array([values, *first, height, *second, np.full(len(trials), mode.log_density)])
        return np.asarray((path[1:] >= path[:-1]).all(axis=0))


@np.errstate(all="ignore")
def _surprising(mode: Mode, trials: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Those that lie furthest above the mode's normal: by their share of its fall, and in all."""
    steps = (trials - mode.position) / mode.widths
    bends = np.eye(len(mode.widths)) if mode.curvature is None else mode.curvature
    shares = (mode.log_density - values) / (0.5 * ((steps @ bends) * steps).sum(axis=1))
    rows = np.flatnonzero(np.isfinite(values) & ~(abs(shares - 1) < 1e-3))
    firsts = [rows[np.argsort(x[rows])[: NUMERICS.frugal_trials]] for x in (shares, -values)]
    rows = np.array(sorted({*firsts[0], *firsts[1]}), np.intp)
    return trials[rows], values[rows]


def _underflows(values: Floats, top: float) -> bool:
    """Whether the density fades to nothing about where an exponential does, at e to the -745.

    Beyond that no slope leads anywhere, so another mode shows only to a trial that lands near it.
    """
    lowest = values.min(where=values > -np.inf, initial=top)
    return bool(values.min() == -np.inf and (-800 < lowest < -600 or -800 < lowest - top < -600))
