"""The verbs and their options. It imports nothing heavy, so that help and mistakes are instant."""

import re
from argparse import (
    Action,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Sequence
from typing import Any, NoReturn

from fermiac.errors import InputError

POSITIONAL = ("verb", "model", "formula", "limits", "matrix")
METHODS = ("NUTS", "HMC", "Metropolis", "Gibbs", "Slice", "Griddy", "Ensemble", "Tempering")

_OPTION = re.compile(r"--[a-z].*|--|-h|-n(=?[\d_.e+]+)?", re.DOTALL)
_EXAMPLES = {
    "sample": ["model.py", "model.py --ess 4000 --out draws.csv --plot draws.png"],
    "draw": ['"exp(-x^4)" -n 100000', '"sin(x)" --support 0 pi --out x.csv'],
    "integrate": ['"exp(-x^2)" -inf inf', '"x^2 + y^2 < 1" -1 1 -1 1 --rtol 1e-4'],
    "markov": ["matrix.csv", "matrix.csv --target rain --start sun --steps 7"],
}
_FORMULAS = """
A formula has numbers, + - * / ^ %, comparisons (worth 1 or 0), pi, e, inf, and functions
such as exp, log, sqrt, sin, abs, min, max, erf and gamma. Put it in quotes."""
_MODELS = """
The file is Python, and is run. It defines logp and params, as for fermiac.sample:

  import fermiac as fm
  params = {"mu": fm.real(), "tau": fm.positive()}
  def logp(mu, tau):
      return -0.5 * mu**2 - tau"""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("fermiac", version("fermiac"))
        parser.exit()


def parse(arguments: Sequence[str], options: Namespace) -> None:
    if arguments and arguments[0] in ("draw", "integrate"):
        # argparse would take -inf or -x^2 for an option, but not once a space comes first.
        arguments = [
            " " + word if word.startswith("-") and not _OPTION.fullmatch(word) else word
            for word in arguments
        ]
    parser = _Parser(
        prog="fermiac",
        description="Fast, checked Monte Carlo.",
        epilog="examples:\n" + "\n".join(f"  fermiac {v} {e[0]}" for v, e in _EXAMPLES.items()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB", title="verbs")
    for name, purpose, remark, add_options in (
        ("sample", "draw from a model's posterior by MCMC", _MODELS, _sample),
        ("draw", "draw independently from a density", _FORMULAS, _draw),
        ("integrate", "integrate a formula, with a standard error", _FORMULAS, _integrate),
        ("markov", "analyse a finite Markov chain", "", _markov),
    ):
        examples = "\n".join(f"  fermiac {name} {example}" for example in _EXAMPLES[name])
        verb = verbs.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.\n{remark}",
            epilog=f"examples:\n{examples}",
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        add_options(verb)
        _common(verb)
    parser.parse_args(arguments, options)


def _whole(text: str) -> int:
    """A count or a seed, which may be written as 1e6."""
    if text.strip().isdecimal():
        return int(text)
    if not (0 <= (number := _number(text)) < 2**63 and number.is_integer()):
        raise ArgumentTypeError(f"needs a whole number of 0 or more, not {text.strip()!r}")
    return int(number)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ArgumentTypeError(f"needs a number, not {text.strip()!r}") from None


def _sample(verb: ArgumentParser) -> None:
    add = verb.add_argument
    add("model", help="a Python file that defines logp and params")
    length = verb.add_mutually_exclusive_group().add_argument
    length("--ess", type=_number, metavar="N", help="the effective sample size to reach (1000)")
    length("--draws", type=_whole, metavar="N", help="keep exactly N draws in each chain")
    add("--max-evaluations", type=_whole, metavar="N", help="stop after N evaluations of logp")
    add("--chains", type=_whole, metavar="N", help="the number of chains")
    add("--warmup", type=_whole, metavar="N", help="steps of warm-up (until the chains mix)")
    add("--thin", type=_whole, metavar="N", help="keep one step in N")
    add("--method", type=str.lower, choices=[name.lower() for name in METHODS], metavar="NAME",
        help=f"{', '.join(METHODS).lower()} (chosen for you)")  # fmt: skip
    add("--store", metavar="FOLDER", help="keep the run there as it goes; run again to resume")
    add("--out", metavar="FILE", help="write the draws: .csv, .npz or .zarr")


def _draw(verb: ArgumentParser) -> None:
    add = verb.add_argument
    add("formula", help="a density of one variable; it need not be normalised")
    add("-n", type=_whole, default=10_000, help="the number of draws (10000)")
    add("--support", nargs=2, metavar=("LOWER", "UPPER"), help="its limits (-inf inf)")
    add("--given", choices=("pdf", "logpdf", "cdf", "ppf"), default="pdf",
        help="what the formula is (pdf)")  # fmt: skip
    add("--method", choices=("inversion", "adaptive-rejection"), default="inversion",
        help="the sampler (inversion)")  # fmt: skip
    add("--out", metavar="FILE", help="write the draws: .csv, .txt or .npy")


def _integrate(verb: ArgumentParser) -> None:
    add = verb.add_argument
    add("formula", help="of one variable; or of x, y, z; or of x1, x2, ...")
    add("limits", nargs="+", metavar="LOWER UPPER", help="a pair for each variable, such as 0 2*pi")
    add("--vars", metavar="NAMES", help="the variables in the order of the limits, such as r,theta")
    add("--method", choices=("auto", "hit-or-miss", "mean", "qmc", "vegas"), help="(auto)")
    add("--rtol", type=_number, metavar="R", help="the relative error to reach (1e-3)")
    add("--atol", type=_number, metavar="A", help="an absolute error that is small enough")
    add("-n", type=_whole, help="use exactly N points")
    add("--max-evaluations", type=_whole, metavar="N", help="give up after N points")


def _markov(verb: ArgumentParser) -> None:
    add = verb.add_argument
    add("matrix", help="a CSV file whose rows sum to 1, with or without the names of the states")
    add("--target", action="append", metavar="STATE",
        help="show the chance of reaching it and the mean time; repeat it for a set")  # fmt: skip
    add("--start", metavar="STATE", help="for --steps and --simulate (the first state)")
    add("--steps", type=_whole, metavar="N", help="show the distribution after N steps")
    add("--simulate", type=_whole, metavar="N", help="draw a path of N steps")
    add("--encoding", default="utf-8-sig", metavar="NAME", help="of the file (UTF-8)")
    add("--out", metavar="FILE", help="write the simulated path, or else the table: .csv")


def _common(verb: ArgumentParser) -> None:
    add = verb.add_argument
    add("--seed", type=_whole, metavar="N", help="for a result that can be repeated")
    add("--json", action="store_true", help="print JSON, with attribute names as keys")
    add("--plot", metavar="FILE", help="save a picture: .png, .pdf, .svg and others")
    add("--kind", metavar="NAME", help="which picture, as for .plot(kind)")
    add("--overwrite", action="store_true", help="replace files that exist")
    add("--traceback", action="store_true", help="show Python's traceback for an error")
