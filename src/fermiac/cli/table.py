"""Arrays as a CSV file.

Numbers are spelled by msgspec's JSON encoder, which is six times as fast as the csv module. Like
`repr`, it gives the fewest digits that read back as the same float.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_BLOCK = 2**13  # cells at a time, in cache
_END = b"\xff"  # marks the end of a row, and is no part of any UTF-8 text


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
    from msgspec import Raw, json

    def verbatim(texts: Iterable[str]) -> NDArray[np.object_]:
        return np.fromiter(map(Raw, texts), object)

    def cells(block: NDArray[Any], names: NDArray[np.object_] | None) -> NDArray[Any]:
        if names is not None:
            return names.take(block)
        # JSON has no NaN or infinity, and spells True in lower case.
        odd = ~np.isfinite(block) | (block.dtype == bool)
        if odd.any():
            block = block.astype(object)
            block[odd] = verbatim(map(repr, block[odd]))
        return block

    arrays = [c.positions if isinstance(c, Named) else c for c in columns]
    arrays = [array.reshape(len(array), array[:1].size) for array in arrays]
    tables = [verbatim(map(_cell, c.labels)) if isinstance(c, Named) else None for c in columns]
    width = sum(array.shape[1] for array in arrays) + 1
    step = max(_BLOCK // width, 64)
    for start in range(0, len(arrays[0]), step):
        blocks = map(cells, (array[start : start + step] for array in arrays), tables)
        flat = [Raw(_END)] * (width * min(step, len(arrays[0]) - start))
        for i, column in enumerate(column for block in blocks for column in block.T.tolist()):
            flat[i::width] = column
        yield (json.encode(flat)[1:-1] + b",").replace(b"," + _END + b",", b"\r\n")
