"""Library calls that reach outside the function: those that are skipped, and those refused."""

import os
import re
import sys
from typing import Any

from fermiac.tracing.python.heap import Heap
from fermiac.tracing.python.origins import module_of
from fermiac.tracing.tracer import UntraceableError

_RANDOM = "draws its own random numbers"
_LOGGING = "debug|info|warning|warn|error|exception|critical|log"

# Patterns of "module:qualified name".
_SKIPPED = re.compile(
    rf"builtins:(print|breakpoint)|pprint:pprint|logging:(\w+\.)?({_LOGGING})|traceback:print_\w+"
    r"|_?(py_)?warnings:(warn|resetwarnings)|gc:collect|time:sleep"
    r"|numpy\S*:set_printoptions|_pytest\.assertion\S*:.*"
)
_REFUSED = {
    _RANDOM: r"(_?random|secrets|uuid|numpy\.random\S*):.*|posix:urandom|\S*[.:](rvs|resample)"
    r"|pandas\S*:\S*\.sample|scipy\.stats\S*:\S*\.(sample|random)|torch\S*:\S*rand\w*",
    "reads a clock": r"time:.*|_?datetime:\w+\.(now|today|utcnow)",
    "uses files or the system": r"(posix|nt|_?io|_?socket|subprocess|shutil|_?sqlite3|h5py\S*):.*"
    r"|builtins:(input|open)|os:.*|pathlib\S*:\S*\.(read_\w+|write_\w+|open|exists|stat)"
    r"|numpy\S*:(\w+\.)?(load|loadtxt|genfromtxt|fromfile|tofile|save\w*|memmap)"
    r"|pandas\S*:(read_\w+|\S*\.to_(csv|pickle|parquet))|scipy\.io\S*:.*",
    "waits for other threads or processes": r"(_thread|threading|_?queue|multiprocessing\S*):.*",
}
_READERS = re.compile(
    r"numpy\S*:(load|loadtxt|genfromtxt)|pandas\S*:read_(csv|table|fwf)|pathlib\S*:\S*\.read_text"
)


def is_data_file(file: Any) -> bool:
    """Whether it names a file that stays the same, or none: not a device, a pipe or an address."""
    if not isinstance(file, str | os.PathLike) or "://" in str(file):
        return False
    return not os.path.exists(file) or (os.path.isfile(file) and os.path.getsize(file) > 0)


def _label(function: Any) -> str:
    return f"{module_of(function)}:{getattr(function, '__qualname__', '')}"


def is_skipped(function: Any) -> bool:
    """Whether it only reports on progress, or sets how NumPy prints."""
    owner = getattr(function, "__self__", None)
    return owner is sys.stdout or owner is sys.stderr or bool(_SKIPPED.fullmatch(_label(function)))


def is_generator(x: Any) -> bool:
    return type(x).__module__.startswith(("numpy.random", "random"))


def check_generator(heap: Heap, generator: Any) -> None:
    """A generator that this call made from a fixed seed gives the same numbers every time."""
    if not heap.exclusive(generator):
        raise UntraceableError(f"the function {_RANDOM}")


def check_call(heap: Heap, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """Refuse a call whose result may differ from one run of the function to the next."""
    label = _label(function)
    reason = next((why for why, pattern in _REFUSED.items() if re.fullmatch(pattern, label)), None)
    if reason and _READERS.fullmatch(label):
        file = getattr(function, "__self__", args[0] if args else None)
        is_mapped = kwargs.get("mmap_mode") or (label.endswith(":load") and len(args) > 1)
        reason = None if is_data_file(file) and not is_mapped else reason
    if reason is _RANDOM:
        owner = getattr(function, "__self__", args[0] if args else None)
        makes_one = isinstance(function, type) or label.endswith(":default_rng")
        if makes_one:
            seeded = any(seed is not None for seed in (*args, *kwargs.values()))
        else:
            seeded = kwargs.get("random_state") is not None or (
                is_generator(owner) and heap.exclusive(owner) and not label.endswith(".seed")
            )
        reason = None if seeded else reason
    if reason:
        raise UntraceableError(f"the function {reason}")
