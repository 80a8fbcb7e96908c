"""Formulas from the command line.

Python's parser reads one, and a new tree is built from the arithmetic in it. Anything else is
refused, so only the functions listed here can be called. Every number is a NumPy float, which
overflows to inf where an integer such as 9^9^9 would take all the time and memory there is.
"""

import ast
import re
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from fermiac.errors import InputError

_LONGEST = 10_000  # characters
_CONSTANTS = {"pi": np.pi, "e": np.e, "inf": np.inf, "Inf": np.inf, "infinity": np.inf}
_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_OF_ONE = (*_TRIGONOMETRIC, *(f"arc{name}" for name in _TRIGONOMETRIC), "exp", "expm1", "log")
_OF_ONE += ("log2", "log10", "log1p", "sqrt", "cbrt", "abs", "sign", "floor", "ceil")
FUNCTIONS = {
    **{name: ("numpy", name) for name in (*_OF_ONE, "arctan2", "hypot", "minimum", "maximum")},
    **{f"a{name}": ("numpy", f"arc{name}") for name in (*_TRIGONOMETRIC, "tan2")},
    "ln": ("numpy", "log"),
    "pow": ("numpy", "power"),
    "min": ("numpy", "minimum"),
    "max": ("numpy", "maximum"),
    **{name: ("scipy.special", name) for name in ("erf", "erfc", "gamma", "gammaln")},
    "lgamma": ("scipy.special", "gammaln"),
}
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.Mod, ast.FloorDiv)
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
_SPELLINGS = {
    "^": "**",
    "−": "-",
    "×": "*",
    "·": "*",
    "π": "pi",
    "∞": "inf",
    "²": "**2",
    "³": "**3",
}
_PRODUCT_HINT = "; write a product with *, as in 2*x"


class Formula:
    """`what` names it in errors. `variables` lists the names in it that are not constants."""

    def __init__(self, text: str, what: str = "the formula") -> None:
        self.text = " ".join(text.split())
        if len(self.text) > _LONGEST:
            raise InputError(f"{what} is longer than {_LONGEST:,} characters")
        self._what = f"{what} {self.text[:80] + '...' * (len(self.text) > 80)!r}"
        self._tree = self._parsed()
        self.variables: list[str] = []
        self._compiled(self._note_variable)

    def function(self, variables: Sequence[str]) -> Callable[[Any], Any]:
        """Of a float, or of a vector if there are several variables."""
        if unknown := [name for name in self.variables if name not in variables]:
            known = (
                f"the variables are {', '.join(variables)}" if variables else "it needs a number"
            )
            raise InputError(f"{self._what} has the unknown name {unknown[0]}; {known}")

        def variable(name: str) -> ast.expr | None:
            if name not in variables:
                return None
            point, index = ast.Name("point", ast.Load()), ast.Constant(variables.index(name))
            return point if len(variables) == 1 else ast.Subscript(point, index, ast.Load())

        return self._compiled(variable)

    def _note_variable(self, name: str) -> ast.expr | None:
        if name in _CONSTANTS:
            return None
        if name not in self.variables:
            self.variables.append(name)
        return ast.Constant(0.0)

    def _parsed(self) -> ast.expr:
        source = re.sub(r"\b(np|numpy|math)\.", "", self.text.translate(str.maketrans(_SPELLINGS)))
        if odd := re.search(r"[^\w .,+\-*/%()<>=!]", source):
            hints = {"|": "; write abs(x)", "&": "; write and", "[": "; use round brackets"}
            hint = hints.get(odd[0], "; a formula is arithmetic only")
            raise InputError(f"{self._what} can't contain {odd[0]!r}{hint}")
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(source, mode="eval").body
        except SyntaxError as error:
            if re.search(r"(\b[\d.]+|\)) ?(?!e[+-]?\d|if|else|and|or)[^\W\d]|\w \w", source):
                raise InputError(f"{self._what} can't be read{_PRODUCT_HINT}") from None
            raise InputError(f"{self._what} can't be read: {error.msg}") from None
        except (RecursionError, MemoryError):
            raise InputError(f"{self._what} is nested too deeply") from None

    def _compiled(self, variable: Callable[[str], ast.expr | None]) -> Callable[[Any], Any]:
        builder, shell = _Builder(variable), ast.parse("lambda point: 0", mode="eval")
        assert isinstance(shell.body, ast.Lambda)
        try:
            shell.body.body = builder.build(self._tree)
            code = compile(ast.fix_missing_locations(shell), "<formula>", "eval")
        except InputError as error:
            raise InputError(f"{self._what} {error}") from None
        except RecursionError:
            raise InputError(f"{self._what} is nested too deeply") from None
        function: Callable[[Any], Any] = eval(code, builder.names)
        return function


def number(text: str) -> float:
    """A limit, such as -inf or 2*pi."""
    with np.errstate(all="ignore"):
        value = float(Formula(text, "the limit").function([])(None))
    if np.isnan(value):
        raise InputError(f"the limit {text.strip()!r} is not a number")
    return value


class _Builder:
    """No name or constant of the user's reaches the new tree: each stands for one of `names`."""

    def __init__(self, variable: Callable[[str], ast.expr | None]) -> None:
        self._variable = variable
        self.names: dict[str, Any] = {"__builtins__": {}}

    def build(self, node: ast.expr) -> ast.expr:
        build = self.build
        match node:
            case ast.Constant(value=int() | float() as value):
                return self._name(np.float64(value if value < 2**1023 * 1.99 else np.inf))
            case ast.Name(id=name):
                if name in FUNCTIONS:
                    raise InputError(f"needs brackets after {name}, as in {name}(x)")
                return self._variable(name) or self._name(np.float64(_CONSTANTS[name]))
            case ast.BinOp(left, operator, right) if isinstance(operator, _OPERATORS):
                return ast.BinOp(build(left), operator, build(right))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return ast.UnaryOp(sign, build(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return self._indicator(ast.UnaryOp(ast.Not(), build(operand)))
            case ast.Compare(left, signs, rest) if all(isinstance(s, _COMPARISONS) for s in signs):
                return self._indicator(ast.Compare(build(left), signs, [*map(build, rest)]))
            case ast.BoolOp(connective, values):
                return self._indicator(ast.BoolOp(connective, [*map(build, values)]))
            case ast.IfExp(test, body, otherwise):
                return ast.IfExp(build(test), build(body), build(otherwise))
            case ast.Call(ast.Name(id=name), arguments, []):
                return self._call(name, arguments)
            case ast.Call(ast.Constant() | ast.BinOp() | ast.UnaryOp() | ast.Call()):
                raise InputError(f"has a bracket straight after a value{_PRODUCT_HINT}")
            case ast.Tuple():
                raise InputError("has a comma outside a function; write decimals with a point")
        raise InputError(f"can't contain {ast.unparse(node)[:40]}; a formula is arithmetic only")

    def _call(self, name: str, arguments: list[ast.expr]) -> ast.expr:
        if name not in FUNCTIONS:
            hint = (
                _PRODUCT_HINT if len(name) == 1 else f"; there are {', '.join(sorted(FUNCTIONS))}"
            )
            raise InputError(f"has the unknown function {name}{hint}")
        module, attribute = FUNCTIONS[name]
        function = getattr(import_module(module), attribute)
        if name in ("min", "max") and len(arguments) > 2:
            arguments = [arguments[0], ast.Call(ast.Name(name, ast.Load()), arguments[1:], [])]
        if len(arguments) != function.nin:
            takes = "one argument" if function.nin == 1 else "two arguments"
            raise InputError(f"gives {name} {len(arguments)}, and it takes {takes}")
        return ast.Call(self._name(function), [*map(self.build, arguments)], [])

    def _indicator(self, test: ast.expr) -> ast.expr:
        """NumPy's booleans don't add or subtract as numbers do."""
        return ast.IfExp(test, self._name(np.float64(1)), self._name(np.float64(0)))

    def _name(self, value: Any) -> ast.expr:
        self.names[name := f"_{len(self.names)}"] = value
        return ast.Name(name, ast.Load())
