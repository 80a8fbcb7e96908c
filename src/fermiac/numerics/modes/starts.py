"""Finds where the chains should begin."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.errors import InputError
from fermiac.model.failures import refuse_nan_gradient
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.modes.exploration import explore
from fermiac.numerics.modes.mode import Findings, Mode
from fermiac.numerics.modes.propriety import refuse_endless
from fermiac.numerics.modes.vetting import vet_gradient, vet_starts
from fermiac.numerics.optimisers.bfgs import BFGS, first_widths
from fermiac.numerics.settings import NUMERICS

if TYPE_CHECKING:
    from fermiac.numerics.modes.labelling import Labelling

_ABOUT_SHAPES = re.compile(r"shape|unpack|dimension|index|indices|subscript|iterable|len\(|scalar")


@dataclass(eq=False)
class Starts:
    positions: Floats
    widths: Floats
    """A guess at the target's standard deviation along each coordinate, the others held fixed."""
    modes: list[Mode] = field(default_factory=list)
    """Those that hold real mass, heaviest first; empty if no search was possible."""
    notes: list[str] = field(default_factory=list)
    labelling: Labelling | None = None
    """If the density has relabellings. The modes and the positions are then those of one."""
    are_rough: bool = False
    """Whether the modes are normals that were fitted to each region of mass, and not maxima."""
    may_be_one: bool = False
    """Whether there are several, but of shapes that chains may well pass between."""

    @property
    def is_folded(self) -> bool:
        """Whether chains in one mode are to stand for those in others."""
        return bool(self.labelling or self.may_be_one)

    @staticmethod
    def from_data(data: dict[str, Any]) -> Starts:
        """Rebuild it from what `model.state.to_data` made of it."""
        modes = [Mode(**mode) for mode in data["modes"]]
        starts = Starts(data["positions"], data["widths"], modes, list(data["notes"]))
        starts.are_rough, starts.may_be_one = (
            bool(data.get(x)) for x in ("are_rough", "may_be_one")
        )
        if data.get("labelling"):
            from fermiac.numerics.modes.labelling import Labelling

            starts.labelling = Labelling(**data["labelling"])
        return starts


def find_starts(
    target: Target,
    given: Floats | None,
    count: int,
    stay: bool,
    rng: np.random.Generator,
    is_default: bool = True,
) -> Starts:
    """`count` positions of finite density. With `stay`, those that the user gave are used as is.

    If the method `is_default`, it will keep to one labelling of any that are alike, and may use the
    gradient, so one that is NaN at the best of them is refused.
    """
    space = target.space
    given = np.full((1, space.dimension), np.nan) if given is None else given
    try:
        positions, values = finite_positions(target, given, count, rng)
    except (IndexError, TypeError, ValueError) as error:
        if isinstance(error, InputError) or not _ABOUT_SHAPES.search(str(error)):
            raise
        shapes = ", ".join(f"{name} {p.shape}" for name, p in space.parameters.items())
        detail = " ".join([str(error).strip(), *getattr(error, "__notes__", [])])
        raise InputError(
            f"the function doesn't fit the shapes in params ({shapes}): {detail}"
        ) from error
    check_highest(target, positions, values)
    if not target.function.compiled:
        vet_starts(target, positions, values)
    starts = Starts(positions, np.ones(space.dimension))
    density = Density.of(target)
    by_differences = density.lbfgs is None
    if by_differences and (space.discrete.any() or not target.has_density):
        return starts
    own_gradient = not (target.function.compiled or target.why_no_gradient)
    if own_gradient:  # before it can mislead the search, and again where it will be used
        vet_gradient(target, positions, first_widths(positions[0]))
    with target.probing():
        _improve(target, starts, values, stay and not np.isnan(given).all(), is_default, rng)
    if own_gradient:
        vet_gradient(target, starts.positions, starts.widths)
    if is_default and density.gradients and not space.discrete.any():
        best = starts.modes[0].position if starts.modes else positions[values.argmax()]
        refuse_nan_gradient(target, best)
    return starts


def check_highest(target: Target, positions: Floats, values: Floats) -> None:
    """At a poor guess the user's own function may never end, as an explicit ODE solver may not."""
    highest = np.argsort(-values, kind="stable")[: NUMERICS.checked]
    target.check(positions[highest], values[highest])


def _improve(
    target: Target,
    starts: Starts,
    values: Floats,
    stay: bool,
    relabels: bool,
    rng: np.random.Generator,
) -> None:
    """Find the modes and the widths, and unless they must `stay`, move the starts there."""
    space, positions, density = target.space, starts.positions, Density.of(target)
    by_differences = density.lbfgs is None
    found = _searched(target, positions, values, relabels, rng)
    guides, starts.labelling = found.modes, found.labelling
    starts.notes += notes_on(target, found)
    if found.axes is None or (len(guides) > 1 and not found.is_in_doubt):
        starts.modes = guides
        starts.are_rough = found.axes is not None
        is_unsure = starts.are_rough or found.is_in_doubt
        starts.may_be_one = is_unsure and found.is_complete and len(guides) > 1
    if not guides and by_differences and space.dimension <= 2 * NUMERICS.dimensions:
        guides = [_heaviest_on_the_way_up(density, space, positions[np.argsort(-values)[:2]])]
    if guides:
        starts.widths = guides[0].widths
        if not stay:
            _share_out(density, guides, positions, rng, found.axes is not None)
    elif not target.why_no_gradient:
        starts.widths = 1 / np.sqrt(np.maximum(_steepness(target, positions), 1))


def _searched(
    target: Target, positions: Floats, values: Floats, relabels: bool, rng: np.random.Generator
) -> Findings:
    """By maximising the density, or else by maximising mass if that is no guide or too slow."""
    space, density, found = target.space, Density.of(target), Findings()
    most = NUMERICS.dimensions if density.lbfgs else NUMERICS.dimensions // 3
    suits_mass = bool(density.lbfgs) and space.dimension >= NUMERICS.fewest_for_mass
    if space.dimension <= most and not space.discrete.any() and target.noise < NUMERICS.level:
        found = explore(target, positions, rng, relabels, suits_mass)
    if found.modes and not (suits_mass and found.is_in_doubt):
        return found
    if density.gradients and not (found.fault or found.modes):
        level = np.flatnonzero(_steepness(target, positions) == 0)
        refuse_endless(density, space, positions[0], values[0], level)
    if not density.lbfgs or space.discrete.any():
        return found
    from fermiac.numerics.modes.regions import find_regions

    if regions := find_regions(target, positions, rng, relabels, found):
        return regions
    if not found.is_complete:
        try:
            found = replace(explore(target, positions, rng, relabels), is_in_doubt=True)
        except InputError as fault:  # far down a neck, it may be only rounding
            return find_regions(target, positions, rng, relabels, Findings(fault=fault)) or found
    for mode in found.modes:
        mode.overshadowed = False  # no mass showed elsewhere
    return found


def _steepness(target: Target, positions: Floats) -> Floats:
    return np.asarray(np.median(abs(np.nan_to_num(target.gradients(positions[:64]))), axis=0))


def notes_on(target: Target, found: Findings) -> list[str]:
    """What was left behind, and what was searched unless that was everything."""
    space, light, notes = target.space, found.light, []
    if light:
        notes.append(f"Left behind {light} mode{'s' * (light > 1)} of negligible mass.")
    if found.axes and len(found.axes) < space.dimension:
        labels = list(dict.fromkeys(map(space.label, found.axes)))
        listed = ", ".join(labels[:5]) + f" and {len(labels) - 5} more" * (len(labels) > 5)
        notes.append(f"Looked for other modes from scattered starts, and along {listed}.")
    elif not found.modes and not space.discrete.any():
        notes.append("Other modes were not looked for.")
    return notes


def _heaviest_on_the_way_up(density: Density, space: Space, starts: Floats) -> Mode:
    """A stand-in for a mode, where there is none or no search: methods need its scales."""
    search = BFGS(density, starts, first_widths(starts), NUMERICS.level)
    search.run(40, -np.inf)
    masses, places, widths = search.heaviest
    place, widths = places[masses.argmax()], widths[masses.argmax()]
    value = density.evaluate(place[None])[0]
    changes = abs(density.evaluate(place + np.diag(widths)) - value)
    refuse_endless(density, space, place, value, np.flatnonzero(changes == 0))
    return Mode(place, value, widths, 0.0)


def _share_out(
    density: Density, modes: list[Mode], positions: Floats, rng: np.random.Generator, rough: bool
) -> None:
    """Move the positions to the modes in turn.

    In a very light one a chain would only be stuck, but `rough` masses can't tell which those are.
    """
    heavy = [m for m in modes if rough or m.log_mass >= modes[0].log_mass - NUMERICS.unlikely]
    turns = np.resize(np.arange(len(heavy)), len(positions))
    if any(mode.overshadowed for mode in heavy):
        turns[-len(turns) // 4 :] = -1  # these stay, to show any mass elsewhere
    for i, mode in enumerate(heavy[: len(positions)]):
        positions[turns == i] = mode.scatter(density, (turns == i).sum(), rng)


def finite_positions(
    target: Target, given: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The given starts, completed at random where they are NaN, with their log densities."""
    space = target.space
    given = np.resize(given, (max(count, len(given)), space.dimension))
    free, centre = np.isnan(given), np.nan_to_num(given)
    most = min(2**22 // space.dimension, target.budget.evaluations(NUMERICS.start_trials))
    tried, found = [], []
    for attempt, spread in enumerate(NUMERICS.start_spreads if free.any() else [0.0]):
        chosen = np.resize(np.arange(len(given)), max(len(given), most if attempt else 0))
        noise = rng.uniform(-spread, spread, (len(chosen), space.dimension))
        # Half of the later tries are positive, for densities that say so only by returning -inf.
        noise[1::2] = abs(noise[1::2]) if attempt else noise[1::2]
        trial = np.where(free[chosen], space.random_integers(noise, rng), centre[chosen])
        with target.probing() if free.any() else contextlib.nullcontext():
            values = target.evaluate(trial)
        tried.append((trial[: NUMERICS.checked], values[: NUMERICS.checked]))
        found.append((trial[np.isfinite(values)], values[np.isfinite(values)]))
        if sum(len(values) for _, values in found) >= count:
            break
    positions, values = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
    if not len(values):
        position, value = tried[0][0][0], tried[0][1][0]
        target.check(*tried[0])
        target.call(position)
        where = "at any of the points tried, such as" if free.any() else "at the start,"
        raise InputError(
            f"the log density is not finite {where} {space.describe(position)}, where it is "
            f"{value}. Give a start where it is finite, or declare the bounds in params"
        )
    kept = np.resize(np.arange(len(values)), count)
    return positions[kept], values[kept]
