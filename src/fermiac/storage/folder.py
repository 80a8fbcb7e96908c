"""A store's folder: whose it is, who may write to it, and changes that survive a crash."""

import errno
import json
import os
import shutil
import sys
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fermiac.errors import InputError

METADATA = ".zmetadata"
"""Replacing this one file commits a change to every array at once."""
FORMAT, VERSION = "fermiac_format", 1
RESUME = ".resume"
GROUPS = ("posterior", "sample_stats", "unconstrained_posterior", "path")

_LOCK, _STAGE = ".fermiac-lock", ".fermiac-next"
_OURS = (*GROUPS, ".zgroup", ".zattrs", METADATA)  # nothing else in the folder is ever touched
_SYNCING = 16  # threads
_held: set[Path] = set()
_held_lock = threading.Lock()


class BusyError(InputError):
    """Another run is writing to the store."""


def location(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "://" in str(path):
        raise InputError(f"a store is named by the path of a local folder, not {path!r}")
    return Path(path).expanduser().resolve()


def read_metadata(root: Path) -> dict[str, Any] | None:
    """Zarr's consolidated metadata; None unless this is a store with a commit."""
    try:
        metadata: dict[str, Any] = json.loads((root / METADATA).read_bytes())["metadata"]
        version = metadata[".zattrs"][FORMAT]
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError):
        if is_ours(root):
            raise damaged(root, f"{METADATA} is not fermiac's") from None
        return None
    if version != VERSION:
        raise InputError(
            f"{root} has format {version}, and this fermiac reads format {VERSION}. "
            "Upgrade fermiac to open it"
        )
    return metadata


def is_ours(root: Path) -> bool:
    return (root / _LOCK).exists()


def damaged(root: Path, how: str) -> InputError:
    return InputError(f"the store {root} is damaged: {how}. Was it copied only in part, or edited?")


def check_free(root: Path, overwrite: bool) -> None:
    """Refuse anything but nothing, an empty folder, or with `overwrite` a store."""
    if read_metadata(root) is not None or is_half_replaced(root):
        if not overwrite:
            raise InputError(f"{root} holds a stored run; choose another path, or overwrite=True")
    elif root.exists() and not is_ours(root) and (not root.is_dir() or any(root.iterdir())):
        raise InputError(
            f"{root} exists and is not a fermiac store, so it is left as it is; choose another path"
        )


@contextmanager
def claimed(root: Path) -> Iterator[None]:
    """Be the only writer. The system drops the claim when this process ends, however it does."""
    check_free(root, overwrite=True)
    root.mkdir(parents=True, exist_ok=True)
    busy = BusyError(f"another run is writing to {root}; wait for it, or choose another path")
    with _held_lock:  # the system's lock doesn't tell one process's threads apart
        if root in _held:
            raise busy
        _held.add(root)
    try:
        with (root / _LOCK).open("ab") as file:
            if not _lock(file.fileno()):
                raise busy
            _finish_replacing(root)
            yield
    finally:
        _held.discard(root)


def _lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            # Not flock, which forked workers would go on holding after their parent was killed.
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        return False
    return True


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """The error of a full disk doesn't say which."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def write_file(path: Path, data: bytes, durable: bool = False) -> None:
    """Whole or not at all; if `durable`, even through a power cut."""
    draft = path.with_name(".partial")
    with naming(path):
        draft.write_bytes(data)
        sync([draft] * durable)
        draft.replace(path)
        sync([path.parent] * durable)


def sync(paths: Collection[Path]) -> None:
    """Wait until these files and folders are on the disk. Side by side, they share the wait."""
    if len(paths) > 1:
        with ThreadPoolExecutor(_SYNCING) as pool:
            list(pool.map(_sync, paths))
    elif paths:
        _sync(*paths)


def _sync(path: Path) -> None:
    is_folder = path.is_dir()  # not every system can sync those
    with suppress(*[OSError] * is_folder), naming(path):
        descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacement(root: Path) -> Iterator[Path]:
    """An empty folder. The store that is committed there takes this one's place."""
    (root / _STAGE).mkdir()
    try:
        yield root / _STAGE
    finally:
        _finish_replacing(root)


def is_half_replaced(root: Path) -> bool:
    return (root / _STAGE / METADATA).exists()


def _finish_replacing(root: Path) -> None:
    """Finish a replacement that was committed, and drop one that wasn't. It can be repeated."""
    stage = root / _STAGE
    if is_half_replaced(root):
        if not (stage / "old").exists():
            (stage / "leaving").mkdir(exist_ok=True)
            _move(reversed(_OURS), root, stage / "leaving")
            (stage / "leaving").rename(stage / "old")
        _move(iter(_OURS), stage, root)
        sync([root])
    if stage.exists():
        shutil.rmtree(stage)


def _move(names: Iterator[str], source: Path, destination: Path) -> None:
    for name in names:
        with suppress(FileNotFoundError):
            (source / name).rename(destination / name)


def forget_progress(root: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(root / RESUME)


def remove(root: Path) -> None:
    """Take away a store that has no draws. Its folder goes too, unless there is more in it."""
    forget_progress(root)
    for name in (METADATA, ".zattrs", ".zgroup", _LOCK):
        (root / name).unlink(missing_ok=True)
    root.rmdir()
