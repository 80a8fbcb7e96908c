"""The `fermiac` command. Each verb is a module with `answer(options)`, imported only when asked."""

import atexit
import contextlib
import gc
import io
import os
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from fermiac.cli import parser
from fermiac.cli.text import printable
from fermiac.collector import collector_paused
from fermiac.errors import ConvergenceError, ConvergenceWarning, InputError

_UNTRUSTED, _MISTAKE, _INTERRUPTED, _BROKEN_PIPE = 1, 2, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = Namespace()
    atexit.register(gc.freeze)  # Python's last search for cycles is a tenth of a short command
    try:
        parser.parse(sys.argv[1:] if arguments is None else arguments, options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the answer lists its problems
            warnings.showwarning = lambda message, *_: _say("warning", str(message))
            return _run(options)
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except Exception as error:
        if getattr(options, "traceback", False):
            raise
        _say("error", _explained(error, options))
        return _UNTRUSTED if isinstance(error, ConvergenceError) else _MISTAKE


def _run(options: Namespace) -> int:
    with collector_paused():
        from fermiac.cli import files

        verb = import_module(f"{__name__}.{options.verb}")
    files.check(options)
    # What a model prints must not end up among the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        answer = verb.answer(options)
    try:
        files.write(answer, options)
    finally:
        print(answer.json() if options.json else printable(answer.text), flush=True)
    if answer.failure:
        raise ConvergenceError(answer.failure)
    for problem in answer.facts.get("problems", []) if options.json else []:
        _say("warning", problem)
    return 0


def _explained(error: Exception, options: Namespace) -> str:
    """The library's message, with its keywords turned into this verb's options."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if not isinstance(error, InputError | ConvergenceError):
        return f"{type(error).__name__}: {error} (--traceback shows where)"

    def option(keyword: re.Match[str]) -> str:
        name, value = keyword.groups()
        if name in ("pdf", "logpdf", "cdf", "ppf") and "given" in options:
            return f"--given {name}"
        if name not in options or name in parser.POSITIONAL:
            return keyword[0]
        return f"{'-' if name == 'n' else '--'}{name.replace('_', '-')}{' ' * bool(value)}"

    message = re.sub(r"[^.]* in this error's \.result\.", "", str(error))
    return re.sub(r"(?<![\w-])(\w+)=(?:True)?(?=(['\"\d])?)", option, message)


def _say(kind: str, message: str) -> None:
    print(printable(f"fermiac: {kind}: {' '.join(message.split())}"), file=sys.stderr)
