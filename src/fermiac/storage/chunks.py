"""One array in Zarr's format 2, uncompressed: a file of raw values for each block of a grid.

The zarr package neither syncs what it writes nor commits several arrays together, and it reads a
missing chunk as zeros. A store needs the opposite of each, so its chunks are handled here.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fermiac.errors import InputError
from fermiac.storage import folder

Shape = tuple[int, ...]
KINDS = "biufcUSMm"
STAMP = "posterior/.zattrs"
"""It holds the time of creation, so it tells a store from one that has taken its place."""
_FIXED = {"zarr_format": 2, "order": "C", "compressor": None, "filters": None, "fill_value": None}


@dataclass(frozen=True, eq=False)
class StoredArray:
    """Indexing reads from the disk. `tail` holds further draws that never reached it."""

    root: Path
    path: str
    stored: Shape
    chunks: Shape
    dtype: np.dtype[Any]
    stamp: bytes = b""
    tail: NDArray[Any] | None = None

    @classmethod
    def described(cls, root: Path, path: str, zarray: dict[str, Any], stamp: bytes) -> Self:
        dtype = np.dtype(zarray["dtype"])
        is_plain = dtype.kind in KINDS and _FIXED.items() <= zarray.items()
        if not (is_plain and (root / path).resolve().is_relative_to(root)):
            raise folder.damaged(root, f"{path} is not as fermiac wrote it")
        return cls(root, path, tuple(zarray["shape"]), tuple(zarray["chunks"]), dtype, stamp)

    def zarray(self) -> dict[str, Any]:
        return {"shape": self.stored, "chunks": self.chunks, "dtype": self.dtype.str, **_FIXED}

    @property
    def shape(self) -> Shape:
        if self.tail is None:
            return self.stored
        return (self.stored[0], self.stored[1] + self.tail.shape[1], *self.stored[2:])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[()], dtype)

    def __getitem__(self, index: tuple[slice | int, ...]) -> NDArray[Any]:
        """Slices go forwards."""
        pairs = itertools.zip_longest(self.shape, index, fillvalue=slice(None))
        picked: list[Any] = [range(size)[part] for size, part in pairs]  # type: ignore[arg-type]
        axes = [range(p, p + 1) if isinstance(p, int) else p for p in picked]
        result = np.empty([len(axis) for axis in axes], self.dtype)
        on_disk = [a[: _before(a, size)] for a, size in zip(axes, self.stored, strict=True)]
        try:
            for place, inside, outside in self._overlaps(on_disk):
                result[outside] = self._read(place)[inside]
        finally:
            self._check_stamp()
        if self.tail is not None:
            done, rest = len(on_disk[1]), axes[1][len(on_disk[1]) :]
            parts = [axes[0], rest, *axes[2:]]
            origins = [0, self.stored[1]] + [0] * (len(axes) - 2)
            result[:, done:] = self.tail[tuple(map(_relative, parts, origins))]
        return result.reshape([len(p) for p in picked if isinstance(p, range)])

    def appended(self, values: NDArray[Any], axis: int, written: set[Path]) -> Self:
        """Write more along that axis, and add the files to `written`.

        A chunk that was begun is written over in place, and its old values with themselves, so
        they stay valid however this ends.
        """
        start = self.stored[axis]
        axes = [range(size) for size in values.shape]
        axes[axis] = range(start, start + values.shape[axis])
        for place, inside, outside in self._overlaps(axes):
            begun = inside[axis].start > 0
            chunk = self._read(place) if begun else np.zeros(self.chunks, self.dtype)
            chunk[inside] = values[outside]
            with (
                folder.naming(path := self._file(place)),
                path.open("r+b" if begun else "wb") as file,
            ):
                file.write(chunk.reshape(-1).view(np.uint8).data)
            written.add(path)
        return replace(self, stored=tuple(part.stop for part in axes))

    def _overlaps(self, axes: Sequence[range]) -> Iterator[Any]:
        """Each chunk's place in the grid, with the slices of it and of the selection that meet."""
        for parts in itertools.product(*map(_pieces, axes, self.chunks)):
            yield tuple(zip(*parts, strict=True))

    def _file(self, place: Shape) -> Path:
        return self.root / self.path / ".".join(map(str, place))

    def _read(self, place: Shape) -> NDArray[Any]:
        try:
            return np.fromfile(self._file(place), self.dtype).reshape(self.chunks)
        except (FileNotFoundError, ValueError):
            name = self._file(place).relative_to(self.root)
            raise folder.damaged(self.root, f"{name} is missing or cut short") from None

    def _check_stamp(self) -> None:
        file = self.root / STAMP
        if self.stamp and not (file.exists() and file.read_bytes() == self.stamp):
            raise ReplacedError(
                f"the store {self.root} was moved or replaced after these draws were opened; "
                "open it again with fm.load"
            )


class ReplacedError(InputError):
    """What is at the path is no longer the store that was opened."""


def box(shape: Shape, most: int) -> Shape:
    """The largest block of up to `most` entries that are consecutive in the order of `ravel`."""
    sides: list[int] = []
    for size in reversed(shape):
        sides.append(max(min(size, most // math.prod(sides)), 1))
    return tuple(reversed(sides))


def _pieces(axis: range, side: int) -> list[tuple[int, slice, slice]]:
    pieces, done = [], 0
    while done < len(axis):
        place = axis[done] // side
        end = _before(axis, (place + 1) * side)
        pieces.append((place, _relative(axis[done:end], place * side), slice(done, end)))
        done = end
    return pieces


def _before(axis: range, end: int) -> int:
    return len(range(axis.start, min(axis.stop, end), axis.step))


def _relative(axis: range, origin: int) -> slice:
    return slice(axis[0] - origin, axis[-1] + 1 - origin, axis.step) if axis else slice(0)
