"""What a chain shows when printed. It never solves anything, so it is quick and can't fail."""

import numpy as np

from fermiac.markov.common import dense, is_dense
from fermiac.markov.labels import Labels
from fermiac.markov.structure import Classes
from fermiac.results.display import name_some, printable

_MOST_SHOWN = 10


def describe(classes: Classes, labels: Labels) -> tuple[str, list[list[str]], list[str]]:
    """A title, the corner of the matrix, and remarks on its structure."""
    matrix, size = classes.matrix, len(labels)
    storage = "" if is_dense(matrix) else f" (sparse, {matrix.nnz:,} nonzero entries)"
    title = f"Markov chain on {size:,} state{'s' * (size > 1)}{storage}"

    names = [printable(label) for label in labels.names[:_MOST_SHOWN]]
    corner = dense(matrix[:_MOST_SHOWN, :_MOST_SHOWN])
    table = [["from \\ to", *names]]
    table += [[name, *(f"{p:.4g}" for p in row)] for name, row in zip(names, corner, strict=True)]
    remarks = [f"Only the first {_MOST_SHOWN} states are shown."] * (size > _MOST_SHOWN)

    if len(classes.is_closed) == 1:
        period = classes.periods[0]
        kind = (
            "Ergodic: irreducible and aperiodic" if period == 1 else f"Irreducible, period {period}"
        )
        return title, table, [*remarks, f"{kind}."]
    transient = int(np.count_nonzero(~classes.recurrent))
    remarks.append(
        f"Reducible: {len(classes.is_closed):,} classes, {len(classes.closed):,} of them closed; "
        f"{transient:,} transient state{'s' * (transient != 1)}."
    )
    if absorbing := labels.at(classes.absorbing()):
        remarks.append(f"Absorbing: {name_some([printable(label) for label in absorbing])}.")
    return title, table, remarks
