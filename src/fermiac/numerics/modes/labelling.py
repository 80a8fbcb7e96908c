"""Components whose labels can be exchanged without changing the density, and one order for them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.model.labels import component_labels
from fermiac.model.parameters import Floats, Simplex
from fermiac.model.space import Space
from fermiac.numerics.modes.mode import Mode

Indices = NDArray[np.intp]


@dataclass(eq=False)
class Labelling:
    """Plain data. Its indices are of `entries`: those of the parameters, and then any implied."""

    slots: Indices
    """A row for each label, of the entries that belong to it."""
    pairs: Indices
    """Those that belong to two labels, like a transition matrix's, by the one and the other."""
    implied: Floats
    """A row for each entry that is a constant less the sum of some others, like a last weight.

    It has a 1 for each of those, and ends with the constant.
    """
    key: Floats
    """A weight for each column of `slots`. The labels are put in the order of the weighted sums."""
    shares: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    """Entries between 0 and 1 that are taken by their values, for the sums, and not by logits."""
    assignments: Indices = field(default_factory=lambda: np.zeros((2, 0), np.intp))
    """Entries that are integers whose values are labels; and for each, the first label's value."""

    @property
    def size(self) -> int:
        return len(self.slots)

    def entries(self, space: Space, positions: Floats) -> Floats:
        """The positions may have leading axes. It can be traced."""
        given = entries_of(space, positions)
        if len(self.shares):
            is_share = np.isin(np.arange(given.shape[-1]), self.shares)
            given = np.where(is_share, 1 / (1 + np.exp(-np.clip(given, -700, 700))), given)
        if not len(self.implied):
            return given
        return np.concatenate([given, self.implied[:, -1] - given @ self.implied[:, :-1].T], -1)

    def keys(self, space: Space, positions: Any) -> Any:
        """One for each label. It can be traced."""
        used = np.flatnonzero(self.key)
        return self.entries(space, positions)[..., self.slots[:, used]] @ self.key[used]

    def relabelled(self, space: Space, positions: Floats, orders: Indices) -> Floats:
        """In each row, label k takes what the label `orders[k]` had. That needn't be one to one."""
        entries, rows = self.entries(space, positions), np.arange(len(positions))[:, None, None]
        moved = entries.copy()
        moved[:, self.slots] = entries[rows, self.slots[orders]]
        moved[:, self.pairs] = entries[
            rows[..., None], self.pairs[orders[..., None], orders[:, None]]
        ]
        at, first = self.assignments
        labels = (moved[:, at] - first).astype(int).clip(0, self.size - 1)
        moved[:, at] = first + np.take_along_axis(np.argsort(orders, axis=1), labels, 1)
        shares = moved[:, self.shares].clip(1e-300, 1 - 1e-16)
        moved[:, self.shares] = np.log(shares) - np.log1p(-shares)
        return positions_of(space, moved)

    def ordered(self, space: Space, positions: Floats) -> Floats:
        """The same points in the one labelling, with any leading axes."""
        rows = positions.reshape(-1, space.dimension)
        orders = np.argsort(self.keys(space, rows), axis=1, kind="stable")
        if not (moving := (np.diff(orders) < 0).any(axis=1)).any():
            return positions
        rows = rows.copy()
        rows[moving] = self.relabelled(space, rows[moving], orders[moving])
        return rows.reshape(positions.shape)

    def aligned(self, space: Space, positions: Floats, mode: Mode) -> Floats:
        """The same rows, with each component given the label of the mode's that it is most like.

        Where components overlap, one order gives a narrow one different labels in different modes.
        """
        values, spreads = self.components(space, mode)
        given = self.entries(space, positions)[:, None, self.slots]
        costs = np.log1p(abs(given - values[:, None]) / spreads[:, None]).sum(axis=3)
        rows, orders = np.arange(len(positions)), np.zeros((len(positions), self.size), np.intp)
        for _ in range(self.size):
            labels, sources = np.divmod(costs.reshape(len(rows), -1).argmin(axis=1), self.size)
            orders[rows, labels] = sources
            costs[rows, labels] = costs[rows, :, sources] = np.inf
        return self.relabelled(space, positions, orders)

    def components(self, space: Space, mode: Mode) -> tuple[Floats, Floats]:
        """Each one's entries at the mode, and their standard deviations."""
        noise = np.random.default_rng(0).normal(size=(32, space.dimension)) * ~space.discrete
        draws = self.entries(space, mode.position + mode.widths * noise)[:, self.slots]
        return self.entries(space, mode.position)[self.slots], draws.std(axis=0) + 1e-150

    def choose_key(self, space: Space, mode: Mode) -> None:
        """What tells the components apart most clearly at a mode: if it can, one location."""
        rng, columns = np.random.default_rng(0), self.slots.shape[1]
        values, spreads = self.components(space, mode)

        def clarity(keys: Floats, errors: Floats) -> Floats:
            order = np.argsort(keys, axis=0)
            keys, errors = (np.take_along_axis(x, order, 0) for x in (keys, errors))
            return np.asarray((np.diff(keys, axis=0) / np.hypot(errors[1:], errors[:-1])).min(0))

        alone = clarity(values, spreads)
        is_location = ~np.append(
            by_entry(space, space.transformed), np.ones(len(self.implied), bool)
        )
        is_clear = alone > _CLEAR
        best = (
            is_clear * (1 + is_location[self.slots].all(axis=0)) if is_clear.any() else alone
        ).argmax()
        self.key = 1.0 * (np.arange(columns) == best)
        if not is_clear.any():
            unit = spreads.max(axis=0)
            scaled, ranks = (
                (values - values.mean(axis=0)) / unit,
                values[:, best].argsort().argsort(),
            )
            even = np.linalg.lstsq(scaled, ranks - ranks.mean())[0]
            blends = np.column_stack([even, rng.normal(size=(columns, 64))]) / unit[:, None]
            together = clarity(values @ blends, np.sqrt(spreads**2 @ blends**2))
            if together.max() > 2 * alone.max():
                self.key = blends[:, together.argmax()]

    def note(self, space: Space) -> str:
        shapes = {name: _shape(kind) for name, kind in space.parameters.items()}
        owners = [name for name, shape in shapes.items() for _ in range(math.prod(shape))]
        moved = np.sort(np.concatenate([self.slots, self.pairs, self.assignments[0]], axis=None))
        names = ", ".join(dict.fromkeys(owners[i] for i in moved if i < len(owners)))
        order = "the components are kept in one order"
        if np.count_nonzero(self.key) == 1:
            labels = [x for name, shape in shapes.items() for x in component_labels(name, shape)]
            for row in self.implied:
                terms = "".join(f" - {labels[i]}" for i in np.flatnonzero(row[:-1]))
                labels.append(f"{row[-1]:g}{terms}")
            keys = [labels[i] for i in self.slots[:, self.key.argmax()]]
            order = " < ".join(keys if len(keys) < 6 else [*keys[:2], "...", keys[-1]])
        return (
            f"The density is the same under all {math.factorial(self.size):,} relabellings of the "
            f"{self.size} components in {names}. The draws show one labelling, in which {order}."
        )


_CLEAR = 5.0  # standard deviations between neighbours, which hardly one draw in a million bridges


def _shape(parameter: Any) -> tuple[int, ...]:
    is_whole = isinstance(parameter, Simplex) or parameter.size == math.prod(parameter.shape)
    return tuple(parameter.shape) if is_whole else (parameter.size,)


def by_entry(space: Space, flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Flags of the coordinates, as those of the entries."""
    return np.concatenate(
        [
            np.resize(flags[space.slices[name]], math.prod(_shape(parameter)))
            for name, parameter in space.parameters.items()
        ]
    )


def places(space: Space) -> dict[str, Indices]:
    """The indices of each parameter's entries, in its own shape."""
    found, start = {}, 0
    for name, parameter in space.parameters.items():
        count = math.prod(_shape(parameter))
        found[name], start = start + np.arange(count).reshape(_shape(parameter)), start + count
    return found


def entries_of(space: Space, positions: Floats) -> Floats:
    """The coordinates, but with a simplex's logits in place of its own, which are one too few."""
    parts, lead = [], positions.shape[:-1]
    for name, parameter in space.parameters.items():
        part = positions[..., space.slices[name]]
        if isinstance(parameter, Simplex):
            *rows, k = parameter.shape
            part = part.reshape(*lead, math.prod(rows), k - 1)
            last = part.sum(axis=-1, keepdims=True) / math.sqrt(k)
            part = np.concatenate([part - last / (math.sqrt(k) - 1 or 1), last], axis=-1)
        parts.append(part.reshape(*lead, math.prod(_shape(parameter))))
    return np.concatenate(parts, axis=-1)


def positions_of(space: Space, entries: Floats) -> Floats:
    """The inverse of `entries_of`, for rows."""
    parts = []
    for name, indices in places(space).items():
        part = entries[:, indices]
        if isinstance(space.parameters[name], Simplex):
            part = part - part.mean(axis=-1, keepdims=True)
            part = part[..., :-1] + part[..., -1:] / (math.sqrt(part.shape[-1]) - 1 or 1)
        parts.append(part.reshape(len(entries), space.parameters[name].size))
    return np.concatenate(parts, axis=1)
