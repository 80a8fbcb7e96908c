"""Stationary laws and hitting figures: each goes to the methods that suit the chain, in turn."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np

from fermiac.backends import memory
from fermiac.errors import ConvergenceError
from fermiac.markov import balance, elimination, iteration, state_reduction
from fermiac.markov.common import (
    Floats,
    Indices,
    Mask,
    Matrix,
    Unsolved,
    assembled,
    dense,
    is_dense,
    moves,
    restricted,
    sparse,
)
from fermiac.markov.dissection import Dissection
from fermiac.markov.settings import SETTINGS
from fermiac.markov.structure import Classes, can_reach, components, depths

_LEAK = 1e-200

_Method = Callable[[], Floats]


def _dense_if_small(rates: Matrix) -> Matrix:
    return dense(rates) if rates.shape[0] <= SETTINGS.dense_elimination else rates


def _blocks(rates: Matrix, root: int) -> Iterator[elimination.Blocks]:
    if not is_dense(rates):
        return Dissection(rates, root).blocks()
    memory.require(3 * rates.nbytes, f"Elimination on {len(rates):,} states")
    return elimination.dense_blocks(rates, root)


def _is_thin(rates: Matrix) -> bool:
    """Whether all but the last state form a line, ring or tree, or nearly so."""
    inner = rates[:-1, :-1]
    neighbours = (inner + inner.T).nnz - np.count_nonzero(inner.diagonal())
    return bool(neighbours <= SETTINGS.tree_degree * inner.shape[0])


def _in_order(rates: Matrix, blocked: _Method, thin: _Method, iterate: _Method) -> list[_Method]:
    if is_dense(rates):
        return [blocked, thin]
    if _is_thin(rates):
        return [thin, blocked, iterate]
    busiest = np.diff(rates.indptr).argmax(keepdims=True)
    if depths(rates, busiest).max() <= SETTINGS.small_diameter:
        return [iterate, blocked, thin]
    return [blocked, iterate, thin]


def _first_answer(methods: Iterable[_Method], what: str, size: int) -> Floats:
    reasons: list[str] = []
    for method in methods:
        try:
            return method()
        except Unsolved as reason:
            reasons.extend(reason.args)
    raise ConvergenceError(
        f"Can't find {what} over {size:,} states to full accuracy: {'; '.join(reasons)}. "
        "Merge states to make the chain smaller, or estimate it with simulate()."
    )


@np.errstate(all="ignore")
def _heavy_state(rates: Matrix) -> int:
    """A guess at the likeliest state, as a root from which the others stay in range."""
    mass = np.ones(rates.shape[0])
    for _ in range(2 if is_dense(rates) else 30):
        mass += mass @ rates
    return int(mass.argmax())


def _eliminated(rates: Matrix) -> Floats:
    size, root = rates.shape[0], _heavy_state(rates)
    blocks = _blocks(rates, root)
    try:
        return elimination.stationary(blocks, size, root)
    except Unsolved:
        # A slow leak to the root keeps all weights in range, and shows where the mass gathers.
        leak = assembled(rates, np.arange(size), np.full(size, root), np.full(size, _LEAK))
        weights = elimination.stationary_weights(_blocks(rates + leak, root), size, root)
        root = int(weights[1].argmax())
        return elimination.stationary(_blocks(rates, root), size, root)


def stationary(rates: Matrix) -> Floats:
    """The stationary law of an irreducible chain."""
    rates = _dense_if_small(rates)

    def methods() -> Iterator[_Method]:
        if not is_dense(rates):
            yield lambda: balance.stationary(rates)
        yield from _in_order(
            rates,
            lambda: _eliminated(rates),
            lambda: state_reduction.stationary(rates),
            lambda: iteration.stationary(rates),
        )
        if is_dense(rates):
            yield lambda: balance.stationary(rates)

    return _first_answer(methods(), "the stationary law", rates.shape[0])


def class_laws(classes: Classes) -> Floats:
    """The stationary laws of all closed classes, side by side in one vector."""
    if len(classes.is_closed) == 1 < len(classes.of_state):
        return stationary(classes.matrix)
    laws, sizes = classes.recurrent.astype(float), classes.sizes[classes.closed]
    for size in set(sizes.tolist()) - {1}:
        alike, height = classes.closed[sizes == size], max(SETTINGS.cached // size**2, 1)
        for stack in np.split(alike, range(height, len(alike), height)):
            members = np.array([classes.members(number) for number in stack])
            laws[members] = _laws_together(classes, stack, members)
    return laws


def _laws_together(classes: Classes, stack: Indices, members: Indices) -> Floats:
    if len(stack) > 1:
        size = members.shape[1]
        rates = classes.matrix[members.repeat(size), np.tile(members, size).ravel()]
        with suppress(Unsolved):
            return elimination.stationary_of_each(rates.reshape(-1, size, size))
    return np.array([stationary(classes.block(number)) for number in stack])


@np.errstate(all="ignore")
def _substituted(rates: Matrix, gains: Floats) -> Floats:
    """Where no state is ever returned to, each total follows from those of later states."""
    from scipy.sparse.linalg import spsolve_triangular

    rows, columns, values = moves(rates)
    _, rank = components(rates)  # SciPy numbers them last to first, which is checked here
    if not (rank[columns] < rank[rows]).all() or rank.max() + 1 < len(rank):
        raise Unsolved
    leaving = np.bincount(rows, values, len(rank))
    leaving[-1] = 1
    later = sparse((-values / leaving[rows], (rank[rows], rank[columns])), rates.shape)
    own = (gains / leaving[:, None])[np.argsort(rank)]
    totals: Floats = spsolve_triangular(later, own, unit_diagonal=True)[rank]
    if not np.isfinite(totals).all():
        raise Unsolved
    return totals


def accumulated(matrix: Matrix, inside: Mask, gains: Floats, what: str) -> Floats:
    """The mean total of ``gains``, a row per state inside, until the chain steps outside."""
    states = np.flatnonzero(inside)
    if not len(states):
        return gains
    leaving = (matrix @ (~inside).astype(float))[states, None]
    block = _dense_if_small(restricted(matrix, states))
    if is_dense(block):
        rates = np.zeros((len(states) + 1, len(states) + 1))
        rates[:-1, :-1], rates[:-1, -1:] = block, leaving
    else:
        from scipy.sparse import hstack

        rates = hstack([block, sparse(leaving)], format="csr")
        rates.resize(len(states) + 1, len(states) + 1)
    gains = np.concatenate([gains, np.zeros_like(gains[:1])])
    methods = _in_order(
        rates,
        lambda: elimination.accumulated(_blocks(rates, len(states)), gains),
        lambda: state_reduction.accumulated(rates, gains),
        lambda: iteration.accumulated(rates, gains),
    )
    if not is_dense(rates):
        methods.insert(0, lambda: _substituted(rates, gains))
    return _first_answer(methods, what, len(states))[:-1]


def _prospects(matrix: Matrix, target: Mask, avoid: Mask) -> tuple[Mask, Mask]:
    """The states from which the target may be reached, and those from which it must be."""
    possible = can_reach(matrix, target, ~avoid)
    return possible, possible if possible.all() else ~can_reach(matrix, ~possible, ~target)


def hitting_probability(matrix: Matrix, target: Mask, avoid: Mask) -> Floats:
    possible, certain = _prospects(matrix, target, avoid)
    chance = certain.astype(float)
    open_ = possible & ~certain
    direct = (matrix @ chance)[open_, None]
    chance[open_] = accumulated(matrix, open_, direct, "hitting probabilities")[:, 0]
    return chance.clip(max=1)


def hitting_time(matrix: Matrix, target: Mask) -> tuple[Floats, Mask]:
    """The mean times, and the states from which the target is certain to be reached."""
    _, certain = _prospects(matrix, target, np.zeros_like(target))
    time = np.where(target, 0, np.inf)
    away = certain & ~target
    time[away] = accumulated(matrix, away, np.ones((away.sum(), 1)), "hitting times")[:, 0]
    return time, certain
