"""Programs that draw, validly or not, and that use SciPy's families near a moving support."""

from scipy import stats

from fermiac.tracing.scipy.stats import UNIVARIATE

from .grammar import handled, written

_TAKING_ONE = "exponential standard_gamma chisquare standard_t rayleigh weibull pareto power"
_TAKING_TWO = "normal lognormal gamma beta f laplace logistic gumbel wald vonmises uniform"
_DRAWS = {
    "x": [*("p[0]", "p[1]", "float(p[2])", "abs(p[0])") * 2, "1.5", "np.sqrt(p[1])", "1 / p[0]"],
    "n": ["k[0]", "int(k[1])", "k[0] - 3", "5"],
    "one": [*_TAKING_ONE.split(), "poisson", "geometric"],
    "two": _TAKING_TWO.split(),
    "draw": [
        *("rng.<one>(<x>)", "rng.<two>(<x>, <x>)") * 4,
        *("rng.<one>(p[:2]).sum()", "rng.<two>(<x>, <x>, size=2)[1]", "rng.binomial(<n>, <x>)"),
        *("rng.integers(<n>)", "rng.integers(<n>, <n>)", "rng.choice(<n>)", "rng.random()"),
        *("rng.negative_binomial(<x>, <x>)", "rng.triangular(<x>, <x>, <x>)"),
        *("rng.choice(2, p=[p[0], 1 - p[0]])", "rng.choice(3, p=abs(p) / <x>)"),
        *("rng.multinomial(<n>, [p[0], 0.2, 0.1])[0]", "rng.dirichlet([<x>, 1.0])[0]"),
        "rng.choice(DATA[DATA > p[0] + 1])",
    ],
    "statement": [
        *["r = <draw>"] * 4,
        "r = <draw> + rng.random()",
        "r = 1 / (<draw> // 1)",
        "r = <draw> if rng.random() < 0.6 else 0.5",
    ],
}


def draws(random):
    statement = written(random, _DRAWS, "<statement>")
    return handled(random, statement, ["ValueError", "ValueError", "ZeroDivisionError"])


_FAMILIES = sorted(UNIVARIATE)
_SHAPES = ["p[0]", "abs(p[0]) + 0.5", "abs(p[0]) + 0.5", "p[1] + 2", "abs(p[2]) / 3", "1.0", "2.5"]
_COUNTS = ["k[0]", "k[1] + 3", "12"]
_WHOLE_SHAPES = {"binom": 1, "betabinom": 1, "hypergeom": 3, "randint": 2}


def _parameters(random, name):
    whole = _WHOLE_SHAPES.get(name, 0)
    shapes = [
        random.choice(_COUNTS if i < whole else _SHAPES)
        for i in range(getattr(stats, name).numargs)
    ]
    if UNIVARIATE[name].discrete:
        return ", ".join([*shapes, "loc=" + random.choice(["0", "k[0]", "1"])])
    loc, scale = (
        random.choice(["0", "p[1]", "p[1]"]),
        random.choice(["1", "p[2]", "p[2] ** 2 + 0.1"]),
    )
    return ", ".join([*shapes, f"loc={loc}", f"scale={scale}"])


def families(random):
    name = random.choice(_FAMILIES)
    family, parameters = UNIVARIATE[name], _parameters(random, name)
    methods = ["logpmf", "logpmf", "pmf"] if family.discrete else ["logpdf", "logpdf", "pdf"]
    if family.cdf or family.logcdf or family.logsf:
        methods += ["cdf", "sf", random.choice(["logcdf", "logsf"])]
    methods += [random.choice(["ppf", "isf"])] * bool(family.quantile and not family.discrete)
    method = random.choice(methods + ["rvs"] * bool(family.draw or family.quantile))
    if method == "rvs":  # SciPy makes other use of the same numbers
        statement = f"r = 1 + 0 * np.size(stats.{name}.rvs({parameters}, random_state=rng))"
        return handled(random, statement, ["ValueError"])
    if method in ("ppf", "isf"):
        x = "np.array([-0.1, 0, 0.2, 0.9, 1])"
    elif random.random() < 0.2:
        ends = f"np.array(stats.{name}.support({parameters}))"
        x = f"np.clip({ends}, -9, 9) + {random.choice([0, 0, -1, 1])}"
    else:
        x = random.choice(["np.arange(-1.0, 4)", "TENTHS[:5] * 5 - 1", "k[1]", "p[1]"])
    return f"return stats.{name}.{method}({x}, {parameters})"
