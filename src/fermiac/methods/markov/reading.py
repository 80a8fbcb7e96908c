"""A transition matrix from a CSV file, as spreadsheets save it.

The matrix is the stretch of rows that hold numbers. Names may stand above it, to its left, both or
neither, and anything further above or below is a title or a note.
"""

import io
import re
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fermiac.errors import InputError
from fermiac.methods.markov.checking import match_columns, spelled, stochastic
from fermiac.methods.markov.common import Floats
from fermiac.methods.markov.labels import Labels

_SEPARATORS = ("\t", ";", ",", "|", " ")  # a tie goes to the earlier: "0,5;0,5" is two numbers
_SAMPLED_LINES = 40
_MOST_TITLES = 30
_ZEROS = ("", "-", "–", "—")
_TOTALS = ("total", "totals", "sum", "row sum", "row total", "grand total")
_NEAR = 0.02  # a sum this near to 1 shows that a row holds probabilities


class _Row(NamedTuple):
    line: int
    cells: list[str]
    values: Floats  # 0 for a blank, NaN for text
    filled: list[int]

    def numbers(self) -> int:
        return int(np.isfinite(self.values[self.filled]).sum())

    def holds_data(self) -> bool:
        """Not so of a title such as "Year, 2024"."""
        has_share = ((self.values > 0) & (self.values <= 1 + _NEAR)) | (self.values == 100)
        return bool(has_share.any()) or self.numbers() > 1

    def is_law(self) -> bool:
        return bool(np.isclose(self.values.sum(), (1, 100), rtol=_NEAR).any())


def read(path: str | PathLike[str], encoding: str) -> tuple[Floats, Labels]:
    try:
        text = Path(path).read_text(encoding)
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as CSV UTF-8, or give "
            "its encoding, such as encoding='cp1252' or 'utf-16'."
        ) from None
    try:
        return _matrix(_rows(text, _separator(text)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _number(cell: str) -> float:
    if cell in _ZEROS:
        return 0.0
    text = cell.replace("−", "-")
    if "," in text:
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    top, slash, bottom = text.removesuffix("%").partition("/")
    try:
        value = float(top) / (float(bottom) if slash else 1)
    except (ValueError, ZeroDivisionError):
        return np.nan
    return value / 100 if text.endswith("%") else value


def _rows(text: str, separator: str) -> list[_Row]:
    """The rows that are not empty, all of one length."""
    import pandas as pd

    width = 1 + max((line.count(separator) for line in text.split("\n")), default=0)
    try:
        table = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise InputError(f"Can't read this as CSV; look for an unmatched quote. {error}") from None
    rows = []
    for line, raw in enumerate(table.to_numpy().tolist(), 1):
        cells = [cell.strip() for cell in raw]
        if filled := [at for at, cell in enumerate(cells) if cell]:
            rows.append(_Row(line, cells, np.fromiter(map(_number, cells), float, width), filled))
    return rows


def _separator(text: str) -> str:
    """The one that leaves the most cells that could be probabilities."""
    lines = [line for line in text.split("\n") if re.search(r"\d", line)][-_SAMPLED_LINES:]
    sample = "\n".join(lines)

    def score(separator: str) -> int:
        cells = (cell.strip().strip('"') for cell in re.split(f"[\n{separator}]", sample))
        return sum(0 <= _number(cell) <= 100 for cell in cells if cell)

    return max((mark for mark in _SEPARATORS if mark in sample), key=score, default=",")


def _name(cell: str) -> str:
    """A spreadsheet may format the state 2 as 2.0, or 2E+00."""
    is_formatted = re.fullmatch(r"-?\d+([.,]\d+|([.,]\d+)?[eE][+-]\d+)", cell)
    return str(int(_number(cell))) if is_formatted and _number(cell).is_integer() else cell


def _matching_column(header: _Row, body: list[_Row]) -> int | None:
    """The column of ``body`` that repeats most of the names in ``header``, if one does."""
    if not body:
        return None
    names = {spelled(_name(cell)) for cell in header.cells if cell}
    leftmost = min(row.filled[0] for row in body[-_SAMPLED_LINES:])
    for column in [leftmost, *np.flatnonzero(np.isnan(body[len(body) // 2].values)).tolist()]:
        found = names & {spelled(_name(row.cells[column])) for row in body}
        if 2 * len(found) > min(len(body), len(names)):
            return int(column)
    return None


def _stretch(rows: list[_Row]) -> tuple[list[_Row], list[_Row]]:
    """The rows above the first that holds data, and those from there to the last."""
    found = [at for at, row in enumerate(rows) if row.holds_data()]
    if not found:
        raise InputError("There are no probabilities in this file.")
    return rows[: found[0]], rows[found[0] : found[-1] + 1]


def _split(rows: list[_Row]) -> tuple[_Row | None, list[_Row]]:
    """The row of names, if there is one, and the rows of the matrix."""
    for at, row in enumerate(rows[:_MOST_TITLES]):
        is_text = not row.numbers() and len(row.filled) > 1
        if is_text and _matching_column(row, rows[at + 1 :]) is not None:
            return row, _stretch(rows[at + 1 :])[1]

    above, body = _stretch(rows)
    top, rest = body[0], body[1:]
    names = top.values[top.filled]
    is_numbering = len(set(names)) == len(names) == len(rest) > 1 and (names % 1 == 0).all()
    if all(row.is_law() for row in body):
        if is_numbering and top.filled == sorted({at for row in rest for at in row.filled}):
            return top, rest
    elif is_numbering or _matching_column(top, rest) is not None:
        return top, rest
    return above[-1] if above and len(above[-1].filled) >= len(body) else None, body


def _columns(header: _Row | None, body: list[_Row], values: Floats) -> tuple[int | None, list[int]]:
    """The column of the states' names, if any, and those of the matrix. Remarks are left out."""
    is_text = 2 * np.isnan(values).sum(axis=0) > len(body)
    used = sorted({at for row in body for at in row.filled})
    names_at = next((at for at in used if is_text[at]), None)
    if header is not None and not all(row.is_law() for row in body):
        matching = _matching_column(header, body)
        if matching is not None:
            names_at = matching
        elif names_at is None and not header.cells[used[0]]:
            names_at = used[0]
    if header is not None:
        if names_at == header.filled[0] and header.filled[-1] + 1 == used[-1]:
            below = {spelled(row.cells[names_at]) for row in body}
            if spelled(header.cells[names_at]) in below:  # R writes no cell above the row names
                header.cells.insert(0, "")
                header.filled[:] = [at + 1 for at in header.filled]
        # Text under no name, such as "From" beside the rows' names, is a remark.
        has_number = (np.isfinite(values) & (values != 0)).any(axis=0)
        used = sorted({*(at for at in used if has_number[at]), *header.filled})
    columns = [at for at in used if at != names_at and not is_text[at]]
    if header is not None or len(columns) >= len(body) or not columns:
        return names_at, columns

    # With no names above, an empty column may be a margin or a state that is never entered.
    first = 0 if names_at is None or names_at > columns[0] else names_at + 1
    earliest = max(columns[-1] + 1 - len(body), first)
    latest = min(columns[0], values.shape[1] - len(body))
    if earliest < latest:
        raise InputError(
            f"There are {len(body)} rows, and numbers in only {len(columns)} columns, so it is "
            "unclear which empty columns belong to the matrix. Write 0 in them, or name them."
        )
    return names_at, list(range(latest, latest + len(body))) if earliest == latest else columns


def _matrix(rows: list[_Row]) -> tuple[Floats, Labels]:
    header, body = _split(rows)
    values = np.array([row.values for row in body])
    names_at, columns = _columns(header, body, values)
    if not columns:
        raise InputError(f"Line {body[0].line} holds no probabilities.")
    values = values[:, columns]
    for row, at in np.argwhere(~np.isfinite(values))[:1]:
        cell = body[row].cells[columns[at]]
        raise InputError(
            f"Line {body[row].line}, column {columns[at] + 1}: {cell!r} is not a number."
        )

    row_names = column_names = None
    if header is not None:
        column_names = [_name(header.cells[at]) for at in columns]
        if not all(column_names):
            column = columns[column_names.index("")] + 1
            raise InputError(f"Line {header.line} has no state's name for column {column}.")
        if _is_total(column_names[-1], values):
            column_names, values = column_names[:-1], values[:, :-1]
    if names_at is not None:
        row_names = [_name(row.cells[names_at]) for row in body]
        if not all(row_names):
            raise InputError(f"Line {body[row_names.index('')].line} has no state's name.")
        if _is_total(row_names[-1], values.T):
            row_names, values = row_names[:-1], values[:-1]
        if column_names is not None:
            values = values[:, match_columns(row_names, column_names)]
    if len(values) != values.shape[1]:
        raise InputError(
            f"Lines {body[0].line} to {body[-1].line} hold {len(values)} rows of {values.shape[1]} "
            "numbers, but a transition matrix is square."
        )

    names = row_names or column_names
    labels = Labels(None if names is None else _typed(names), len(values))
    is_percent = any(np.isclose(np.median(values.sum(k)), 100, rtol=_NEAR) for k in (0, 1))
    matrix = np.ascontiguousarray(values / 100 if is_percent else values)

    def row_name(at: int) -> str:
        return f"Row {labels.names[at]!r} (line {body[at].line})"

    return stochastic(matrix, labels, row_name), labels


def _is_total(name: str, values: Floats) -> bool:
    """Whether the last column is a spreadsheet's sum of the others."""
    sums = values[:, :-1].sum(axis=1)
    return spelled(name) in _TOTALS and np.allclose(values[:, -1], sums, rtol=_NEAR)


def _typed(names: list[str]) -> list[Any]:
    """Integers, if that changes how none of them is written."""
    are_integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
    return [int(name) for name in names] if are_integers else list(names)
