"""Arrays as a CSV file."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.cli.digits import GAP, Bytes, numerals, spelled

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_BLOCK = 2**18  # bytes of text made at a time, in cache
_NUMBER_WIDTH = 24


class Named(NamedTuple):
    """A column of `labels`, picked by position."""

    positions: NDArray[np.integer[Any]]
    labels: Sequence[Any]


def write_csv(
    path: Path, header: Sequence[str], parts: Iterable[Sequence[NDArray[Any] | Named]]
) -> None:
    """The parts go one below another. Each is arrays side by side, whose first axis is the rows."""
    with path.open("wb") as file:
        if header:
            file.write(",".join(map(_cell, header)).encode() + b"\r\n")
        for columns in parts:
            file.writelines(_text(columns))


def _cell(label: object) -> str:
    """A leading apostrophe tells a spreadsheet that what follows is no formula."""
    text = str(label)
    text = "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[,"\r\n]', text) else text


def _text(columns: Sequence[NDArray[Any] | Named]) -> Iterable[bytes]:
    arrays = [c.positions if isinstance(c, Named) else c for c in columns]
    names = [spelled([*map(_cell, c.labels)]) if isinstance(c, Named) else None for c in columns]
    width = _NUMBER_WIDTH * sum(array[:1].size for array in arrays)
    step = _BLOCK // (width + sum(table.shape[1] for table in names if table is not None)) + 1
    for start in range(0, len(arrays[0]), step):
        blocks = (array[start : start + step] for array in arrays)
        cells = [_with_commas(b, table) for b, table in zip(blocks, names, strict=True) if b.size]
        lines = np.hstack([*cells, np.full((len(cells[0]), 1), ord("\n"), np.uint8)])
        lines[:, -2] = ord("\r")
        yield lines.tobytes().translate(None, bytes([GAP]))


def _with_commas(block: NDArray[Any], names: Bytes | None) -> Bytes:
    cells = numerals(block.ravel()) if names is None else names.take(block, axis=0)
    commas = np.full((len(cells), 1), ord(","), np.uint8)
    return np.hstack([cells, commas]).reshape(len(block), -1)
