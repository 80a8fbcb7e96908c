"""Keeps object code on disk, so that a new process needn't compile the same graph again.

Code holds no data, only shapes and structure. The folder is FERMIAC_CACHE, which may be empty to
turn this off, or else fermiac/ in the user's cache folder. Deleting it is always safe. What is in
it gets run, so a folder or file that anyone else can write to is passed over.
"""

import contextlib
import functools
import hashlib
import marshal
import os
import stat
import threading
from pathlib import Path
from typing import NamedTuple

_MOST_FILES = 2000
_DIGEST = 32  # bytes


class Built(NamedTuple):
    name: str
    workspace: int
    parts: int
    objects: tuple[bytes, ...]
    """The function's own code, after that of all it calls."""


@functools.cache
def compiler_version() -> list[tuple[str, int, int]]:
    """Changes whenever a file that decides the code does."""
    package = Path(__file__).parents[1]
    walk = (*os.walk(package / "graph"), *os.walk(package / "backends"))
    files = [(name, folder) for folder, _, names in walk for name in names if name.endswith(".py")]
    statuses = ((name, os.stat(os.path.join(folder, name))) for name, folder in files)
    return sorted((name, status.st_size, status.st_mtime_ns) for name, status in statuses)


def _folder() -> Path | None:
    usual = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "fermiac")
    chosen = os.environ.get("FERMIAC_CACHE", usual)
    return Path(os.path.expanduser(chosen)) if chosen else None


def _is_private(path: Path, status: os.stat_result) -> bool:
    """Whether only this user can write to a file or folder."""
    if hasattr(os, "geteuid"):
        return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    # Windows reports no owner or mode, but closes a user's profile to others.
    return path.resolve().is_relative_to(Path.home().resolve())


def _digest(name: str, body: bytes) -> bytes:
    """It covers the name, so that code is never run for another graph than its own."""
    return hashlib.sha256(name.encode() + b"\0" + body).digest()


def read(name: str) -> Built | None:
    if not (folder := _folder()):
        return None
    try:
        if not _is_private(folder, folder.stat()):
            return None
        with open(folder / name, "rb") as file:
            content = file.read() if _is_private(folder / name, os.fstat(file.fileno())) else b""
    except OSError:
        return None
    digest, body = content[:_DIGEST], content[_DIGEST:]
    return Built(*marshal.loads(body)) if digest == _digest(name, body) else None


def write(built: Built) -> None:
    if not (folder := _folder()):
        return
    body = marshal.dumps(tuple(built))
    with contextlib.suppress(OSError):  # a full or read-only disk only costs time
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(folder, folder.stat()):
            return
        draft = folder / f"{built.name}.{os.getpid()}.{threading.get_ident()}"
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(_digest(built.name, body) + body)
        draft.replace(folder / built.name)
        names = [name for name in os.listdir(folder) if name.startswith("fm_")]
        if len(names) > _MOST_FILES:
            files = sorted((folder / name for name in names), key=os.path.getatime)
            for old in files[: _MOST_FILES // 2]:
                old.unlink()
