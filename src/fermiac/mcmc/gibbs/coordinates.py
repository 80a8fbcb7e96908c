"""A move that updates a block one coordinate at a time, or one colour at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.gibbs.lines import Along, Axis, Line, Point
from fermiac.mcmc.move import Adaptation, Chain, Move, Report, Window
from fermiac.mcmc.settings.gibbs import GIBBS
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.tracing.control import get_row, rehearse, repeat, select, set_row
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array


class Tuning(NamedTuple):
    rate: Any
    centre: Any
    spread: Any


class JumpAdaptation(Adaptation):
    """Each chain's `own` is how far each coordinate usually moves."""

    def __init__(self, space: Space, widths: Floats) -> None:
        self._least_jump = np.where(space.discrete, 0.5, 1e-300)
        lower, upper = space.bounds()
        self._unbounded = ~(upper - lower < np.inf)
        tuning = Tuning(GIBBS.jump_rate, np.zeros(len(widths)), np.ones(len(widths)))
        super().__init__(tuning, own=np.maximum(widths, self._least_jump))

    def update(self, before: Chain, after: Chain, report: Report, tuning: Tuning) -> Array:
        jump = before.own + tuning.rate * (abs(after.position - before.position) - before.own)
        jump = np.clip(jump, self._least_jump + 1e-15 * abs(after.position), 1e100)
        return np.where(tuning.rate > 0, jump, before.own)

    def adapt(self, window: Window, own: Floats) -> Floats:
        recent = window.positions[:, window.positions.shape[1] // 2 :]
        with np.errstate(all="ignore"):
            spread = np.fmax(recent.std(axis=(0, 1)), np.median(own, axis=0))
        # A logistic law's quantiles are an interval's natural scale already.
        centre = np.where(self._unbounded, np.median(recent, axis=(0, 1)), 0.0)
        self.tuning = Tuning(GIBBS.jump_rate, centre, np.where(self._unbounded, spread, 1.0))
        return own

    def freeze(self, window: Window | None, own: Floats) -> Floats:
        self.tuning = self.tuning._replace(rate=0.0)
        return np.tile(np.quantile(own, 0.7, axis=0), (len(own), 1))


class Coordinatewise(Move):
    """Applies each of the `lines` along every coordinate.

    With `colours` the density must have `by_coordinate`. With `random`, the coordinates are picked
    at random once warm-up is over.
    """

    def __init__(
        self,
        space: Space,
        widths: Floats,
        lines: Sequence[Line],
        colours: NDArray[Any] | None = None,
        random: bool = False,
    ) -> None:
        super().__init__(self._step, JumpAdaptation(space, widths), work=20.0)
        self._lines, self.colours, self._random = lines, colours, random
        self._discrete, (self._lower, self._upper) = space.discrete, space.bounds()
        self.visit: Callable[[Any, Array], None] = lambda density, position: None
        """Traced: told of the position after each update."""

    def _step(
        self, rng: Generator, density: Any, chain: Chain, tuning: Any
    ) -> tuple[Chain, Report]:
        axes = Axis(chain.own, self._discrete, self._lower, self._upper, *tuning[1:])
        count = len(chain.position) if self.colours is None else int(self.colours.max()) + 1
        update = self._update_one if self.colours is None else self._update_colour

        def next_update(i: Array, here: Point) -> Point:
            i = np.where(tuning.rate > 0, i, rng.integers(count)) if self._random else i
            here = update(rng, density, here, axes, i)
            self.visit(density, here.x)
            return here

        position, log_density = repeat(count, next_update, Point(*chain[:2]))
        return Chain(position, log_density, chain.own), {}

    def _update_one(self, rng: Generator, density: Any, here: Point, axes: Axis, i: Array) -> Point:
        def moved(x: Array) -> Array:
            position = here.x.copy()
            set_row(position, i, x)
            return position

        axis = get_row(axes, i)
        if self._discrete.all() or not self._discrete.any():
            axis = axis._replace(discrete=self._discrete[0])
        current = Point(get_row(here.x, i), here.log_density)
        current = self._along(rng, lambda x: density.log_density(moved(x)), current, axis, True)
        return Point(moved(current.x), current.log_density)

    def _update_colour(
        self, rng: Generator, density: Any, here: Point, axes: Axis, i: Array
    ) -> Point:
        assert self.colours is not None
        wanted = i == self.colours if self.colours.any() else True

        def along(x: Array) -> Array:
            return density.by_coordinate(select(wanted, x, here.x), i)

        # Rehearsed, so that it costs nothing if no line asks for it.
        current = Point(here.x, rehearse(lambda: along(here.x)))
        current = self._along(rng, along, current, axes, wanted)
        return here._replace(x=select(wanted, current.x, here.x))

    def _along(
        self, rng: Generator, along: Along, current: Point, axis: Axis, wanted: Array
    ) -> Point:
        for line in self._lines:
            current = line(rng, along, current, axis, wanted)
        return current
