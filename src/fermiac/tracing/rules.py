"""The registry from callables to their traced versions.

A rule takes the arguments of the callable it stands for, any of which may be Tracers. The rule of a
method is registered under the unbound function, such as `np.ndarray.sum`; indexing is under
`operator.getitem` and `operator.setitem`. The rule of a ufunc takes the inputs alone: `out=`,
`where=`, masked values and the methods such as `outer` are added here.
"""

import functools
import importlib
import operator
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Rule = Callable[..., Any]
_R = TypeVar("_R", bound=Rule)

_RULES: dict[Any, Rule] = {}
_UFUNC_RULES: dict[np.ufunc, Rule] = {}

# Which of our modules holds the rules for each package.
_HOMES = {
    "cmath": "complex.cmath_module",
    "math": "math_module",
    "math.integer": "math_module",
    "numpy.fft": "complex.fourier",
    "numpy.linalg": "numpy.linalg",
    "numpy.polynomial": "numpy.series",
    "scipy.fft": "scipy.fft",
    "scipy.fftpack": "scipy.fftpack",
    "scipy.linalg": "scipy.linalg",
    "scipy.integrate": "scipy.integrate",
    "scipy.interpolate": "scipy.interpolate",
    "scipy.ndimage": "scipy.filters",
    "scipy.optimize": "scipy.optimize",
    "scipy.signal": "scipy.filters",
    "scipy.spatial": "scipy.distance",
    "scipy.special": "scipy.special",
    "scipy.stats": "scipy.stats",
}


def implements(*callables: Any) -> Callable[[_R], _R]:
    """Register a function as the traced version of some callables."""

    def register(rule: _R) -> _R:
        for function in callables:
            (_UFUNC_RULES if isinstance(function, np.ufunc) else _RULES)[function] = rule
        return rule

    return register


def rule_for(function: Any) -> Rule | None:
    """The traced version of a function, bound method or callable object, if it has one."""
    if rule := _registered(function):
        return rule
    _load("numpy")
    if isinstance(function, np.ufunc):
        return _ufunc_rule(function)
    _load_home(function)
    if isinstance(function, types.MethodType | types.BuiltinMethodType):
        return _registered(function) or _method_rule(function)
    if rule := _registered(function):
        return rule
    call = getattr(function, "__call__", None)  # noqa: B004
    return _method_rule(call) if isinstance(call, types.MethodType) else None


def complex_rules() -> Any:
    """The module that takes over a call when an argument is complex."""
    return _load("complex.registry")


def _registered(function: Any) -> Rule | None:
    try:
        return _RULES.get(function)
    except TypeError:  # not hashable
        return None


@functools.cache
def _load(name: str) -> Any:
    return importlib.import_module(f"fermiac.tracing.{name}")


def _load_home(function: Any) -> str | None:
    package = ".".join(str(getattr(function, "__module__", "")).split(".")[:2])
    if package in _HOMES:
        _load(_HOMES[package])
    return _HOMES.get(package)


def _ufunc_rule(ufunc: np.ufunc) -> Rule | None:
    ufuncs, name = _load("numpy.ufuncs"), ufunc.__name__
    special = vars(sys.modules["scipy.special"]) if "scipy.special" in sys.modules else {}
    ours = getattr(np, name, None) is ufunc
    if not ours and any(ufunc is x for x in special.values()):
        ours = bool(_load("scipy.special"))
    plain = _UFUNC_RULES.get(ufunc) or (ufuncs.graph_entry(name) if ours else None)
    if plain is not None:
        _RULES[ufunc] = ufuncs.with_options(ufunc, plain)
    return _RULES.get(ufunc)


def _method_rule(method: Any) -> Rule | None:
    owner = method.__self__
    if method.__name__ == "dot" and type(owner).__module__.startswith(("pandas", "scipy.sparse")):
        return functools.partial(_RULES[operator.matmul], owner)
    unbound: Any
    if isinstance(method, types.MethodType):
        home, unbound = _load_home(method.__func__), method.__func__
    else:
        home, unbound = None, getattr(type(owner), method.__name__, None)
    if rule := _registered(unbound):
        return functools.partial(rule, owner)
    found: Rule | None = _load(home).rule_for_method(method) if home == "scipy.stats" else None
    return found
