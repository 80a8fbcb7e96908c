"""Iteration, for sparse chains so well connected that elimination would fill them in.

A small residual proves little: a chain that nearly splits in two has one for any division of mass
between the halves. So each method here has a test that such an answer fails. Both work on the chain
of jumps, in which time spent staying put is left out, and neither subtracts.
"""

from collections.abc import Iterator
from math import log

import numpy as np

from fermiac.markov import elimination
from fermiac.markov.common import Floats, Indices, Matrix, Unsolved, moves, sparse
from fermiac.markov.settings import SETTINGS

_STAY = 0.125  # some laziness damps periodic chains
_BATCH = 8  # steps between tests
_WINDOW = 6  # batches over which progress is judged
_TOO_SLOW = "it mixes too slowly, or comes too near to splitting, for iteration to be trusted"


def _lazy_jumps(rates: Matrix) -> tuple[Matrix, Floats]:
    """The chain of jumps, and the mean time that one of its steps stands for in each state."""
    from scipy.sparse import eye_array

    size = rates.shape[0]
    rows, columns, values = moves(rates)
    leaving = np.bincount(rows, values, size)
    leaving[leaving == 0] = 1
    jumps = sparse(((1 - _STAY) * (values / leaving[rows]), (rows, columns)), rates.shape)
    return jumps + _STAY * eye_array(size, format="csr"), (1 - _STAY) / leaving


def _while_promising(errors: list[float], jumps: Matrix) -> Iterator[int]:
    """Count steps, a batch at a time, while ``errors`` is on course to reach the tolerance."""
    batches = int(min(SETTINGS.most_iterations, SETTINGS.most_moves / (2 * jumps.nnz))) // _BATCH
    for done in range(max(batches, 2 * _WINDOW)):
        if done >= 2 * _WINDOW:
            before, now = errors[-1 - _WINDOW], errors[-1]
            if not now < before:
                return
            if _WINDOW * log(now / SETTINGS.tolerance) > (batches - done) * log(before / now):
                return
        yield (done + 1) * _BATCH


class _Groups:
    """Sets of states whose masses come from elimination: iterative aggregation-disaggregation."""

    def __init__(self, flow: Matrix, of_state: Indices) -> None:
        self.of_state, self.count = of_state, int(of_state.max()) + 1
        targets, sources, values = moves(flow) if self.count > 1 else moves(flow[:1, :1])
        crossing = of_state[sources] != of_state[targets]
        self._sources, self._values = sources[crossing], values[crossing]
        self._pairs = of_state[self._sources] * self.count + of_state[targets[crossing]]

    def rebalance(self, mass: Floats) -> Floats:
        """Scale each group so that as much flows into it as out."""
        if self.count > 1:
            flows = np.bincount(self._pairs, mass[self._sources] * self._values, self.count**2)
            blocks = elimination.dense_blocks(flows.reshape(self.count, -1) / flows.max(), 0)
            mass = mass * elimination.stationary(blocks, self.count, 0)[self.of_state]
        return mass / float(mass.sum())

    def split_by(self, values: Floats) -> Indices:
        """Finer groups, divided at the widest gaps between ``values``."""
        ordered, cuts = np.sort(values), SETTINGS.most_groups // 10
        borders = np.sort(ordered[np.argsort(np.diff(ordered))[-cuts:]])
        pairs = self.of_state * (cuts + 1) + np.searchsorted(borders, values)
        return np.unique(pairs, return_inverse=True)[1]


@np.errstate(all="ignore")
def stationary(rates: Matrix) -> Floats:
    """The stationary law of an irreducible chain.

    Two starts that differ at random in every entry must come to agree in every entry. A set of
    states that is slow to exchange mass with the rest keeps its random excess, which both fails
    the test and shows where the set is, so that it can be made a group.
    """
    jumps, duration = _lazy_jumps(rates)
    flow = sparse(jumps.T)
    size = len(duration)
    rng = np.random.default_rng(0)
    mass = np.ones(size)
    of_state: Indices = np.zeros(size, np.intp)
    for _ in range(SETTINGS.regroupings + 1):
        groups = _Groups(flow, of_state)
        probe = mass * rng.uniform(0.5, 1.5, size)
        errors: list[float] = []
        for _ in _while_promising(errors, flow):
            previous = mass
            for _ in range(_BATCH):
                mass, probe = flow @ mass, flow @ probe
            mass, probe = groups.rebalance(mass), groups.rebalance(probe)
            errors.append(float(np.ptp(np.log(probe / mass)) + np.ptp(np.log(previous / mass))))
            if errors[-1] <= SETTINGS.tolerance:
                law = mass * duration
                if np.ptp(flow @ mass / mass) <= SETTINGS.tolerance and np.isfinite(law).all():
                    return law / float(law.sum())
                raise Unsolved(_TOO_SLOW)
        of_state = groups.split_by(probe / mass)
        if of_state.max() >= SETTINGS.most_groups or not np.isfinite(errors[-1]):
            break
    raise Unsolved(_TOO_SLOW)


@np.errstate(all="ignore")
def accumulated(rates: Matrix, gains: Floats) -> Floats:
    """From each start, the mean total of each column of ``gains`` until the last state is reached.

    The total h is the sum over k of d(k) = Q^k gains. The chances e(k) of ending at step k have a
    known sum from k on: the chance s(k) of lasting so long. Once the start is forgotten d(k) is
    close to c e(k), and the rest of the series is c s(k). If |d(k) - c e(k)| is at most t times
    d(0) + ... + d(k), the error is at most t (k + 1) h in every entry.
    """
    jumps, duration = _lazy_jumps(rates)
    inner = jumps[:-1, :-1]
    ending, lasting = jumps[:-1, -1:].toarray(), np.ones((len(gains) - 1, 1))
    term = (gains * duration[:, None])[:-1]
    total = np.zeros_like(term)
    errors: list[float] = []
    for steps in _while_promising(errors, inner):
        for _ in range(_BATCH):
            total += term
            term, ending, lasting = inner @ term, inner @ ending, inner @ lasting
        scale = np.array([column.sum() for column in term.T]) / (ending.sum() or 1)
        misfit = np.abs(term - scale * ending)
        errors.append(
            (steps + 1) * float((misfit / (total + term)).max(initial=0, where=misfit != 0))
        )
        if errors[-1] <= SETTINGS.tolerance:
            return np.pad(total + scale * lasting, ((0, 1), (0, 0)))
    raise Unsolved(_TOO_SLOW)
