"""Keeps object code on disk, so that a new process needn't compile the same graph again.

Code holds no data, only shapes and structure. The folder is FERMIAC_CACHE, which may be empty to
turn this off, or else fermiac/ in the user's cache folder. Deleting it is always safe.
"""

import contextlib
import functools
import hashlib
import marshal
import os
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
    files = sorted([*package.glob("graph/**/*.py"), *package.glob("backends/**/*.py")])
    return [(file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]


def _folder() -> Path | None:
    usual = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "fermiac")
    chosen = os.environ.get("FERMIAC_CACHE", usual)
    return Path(os.path.expanduser(chosen)) if chosen else None


def read(name: str) -> Built | None:
    if not (folder := _folder()):
        return None
    try:
        content = (folder / name).read_bytes()
    except OSError:
        return None
    digest, body = content[:_DIGEST], content[_DIGEST:]
    return Built(*marshal.loads(body)) if hashlib.sha256(body).digest() == digest else None


def write(built: Built) -> None:
    if not (folder := _folder()):
        return
    body = marshal.dumps(tuple(built))
    with contextlib.suppress(OSError):  # a full or read-only disk only costs time
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = folder / f"{built.name}.{os.getpid()}.{threading.get_ident()}"
        draft.write_bytes(hashlib.sha256(body).digest() + body)
        draft.replace(folder / built.name)
        names = [name for name in os.listdir(folder) if name.startswith("fm_")]
        if len(names) > _MOST_FILES:
            files = sorted((folder / name for name in names), key=os.path.getatime)
            for file in files[: _MOST_FILES // 2]:
                file.unlink()
