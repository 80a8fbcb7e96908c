"""A transition matrix from a CSV file, as spreadsheets save it.

The matrix is the block of rows that hold numbers. Names may stand above it, to its left, both or
neither, and anything further above or below is a title or a note.
"""

import re
from os import PathLike
from typing import Any

import numpy as np

from fermiac.errors import InputError
from fermiac.markov.cells import NEAR, SAMPLED_LINES, Row, number, rows_of
from fermiac.markov.checking import match_columns, spelled, stochastic
from fermiac.markov.common import Floats, Mask
from fermiac.markov.labels import Labels

_MOST_TITLES = 30
_TOTALS = ("total", "totals", "sum", "row sum", "row total", "grand total")


def read(path: str | PathLike[str], encoding: str) -> tuple[Floats, Labels]:
    try:
        with open(path, encoding=encoding) as file:
            lines = file.readlines()
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as CSV UTF-8, or give "
            "its encoding, such as encoding='cp1252' or 'utf-16'."
        ) from None
    try:
        return _matrix(rows_of(lines))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _name(cell: str) -> str:
    """A spreadsheet may format the state 2 as 2.0, or 2E+00."""
    is_formatted = re.fullmatch(r"-?\d+([.,]\d+|([.,]\d+)?[eE][+-]\d+)", cell)
    return str(int(number(cell))) if is_formatted and number(cell).is_integer() else cell


def _matching_column(header: Row, body: list[Row]) -> int | None:
    """The column of ``body`` that repeats most of the names in ``header``, if one does."""
    if not body:
        return None
    names = {spelled(_name(cell)) for cell in header.cells() if cell}
    leftmost = min(row.filled[0] for row in body[-SAMPLED_LINES:])
    texts = np.flatnonzero(np.isnan(body[len(body) // 2].values))[:_MOST_TITLES]
    for column in [leftmost, *texts.tolist()]:
        found = names & {spelled(_name(row.cell(column))) for row in body}
        if 2 * len(found) > min(len(body), len(names)):
            return int(column)
    return None


def _stretch(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """The rows above the first that holds data, and those from there to the last."""
    found = [at for at, row in enumerate(rows) if row.holds_data()]
    if not found:
        raise InputError("There are no probabilities in this file.")
    return rows[: found[0]], rows[found[0] : found[-1] + 1]


def _used(rows: list[Row]) -> list[int]:
    """The columns that hold anything."""
    counts = np.bincount(np.concatenate([row.filled for row in rows]))
    return [*map(int, np.flatnonzero(counts))]


def _split(rows: list[Row]) -> tuple[Row | None, list[Row]]:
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
        if is_numbering and top.filled.tolist() == _used(rest):
            return top, rest
    elif is_numbering or _matching_column(top, rest) is not None:
        return top, rest
    return above[-1] if above and len(above[-1].filled) >= len(body) else None, body


def _names_column(header: Row | None, body: list[Row], is_text: Mask) -> int | None:
    used = _used(body)
    names_at = next((at for at in used if is_text[at]), None)
    if header is None or all(row.is_law() for row in body):
        return names_at
    if (matching := _matching_column(header, body)) is not None:
        return matching
    return used[0] if names_at is None and not header.cell(used[0]) else names_at


def _aligned(header: Row, body: list[Row], names_at: int) -> Row:
    """R writes no cell above the rows' names, which leaves the columns' names one to the left."""
    is_short = names_at == header.filled[0] and header.filled[-1] + 1 == _used(body)[-1]
    if is_short and spelled(header.cell(names_at)) in {spelled(row.cell(names_at)) for row in body}:
        return header.shifted()
    return header


def _columns(
    header: Row | None, body: list[Row], values: Floats, is_text: Mask, names_at: int | None
) -> list[int]:
    """Those of the matrix. Remarks are left out."""
    used = _used(body)
    if header is not None:
        # Text under no name, such as "From" beside the rows' names, is a remark.
        has_number = (np.isfinite(values) & (values != 0)).any(axis=0)
        used = sorted({*(at for at in used if has_number[at]), *header.filled.tolist()})
    columns = [at for at in used if at != names_at and not is_text[at]]
    if header is not None or len(columns) >= len(body) or not columns:
        return columns

    # With no names above, an empty column may be a margin or a state that is never entered.
    first = 0 if names_at is None or names_at > columns[0] else names_at + 1
    earliest = max(columns[-1] + 1 - len(body), first)
    latest = min(columns[0], values.shape[1] - len(body))
    if earliest < latest:
        raise InputError(
            f"There are {len(body)} rows, and numbers in only {len(columns)} columns, so it is "
            "unclear which empty columns belong to the matrix. Write 0 in them, or name them."
        )
    return list(range(latest, latest + len(body))) if earliest == latest else columns


def _matrix(rows: list[Row]) -> tuple[Floats, Labels]:
    header, body = _split(rows)
    values = np.array([row.values for row in body])
    is_text = 2 * np.isnan(values).sum(axis=0) > len(body)
    names_at = _names_column(header, body, is_text)
    if header is not None and names_at is not None:
        header = _aligned(header, body, names_at)
    columns = _columns(header, body, values, is_text, names_at)
    if not columns:
        raise InputError(f"Line {body[0].line} holds no probabilities.")
    values = values.take(columns, axis=1)
    for row, at in np.argwhere(~np.isfinite(values))[:1]:
        cell = body[row].cell(columns[at])
        raise InputError(
            f"Line {body[row].line}, column {columns[at] + 1}: {cell!r} is not a number."
        )

    row_names = column_names = None
    if header is not None:
        cells = header.cells()
        column_names = [_name(cells[at]) for at in columns]
        if not all(column_names):
            column = columns[column_names.index("")] + 1
            raise InputError(f"Line {header.line} has no state's name for column {column}.")
        if _is_total(column_names[-1], values):
            column_names, values = column_names[:-1], values[:, :-1]
    if names_at is not None:
        row_names = [_name(row.cell(names_at)) for row in body]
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
    is_percent = any(
        abs(np.sort(values.sum(k))[len(values) // 2] / 100 - 1) <= NEAR for k in (0, 1)
    )
    matrix = np.ascontiguousarray(values / 100 if is_percent else values)

    def row_name(at: int) -> str:
        return f"Row {labels.names[at]!r} (line {body[at].line})"

    return stochastic(matrix, labels, row_name), labels


def _is_total(name: str, values: Floats) -> bool:
    """Whether the last column is a spreadsheet's sum of the others."""
    sums = values[:, :-1].sum(axis=1)
    return spelled(name) in _TOTALS and np.allclose(values[:, -1], sums, rtol=NEAR)


def _typed(names: list[str]) -> list[Any]:
    """Integers, if that changes how none of them is written."""
    are_integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
    return [int(name) for name in names] if are_integers else list(names)
