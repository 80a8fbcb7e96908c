"""The table that describes a set of draws."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.results.diagnostics import Diagnostics
from fermiac.results.display import (
    MISSING,
    as_html,
    as_text,
    name_some,
    printable,
    remarks,
    rounded,
)
from fermiac.results.quantiles import Floats

_MOST_ROWS = 40
_WORST_ROWS = 5  # kept for each way of being bad
_PLAIN_FORMATS = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".3f"}


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """A row per scalar component. A figure that can't be vouched for is nan, and prints as "-".

    ``summary["z[0]"]`` is a row, as a dict; ``summary["mean"]`` is a column, as an array; and
    ``summary["z[0]", "mean"]`` is one figure. A label hides a column of the same name, which
    is still in ``columns``. ``errors`` holds the Monte Carlo errors that set the digits shown.
    """

    title: str
    labels: list[str]
    columns: dict[str, Floats]
    errors: dict[str, Floats]
    notes: list[str]
    problems: list[str]

    def __getitem__(self, key: str | tuple[str, str]) -> Any:
        if isinstance(key, tuple):
            label, column = key
            return self[label][column]
        if key in self.labels:
            row = self.labels.index(key)
            return {name: float(column[row]) for name, column in self.columns.items()}
        if key in self.columns:
            return self.columns[key]
        raise KeyError(
            f"{key!r} is neither a row ({name_some(self.labels)}) "
            f"nor a column ({', '.join(self.columns)})"
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def to_pandas(self) -> Any:
        """Every row, unrounded, as a DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.columns, index=self.labels)

    def __repr__(self) -> str:
        return as_text(self.title, *self._layout())

    def _repr_html_(self) -> str:
        return as_html(self.title, *self._layout())

    def _layout(self) -> tuple[list[list[str]], list[str]]:
        shown = self._rows_shown()
        gap = ["..."] + [""] * len(self.columns)
        table = [["", *self.columns]]
        for row, following in zip(shown, [*shown, len(self)][1:], strict=True):
            cells = [self._cell(name, row) for name in self.columns]
            table.append([printable(self.labels[row]), *cells])
            if following > row + 1:
                table.append(gap)
        footer = remarks(self.notes, self.problems)
        if len(shown) < len(self):
            footer.insert(
                0,
                f"Showing {len(shown)} of {len(self):,} rows, the worst among them; "
                "summary().to_pandas() has all.",
            )
        return table, footer

    def _rows_shown(self) -> list[int]:
        """The worst rows, then the first components of every parameter."""
        if len(self) <= _MOST_ROWS:
            return list(range(len(self)))
        ess = np.minimum(self.columns["ess_bulk"], self.columns["ess_tail"])
        worst = [
            np.argsort(np.nan_to_num(goodness, nan=-np.inf), kind="stable")[:_WORST_ROWS]
            for goodness in (-self.columns["r_hat"], ess)
        ]
        unvouched = np.flatnonzero(np.isnan(self.columns["mcse"]))[:_WORST_ROWS]
        names = np.array([label.partition("[")[0] for label in self.labels])
        _, first, parameter = np.unique(names, return_index=True, return_inverse=True)
        leading = np.argsort(np.arange(len(self)) - first[parameter], kind="stable")
        wanted = dict.fromkeys(np.concatenate([*worst, unvouched, leading[:_MOST_ROWS]]).tolist())
        return sorted(list(wanted)[:_MOST_ROWS])

    def _cell(self, name: str, row: int) -> str:
        value = float(self.columns[name][row])
        if math.isnan(value):
            return MISSING
        if name in _PLAIN_FORMATS:
            return format(value, _PLAIN_FORMATS[name] if value < 1e9 else ".1e")
        return rounded(value, self.errors[name][row])


def convergence_columns(found: Diagnostics, fixed: NDArray[np.bool_]) -> dict[str, Floats]:
    """R-hat and ESS, where a ``fixed`` component counts as known exactly."""
    size = math.prod(found.values.shape[:2])
    return {
        "ess_bulk": np.where(fixed, size, found.ess_bulk),
        "ess_tail": np.where(fixed, size, found.ess_tail),
        "r_hat": np.where(fixed, 1, found.rhat),
    }


def mean_errors(found: Diagnostics, fixed: NDArray[np.bool_]) -> Floats:
    """The Monte Carlo error of each mean; nan where the tails are too heavy for one."""
    return np.select([fixed, found.moments.heavy_tailed], [0, np.nan], found.moments.mcse_mean)


def summarise(
    found: Diagnostics,
    fixed: NDArray[np.bool_],
    *,
    title: str,
    labels: list[str],
    notes: Sequence[str],
    problems: Sequence[str],
) -> Summary:
    """The summary of diagnosed draws, of which those in ``fixed`` are constant by construction."""
    moments, heavy = found.moments, found.moments.heavy_tailed
    percentages = ("5%", "50%", "95%")
    columns = {
        "mean": np.where(heavy, np.nan, moments.mean),
        "sd": np.where(heavy, np.nan, moments.sd),
        **dict(zip(percentages, found.quantiles, strict=True)),
        "mcse": mean_errors(found, fixed),
        **convergence_columns(found, fixed),
    }
    errors = {
        "mean": moments.mcse_mean,
        "sd": moments.mcse_sd,
        **dict(zip(percentages, found.mcse_quantiles, strict=True)),
        "mcse": moments.mcse_mean,
    }

    def named(mask: NDArray[np.bool_]) -> str:
        return name_some([labels[index] for index in np.flatnonzero(mask)])

    notes = list(notes)
    if heavy.any():
        notes.append(
            f"The tails of {named(heavy)} are too heavy (Pareto k = "
            f"{moments.pareto_k[heavy].max():.2f}) for a mean or sd to be trusted, or perhaps "
            "to exist; use the quantiles."
        )
    if (unmoved := found.constant & ~fixed).any():
        notes.append(f"{named(unmoved)} never moved, so convergence can't be judged.")
    return Summary(title, labels, columns, errors, notes, list(problems))
