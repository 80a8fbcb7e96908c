"""Times independent draws beside scipy.stats.sampling and a vectorised NumPy rejection sampler.

    python benchmarks/independent.py

Each figure is the seconds to set up, compile and draw, in a fresh process that has finished its
imports. The peers get NumPy's fastest generator, and the derivative and mode where they take them.
"""

import math
import resource
import subprocess
import sys
import time

import harness
import numpy as np
from scipy import stats
from scipy.stats import sampling


def mixture(x):
    return (0.3 * np.exp(-((x + 2) ** 2) / 2) + 0.7 * np.exp(-((x - 4) ** 2) / 2)) / 2.5066282746


class Quartic:
    pdf = staticmethod(lambda x: math.exp(-(x**4)))


class Mixture:
    pdf = staticmethod(mixture)


class Gamma:
    pdf = staticmethod(lambda x: x * x * math.exp(-x))
    dpdf = staticmethod(lambda x: (2 - x) * x * math.exp(-x))
    logpdf = staticmethod(lambda x: 2 * math.log(x) - x)


class NumpyRejection:
    """In batches that stay in the cache, which is NumPy at its best."""

    def __init__(self, rng):
        self.rng = rng

    def rvs(self, n):
        draws, done = np.empty(n), 0
        while done < n:
            x = self.rng.uniform(-10, 10, 2**13)
            kept = x[self.rng.random(len(x)) * (6 / 20) < mixture(x)][: n - done]
            draws[done : done + len(kept)] = kept
            done += len(kept)
        return draws


def cases(fm, weights):
    """Each case's sampler, and its peer's."""
    rng = np.random.Generator(np.random.SFC64(0))
    polynomial, urn = sampling.NumericalInversePolynomial, sampling.DiscreteAliasUrn
    discrete = lambda: fm.Discrete(weights), lambda: urn(weights, random_state=rng)
    return {
        "inversion": (
            lambda: fm.Inversion(pdf=Quartic.pdf),
            lambda: polynomial(Quartic(), center=0, random_state=rng),
        ),
        "inversion-mixture": (
            lambda: fm.Inversion(pdf=mixture),
            lambda: polynomial(Mixture(), center=4, random_state=rng),
        ),
        "adaptive": (
            lambda: fm.AdaptiveRejection(Gamma.logpdf, support=(0, np.inf)),
            lambda: sampling.TransformedDensityRejection(
                Gamma(), mode=2, domain=(0, np.inf), random_state=rng
            ),
        ),
        "discrete": discrete,
        "discrete-large": discrete,
        "rejection": (
            lambda: fm.Rejection(pdf=mixture, proposal=stats.uniform(-10, 20), bound=6),
            lambda: NumpyRejection(rng),
        ),
    }


def contest(name, who, n):
    fm = None
    if who == "fermiac":
        import fermiac as fm

        for sampler in ("Inversion", "AdaptiveRejection", "Discrete", "Rejection"):
            getattr(fm, sampler)
    weights = np.random.default_rng(1).random(10**7 if name == "discrete-large" else 1000)
    ours, theirs = cases(fm, weights)[name]
    # A virtual machine's first touch of its memory is slow, whoever makes it.
    subprocess.run([sys.executable, "-c", f"import numpy; numpy.ones({n})"], check=True)
    before, start = peak_bytes(), time.perf_counter()
    draws = ours().sample(n, seed=0) if who == "fermiac" else theirs().rvs(n)
    seconds = time.perf_counter() - start
    harness.reply(seconds=seconds, memory=(peak_bytes() - before) / draws.nbytes)


def peak_bytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def main():
    parser = harness.options(__doc__, list(cases(None, None)))
    parser.add_argument("--draws", type=float, default=1e8)
    options = parser.parse_args()
    pythons = {"fermiac": sys.executable, "peer": options.peers or sys.executable}
    many, lines = {}, []
    for name in options.only:
        print(f"Timing {name}", file=sys.stderr)

        def median(who, n, name=name):
            runs = range(options.repeats)
            return harness.medians(
                [harness.run(pythons[who], __file__, "--contest", name, who, int(n)) for _ in runs]
            )

        results = {who: median(who, options.draws) for who in pythons}
        many[name] = {who: result["seconds"] for who, result in results.items()}
        lines.append(f"{name}: {median('fermiac', 1000)['seconds']:.3f} s to set up and draw 1,000")
        if name == "rejection":
            lines.append(f"{name}: memory is {results['fermiac']['memory']:.2f} times the output")
    harness.print_ratios(f"Seconds for {options.draws:,.0f} draws", many, higher_is_better=False)
    print("\n".join(lines))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--contest"]:
        contest(sys.argv[2], sys.argv[3], int(sys.argv[4]))
    else:
        main()
