"""Finds out whether a density's modes are relabellings of one another, as a mixture's are.

Candidates come from axes of equal length in the parameters, and from optima whose entries are the
same numbers in another order. Each is tested on the density itself, at points with no structure.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fermiac.model.constants import constants_in
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.modes.labelling import (
    Indices,
    Labelling,
    by_entry,
    entries_of,
    places,
    positions_of,
)
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.settings import NUMERICS


def find_labelling(
    target: Target, mode: Mode, twins: Floats, rng: np.random.Generator
) -> Labelling | None:
    """`twins` are other optima as high as the mode, if any are known."""
    space, test = target.space, _Test(target, mode, rng)
    for labelling in itertools.chain(_along_axes(space), _between(space, mode, twins)):
        if test.is_a_symmetry(labelling) and test.are_components(labelling):
            labelling.choose_key(space, mode)
            return labelling
    return None


def _labelling(
    slots: Indices, pairs: Indices | None = None, implied: Floats | None = None
) -> Labelling:
    size, columns = slots.shape
    pairs = np.zeros((size, size, 0), np.intp) if pairs is None else pairs
    return Labelling(
        slots, pairs, np.zeros((0, 1)) if implied is None else implied, np.ones(columns)
    )


def _along_axes(space: Space) -> Iterator[Labelling]:
    """Sets of axes of one length: the few first, and then those that leave few out."""
    indices = places(space)
    lengths = {n for x in indices.values() for n in x.shape if 1 < n <= NUMERICS.most_labels}
    for size in sorted(lengths):
        axes = [
            (name, a) for name, x in indices.items() for a, n in enumerate(x.shape) if n == size
        ]
        counts = [n for n in range(1, len(axes) + 1) if len(axes) <= 7 or n > len(axes) - 3]
        for chosen in (x for n in counts for x in itertools.combinations(axes, n)):
            singles, doubles = [], [np.zeros((size, size, 0), np.intp)]
            for name, group in itertools.groupby(chosen, lambda axis: axis[0]):
                own = [axis for _, axis in group][:2]
                table = np.moveaxis(indices[name], own, range(len(own)))
                table = table.reshape(*[size] * len(own), -1)
                doubles += [table] * (len(own) == 2)
                singles.append(table if len(own) == 1 else table.diagonal().T)
            labelling = _labelling(np.hstack(singles), np.concatenate(doubles, axis=2))
            yield labelling
            for assignments in _assignments(space, size):
                yield replace(labelling, assignments=assignments)


def _assignments(space: Space, size: int) -> list[Indices]:
    """The integers that have as many values as there are labels: each parameter's, and all."""
    (lower, upper), indices = space.bounds(), places(space)
    fits = space.discrete & (upper - lower + 1 == size)
    found = [
        np.array([indices[name].ravel(), lower[part]], np.intp)
        for name, part in space.slices.items()
        if fits[part].any() and fits[part].all()
    ]
    return [*found, np.hstack(found)] if len(found) > 1 else found


def _between(space: Space, mode: Mode, twins: Floats) -> Iterator[Labelling]:
    """From where each entry of the mode lies in its twins. A number that it lacks is implied."""
    if not len(twins) or space.dimension > NUMERICS.dimensions:
        return
    lower, upper = space.bounds()
    shares = np.flatnonzero(by_entry(space, (lower == 0) & (upper == 1)))
    plain = replace(_labelling(np.zeros((0, 0), np.intp)), shares=shares)
    values = list(here := plain.entries(space, mode.position))
    count = len(values)
    units = (
        abs(plain.entries(space, mode.position + np.diag(mode.widths)) - here).max(axis=0) + 1e-300
    )
    sources = []
    for twin in plain.entries(space, twins):
        gaps = abs(twin[:, None] - values[:count]) / units
        # Of equal numbers, an entry is taken to have kept its own.
        source = (gaps - 0.05 * np.eye(count)).argmin(axis=1)
        for i in np.flatnonzero(gaps.min(axis=1) > NUMERICS.same_entry):
            known = abs(twin[i] - np.array(values[count:])) < NUMERICS.same_entry * units[i]
            source[i] = count + (known.argmax() if known.any() else len(known))
            values += [twin[i]] * (not known.any())
        if len(set(source.tolist())) == count:
            sources.append(source)
    linked = np.eye(len(values), dtype=bool)
    for source in sources:
        linked[np.arange(count), source] = True
    linked = np.linalg.matrix_power(1.0 * (linked | linked.T), 32) > 0
    columns = [np.flatnonzero(row) for i, row in enumerate(linked) if row.argmax() == i]
    columns = [column for column in columns if len(column) > 1]
    if len({len(column) for column in columns}) != 1 or any(c[-2] >= count for c in columns):
        return
    implied, moves = np.zeros((len(values) - count, count + 1)), []
    for column in (column for column in columns if column[-1] >= count):
        implied[column[-1] - count, column[:-1]] = 1
        implied[column[-1] - count, -1] = round(sum(values[i] for i in column)) + 0.0
    for source in sources:
        moves.append(np.append(source, np.arange(count, len(values))))
        for column in (column for column in columns if column[-1] >= count):
            moves[-1][column[-1]] = np.setdiff1d(column, source[column[:-1]])[0]
    options = [list(_aligned(columns[0], column, moves)) for column in columns[1:]]
    for others in itertools.islice(itertools.product(*options), 32):
        slots = np.column_stack([columns[0], *others])
        yield replace(_labelling(slots, implied=implied), shares=shares)


def _aligned(first: Indices, column: Indices, moves: list[Indices]) -> Iterator[Indices]:
    """The orders of a column in which each move does to it what it does to the first."""
    for guess in column:
        partner = {first[0]: guess}
        for _, move in itertools.product(first, moves):
            partner = {move[a]: move[b] for a, b in partner.items()} | partner
        if len(partner) == len(first) and all(
            partner[move[a]] == move[b] for move in moves for a, b in partner.items()
        ):
            yield np.array([partner[a] for a in first])


class _Test:
    def __init__(self, target: Target, mode: Mode, rng: np.random.Generator) -> None:
        self._target, self._space, self._mode = target, target.space, mode
        self._density = Density.of(target)
        moving = replace(mode, widths=mode.widths * self._density.free)
        self._points = moving.scatter(self._density, 3, rng)
        self._values = self._density.values(self._points)

    def _are_level(self, points: Floats) -> bool:
        """With the test's own points, in turn."""
        values = np.resize(self._values, len(points))
        allowed = 1e-7 + 1e-11 * abs(values) + 3 * self._density.noise
        return bool((abs(self._density.values(points) - values) < allowed).all())

    def is_a_symmetry(self, labelling: Labelling) -> bool:
        """An exchange and a rotation generate all the permutations."""
        labels = np.arange(labelling.size)
        orders = np.repeat([np.r_[1, 0, labels[2:]], np.roll(labels, 1)], 3, axis=0)
        images = labelling.relabelled(self._space, np.tile(self._points, (2, 1)), orders)
        return self._are_level(images[:1]) and self._are_level(images)

    def are_components(self, labelling: Labelling) -> bool:
        """Whether the labels name parts of one fit, which must differ in order to explain the data.

        Otherwise the symmetry is the user's own subject, as that of independent double wells or of
        modes at ±x is, and every image is wanted.
        """
        space, mode, size = self._space, self._mode, labelling.size
        copies = np.repeat(np.arange(size)[:, None], size, axis=1)
        points = labelling.relabelled(
            space, np.tile(mode.position, (size + 1, 1)), np.vstack([copies, np.arange(size)])
        )
        *alike, own = self._density.values(points)
        if max(alike) > own - NUMERICS.valley:
            return False
        is_large = size > 3 and labelling.slots.shape[1] > 1
        return (is_large or self._holds_data()) and not self._is_a_reflection(labelling)

    def _is_a_reflection(self, labelling: Labelling) -> bool:
        """Whether changing the signs of the same entries is a symmetry too, to the same end."""
        space, mode = self._space, self._mode
        entries = entries_of(space, np.vstack([self._points, mode.position]))
        moved = labelling.slots[labelling.slots < entries.shape[1]]
        if len(moved) == labelling.slots.shape[1]:
            return True  # every entry only changes places with its own complement
        entries[:, moved] *= -1
        *images, mirrored = positions_of(space, entries)
        reverse = np.arange(labelling.size)[None, ::-1]
        exchanged = labelling.relabelled(space, mode.position[None], reverse)[0]
        is_same = (abs(mirrored - exchanged) < 3 * mode.widths).all()
        return bool(is_same) and self._are_level(np.array(images))

    def _holds_data(self) -> bool:
        """Either answer leads to right draws, so a hint will do."""
        plain, size = self._target.function.plain, self._space.dimension
        arrays = constants_in(plain.function, plain.args, plain.kwargs)
        return any(x.size >= NUMERICS.fewest_data and x.shape[-1] != size for x in arrays)
