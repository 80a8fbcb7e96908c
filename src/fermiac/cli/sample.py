"""`fermiac sample`."""

import sys
import traceback
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any
from zipfile import ZipFile

import numpy as np

import fermiac as fm
from fermiac.cli.answer import Answer, attributes, given
from fermiac.cli.integrate import facts_of
from fermiac.cli.parser import METHODS
from fermiac.cli.table import write_csv
from fermiac.errors import ConvergenceError, InputError
from fermiac.mcmc.method import Method
from fermiac.results.draws import Draws

_OPTIONAL = {"args": tuple, "kwargs": dict, "start": dict, "method": Method}
_FACTS = (
    "method",
    "chains",
    "draws",
    "rhat",
    "ess_bulk",
    "ess_tail",
    "mcse",
    "divergences",
    "problems",
    "notes",
    "evaluations",
    "seconds",
    "compiled",
    "compile_note",
)


def answer(options: Namespace) -> Answer:
    path, failure = Path(options.model), ""
    source = path.read_bytes()
    with _naming_the_line(path):
        model = _run(path, source)
        settings = {
            name: model[name]
            for name, kind in _OPTIONAL.items()
            if isinstance(model.get(name), kind)
        }
        settings |= given(options, "ess", "draws", "chains", "warmup", "thin", "seed", "store")
        settings |= given(options, "max_evaluations")
        if options.method:
            settings["method"] = getattr(fm, {m.lower(): m for m in METHODS}[options.method])()
        try:
            draws = fm.sample(model["logp"], model["params"], **settings)
        except ConvergenceError as error:
            if not isinstance(error.result, Draws):
                raise
            draws, failure = error.result, str(error)
    summary = draws.summary()
    rows = zip(summary.labels, zip(*summary.columns.values(), strict=True), strict=True)
    facts = {
        "summary": {label: dict(zip(summary.columns, row, strict=True)) for label, row in rows}
    }
    evidence = draws.log_evidence
    return Answer(
        repr(summary),
        facts | attributes(draws, *_FACTS) | {"log_evidence": evidence and facts_of(evidence)},
        draws.plot,
        lambda out: _write(draws, out, options.overwrite),
        failure,
    )


def _run(path: Path, source: bytes) -> dict[str, Any]:
    """As Python would run it, but for a name that skips its `if __name__ == "__main__"`."""
    module = sys.modules["__model__"] = ModuleType("__model__")
    module.__file__ = str(path)
    sys.path.insert(0, str(path.resolve().parent))
    sys.argv = [str(path)]
    exec(compile(source, path, "exec"), vars(module))
    if missing := [name for name in ("logp", "params") if name not in vars(module)]:
        raise InputError(f"{path} must define {' and '.join(missing)}; see fermiac sample --help")
    return vars(module)


@contextmanager
def _naming_the_line(path: Path) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        where = f"{error.filename or path}" + (f", line {error.lineno}" if error.lineno else "")
        raise InputError(f"{where}: {type(error).__name__}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        lines = [
            line
            for cause in (error, error.__cause__)
            for frame, line in traceback.walk_tb(cause.__traceback__ if cause else None)
            if frame.f_code.co_filename == str(path)
        ]
        if not lines:
            raise
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        message = " ".join([str(error), *getattr(error, "__notes__", [])])
        raise InputError(f"{path}, line {lines[-1]}: {kind}{message}") from error


def _write(draws: Draws, path: Path, overwrite: bool) -> None:
    if path.suffix == ".csv":
        steps = np.arange(draws.draws)
        chains = (
            [np.full_like(steps, chain), steps, *(draws[name][chain] for name in draws)]
            for chain in range(draws.chains)
        )
        write_csv(path, ["chain", "draw", *draws.labels], chains)
    elif path.suffix == ".npz":
        # np.savez would take a parameter named "file" for its own argument.
        with ZipFile(path, "w") as archive:
            for name, array in draws.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
    else:
        draws.save(path, overwrite=overwrite)
