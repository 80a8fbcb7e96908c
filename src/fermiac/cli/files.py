"""The files that --out and --plot name: checked first, and written whole or not at all."""

import os
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from fermiac.cli.answer import Answer
from fermiac.errors import InputError

_FORMATS = {
    "sample": (".csv", ".npz", ".zarr"),
    "draw": (".csv", ".txt", ".npy"),
    "markov": (".csv",),
}
_PICTURES = (".png", ".pdf", ".svg", ".eps", ".ps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")


def check(options: Namespace) -> None:
    if getattr(options, "out", None) is not None:
        _check(Path(options.out), "--out", _FORMATS[options.verb], options)
    if options.plot is not None:
        _check(Path(options.plot), "--plot", _PICTURES, options)
    elif options.kind is not None:
        raise InputError("--kind chooses a picture, so it needs --plot FILE")


def _check(path: Path, option: str, suffixes: Sequence[str], options: Namespace) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{option} {path}: the name must end in one of {', '.join(suffixes)}")
    if not (folder := path.resolve().parent).is_dir():
        raise InputError(f"{option} {path}: there is no folder {folder}")
    if not os.access(folder, os.W_OK):
        raise InputError(f"{option} {path}: its folder can't be written to")
    for source in (getattr(options, name, None) for name in ("matrix", "store")):
        if source and path.resolve() == Path(source).resolve():
            raise InputError(f"{option} {path} would replace the input; choose another name")
    if path.suffix.lower() == ".zarr":
        from fermiac.storage.folder import check_free

        check_free(path, options.overwrite)
    else:
        _check_free(path, options.overwrite)


def _check_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} exists and is not a file; choose another name")
    if path.exists() and path.stat().st_size and not overwrite:
        raise InputError(f"{path} exists; choose another name, or add --overwrite")


def write(answer: Answer, options: Namespace) -> None:
    if answer.write and options.out:
        if (path := Path(options.out)).suffix.lower() == ".zarr":
            answer.write(path)
        else:
            _whole(path, answer.write, options.overwrite)
    if options.plot:
        import matplotlib

        matplotlib.use("agg")
        figure = answer.plot(options.kind).figure
        _whole(Path(options.plot), lambda path: figure.savefig(path, dpi=150), options.overwrite)


def _whole(path: Path, write: Callable[[Path], None], overwrite: bool) -> None:
    try:
        with TemporaryDirectory(dir=path.resolve().parent, prefix=".fermiac-") as folder:
            write(draft := Path(folder, "draft" + path.suffix.lower()))
            _check_free(path, overwrite)  # a long run leaves time for one to appear
            draft.replace(path.resolve())
    except OSError as error:
        raise InputError(f"{path} could not be written: {error.strerror or error}") from error
