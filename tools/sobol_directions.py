"""Rewrites the rows of integration/sobol_directions.txt from the points of SciPy's Sobol sequence.

    python tools/sobol_directions.py

The table is shipped because importing scipy.stats takes longer than most integrals do.
"""

import numpy as np
from scipy.stats.qmc import Sobol

from fermiac.integration.box import MOST_DIMENSIONS
from fermiac.integration.sobol import TABLE, direction_numbers

KNOWN = 20  # direction numbers for each axis: well above the highest degree, which is 13


def observed():
    """A row of direction numbers for each axis. In Gray code order, point 2**j - 1 is the j-th."""
    sequence, columns = Sobol(MOST_DIMENSIONS, scramble=False), []
    sequence.random()
    for j in range(1, KNOWN + 1):
        sequence.fast_forward(2**j - 1 - sequence.num_generated)
        columns.append(sequence.random()[0] * 2**j)
    return np.array(columns, int).T.tolist()


def main():
    lines = [line for line in TABLE.read_text().splitlines() if line.startswith("#")]
    # The polynomials are listed in rising order, so each search starts after the last.
    candidates = iter(range(3, 2**KNOWN, 2))
    for numbers in observed()[1:]:
        for polynomial in candidates:
            initial = numbers[: polynomial.bit_length() - 1]
            if direction_numbers(polynomial, initial)[:KNOWN] == numbers:
                lines.append(" ".join(map(str, [polynomial, *initial])))
                break
        else:
            raise SystemExit("No polynomial gives SciPy's direction numbers.")
    TABLE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
