"""What a new Markov chain method needs. The manual's page on extending fermiac has two examples.

A *kernel* is a function ``kernel(rng, density, chain, tuning)`` that makes one transition of one
`Chain`. It is traced and compiled, so it branches and loops with `select`, `when`, `repeat` and
`loop`. A `Move` pairs it with an `Adaptation`, such as `WindowAdaptation`, and a `MoveMethod` makes
that move for ``fm.sample(..., method=)``.

A method whose chains are not independent is a `Method` that makes a `Sampler` of its own.

Examples
--------
>>> import fermiac as fm
>>> from fermiac.extend import Move, MoveMethod, accept_or_stay
>>> def cauchy_walk(rng, density, chain, tuning):
...     proposed = chain.position + rng.standard_cauchy(len(chain.position))
...     chain, probability = accept_or_stay(rng, density, chain, proposed)
...     return chain, {"acceptance_rate": probability}
>>> class CauchyWalk(MoveMethod):
...     def move(self, space, widths):
...         return Move(cauchy_walk, steps_per_draw=5)
>>> draws = fm.sample(lambda x: -0.5 * (x - 3) ** 2, 0.0, method=CauchyWalk(), seed=1)
>>> round(draws["x"].mean())
3
"""

from fermiac.mcmc.adaptation.step_size import WindowAdaptation
from fermiac.mcmc.kernels.metropolis import accept_or_stay, metropolis_test
from fermiac.mcmc.method import Method, MoveMethod
from fermiac.mcmc.move import Adaptation, Chain, Chunk, Move
from fermiac.mcmc.sampler import Sampler
from fermiac.tracing.control import loop, repeat, select, when

__all__ = [
    "Adaptation",
    "Chain",
    "Chunk",
    "Method",
    "Move",
    "MoveMethod",
    "Sampler",
    "WindowAdaptation",
    "accept_or_stay",
    "loop",
    "metropolis_test",
    "repeat",
    "select",
    "when",
]
