"""`mode`: maximise from many starts, and polish the highest modes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fermiac.errors import InputError
from fermiac.model.arguments import Seed, arguments_of, seed_sequence
from fermiac.model.calling import Calling, checked
from fermiac.model.failures import is_cut_off, refuse_nan_gradient
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.maximum.annealing import annealed, is_rugged
from fermiac.numerics.maximum.integers import best_integers
from fermiac.numerics.maximum.necks import down_any_neck
from fermiac.numerics.maximum.point import Point, unbounded
from fermiac.numerics.maximum.polish import polished
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.search import ModeSet, SearchBudget
from fermiac.numerics.modes.starts import check_highest, finite_positions
from fermiac.numerics.modes.trials import spread_about
from fermiac.numerics.optimisers.bfgs import first_widths
from fermiac.numerics.optimisers.optimum import Optimum
from fermiac.numerics.settings import NUMERICS


def mode(
    logp: Callable[..., Any],
    params: Any,
    *,
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
    start: Any = None,
    seed: Seed = 0,
    compile: bool = True,
) -> dict[str, Any]:
    """The values at which `logp` is highest: the MAP estimate, on the natural scale.

    It maximises from `start` and from widely spread points, anneals if those end at many heights,
    and refines the highest modes to about a millionth of a standard deviation. No Jacobian is
    applied. The result may lie on a bound, a wall or a corner. A narrow peak far from every start
    can be missed.

    Parameters
    ----------
    logp : callable
        The log density, up to a constant, as for `sample`.
    params : dict or array_like
        The kinds of parameter by name, such as ``{"sigma": fm.positive()}``, integers included;
        or a starting vector, for a function of one array.
    args : tuple, optional
        Further positional arguments of `logp`, such as data.
    kwargs : dict, optional
        Further keyword arguments of `logp`.
    start : dict or array_like, optional
        Values of any of the parameters to search from, or a row of them for each of several starts.
    seed : int or numpy.random.SeedSequence, default 0
        Chooses the other starts.
    compile : bool, default True
        If False, `logp` is called as ordinary Python, and slopes come from finite differences.

    Returns
    -------
    dict
        Each parameter's value by name: a number or an array. A starting vector's name is ``"x"``.

    Raises
    ------
    InputError
        If the density is unbounded, or doesn't fall off in some direction.
    ConvergenceError
        If it was still rising when the search ended. The best point is in the error's `result`.

    Examples
    --------
    A gamma density of shape 3 is highest at 2.

    >>> import numpy as np
    >>> import fermiac as fm
    >>> best = fm.mode(lambda x: 2 * np.log(x) - x, {"x": fm.positive()})
    >>> round(best["x"], 4)
    2.0
    """
    space, seeds, args = Space(params).unrolled(), seed_sequence(seed), arguments_of(args)
    if not callable(logp):
        raise InputError(f"logp must be a function, not {type(logp).__name__}")
    start = params if start is None and not space.named else start
    given = np.full((1, space.dimension), np.nan) if start is None else space.given(start)

    def attempt(calling: Calling) -> Floats:
        target = _Target(logp, space, calling, args, kwargs, jacobian=False)
        rng = np.random.default_rng(seeds)
        near, values = finite_positions(target, given, max(8, len(given)), rng)
        check_highest(target, near, values)
        with target.probing():
            point = _search(target, near, rng)
        target.check(point.position[None], np.array([point.value]))
        return point.position

    values = space.natural(checked(attempt, Calling(bool(compile))))[0]
    return {name: x if x.shape else x.item() for name, x in values.items()}


class _Target(Target):
    def refuse_infinity(self, positions: Floats, values: Floats) -> None:
        try:
            super().refuse_infinity(positions, values)
        except InputError:
            raise unbounded(self.space, positions[(values == np.inf).argmax()]) from None


class _Highest(ModeSet):
    """Modes ranked by their log density alone. Polishing will refine them."""

    def refined(self, optimum: Optimum) -> Mode:
        widths = np.where(self.density.free, 0.1 * first_widths(optimum.position), 1)
        return Mode(optimum.position, optimum.value, widths, log_mass=optimum.value)

    def admit(self, mode: Mode) -> bool:
        # Modes of one height are most likely copies of each other, as when labels are swapped.
        is_new = all(abs(mode.log_density - m.log_density) > NUMERICS.tolerance for m in self.modes)
        self.modes += [mode] * is_new
        return is_new


def _search(target: Target, near: Floats, rng: np.random.Generator) -> Point:
    space, density = target.space, Density.of(target)
    trials = _starts(density, space, near, rng)

    def evaluate(positions: Floats) -> Floats:
        values = target.evaluate(positions)
        for position in positions[values == np.inf]:
            if not is_cut_off(target, position):
                target.check(position[None], np.array([np.inf]))
                raise unbounded(space, position)
        return values

    density.evaluate, has_integers = evaluate, space.discrete.any()
    steps, most = map(density.budget.evaluations, (NUMERICS.mode_steps, NUMERICS.finalists))
    # A change of integers can raise a mode by any amount, so none is then too low to contend.
    found = _Highest(
        density, SearchBudget(steps, most, np.inf if has_integers else NUMERICS.negligible)
    )
    optima = found.maximise(trials, None, NUMERICS.tolerance**2).ranked()
    if not len(optima.value):
        optima = Optimum.at(near, density.values(near)).ranked()
    if optima.nan_gradient[0]:
        refuse_nan_gradient(target, optima.position[0])
    found.add(annealed(density, space, optima, rng) if is_rugged(optima) else optima)
    finalists = [Point(mode.position, mode.log_density) for mode in found.heavy()]
    if has_integers:
        finalists = [best_integers(density, space, point) for point in finalists]
    best = max((polished(density, space, point, rng) for point in finalists), key=lambda p: p.value)
    deeper = down_any_neck(density, space, best)
    return polished(density, space, deeper, rng) if deeper.value > best.value + 1e-6 else best


def _starts(density: Density, space: Space, near: Floats, rng: np.random.Generator) -> Floats:
    """Points near the given ones and far from them; with every value of the integers, if few."""
    calls = 3 if density.gradients else 2 * space.dimension
    step = density.budget.with_overhead(60 * space.dimension, times=calls)
    count = step.evaluations(NUMERICS.mode_starts)
    count = min(count, max(step.evaluations(NUMERICS.first_gradients) // calls, 14))
    trials = spread_about(np.resize(near, (8 * count, space.dimension)), space.transformed, rng)
    values = density.values(trials := space.random_integers(trials, rng))
    usable = np.flatnonzero(values > -np.inf)
    # The slopes of a narrow mode are high, and those of a distant one may be very low.
    best = usable[np.argsort(-values[usable])[: count // 4]]
    distinct = near[np.sort(np.unique(near, axis=0, return_index=True)[1])]
    starts = np.concatenate([distinct, trials[sorted({*best, *usable[: count // 2]})]])
    lower, upper = (end[space.discrete] for end in space.bounds())
    if space.discrete.any() and math.prod((upper - lower + 1).tolist()) <= 4 * count:
        combinations = list(itertools.product(*map(np.arange, lower, upper + 1)))
        every = np.resize(near, (len(combinations), space.dimension))
        every[:, space.discrete] = combinations
        starts = np.concatenate([starts, every])
    return starts
