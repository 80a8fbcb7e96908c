"""Turn what the user gave into a row-stochastic matrix, or say what is wrong with it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from fermiac.errors import InputError
from fermiac.markov.common import Floats, Indices, Matrix, entries, is_dense, sparse
from fermiac.markov.labels import Labels, is_keyed, listing
from fermiac.model.arguments import whole_number

_EXACT = 4 * np.finfo(float).eps  # a row this near to 1 is left as it is
_ARITHMETIC = 1e-8  # what computing a row may leave, in a matrix exponential say
_MOST_ROUNDING = 0.01
_MOST_DIGITS = 9


def transition_matrix(given: Any, states: Iterable[Any] | None) -> tuple[Matrix, Labels]:
    """A checked copy of the matrix, and the labels of its states."""
    matrix, labels = square_matrix(given, states, "P")
    return stochastic(matrix, labels, lambda row: f"Row {labels.names[row]!r}"), labels


def square_matrix(given: Any, states: Iterable[Any] | None, name: str) -> tuple[Matrix, Labels]:
    if hasattr(given, "columns") and hasattr(given, "iloc"):
        given, states = _from_frame(given, states)
    if getattr(getattr(given, "dtype", None), "kind", "") == "c":
        raise InputError(f"{name} holds complex numbers; probabilities are real.")
    if hasattr(given, "tocsr") and given.ndim == 2:
        matrix = sparse(given).astype(float)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if max(matrix.nnz, *matrix.shape) < 2**31:  # which SciPy's graph searches need
            index = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
            matrix = sparse((matrix.data, *index), matrix.shape)
    else:
        matrix = _as_array(given, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise InputError(
            f"{name} must be square, with a row and a column for each state, "
            f"but has shape {matrix.shape}."
        )
    return matrix, Labels(states, matrix.shape[0])


def _as_array(given: Any, name: str) -> Floats:
    try:
        return np.array(given, float, order="C")
    except (TypeError, ValueError) as error:
        if isinstance(given, str) or hasattr(given, "__fspath__"):
            raise InputError(
                f"{name} must be a matrix. For a file, use MarkovChain.read."
            ) from None
        if isinstance(given, list | tuple):
            for number, row in enumerate(given):
                if hasattr(row, "__len__") and len(row) != len(given):
                    raise InputError(
                        f"Row {number} of {name} has {len(row)} entries, but there are "
                        f"{len(given)} rows."
                    ) from None
        hint = " For a dict of rows, pass pandas.DataFrame(rows).T." if is_keyed(given) else ""
        raise InputError(f"{name} must be a matrix of numbers: {error}.{hint}") from None


def _from_frame(frame: Any, states: Iterable[Any] | None) -> tuple[Any, Iterable[Any] | None]:
    """Columns are matched to rows by name. An axis with pandas' own numbering has no names."""
    rows, columns = list(frame.index), list(frame.columns)
    values = frame.to_numpy()
    numbered = list(range(len(rows)))
    if rows == columns == numbered:
        return values, states
    if len(rows) == len(columns) and set(map(str, rows)) != set(map(str, columns)):
        rows, columns = (
            columns if rows == numbered else rows,
            rows if columns == numbered else columns,
        )
    values = values[:, match_columns(rows, columns)]
    if states is None:
        return values, rows
    wanted = Labels(states, len(rows)).names
    order = Labels(rows).positions(wanted, "states, for a DataFrame with its own labels")
    return values[order][:, order], wanted


def spelled(label: Any) -> str:
    """A label as text, without regard to case or spacing."""
    return " ".join(str(label).split()).casefold()


def match_columns(rows: list[Any], columns: list[Any]) -> Indices:
    """The column that has the name of each row."""
    Labels(rows), Labels(columns)  # names don't repeat
    for spelling in (lambda label: label, spelled):
        position = {spelling(label): number for number, label in enumerate(columns)}
        order = [position.get(spelling(label), -1) for label in rows]
        if sorted(order) == list(range(len(columns))):
            return np.array(order, np.intp)
    matched = set(order)
    unmatched = {
        "no column for row": [label for label, at in zip(rows, order, strict=True) if at < 0],
        "no row for column": [label for at, label in enumerate(columns) if at not in matched],
    }
    faults = " and ".join(
        f"{fault} {listing(names)}" for fault, names in unmatched.items() if names
    )
    raise InputError(
        f"Rows and columns must name the same states, but there is {faults or 'a repeated name'}."
    )


def stochastic(matrix: Matrix, labels: Labels, row_name: Callable[[int], str]) -> Matrix:
    """Check the entries and the sums of the rows, and rescale in place rows that were rounded."""
    with np.errstate(all="ignore"):
        sums = matrix.sum(axis=1)
    if not (np.isfinite(sums).all() and matrix.min() >= 0):
        _check_entries(matrix, labels, row_name)
    error = np.abs(sums - 1)
    if error.max() > _ARITHMETIC:
        column_error = np.abs(matrix.sum(axis=0) - 1).max()
        suspects = np.flatnonzero(error > _ARITHMETIC)
        wrong = suspects[~is_rounding(matrix[suspects])]
        row = int(wrong[0] if len(wrong) else error.argmax())
        fault = f"{row_name(row)} sums to {sums[row]:.10g}, not 1"
        # Rounding to single precision is no evidence of which way the matrix was meant.
        if column_error <= _MOST_ROUNDING + _ARITHMETIC and column_error < error.max() - 1e-6:
            raise InputError(
                f"{fault}, but the columns sum to 1. Row i must hold the probabilities of "
                "moving from state i: transpose the matrix."
            )
        if len(wrong):
            others = f" ({len(wrong):,} rows are off)" if len(wrong) > 1 else ""
            raise InputError(f"{fault}{others}. {_advice(sums, row)}")
    divisor = np.where(error > _EXACT, sums, 1)
    if not is_dense(matrix):
        matrix.data /= np.repeat(divisor, np.diff(matrix.indptr))
    elif error.max() > _EXACT:
        matrix /= divisor[:, None]
    return matrix


def _check_entries(matrix: Matrix, labels: Labels, row_name: Callable[[int], str]) -> None:
    rows, columns, values = entries(matrix)
    # A diagonal filled in as one minus the rest can fall a rounding error below zero.
    residue = (rows == columns) & (values < 0) & (values >= -_EXACT)
    wrong = np.flatnonzero(~((np.isfinite(values) & (values >= 0)) | residue))
    if len(wrong):
        row, column, value = int(rows[wrong[0]]), columns[wrong[0]], values[wrong[0]]
        is_generator = np.abs(matrix.sum(axis=1)).max() < _ARITHMETIC
        hint = " For a matrix Q of rates, use scipy.linalg.expm(Q * t)." if is_generator else ""
        raise InputError(
            f"{row_name(row)}, column {labels.names[column]!r}, is {value:g}: a probability lies "
            f"between 0 and 1.{hint}"
        )
    matrix[rows[residue], columns[residue]] = 0
    if not is_dense(matrix):
        matrix.eliminate_zeros()


def _advice(sums: Floats, row: int) -> str:
    if sums[row] == 0:
        return "If that state is never left, put 1 on its diagonal."
    if np.abs(sums - 100).max() <= 1:
        return "If these are percentages, divide by 100."
    if sums.min() >= 2:
        return "If these are counts or weights, divide each row by its sum."
    return "That is more than rounding explains: check the row's entries."


def is_rounding(block: Matrix) -> Any:
    """For each row, whether rounding its entries explains how far its sum is from 1.

    A row is taken to be written to the fewest decimals, or significant digits, that show all of it.
    """
    size = block.shape[0]
    rows, _, values = entries(block)
    single = np.bincount(rows, values != np.minimum(values, 2).astype(np.float32), size) == 0
    allowed = np.where(single, 16 * np.finfo(np.float32).eps, 0.0)
    leading = 10 ** np.ceil(np.log10(np.clip(values, 1e-290, 1)) + 1e-12)
    for scale in (np.ones_like(values), leading):
        for digits in range(1, _MOST_DIGITS):
            unit = scale * 10.0**-digits
            units = np.minimum(values, 2) / unit
            inexact = np.abs(units - np.rint(units)) > units * np.where(single[rows], 1e-7, 1e-13)
            fits = np.bincount(rows, inexact, size) == 0
            allowed = np.maximum(allowed, fits * np.bincount(rows, unit / 2, size))
            if fits.all():
                break
    error = np.abs(np.bincount(rows, values, size) - 1)
    return error <= np.minimum(allowed, _MOST_ROUNDING) + _ARITHMETIC


def start_law(start: Any, labels: Labels) -> Floats:
    """The law at time 0, from a state or from probabilities."""
    is_single = isinstance(start, str) or not isinstance(start, Iterable)
    if is_single or labels.find(start) is not None:
        law = np.zeros(len(labels))
        law[labels.position(start, "start")] = 1
        return law
    law = labels.weights(start, "start")
    total = float(law.sum())
    if abs(total - 1) > _ARITHMETIC and not is_rounding(law[None])[0]:
        raise InputError(
            f"start sums to {total:.10g}, not 1. Give a state, or a probability for each state."
        )
    return law / total


def step_count(name: str, value: Any) -> int:
    """A whole number of any size, since a power costs only its logarithm."""
    is_vast = isinstance(value, int | float) and 2**53 < value < np.inf
    return int(value) if is_vast else whole_number(name, value, 0)


def fraction(value: Any, name: str) -> float:
    if not (isinstance(value, float | np.floating) and 0 < value < 1):
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}.")
    return float(value)


def waits(times: Iterable[int] | None, length: int) -> tuple[int, dict[int, Indices]]:
    """The first time of a path, and the steps of it that take each length of time."""
    if not length:
        raise InputError("path must hold at least one state.")
    if times is None:
        return 0, {1: np.arange(length - 1)} if length > 1 else {}
    listed = [step_count("times", t) for t in (times if isinstance(times, Iterable) else [times])]
    if len(listed) != length:
        raise InputError(f"path has {length:,} states, but times has {len(listed):,}.")
    steps = defaultdict(list)
    for step, (before, after) in enumerate(pairwise(listed)):
        if after < before:
            raise InputError(f"times must be in rising order, but {after} follows {before}.")
        steps[after - before].append(step)
    return listed[0], {gap: np.array(found) for gap, found in steps.items()}
