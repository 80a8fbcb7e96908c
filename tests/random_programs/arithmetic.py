"""Programs about errors, integers, narrow types, rounding and infinities."""

from .grammar import handled, written

_COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]

_ERRORS = {
    "x_": [
        *("p[0]", "p[1]", "float(p[0])", "float(p[1])", "p[2].item()", "p.tolist()[2]"),
        *("k[0]", "int(k[0])", "int(k[1])", "0.0", "2", "0.5", "-1.5", "1e308", "np.float64(3)"),
    ],
    "x": [
        *("(<x> / <x>)", "(<x> / <x>)", "(<x> // <x>)", "(<x> % <x>)", "divmod(<x>, <x>)[1]"),
        *("(<x> + <x>)", "(<x> - <x>)", "(<x> * <x>)", "abs(<x>)", "(-<x>)", "max(<x>, <x>)"),
        *("(float(<x>) ** <exponent>)", "((1.0 * <x>) ** <exponent>)", "(10.0 ** (200 * <x>))"),
        *("math.<function>(<x>)", "math.<function>(<x>)", "math.exp(400 * <x>)", "np.<ufunc>(<x>)"),
        *("math.pow(<x>, <x>)", "math.fmod(<x>, <x>)", "math.log(<x>, <x>)", "float(<x>)"),
        *("(1.0 * <whole>(<x>))", "(<x> if <x> <compare> <x> else <x>)"),
        *("DATA[<index>]", "[1.5, 0.0, -2.0][<index>]", "{0: 0.0, 1: 2.5}[<index>]", "p[<index>]"),
        *("DATA[DATA > <x>].<reduction>()", "max(y for y in (0.0, 1.0) if y > <x>)"),
        "np.linalg.cholesky(np.array([[1.0, 0.0], [0.0, <x_>]]))[1, 1]",
        "np.linalg.solve(np.diag([1.0, <x_>]), np.ones(2))[1]",
        "checked(<x>)",
    ],
    "exponent": ["2", "3", "-1", "-2", "0.5", "400", "int(k[0])", "float(p[1])", "p[1]"],
    "function": ["log", "sqrt", "log1p", "log10", "acos", "atanh", "exp", "cosh", "atan", "lgamma"],
    "ufunc": ["log", "sqrt", "exp", "abs", "floor"],
    "whole": ["int", "round", "math.floor", "math.ceil"],
    "index": ["k[0]", "int(k[1])", "3 * k[0]", "k[0] - k[1]"],
    "reduction": ["max", "min", "sum", "argmax"],
    "compare": _COMPARISONS,
}
_CHECKED = "def checked(y):\n    assert y < 1\n    return y\n"
_HANDLED = [
    *("ZeroDivisionError", "OverflowError", "ArithmeticError", "ValueError", "IndexError"),
    *("KeyError", "LookupError", "AssertionError", "np.linalg.LinAlgError"),
]


def handlers(random):
    statement = written(random, _ERRORS, "r = <x>")
    return _CHECKED * ("checked" in statement) + handled(random, statement, _HANDLED)


_INTEGERS = {
    "n_": ["int(k[0])", "int(k[1])", "int(k[0])", "k[1].item()", "k[0]", "<literal>"],
    "n": [
        *("(<n> + <n>)", "(<n> - <n>)", "(<n> * <n>)", "(<n> * <n>)", "(<n> * <literal>)"),
        *("(<n> // <n>)", "(<n> % <n>)", "(-<n>)", "abs(<n>)", "max(<n>, <n>)", "(~<n>)"),
        *("(<n> ** <small>)", "(3 ** <small>)", "(<n> << <small>)", "(<n> >> <small>)"),
        *("(<n> & <n>)", "(<n> ^ <n>)", "(<n> | <n>)", "(<n> if <n> <compare> <n> else <n>)"),
        *("math.factorial(<small>)", "math.comb(<small> + 30, <small>)", "math.perm(<small>, 9)"),
        *("sum([<n>, <n>, <n>])", "math.prod([<n>, <n>])", "int(float(p[0]) * 1e18 * <small>)"),
        *("round(float(p[1]) * 1e17)", "int(<n>)", "pow(int(<n>), 3, 1000003)"),
    ],
    "small": ["2", "3", "20", "(int(k[0]) % 5)", "(int(k[1]) % 25)", "(int(k[1]) % 70)"],
    "literal": ["0", "1", "-1", "7", "(10**9)", "(2**31)", "(2**53 + 1)", "(2**62)", "(10**20)"],
    "compare": _COMPARISONS,
    "statement": [
        *("r = <n> % 1000003", "r = <n> % 1000003", "r = <n>", "r = <n> / 7", "r = float(<n>)"),
        *("r = int(<n> <compare> <n>)", "r = int(<n> <compare> 2.0**53)", "r = <n> / <n>"),
        "r = <n_>\nfor j in range(<passes>):\n    r = r * <n_> + j\nr %= 1000003",
        "r = <n_>\nfor j in range(<passes>):\n    r = (r * <literal> + 1) % <modulus>",
        "r, t = 1, <n_>\nfor j in range(<small>):\n    r, t = t, r + t\nr %= 1000003",
    ],
    "passes": ["3", "12", "int(k[1]) % 25"],
    "modulus": ["1000003", "2**31", "(2**61 - 1)"],
}


def integers(random):
    statement = written(random, _INTEGERS, "<statement>")
    return handled(random, statement, ["ZeroDivisionError", "OverflowError", "ValueError"])


_NARROW = {
    "a_": ["k.astype(<type>)", "(k * 50).astype(<type>)", "np.array([100, 7], <type>)"],
    "a": [
        *("(<a> + <a>)", "(<a> - <a>)", "(<a> * <a>)", "(<a> <op> <literal>)", "(-<a>)"),
        *(
            "(<a> <op> <scalar>)",
            "abs(<a>)",
            "(<a> ** 2)",
            "np.maximum(<a>, <a>)",
            "np.cumsum(<a>)",
        ),
        *("np.where(k > 1, <a>, <a>)", "<a>.astype(<type>)", "np.concatenate([<a>, <a>])[1:3]"),
    ],
    "scalar": [
        *("<a_>[0]", "<a_>[k[1] % 2]", "<type>(k[0])", "<type>(int(k[1]) * 30)", "<type>(3)"),
        *("int(k[0])", "k[1]", "np.float32(p[0])", "float(p[1])"),
    ],
    "type": [*("np.int8", "np.uint8") * 2, "np.int16", "np.int32", "np.uint32", "np.float32"],
    "op": ["+", "-", "*", "//", "%", "/"],
    "literal": ["3", "100", "200", "-1", "70000", "0.1"],
    "compare": _COMPARISONS,
    "statement": [
        *("r = float(<a>[0])", "r = float(<a>.sum())", "r = float(<scalar> <op> <scalar>)"),
        *("r = int((<a> <compare> <a>).sum())", "r = int(<scalar> <compare> <literal>)"),
        "h = np.zeros(2, <type>)\nh[0] = <scalar> % 100\nh += h\nr = float(h[0])",
        "h = np.ones(2, <type>)\nfor j in range(10):\n    h[k[1] % 2] *= 3\nr = float(h[0])",
        "r = float(np.diff(<a>)[0])",
    ],
}


def narrow(random):
    return handled(random, written(random, _NARROW, "<statement>"), ["OverflowError"])


_DECIMALS = {
    "x_": ["(<decimal> * k[0])", "(int(k[1]) * <decimal>)", "(k[0] / 10)", "p[0]", "p[1]"],
    "x": [
        *("(<x> + <x>)", "(<x> - <x>)", "(<x> * <x>)", "(<x> + <decimal>)", "(<decimal> - <x>)"),
        *("(<x> * <decimal>)", "(<x> / <decimal>)", "(<x> ** <exponent>)", "(-<x>)", "abs(<x>)"),
        *("max(<x>, <x>)", "np.<reduction>(<a>)", "np.<reduction>(<a>)", "<a>[k[1] % 9]"),
        *("sum(<a>)", "sum([<x>, <x>, <decimal>])", "(<decimal> ** (k[1] % 4))", "math.fsum(<a>)"),
        *("round(<x>, 1)", "round(float(<x>), 2)", "np.round(<x>, 2)", "np.sqrt(abs(<x>))"),
        *("np.polyval([0.1, 0.3, 0.7], <x>)", "np.interp(<x>, TENTHS, TENTHS**2)", "(<x> % 0.3)"),
        *(
            "np.average(<a>[:9], weights=TENTHS[:9])",
            "np.trapezoid(<a>, dx=0.1)",
            "np.radians(<x>)",
        ),
        *("math.hypot(<x>, <x>)", "np.percentile(<a>, 30)"),
    ],
    "a_": ["(TENTHS * k[0])", "(TENTHS + p[0])", "np.full(<length>, <x_>)", "(LONG * <x_>)"],
    "a": [
        *("(<a> / <x>)", "(<a> / <decimal>)", "(<a> * <decimal> - <x>)", "np.cumsum(<a>)"),
        *("(<a> ** <exponent>)", "(<x> + <a>)", "np.sort(<a>)", "(<a_>[:9] / TENTHS[:9])"),
        *(
            "np.outer(<a_>[:9], TENTHS).sum(<axis>)",
            "np.linspace(<x>, <x>, 11)",
            "np.cumprod(<a_>)",
        ),
    ],
    "decimal": ["0.1", "0.1", "0.2", "0.3", "0.7", "1.0", "1.1", "0.01", "3.0", "10.0"],
    "exponent": ["2", "3", "4", "-1", "-2"],
    "reduction": ["sum", "sum", "mean", "max", "var", "std", "prod", "median"],
    "length": ["9", "10", "24"],
    "axis": ["0", "1"],
    "compare": _COMPARISONS,
    # Most of these turn on the very last digit, whatever the value.
    "decision": [
        *("int(<x> <compare> <decimal>)", "int(<x> <compare> <x>)", "np.sign(<x> - <x>)"),
        *("np.floor(<x> * 100)", "np.rint(<x> * 5)", "int(np.sum(<a> <compare> <decimal>))"),
        *("np.frexp(<x>)[0] * 2.0**53 % 16", "np.frexp(<x>)[0] * 2.0**53 % 16", "<x> // 0.1"),
        *("np.searchsorted(TENTHS, <x>)", "np.argmax(<a>)", "np.sum(np.ceil(<a> * 10) % 7)"),
        "np.sum(np.frexp(<a>)[0] * 2.0**53 % 16)",
    ],
    "digits": ["np.frexp(t)[0] * 2.0**53 % 16"],
    "body": [
        *["return <decision>"] * 4,
        "t = <x_>\nfor i in range(<length>):\n    t = t * <decimal> + <x_>\nreturn <digits>",
        "t = 0.0\nfor y in <a>:\n    t += y * <decimal>\nreturn <digits>",
        "t, n = 1.0, 0\nwhile t > 0 and n < 30:\n    t -= 0.01 * k[0]\n    n += 1\nreturn n",
        "h = np.zeros(3)\nh[k[1] % 3] += <x> * <decimal>\nh[1] -= <x_>\nreturn np.sign(h).sum()",
        "t = <x>\nif k[1] % 2:\n    t = t * <decimal> - <x_>\nreturn <digits>",
    ],
}


def decimals(random):
    return written(random, _DECIMALS, "<body>")


_INFINITIES = {
    # Positive or zero, and infinite in some entries or at some points.
    "large_": [
        *("np.exp(<steep>)", "(<positive> / DOSES)", "np.cosh(<steep>)", "(DOSES ** -<positive>)"),
        *("(10.0 ** <steep>)", "np.exp(-<positive> * np.log(DOSES))", "(EDGES * <positive>)"),
    ],
    "large": [
        *("(<large> + <large>)", "(<large> * <positive>)", "(<large> ** <positive>)"),
        *("np.sqrt(<large>)", "(<large> ** 2)", "np.log1p(<large>)", "np.exp(<large>)"),
        "np.hypot(<large>, <positive>)",
    ],
    "level": [
        *("1 / (1 + <large>)", "np.exp(-<large>)", "np.tanh(<large>)", "np.arctan(<large>)"),
        *("special.expit(<large>)", "special.ndtr(-<large>)", "special.erf(<large>)"),
        *("np.logaddexp(-<large>, <real>)", "(1 + <large>) ** -<positive>", "0.5 ** <large>"),
        *("np.minimum(<large>, 2.0)", "np.arctan2(<real>, 1 + <large>)", "np.expm1(-<large>)"),
        *("special.gammainc(<positive>, <large>)", "special.log_ndtr(<large>)"),
        *("special.i0e(<large>)", "special.erfcx(<large>)", "special.stdtr(<positive>, <large>)"),
        *("(DOSES * <positive>) ** <positive>", "np.cbrt(DOSES * <real>)", "<radius> ** 2"),
        *("np.exp(-<radius> ** 2)", "np.cos(<radius>)", "<radius> ** (2 + <positive>)"),
        *("special.xlogy(DOSES, DOSES * <positive>)", "np.arcsin(np.exp(-DOSES * <positive>))"),
        "np.log(1 / (1 + np.exp(600 * np.tanh(<real>))))",
        "np.tanh(np.column_stack([DOSES, EDGES]) @ np.exp(p[:2]))",
        "special.logsumexp([<real> - EDGES, <real> * DOSES], axis=0)",
        "special.betainc(<positive>, <positive>, np.exp(-<large>))",
    ],
    "radius": [
        *("np.linalg.norm(p)", "np.hypot(p[0], p[1])", "np.sqrt(p @ p)", "((p @ p) ** 0.5)"),
        *("np.sqrt(DOSES * <positive>)", "np.linalg.norm(np.outer(DOSES, p), axis=1)"),
    ],
    "steep": ["(900 * <real>)", "(<real> * 40 * (DOSES - 9))", "(<real> + 750)"],
    "real": ["p[0]", "p[1]", "(p[2] - 0.3)", "(p[0] * p[1] + 1)"],
    "positive": ["np.exp(p[0] / 3)", "(0.3 + p[1] ** 2)", "(0.6 + 0.2 * np.tanh(p[2]))", "1.5"],
    "body": ["np.sum(<level>) + p[0]", "np.sum((<real> - <level>) ** 2)", "np.sum(<level> * p[1])"],
}


def infinities(random):
    return "return " + written(random, _INFINITIES, "<body>", depth=1)
