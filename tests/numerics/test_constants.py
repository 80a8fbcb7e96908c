import functools

import numpy as np

from fermiac.model.constants import constants_in, signed_numbers

OFFSET = 600


def test_numbers_are_read_from_code_globals_closures_and_arguments():
    table = np.array([[1.5, np.nan], [3.5, 4.5]])

    def logp(x, scale, shift=7.25):
        return -np.sum((x - OFFSET - table - shift) ** 2) / scale + 0.125

    constants = constants_in(functools.partial(logp, scale=9.0), ([11, 12],))
    assert {(2, 2), (2,)} <= {x.shape for x in constants}
    numbers = signed_numbers(constants)
    assert {0, 0.125, 1.5, 7.25, 9, 12, 600, -600} <= set(numbers)
    assert (np.diff(numbers) > 0).all()
