"""Running traced code that draws, and judging the draws against a SciPy distribution."""

import numpy as np
from scipy import stats

from fermiac.backends.evaluator import evaluate
from fermiac.graph.nodes import UINT, placeholder
from fermiac.graph.program import seal
from fermiac.tracing.random import Generator, streams
from fermiac.tracing.tracer import Tracer, node_of

LANES = 20_000
FALSE_ALARM = 1e-5  # for each check, so under 0.5% for the 400 or so in the suite
_LEVELS = np.r_[0.001, 0.005, np.arange(0.02, 0.99, 0.04), 0.995, 0.999]


def draws(function, *parameters, lanes=LANES):
    """`function(rng, *parameters)` in each lane, with the parameters traced."""
    inputs = [placeholder((), UINT), placeholder((), UINT)]
    inputs += [placeholder(*node_of(x).type) for x in parameters]
    counter, increment, *args = map(Tracer, inputs)
    graph, data = seal(inputs, [node_of(function(Generator(counter, increment), *args))])
    shared = [np.asarray(x)[None] for x in (*parameters, *data)]
    [values] = evaluate(graph, [*streams(np.random.SeedSequence(0), lanes), *shared])
    return np.broadcast_to(values, (lanes, *values.shape[1:]))


def fit(values, law):
    """The p-value of a chi-square test on bins between the law's quantiles."""
    values, (low, high) = np.ravel(values), law.support()
    if not ((values >= low) & (values <= high)).all():
        return 0.0
    edges = np.unique(law.ppf(_LEVELS))
    expected = np.diff(law.cdf(edges), prepend=0, append=1) * len(values)
    counts = np.bincount(np.searchsorted(edges, values), minlength=len(expected))
    possible = expected > 1e-6
    return (
        0.0 if counts[~possible].any() else stats.chisquare(counts[possible], expected[possible])[1]
    )
