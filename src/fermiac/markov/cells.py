"""The cells of a CSV file, and the numbers in them, however a spreadsheet spells those."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from fermiac.backends import memory
from fermiac.errors import InputError
from fermiac.markov.common import Floats, Indices

NEAR = 0.02  # a sum this near to 1 shows that a row holds probabilities
SAMPLED_LINES = 40
_SEPARATORS = ("\t", ";", ",", "|", " ")  # a tie goes to the earlier: "0,5;0,5" is two numbers
_BORDER = "\r"  # reading in text mode leaves none in a cell
_ZEROS = frozenset(["", "-", "–", "—"])


class Row(NamedTuple):
    line: int
    text: str  # all its cells: a string for each would take several times the file's memory
    values: Floats  # 0 for a blank, NaN for text
    filled: Indices

    def cells(self) -> list[str]:
        cells = [cell.strip() for cell in self.text.split(_BORDER)]
        return cells + [""] * (len(self.values) - len(cells))

    def cell(self, at: int) -> str:
        return "".join(self.text.split(_BORDER, at + 1)[at : at + 1]).strip()

    def shifted(self) -> "Row":
        """One cell to the right. Its last must be blank."""
        return Row(self.line, _BORDER + self.text, np.roll(self.values, 1), self.filled + 1)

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
    rows = [
        _row(line, cells)
        for line, cells in enumerate(_records(lines), 1)
        if any(map(str.strip, cells))
    ]
    width = max((len(row.values) for row in rows), default=0)
    memory.require(4 * 8 * len(rows) * width, f"A table of {len(rows):,} by {width:,} cells")
    return [
        row._replace(values=np.append(row.values, np.zeros(width - len(row.values))))
        for row in rows
    ]


def _row(line: int, cells: list[str]) -> Row:
    text, first = _BORDER.join(cells), cells[0].strip()
    try:  # most rows of a large file are plain numbers, perhaps after a name
        values, filled = (
            [number(first), *map(float, cells[1:])],
            np.arange(0 if first else 1, len(cells)),
        )
    except ValueError:
        cells = [*map(str.strip, cells)]
        values, filled = [*map(number, cells)], np.flatnonzero([*map(bool, cells)])
    return Row(line, text, np.array(values), filled)


def _records(lines: list[str]) -> Iterator[list[str]]:
    unmatched = InputError("Can't read this as CSV; look for an unmatched quote.")
    try:
        # Only an open quote can swallow the last line.
        for record in csv.reader([*lines, ""], delimiter=_separator(lines), skipinitialspace=True):
            yield record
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
