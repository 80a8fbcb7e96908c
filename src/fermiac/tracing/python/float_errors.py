"""The exceptions that `np.errstate` and the filters of `warnings` make arithmetic raise."""

from __future__ import annotations

import re
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.python import prelude
from fermiac.tracing.python.handlers import handles
from fermiac.tracing.tracer import Tracer, may_raise, node_of

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_MESSAGES = {
    "invalid": "invalid value encountered",
    "divide": "divide by zero encountered",
    "over": "overflow encountered",
}
_WITH_POLES = ("div", "log", "reciprocal", "arctanh")  # in their names; other infinities overflow

STRICT = "some warnings are errors"
DEFAULTS: dict[str, Any] = dict.fromkeys(_MESSAGES, "warn")
"""NumPy's action for each kind of error, and the action of `warnings` for each message."""
DEFAULTS |= dict.fromkeys(_MESSAGES.values(), "default") | {STRICT: False}


@handles(np.errstate)
def _errstate(machine: Machine, all: Any = None, **actions: Any) -> Any:
    changes = {kind: action for kind in _MESSAGES if (action := actions.get(kind) or all)}
    return machine.heap.born(prelude.Setting(machine.settings, changes))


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
        action, message = settings[kind], _MESSAGES[kind]
        if action == "raise" or (action, settings[message]) == ("warn", "error"):
            arises = (np.isnan if kind == "invalid" else np.isinf)(result).any()
            for x in operands:
                arises &= ~is_bad(x).any()
            error = FloatingPointError if action == "raise" else RuntimeWarning
            may_raise(node_of(arises), error(message))
