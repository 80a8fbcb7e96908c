"""The exceptions that `np.errstate` and the filters of `warnings` make arithmetic raise."""

from __future__ import annotations

import inspect
import re
import warnings
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.kinds import real_dtype
from fermiac.tracing.python import prelude
from fermiac.tracing.python.handlers import handles
from fermiac.tracing.python.values import is_numeric
from fermiac.tracing.tracer import InexactError, Tracer, may_raise, node_of, raise_if_any

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_MESSAGES = {
    "invalid": "invalid value encountered",
    "divide": "divide by zero encountered",
    "over": "overflow encountered",
    "under": "underflow encountered",
}
_WITH_POLES = ("div", "log", "reciprocal", "arctanh")  # in their names; other infinities overflow
_DECORATED = np.errstate()(print).__code__
_UNDERFLOWING = ("exp", "exp2", "square", "mul", "multiply", "truediv", "divide", "pow", "power")

STRICT = "some warnings are errors"
DEFAULTS: dict[str, Any] = dict.fromkeys(_MESSAGES, "warn") | {"under": "ignore"}
"""NumPy's action for each kind of error, and the action of `warnings` for each message."""
DEFAULTS |= dict.fromkeys(_MESSAGES.values(), "default") | {STRICT: False}


def _changes(all: Any = None, **actions: Any) -> dict[str, Any]:
    return {kind: action for kind in _MESSAGES if (action := actions.get(kind) or all)}


@handles(np.errstate)
def _errstate(machine: Machine, **actions: Any) -> Any:
    return machine.heap.born(prelude.Setting(machine.settings, _changes(**actions)))


def decorating(machine: Machine, function: FunctionType) -> Any:
    """The `with` block that a function decorated by `np.errstate` runs in, and otherwise None."""
    if function.__code__ is not _DECORATED:
        return None
    state = inspect.getclosurevars(function).nonlocals["self"]
    return _errstate(machine, **{kind: getattr(state, f"_{kind}") for kind in ("all", *_MESSAGES)})


@handles(np.seterr)
def _seterr(machine: Machine, *args: Any, **actions: Any) -> Any:
    before = machine.heap.born({kind: machine.settings[kind] for kind in _MESSAGES})
    machine.call(dict.update, machine.settings, _changes(*args, **actions))
    return before


def _filtered(action: Any, pattern: str, category: type) -> dict[str, Any]:
    changes: dict[str, Any] = {STRICT: True} if action == "error" else {}
    if action is None or not issubclass(RuntimeWarning, category):
        return changes
    matched = [x for x in _MESSAGES.values() if re.match(pattern, x) or pattern.startswith(x)]
    return changes | dict.fromkeys(matched, action)


@handles(warnings.catch_warnings)
def _catch_warnings(
    machine: Machine, action: Any = None, category: type = Warning, **options: Any
) -> Any:
    return machine.heap.born(prelude.Setting(machine.settings, _filtered(action, "", category)))


@handles(warnings.filterwarnings)
def _filterwarnings(
    machine: Machine, action: str, message: str = "", category: type = Warning, *_: Any, **__: Any
) -> None:
    machine.call(dict.update, machine.settings, _filtered(action, message, category))


@handles(warnings.simplefilter)
def _simplefilter(machine: Machine, action: str, *args: Any, **kwargs: Any) -> None:
    _filterwarnings(machine, action, "", *args, **kwargs)


def report(machine: Machine, function: Any, result: Any, operands: tuple[Any, ...]) -> None:
    """Raise wherever an operator or one of NumPy's ufuncs is set to."""
    settings, name = machine.settings, function.__name__
    if settings == DEFAULTS or not (isinstance(result, Tracer) and result.dtype.kind in "fc"):
        return
    if isinstance(function, np.ufunc) and function is not getattr(np, name, None):
        return
    infinite = "divide" if any(part in name for part in _WITH_POLES) else "over"
    for kind, is_bad in (("invalid", np.isnan), (infinite, lambda x: ~np.isfinite(x))):
        if error := _error(settings, kind):
            arises = (np.isnan if kind == "invalid" else np.isinf)(result).any()
            for x in operands:
                arises &= ~is_bad(x).any()
            may_raise(node_of(arises), error)
    if name.removeprefix("i") in _UNDERFLOWING and (error := _error(settings, "under")):
        is_lost = abs(result) < np.finfo(real_dtype(result)).smallest_normal
        for x in operands:
            is_lost = is_lost & np.isfinite(x) & np.not_equal(x, 0)
        raise_if_any(is_lost, error)


def doubt(machine: Machine, result: Any, operands: tuple[Any, ...]) -> None:
    """Only Python knows which step of a longer function, if any, makes a value that raises."""
    settings = machine.settings
    if settings == DEFAULTS or not (isinstance(result, Tracer) and result.dtype.kind == "f"):
        return
    for is_bad, kinds in ((np.isnan, ["invalid"]), (np.isinf, ["divide", "over"])):
        if any(_error(settings, kind) for kind in kinds):
            arises = is_bad(result).any()
            for x in operands:
                if isinstance(x, Tracer) or is_numeric(x):
                    arises &= np.isfinite(x).all()
            may_raise(node_of(arises), InexactError("a function is set to raise"))


def _error(settings: dict[str, Any], kind: str) -> Exception | None:
    action, message = settings[kind], _MESSAGES[kind]
    if action == "raise":
        return FloatingPointError(message)
    return RuntimeWarning(message) if (action, settings[message]) == ("warn", "error") else None
