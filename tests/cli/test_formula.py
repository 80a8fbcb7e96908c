import math

import numpy as np
import pytest

from fermiac import InputError
from fermiac.cli.formula import FUNCTIONS, Formula, number


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2*3^2 + 1", 19),
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2^-1", 0.5),
        ("1/2", 0.5),
        (" -1e3", -1000),
        ("−∞", -math.inf),
        ("2×π", 2 * math.pi),
        ("np.sqrt(4) + math.log(e)", 3),
        ("(1 < 2) + (1 < 2 < 3) - (2 < 1 or not 1)", 2),
        ("3 if 1 > 2 else max(1, 5, 2)", 5),
        ("gamma(5)", 24),
        ("9^9^9^9", math.inf),
        ("1" + "0" * 400, math.inf),
    ],
)
def test_arithmetic(text, value):
    assert number(text) == pytest.approx(value)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd()",
        "().__class__",
        "x.real",
        "exp.__call__(x)",
        "open(x)",
        "eval(x)",
        "exp(x, x)",
        "exp(x, out=x)",
        "exp(*x)",
        "(lambda: 1)()",
        "(x for x in x)",
        "(y := 1)",
        "[1] * 9",
        "'a' * 9",
        "1 << 99999999999",
        "1j",
        "None",
        "x is x",
        "x # + 1",
        "1,5",
        "",
        "exp",
        "_0",
        "(" * 500 + "x" + ")" * 500,
        "-" * 9000 + "x",
        "x+" * 6000 + "x",
    ],
    ids=lambda text: text[:20],
)
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(InputError, match="the formula"):
        Formula(text).function(["x"])


@pytest.mark.parametrize("text", ["2x", "2 sin(x)", "2(x + 1)", "x(1 - x)", "(x + 1)(x - 1)"])
def test_a_missing_product_sign_is_pointed_out(text):
    with pytest.raises(InputError, match=r"as in 2\*x"):
        Formula(text)


def test_variables_follow_the_order_given():
    formula = Formula("y - 10 * e")
    assert formula.variables == ["y"]
    assert formula.function(["e", "y"])(np.array([1.0, 2.0])) == -8


def test_every_function_can_be_called():
    for name in FUNCTIONS:
        two = name in ("atan2", "arctan2", "hypot", "pow") or name.startswith(("min", "max"))
        assert math.isfinite(number(f"{name}({1.5 if 'cosh' in name else 0.5}{', 2' * two})"))
