"""The cells of a CSV file, and the numbers in them, however a spreadsheet spells those."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from fermiac.errors import InputError
from fermiac.methods.markov.common import Floats, Indices

NEAR = 0.02  # a sum this near to 1 shows that a row holds probabilities
SAMPLED_LINES = 40
_SEPARATORS = ("\t", ";", ",", "|", " ")  # a tie goes to the earlier: "0,5;0,5" is two numbers
_ZEROS = frozenset(["", "-", "–", "—"])


class Row(NamedTuple):
    line: int
    cells: list[str]
    values: Floats  # 0 for a blank, NaN for text
    filled: Indices

    def numbers(self) -> int:
        return int(np.isfinite(self.values[self.filled]).sum())

    def holds_data(self) -> bool:
        """Not so of a title such as "Year, 2024"."""
        has_share = ((self.values > 0) & (self.values <= 1 + NEAR)) | (self.values == 100)
        return bool(has_share.any()) or self.numbers() > 1

    def is_law(self) -> bool:
        return any(abs(self.values.sum() / whole - 1) <= NEAR for whole in (1, 100))


def number(cell: str) -> float:
    """NaN for text."""
    if cell in _ZEROS:
        return 0.0
    if "," in cell:
        before, _, after = cell.partition(",")
        cell = f"{before}.{after}" if before[-1:].isdecimal() and after[:1].isdecimal() else cell
    try:
        return float(cell)
    except ValueError:
        top, slash, bottom = cell.replace("−", "-").removesuffix("%").partition("/")
    try:
        value = float(top) / (float(bottom) if slash else 1)
    except (ValueError, ZeroDivisionError):
        return np.nan
    return value / 100 if cell.endswith("%") else value


def rows_of(lines: list[str]) -> list[Row]:
    """The rows that are not empty, all of one length."""
    records = [(line, cells) for line, cells in enumerate(_records(lines), 1) if any(cells)]
    width = max((len(cells) for _, cells in records), default=0)
    rows = []
    for line, cells in records:
        cells += [""] * (width - len(cells))
        filled = np.arange(width) if all(cells) else np.flatnonzero([*map(bool, cells)])
        rows.append(Row(line, cells, np.fromiter(map(number, cells), float, width), filled))
    return rows


def _records(lines: list[str]) -> Iterator[list[str]]:
    unmatched = InputError("Can't read this as CSV; look for an unmatched quote.")
    try:
        # Only an open quote can swallow the last line.
        for record in csv.reader([*lines, ""], delimiter=_separator(lines), skipinitialspace=True):
            yield [*map(str.strip, record)]
    except csv.Error:
        raise unmatched from None
    if record:
        raise unmatched


def _separator(lines: list[str]) -> str:
    """The one that leaves the most cells that could be probabilities."""
    sample = "\n".join(islice(filter(re.compile(r"\d").search, lines[::-1]), SAMPLED_LINES))

    def score(separator: str) -> int:
        cells = (
            cell.strip().strip('"') for cell in sample.replace("\n", separator).split(separator)
        )
        return sum(0 <= number(cell) <= 100 for cell in cells if cell)

    return max((mark for mark in _SEPARATORS if mark in sample), key=score, default=",")
