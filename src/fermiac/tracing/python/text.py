"""Text made from traced values. It isn't known, so a stand-in is used that may only be a message.

A name such as `f"beta_{i}"` is refused when it is looked up or compared, and its loop is unrolled.
"""

from __future__ import annotations

import operator
import sys
from typing import TYPE_CHECKING, Any

from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.handlers import handles
from fermiac.tracing.python.origins import NUMERICAL, module_of
from fermiac.tracing.tracer import UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_STAND_IN = "<traced value>"
_PASS_IT_ON = (
    *(operator.add, operator.iadd, operator.mod, str.format, str.join, format, str, repr),
    *(list.append, object.__setattr__, isinstance),
)


@handles(str, repr, format, ascii, str.format)
def text_of(machine: Machine, /, *args: Any, **kwargs: Any) -> Any:
    if not any(map(Arguments(machine).holds_traced, (*args, *kwargs.values()))):
        return NotImplemented
    machine.has_stand_in_text = True
    return _STAND_IN


def _is_stand_in(x: Any) -> bool:
    return any(map(_is_stand_in, x)) if type(x) is tuple else type(x) is str and _STAND_IN in x


def check_only_a_message(function: Any, args: tuple[Any, ...]) -> None:
    """Before Python makes a call. Other packages are taken to show text, as progress bars do."""
    owner = getattr(function, "__self__", None)
    if not _is_stand_in((owner, *args)) or function in _PASS_IT_ON:
        return
    raises = isinstance(first := (*args, None)[0], BaseException) or any(
        isinstance(x, type) and issubclass(x, BaseException) for x in (function, first)
    )
    package = module_of(function).partition(".")[0]
    if not raises and (package in NUMERICAL or package in sys.stdlib_module_names):
        raise UntraceableError("text that is made from a traced value is more than a message")
