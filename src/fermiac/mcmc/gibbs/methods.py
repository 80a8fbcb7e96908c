"""`Gibbs`, `Slice` and `Griddy`: which update each parameter gets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.gibbs.block import Block, has_terms
from fermiac.mcmc.gibbs.chains import BlockMethod, Setting
from fermiac.mcmc.gibbs.conditional import Conditional
from fermiac.mcmc.gibbs.coordinates import Coordinatewise
from fermiac.mcmc.gibbs.lines import Line, grid_step, lattice_step, slice_step
from fermiac.mcmc.gibbs.sweep import MoveUpdate, Update
from fermiac.mcmc.method import Method, MoveMethod, refuse_integers
from fermiac.mcmc.methods.nuts import NUTS
from fermiac.mcmc.settings.gibbs import GIBBS
from fermiac.model.arguments import whole_number
from fermiac.model.parameters import Integer
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts


@dataclass(frozen=True)
class Slice(BlockMethod):
    """Slice sampling (Neal 2003), coordinate by coordinate. It needs no gradient, and tunes itself.

    Integers are enumerated instead, where their range allows.

    Examples
    --------
    >>> import fermiac as fm
    >>> draws = fm.sample(lambda x: -abs(x - 3), 0.0, method=fm.Slice(), seed=1)
    >>> round(draws["x"].mean())
    3
    """

    def block_updates(self, setting: Setting, names: Sequence[str]) -> list[Update]:
        return coordinate_updates(setting, names, slice_step, "slices")


@dataclass(frozen=True)
class Griddy(BlockMethod):
    """Griddy Gibbs (Ritter and Tanner 1992): each coordinate is chosen from a grid.

    The grid is random and passes through the current point, so the draws have no error from it.

    Parameters
    ----------
    points : int
        In each grid. Each costs an evaluation.

    Examples
    --------
    >>> import fermiac as fm
    >>> draws = fm.sample(lambda x: -abs(x - 3), 0.0, method=fm.Griddy(points=16), seed=1)
    >>> round(draws["x"].mean())
    3
    """

    points: int = 32

    def __post_init__(self) -> None:
        whole_number("points", self.points, least=2, most=1_000_000)

    def block_updates(self, setting: Setting, names: Sequence[str]) -> list[Update]:
        return coordinate_updates(setting, names, grid_step(int(self.points)), "grids")


@dataclass(frozen=True)
class Gibbs(BlockMethod):
    """Update one parameter, or block of them, at a time.

    Parameters
    ----------
    updates : dict, optional
        Maps a name, or a tuple of names, to a method or to a full conditional: a function of `rng`
        and of the other parameters that it names, which returns the new value or values. The rest
        are updated by NUTS or by slices, and integers by enumeration. With no `updates`, every
        coordinate is drawn in turn from the joint density.
    scan : {"systematic", "random"}
        Whether a sweep makes the updates in turn, or picks as many at random.
    record_path : bool
        Whether ``draws.path`` holds the point after each of the first single updates.

    Examples
    --------
    >>> import fermiac as fm
    >>> method = fm.Gibbs({"y": lambda rng, x: rng.normal(x, 1), "x": fm.Slice()})
    >>> params = {"x": fm.real(), "y": fm.real()}
    >>> draws = fm.sample(
    ...     lambda x, y: -((x - 3) ** 2 + (y - x) ** 2) / 2, params, method=method, seed=1
    ... )
    >>> round(draws["y"].mean())
    3
    """

    updates: Mapping[Any, Any] | None = None
    scan: str = "systematic"
    record_path: bool = False

    def __post_init__(self) -> None:
        if self.scan not in ("systematic", "random"):
            raise InputError(f'scan must be "systematic" or "random", not {self.scan!r}')
        if not isinstance(self.updates, Mapping | None):
            raise InputError(
                "updates must be a dict, as in {'x': lambda rng, y: rng.normal(y)}, not "
                f"{type(self.updates).__name__}"
            )

    def setting(self, target: Target, starts: Starts) -> Setting:
        return Setting(target, starts.widths, self.scan == "random", bool(self.record_path))

    def block_updates(self, setting: Setting, names: Sequence[str]) -> list[Update]:
        if not self.updates and setting.target.has_density:
            return Slice().block_updates(setting, names)
        blocks = [(_names(key, names), how) for key, how in (self.updates or {}).items()]
        rest = [name for name in names if not any(name in block for block, _ in blocks)]
        moved = rest + [name for block, how in blocks if isinstance(how, Method) for name in block]
        if moved and not setting.target.has_density:
            raise InputError(f"logp is None, so {', '.join(moved)} must have a conditional too")
        updates = [update for block in blocks for update in _updates(setting, *block)]
        return updates + Mixed().block_updates(setting, rest)


@dataclass(frozen=True)
class Mixed(BlockMethod):
    """Integers by enumeration, and the others together by NUTS if they have a gradient."""

    def block_updates(self, setting: Setting, names: Sequence[str]) -> list[Update]:
        integers, smooth = by_kind(setting.target, names)
        if smooth and not setting.record_path:
            nuts = move_update(setting, smooth, NUTS())
            if nuts.block.has_gradient:
                return [*Slice().block_updates(setting, integers), nuts]
        return Slice().block_updates(setting, names)


def by_kind(target: Target, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The integers, and the other parameters that are free to move."""
    kinds = target.space.parameters
    integers = [name for name in names if isinstance(kinds[name], Integer)]
    return integers, [name for name in names if name not in integers and kinds[name].size]


def move_update(setting: Setting, names: Sequence[str], method: MoveMethod) -> Update:
    block, kind = Block(setting.target, names), type(method).__name__
    if not method.handles_integers:
        refuse_integers(method, block.space, "leave it out of that block")
    return MoveUpdate(block, method.move(block.space, setting.widths[block.coordinates]), kind)


def coordinate_updates(
    setting: Setting, names: Sequence[str], line: Line, how: str
) -> list[Update]:
    """`line` along every coordinate but the integers, which have lines of their own."""
    target = setting.target
    groups = [group for group in by_kind(target, names) if group]
    if has_terms(target) and len(names) <= GIBBS.most_apart:
        groups = [[name] for name in names if target.space.parameters[name].size]
    updates: list[Update] = []
    for block in (Block(target, group) for group in groups):
        lines, words = _integer_lines(block) if block.space.discrete.any() else ([line], how)
        colours = None if setting.record_path else block.colours
        widths = setting.widths[block.coordinates]
        move = Coordinatewise(block.space, widths, lines, colours, setting.random)
        updates.append(MoveUpdate(block, move, words))
    return updates


def _integer_lines(block: Block) -> tuple[list[Line], str]:
    """Every value of a modest range. Otherwise a lattice crosses valleys, and slices go between."""
    lower, upper = block.space.bounds()
    counts = upper - lower + 1
    most = block.budget.with_overhead(50).evaluations(GIBBS.enumeration)
    if counts.max() <= most:
        return [lattice_step(int(counts.max()), is_every_value=True)], "enumeration"
    if counts.min() == np.inf:
        return [slice_step], "slices"
    lattice = lattice_step(min(most, int(GIBBS.enumeration.least)), is_every_value=False)
    return [lattice, slice_step], "lattices and slices"


def _names(key: Any, known: Sequence[str]) -> tuple[str, ...]:
    names = key if isinstance(key, tuple) else (key,)
    if not names or len(set(names)) < len(names) or not set(names) <= set(known):
        raise InputError(
            f"Gibbs has an update for {key!r}; it needs a name, or a tuple of distinct names, "
            f"from {', '.join(known)}"
        )
    return names


def _updates(setting: Setting, names: Sequence[str], how: Any) -> list[Update]:
    if isinstance(how, BlockMethod):
        return how.block_updates(setting, names)
    if isinstance(how, MoveMethod):
        return [move_update(setting, names, how)]
    if isinstance(how, type) or not callable(how):
        raise InputError(
            f"the update of {', '.join(names)} must be a function that draws, or a method that "
            f"moves one chain, such as fm.NUTS() or fm.Slice(), not {how!r}"
        )
    return [Conditional(Block(setting.target, names), how)]
