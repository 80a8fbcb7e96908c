"""How time and memory grow at ten times the rows, dimensions, draws or states.

Each case runs in a fresh process with no code cache, at a size and at ten times that size, after a
tiny run that pays for the imports. Memory is the rise in the process's peak. "Allowed" is the
growth in time that the mathematics demands: NUTS, for one, takes d^(1/4) steps of cost d a draw.
"""

import os
import resource
import sys
import time
import warnings

import harness
import numpy as np
import posteriors_simulated as simulated

import fermiac as fm


def fit(logp, kinds, **options):
    params = {name: getattr(fm, kind)(shape) for name, (kind, shape) in kinds.items()}
    return lambda: fm.sample(logp, params, seed=1, **options)


def logistic_rows(n):
    return fit(*simulated.logistic(simulated.logistic_data(n, 10)))


def linear_rows(n):
    X = np.random.default_rng(0).normal(size=(n, 10))
    y = X.sum(axis=1) + np.random.default_rng(1).normal(size=n)

    def logp(beta, sigma):
        return -n * np.log(sigma) - 0.5 * np.sum(((y - X @ beta) / sigma) ** 2)

    return fit(logp, {"beta": ("real", 10), "sigma": ("positive", ())})


def loop_steps(n):
    y = np.random.default_rng(0).normal(size=n).cumsum() / 3 + np.random.default_rng(1).normal(
        size=n
    )

    def logp(drift, noise):
        mean, variance, total = 0.0, 1.0, -drift - noise
        for value in y:
            variance += drift**2
            spread = variance + noise**2
            total -= 0.5 * (np.log(spread) + (value - mean) ** 2 / spread)
            mean += variance / spread * (value - mean)
            variance *= noise**2 / spread
        return total

    return fit(logp, dict.fromkeys(("drift", "noise"), ("positive", ())))


def groups(n):
    return fit(*simulated.hierarchy(simulated.hierarchy_data(n)))


def dimensions(n):
    scales = np.geomspace(0.1, 10, n)
    return fit(lambda x: -0.5 * np.sum((x / scales) ** 2), {"x": ("real", n)})


def draws(n):
    return fit(lambda x: -0.5 * x @ x, {"x": ("real", 5)}, draws=n)


def chains(n):
    return fit(lambda x: -0.5 * x @ x, {"x": ("real", 5)}, draws=1000, chains=n)


def gibbs_dimensions(n):
    def logp(x):
        return -0.5 * x @ x - 0.1 * np.sum(np.diff(x) ** 2)

    return fit(logp, {"x": ("real", n)}, method=fm.Gibbs(), draws=300)


def independent_draws(n):
    return lambda: fm.Inversion(pdf=lambda x: np.exp(-(x**4))).sample(n, seed=1)


def outcomes(n):
    weights = np.random.default_rng(0).random(n)
    return lambda: fm.Discrete(weights).sample(n, seed=1)


def integrand_points(n):
    return lambda: fm.integrate(lambda x: np.exp(-x @ x), [(0, 1)] * 5, n=n, seed=1)


def integrand_dimensions(n):
    return lambda: fm.integrate(lambda x: np.exp(-x @ x / n), [(0, 1)] * n, n=10**7, seed=1)


def trials(n):
    return lambda: fm.simulate(lambda rng: rng.normal() ** 2, n=n, seed=1)


def dense_states(n):
    P = np.random.default_rng(0).random((n, n))
    P /= P.sum(axis=1, keepdims=True)
    return lambda: fm.MarkovChain(P).stationary()


def sparse_states(n):
    from scipy import sparse

    targets = np.random.default_rng(0).integers(n, size=(n, 5))
    targets[:, 0] = np.roll(np.arange(n), 1)
    P = sparse.csr_array((np.full(5 * n, 0.2), (np.repeat(np.arange(n), 5), targets.ravel())))
    return lambda: fm.MarkovChain(P).stationary()


CASES = {
    case.__name__: (case, size, allowed)
    for case, size, allowed in [
        (logistic_rows, 20_000, 10),
        (linear_rows, 200_000, 10),
        (loop_steps, 5000, 10),
        (groups, 1000, 18),
        (dimensions, 1000, 18),
        (draws, 50_000, 12),
        (chains, 1000, 12),
        (gibbs_dimensions, 100, 10),
        (independent_draws, 10**7, 10),
        (outcomes, 10**6, 10),
        (integrand_points, 10**8, 10),
        (integrand_dimensions, 20, 10),
        (trials, 10**8, 10),
        (dense_states, 500, 1000),
        (sparse_states, 10**5, 10),
    ]
}


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def contestant(name, size):
    case, usual, _ = CASES[name]
    with warnings.catch_warnings(action="ignore"):
        case(max(usual // 50, 8))()
    run, before, start = case(size), peak_megabytes(), time.perf_counter()
    run()
    harness.reply(seconds=time.perf_counter() - start, megabytes=peak_megabytes() - before)


def main():
    options = harness.options(__doc__, list(CASES), peers=False).parse_args()
    os.environ["FERMIAC_CACHE"] = ""
    print("| Case | Size | Seconds | Growth | Allowed | MB |\n|---|---:|---:|---:|---:|---:|")
    for name in options.only:
        _, size, allowed = CASES[name]
        small, large = (
            harness.medians(
                [
                    harness.run(sys.executable, __file__, "run", name, n)
                    for _ in range(options.repeats)
                ]
            )
            for n in (size, 10 * size)
        )
        cells = [
            name.replace("_", " "),
            f"{size:,}",
            f"{small['seconds']:.2f} to {large['seconds']:.2f}",
            f"{large['seconds'] / small['seconds']:.1f}x",
            f"{allowed}x",
            f"{small['megabytes']:,.0f} to {large['megabytes']:,.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["run"]:
        contestant(sys.argv[2], int(sys.argv[3]))
    else:
        main()
